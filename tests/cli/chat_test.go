//go:build unix

package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestChatQueuesAndSteers(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("chat", "--conversation", "c")
	c.input("call hold\n")
	c.await("→ c1 hold")
	c.input("/steer sideways\nlater\n")
	c.await("queued as turn 2")
	p.write("go", "")
	require.NoError(t, c.stdin.Close())
	r := c.wait()
	assert.Zero(t, r.code)
	assert.Equal(t, "got released\nmain heard later\n", r.stdout)
	assert.Equal(t, "sideways", p.model.Requests()[1].LastUserText())
}

func TestChatInterruptsATurn(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("chat")
	c.input("call pay\n")
	c.await("needs approval")
	c.input("/approve c9\n/nonsense\n/interrupt never mind\n")
	require.NoError(t, c.stdin.Close())
	r := c.wait()
	assert.Zero(t, r.code)
	assert.Regexp(t, `(?s)c9 is not waiting.*unknown command /nonsense.*turn 1 ended as cancelled`, r.stderr)
	assert.Empty(t, p.read("paid"))
	assert.Equal(t, "never mind", p.model.Requests()[1].LastUserText())
}

func TestChatListsTasksAndFocusesOnOne(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("chat")
	c.input(`call run_agent {"agent":"helper","task":"first"}` + "\n")
	c.await(`got .*helper heard first`)
	c.input("/tasks\n/focus t1\nsecond\n")
	c.await(`t1 +completed +helper`)
	c.await(`t1: helper heard second`)
	c.input("/focus\n//third\n")
	require.NoError(t, c.stdin.Close())
	r := c.wait()
	assert.Zero(t, r.code)
	assert.Regexp(t, `(?s)main heard .*/third`, r.stdout)
}
