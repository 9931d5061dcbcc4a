//go:build !unix

package pgtest

import (
	"os"
	"os/exec"
	"path/filepath"
)

var immediateShutdown = os.Kill

// account is the user that PostgreSQL runs as: here always the current one.
type account struct{}

func unprivileged() (*account, error) { return nil, nil }

func (*account) runAs(*exec.Cmd) {}

func (*account) makeDir(parent string) (string, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "postgres-")
}
