package cli_test

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	st "github.com/stretto/stretto/strettotest"
)

// inTerminal starts the command on a pseudo-terminal, all of whose output counts as stdout.
func (p *project) inTerminal(args ...string) (c *process, echoes func() bool) {
	outer, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		p.t.Skipf("there are no pseudo-terminals: %v", err)
	}
	require.NoError(p.t, unix.IoctlSetPointerInt(int(outer.Fd()), unix.TIOCSPTLCK, 0))
	n, err := unix.IoctlGetInt(int(outer.Fd()), unix.TIOCGPTN)
	require.NoError(p.t, err)
	inner, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { _, _ = inner.Close(), outer.Close() })
	c = p.launch(args, func(c *process) {
		c.cmd.Stdin, c.cmd.Stdout, c.cmd.Stderr, c.stdin = inner, inner, inner, outer
		c.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
		go func() { _, _ = io.Copy(&c.stdout, outer) }()
	})
	return c, func() bool {
		state, err := unix.IoctlGetTermios(int(inner.Fd()), unix.TCGETS)
		require.NoError(p.t, err)
		return state.Lflag&unix.ECHO != 0
	}
}

func TestRunInATerminalStreamsAndAsksForApproval(t *testing.T) {
	seen := make(chan struct{})
	p := newProject(t, func(r st.Request) st.Reply {
		if r.Step() == 0 {
			return st.Reply{st.Text("Still writing"), st.Wait(seen), st.Call("pay", `{"amount":1}`), st.Call("pay", `{"amount":2}`)}
		}
		return st.Reply{st.Text("First: " + r.Results()[0].Text)}
	})
	c, echoes := p.inTerminal("run", "pay twice")
	c.await("Still writing")
	close(seen)
	c.await(`Approve c1 pay\?`)
	c.input("\rok\rn too much\r")
	c.await(`Approve c2 pay\?`)
	c.input("y\r")
	c.await("First: Denied: too much")
	assert.Zero(t, c.wait().code)
	assert.JSONEq(t, `{"amount":2}`, p.read("paid"))
	assert.True(t, echoes(), "the terminal has its settings back")
}

func TestCtrlCInChatCancelsOnlyTheTurn(t *testing.T) {
	p := newProject(t, obey)
	c, echoes := p.inTerminal("chat")
	c.await("> ")
	c.input("call pay\r")
	c.await(`Approve c1 pay\?`)
	c.input("\x03")
	c.await("turn 1 ended as cancelled")
	c.input("still there\r")
	c.await("got Cancelled")
	p.eventually("the turn to end", func() bool { return p.ok("conversations", "--json", "--state", "settled") != "" })
	c.input("\x04")
	assert.Zero(t, c.wait().code)
	assert.True(t, echoes(), "the terminal has its settings back")
}
