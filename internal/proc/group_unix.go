//go:build unix

package proc

import (
	"os/exec"
	"syscall"
	"time"
)

// grace is the time between SIGTERM and SIGKILL: enough to remove a lock file,
// and short enough for a cancel to take effect within a second.
const grace = 400 * time.Millisecond

func isolate(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	DieWithParent(cmd.SysProcAttr, syscall.SIGKILL)
	cmd.Cancel = func() error {
		group := -cmd.Process.Pid
		err := syscall.Kill(group, syscall.SIGTERM)
		// Wait does not return before Cancel does, and the guard keeps the
		// group's id from being reused until then.
		time.Sleep(grace)
		_ = syscall.Kill(group, syscall.SIGKILL)
		return err
	}
}

// guard puts a watcher in cmd's group that kills the group when this process
// dies, however it dies: the watcher's input then closes. Where there is no
// shell to watch with, Linux still kills cmd itself. release kills the group now.
func guard(cmd *exec.Cmd) (release func()) {
	if !cmd.SysProcAttr.Setpgid { // it has no group of its own
		return func() {}
	}
	watcher := exec.Command("/bin/sh", "-c", `trap '' HUP INT TERM; read -r _; kill -s KILL 0`)
	watcher.Env = []string{}
	watcher.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: cmd.Process.Pid}
	_, err := watcher.StdinPipe() // held open by watcher until its Wait
	if err == nil {
		err = watcher.Start()
	}
	return func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		if err == nil {
			_ = watcher.Wait()
		}
	}
}
