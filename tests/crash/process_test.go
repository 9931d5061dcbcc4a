//go:build unix

package crash

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/stretto/stretto/tests/internal/crew"
)

// process is a child in one of the roles.
type process struct {
	cmd      *exec.Cmd
	greeting string // the line that it printed when ready
	log      string
	exited   chan struct{}
	err      error       // set before exited is closed
	doomed   atomic.Bool // the test has told it to end
}

// spawn starts a process that logs to a new file in dir, and waits until it is ready.
func spawn(dir string, r role) (*process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return spawnProgram(self, dir, r)
}

func spawnProgram(program, dir string, r role) (*process, error) {
	encoded, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	log, err := os.CreateTemp(dir, r.Name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{cmd: exec.Command(program), log: log.Name(), exited: make(chan struct{})}
	// Processors run out long before memory does.
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), "GOGC=400", crew.Variable+"="+string(encoded)), log
	// In a group of its own, a frozen child is hung up on when its parent dies.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if _, err := p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	line, err := bufio.NewReader(out).ReadString('\n')
	go func() {
		p.err = p.cmd.Wait()
		close(p.exited)
	}()
	if err != nil {
		p.kill()
		return nil, fmt.Errorf("the %s did not start: %s", r.Name, p.logged())
	}
	p.greeting = strings.TrimSpace(line)
	return p, nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

// signal does nothing to a process that has exited.
func (p *process) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func (p *process) kill() {
	p.doomed.Store(true)
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// terminate starts a worker's drain.
func (p *process) terminate() {
	p.doomed.Store(true)
	p.signal(syscall.SIGTERM)
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) logged() string {
	data, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(data)
}
