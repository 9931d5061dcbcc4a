package pgtest

import (
	"os/exec"
	"runtime"
)

// startChild starts cmd and returns a channel that is closed once it has exited.
func startChild(cmd *exec.Cmd) (<-chan struct{}, error) {
	dieWithParent(cmd)
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// Linux signals the child when the thread that started it ends, so that
		// thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the log says why
		}
	}()
	return exited, <-started
}
