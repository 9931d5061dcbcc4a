// Package proc runs a program so that it, and whatever it starts, ends when told to.
package proc

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretto/stretto/internal/secret"
)

// Command prepares argv for [Start]. It inherits the environment without its
// credentials, plus env. When ctx ends, so does its whole process group.
func Command(ctx context.Context, argv []string, dir string, env map[string]string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir = dir
	cmd.Env = secret.Inheritable(ctx, cmd.Environ())
	for _, name := range slices.Sorted(maps.Keys(env)) {
		cmd.Env = append(cmd.Env, name+"="+env[name])
	}
	// A descendant that holds the output open must not hold up Wait.
	cmd.WaitDelay = time.Second
	isolate(cmd)
	return cmd
}

// Start starts cmd. The channel gives the result of waiting for it, once all
// that is left of its process group has been killed, and is then closed.
func Start(cmd *exec.Cmd) (<-chan error, error) {
	started, exited := make(chan error), make(chan error, 1)
	go func() {
		defer close(exited)
		// Linux sends the parent-death signal when the forking thread ends, so
		// that thread is kept from other goroutines, which could end it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		release := guard(cmd)
		started <- nil
		err := cmd.Wait()
		release()
		if errors.Is(err, exec.ErrWaitDelay) {
			err = nil
		}
		exited <- err
	}()
	return exited, <-started
}

// Signalled reports whether a signal, rather than the program itself, ended it.
func Signalled(state *os.ProcessState) bool { return state != nil && !state.Exited() }

const tailBytes = 8 << 10

// Tail is a writer that keeps the end of what it is given.
type Tail struct {
	mu  sync.Mutex
	end []byte
	cut bool
}

func (t *Tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.end = append(t.end, p...)
	if over := len(t.end) - tailBytes; over > 0 {
		t.end, t.cut = slices.Delete(t.end, 0, over), true
	}
	return len(p), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := strings.TrimSpace(strings.ToValidUTF8(string(t.end), ""))
	if t.cut {
		return "…" + s
	}
	return s
}
