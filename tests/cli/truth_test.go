//go:build unix

package cli_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"

	st "github.com/stretto/stretto/strettotest"
)

func TestAMistypedConversationIsSaidToBeNewOrIsRefused(t *testing.T) {
	p := newProject(t, obey)
	assert.Equal(t, 1, p.run("run", "--create=false", "--conversation", "notes", "hi").code)
	assert.NoDirExists(t, p.path(".stretto"))
	assert.Contains(t, p.run("run", "--conversation", "notes", "hi").stderr, "new conversation notes")
	assert.Empty(t, p.run("run", "--create=false", "--conversation", "notes", "hi").stderr)
	assert.Contains(t, p.run("chat", "--conversation", "ntoes").stderr, "New conversation ntoes")
	for _, args := range [][]string{{"chat"}, {"run", "hi"}} {
		r := p.run(append(args, "--create=false", "--conversation", "ntoes")...)
		assert.Equal(t, 1, r.code)
		assert.Contains(t, r.stderr, `there is no conversation "ntoes"`)
	}

	chat := p.start("chat", "--conversation", "notes")
	chat.await("Conversation notes")
	p.ok("conversations", "delete", "notes")
	_, _ = chat.stdin.Write([]byte("still there?\n")) // it may have exited already
	_ = chat.stdin.Close()
	assert.Equal(t, 1, chat.wait().code)
	assert.Empty(t, p.ok("conversations", "--json"))
}

func TestAnOffloadedCallsRealOutcomeIsShownWithTheWayToAllOfIt(t *testing.T) {
	p := newProject(t, obey)
	p.write("agents.yaml", strings.NewReplacer(
		"echo built", "seq 1 900; echo the cause; exit 1",
		`echo released"], offload_after: never`, `kill -9 $$"], offload_after: 100ms`,
	).Replace(p.read("agents.yaml")))
	run := func(id, message string) string {
		_ = os.Remove(p.path("go"))
		c := p.start("run", "--conversation", id, message)
		c.await("continues as task t1")
		p.write("go", "")
		return c.wait().stderr
	}

	assert.Regexp(t, `✗ task t1 \(build\) failed: .*1 2 3.*…\n  Read it all with: stretto tasks info failing t1\n`, run("failing", "call build"))
	assert.Contains(t, p.ok("tasks", "info", "failing", "t1"), "900\nthe cause")
	assert.Regexp(t, `(?s)Outcome +error.*900\nthe cause`, p.ok("conversations", "show", "failing", "c1"))

	assert.Contains(t, run("lost", "call hold"), "✗ task t1 (hold) unknown: ")
	assert.Regexp(t, `t1 +unknown`, p.ok("tasks", "list", "lost"))
	assert.Contains(t, p.ok("log", "lost"), "t1 (hold) unknown")
	assert.Contains(t, p.ok("conversations", "show", "lost"), "c1 hold continued as task t1: unknown")
}

func TestRunSaysWhoTerminatedItsTurnAndWhy(t *testing.T) {
	p := newProject(t, obey)
	s := p.serve()
	s.send("warm", "hello")
	p.awaitLog("warm", "settled")
	run := p.start("run", "--conversation", "c", "call pay")
	run.await("needs approval")
	temporal, err := sdkclient.Dial(sdkclient.Options{HostPort: s.temporal, Identity: "on-call"})
	require.NoError(t, err)
	defer temporal.Close()
	require.NoError(t, temporal.TerminateWorkflow(t.Context(), "stretto/c", "", "wrong customer"))
	r := run.wait()
	assert.Equal(t, 1, r.code)
	assert.Contains(t, r.stderr, "turn 1 was ended in Temporal by on-call: terminated: wrong customer")
	assert.Contains(t, p.ok("log", "c"), "cancelled by on-call: terminated: wrong customer")
}

func TestChatShowsAFocusedSubagentsRetriesAndWhyItFailed(t *testing.T) {
	p := newProject(t, func(r st.Request) st.Reply {
		if r.LastUserText() == "second" {
			return st.Reply{st.Fail(529, "overloaded")}
		}
		return obey(r)
	}).with("STRETTO_RETRY_FOR=1s")
	c := p.start("chat", "--conversation", "c")
	c.input(`call run_agent {"agent":"helper","task":"first"}` + "\n")
	c.await(`got .*helper heard first`)
	c.input("/focus t1\nsecond\n")
	require.NoError(t, c.stdin.Close())
	r := c.wait()
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `(?s)overloaded\n· trying again.*! t1: turn 2 ended as failed`, r.stderr)
	assert.Regexp(t, `Error: .*overloaded`, p.ok("tasks", "info", "c", "t1"))
}
