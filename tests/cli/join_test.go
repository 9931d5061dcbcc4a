//go:build unix

package cli_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func TestRunBesideAServerIsOnlyItsClient(t *testing.T) {
	p := newProject(t, obey)
	s := p.serve("--model", "local/fleet")
	s.send("warm", "hello")
	p.awaitLog("warm", "settled")
	p.write("agents.yaml", "broken: [")
	assert.Equal(t, "fleet heard hello\n", p.ok("run", "hello"))

	r := p.run("run", "--agent", "helpr", "hello")
	assert.Equal(t, 2, r.code)
	assert.Contains(t, r.stderr, `did you mean "helper"`)
}

func TestAGuestsAgentsStayOutOfTheServersConversations(t *testing.T) {
	p := newProject(t, obey)
	s := p.serve("--model", "local/fleet")
	s.send("shared", "one")
	p.awaitLog("shared", "fleet heard one")

	chat := p.start("chat", "--model", "local/guest", "--conversation", "shared")
	chat.input("two\n")
	chat.await("guest heard two")
	for i := range 6 {
		id := fmt.Sprint("other", i)
		s.send(id, "three")
		p.awaitLog(id, "fleet heard three")
	}
	require.NoError(t, chat.stdin.Close())
	require.Zero(t, chat.wait().code)

	s.send("shared", "four")
	p.awaitLog("shared", "fleet heard four")

	s.send("shared", "call pay")
	p.awaitLog("shared", "approval_requested")
	run := p.start("run", "--model", "local/guest", "--conversation", "shared", "five")
	run.await(`(?s)busy on other workers.*stretto approve shared c1`)
	p.ok("approve", "shared")
	assert.Equal(t, "fleet heard five\n", run.wait().stdout)
}

func TestARunWithTheServersOwnAgentsLeavesTheWorkToIt(t *testing.T) {
	p := newProject(t, obey)
	s := p.serve()
	s.send("warm", "hello")
	p.awaitLog("warm", "settled")
	run := p.start("run", "--agents", "./agents.yaml", "--conversation", "c", "call pay")
	run.await("needs approval")
	run.signal(os.Kill)
	run.wait()
	p.ok("approve", "c")
	p.awaitLog("c", "got paid")
}

func TestChatTakesItsConversationBackFromARun(t *testing.T) {
	p := newProject(t, obey)
	chat := p.start("chat", "--model", "local/chat", "--conversation", "c")
	chat.input("one\n")
	chat.await("chat heard one")
	assert.Equal(t, "main heard two\n", p.ok("run", "--conversation", "c", "two"))
	chat.input("three\n")
	chat.await("chat heard three")
}

func TestRunsAtOnceInOneFolderEachUseTheirOwnModel(t *testing.T) {
	p := newProject(t, obey)
	var runs []*process
	for i := range 4 {
		runs = append(runs, p.start("run", "--model", fmt.Sprint("local/m", i), "hello"))
	}
	for i, c := range runs {
		r := c.wait()
		assert.Zero(t, r.code)
		assert.Equal(t, fmt.Sprintf("m%d heard hello\n", i), r.stdout)
	}
}

func TestRunLeavesAStoppedServersWorkAlone(t *testing.T) {
	p := newProject(t, obey)
	gateway := p.serve("--no-worker")
	gateway.send("theirs", "one")
	gateway.signal(syscall.SIGTERM)
	require.Zero(t, gateway.wait().code)

	assert.Equal(t, "guest heard two\n", p.ok("run", "--model", "local/guest", "two"))
	assert.Equal(t, stretto.ConversationQueued, p.conversation("theirs").State)
	p.serve()
	p.awaitLog("theirs", "main heard one")
}

func TestRunGivesUpWhenItsWorkersAreGone(t *testing.T) {
	p := newProject(t, obey).with("STRETTO_DEAD_WORKER_TIMEOUT=5s")
	s := p.serve()
	s.send("warm", "hello")
	p.awaitLog("warm", "settled")
	c := p.start("run", "call pay")
	c.await("needs approval")
	s.signal(os.Kill)
	r := c.wait()
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.stderr, "no worker serves task queue")
}
