//go:build race

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
)

// startServer keeps the Temporal server out of the race detector, under which
// it takes a quarter of an hour to build. Tests that need a server of their own are left out.
func startServer(dir string) (address string, stop func() error, _ error) {
	cmd := exec.Command("go", "run", "../internal/server", dir)
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return "", nil, err
	}
	_, err := fmt.Fscanln(out, &address)
	return address, func() error { return errors.Join(in.Close(), cmd.Wait()) }, err
}
