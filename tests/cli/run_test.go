//go:build unix

package cli_test

import (
	"context"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

func TestRunPrintsTheAnswerOnStdoutAndProgressOnStderr(t *testing.T) {
	p := newProject(t, obey)
	p.write("note.txt", "a \x1b[2Jred\x1b]0;title\x07 herring")
	r := p.run("run", "--conversation", "c", `call read_file {"path":"note.txt"}`)
	assert.Zero(t, r.code)
	assert.Regexp(t, `^got .*a red herring\n$`, r.stdout)
	assert.Regexp(t, `^· new conversation c\nCalling\.\n→ c1 read_file .*\n✓ c1 read_file .*\n$`, r.stderr)

	info, err := os.Stat(p.path(".stretto"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
	assert.Equal(t, "*\n", p.read(".stretto/.gitignore"))

	assert.Equal(t, "main heard again\n", p.ok("run", "--conversation", "c", "again"))
	assert.Contains(t, p.model.Requests()[2].Text(), "herring", "the conversation goes on in a new process")
}

func TestRunTakesStdinAnAttachmentAndAScopeAndPrintsJSON(t *testing.T) {
	p := newProject(t, obey)
	p.write("dot.png", "\x89PNG\r\n\x1a\n....")
	c := p.start("run", "--json", "--conversation", "c", "--scope", "tenant=a,b", "--attach", "dot.png", "--dispatch", "parallel", "-")
	c.input("from\nstdin\n")
	require.NoError(t, c.stdin.Close())
	r := c.wait()
	require.Zero(t, r.code)
	events := decode[stretto.Event](t, r.stdout)
	for i, e := range events {
		assert.EqualValues(t, i+1, e.Seq)
	}
	assert.Equal(t, "main heard from\nstdin", events[len(events)-2].Text)
	assert.Equal(t, stretto.EventSettled, events[len(events)-1].Type)
	assert.Equal(t, r.stdout, p.ok("log", "--json", "c"))
	assert.Contains(t, string(p.model.Requests()[0].Body), "image/png")
	assert.Equal(t, stretto.Scope{"tenant": "a,b"}, p.conversation("c").Scope)
}

func TestTheBuiltInAgentReadsTheWorkingDirectory(t *testing.T) {
	p := newProject(t, obey)
	require.NoError(t, os.Rename(p.path("agents.yaml"), p.path("other.yaml")))
	p = p.with("ANTHROPIC_API_KEY=sk-test-0123456789", "ANTHROPIC_BASE_URL="+p.model.URL)
	assert.Contains(t, p.ok("run", "call list_directory"), "other.yaml")
}

func TestRunWaitsForTheAnswerAfterBackgroundWork(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("run", "call build")
	id := c.await(`(?s)· conversation (\S+)\n.*continues as task t1`)
	assert.Equal(t, 1, p.conversation(id).Tasks)
	p.eventually("the placeholder to reach the model", func() bool { return len(p.model.Requests()) == 2 })
	p.write("go", "")
	r := c.wait()
	assert.Zero(t, r.code)
	assert.Regexp(t, `(?s)^main heard .*built`, r.stdout)
}

func TestRunLeavesOutTextFromAFailedAttempt(t *testing.T) {
	var attempts atomic.Int32
	p := newProject(t, func(st.Request) st.Reply {
		if attempts.Add(1) == 1 {
			return st.Reply{st.Text("wrong"), st.Do(func(context.Context) {}), st.Break()}
		}
		return st.Reply{st.Text("right")}
	})
	assert.Equal(t, "right\n", p.ok("run", "hello"))
}

func TestATurnThatFailsExitsWithOneAndNoKey(t *testing.T) {
	const key = "sk-test-0123456789"
	p := newProject(t, func(st.Request) st.Reply { return st.Reply{st.Fail(http.StatusUnauthorized, "bad key "+key)} })
	r := p.with("ANTHROPIC_API_KEY="+key, "ANTHROPIC_BASE_URL="+p.model.URL).run("run", "--model", "anthropic/m", "hello")
	assert.Equal(t, 1, r.code)
	assert.Empty(t, r.stdout)
	assert.Contains(t, r.stderr, "HTTP 401: bad key")
	assert.NotContains(t, r.stderr, key)
}

func TestAPipedRunSaysHowToApproveAndToAnswer(t *testing.T) {
	p := newProject(t, obey)
	for _, c := range []struct {
		message string
		flags   []string
		answer  string
	}{
		{`call pay {"amount":1}`, []string{"--deny", "--reason", "too much"}, "too much"},
		{`call pay {"amount":2}`, nil, "got paid"},
		{`call sign`, []string{"signed"}, "got signed"},
	} {
		run := p.start("run", c.message)
		p.ok(append(strings.Fields(run.await(`with: stretto (\w+ \S+ c1) `)), c.flags...)...)
		r := run.wait()
		assert.Zero(t, r.code)
		assert.Contains(t, r.stdout, c.answer)
	}
	assert.JSONEq(t, `{"amount":2}`, p.read("paid"))
}

func TestCtrlCCancelsTheWholeConversation(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("run", "--conversation", "c", "call build")
	p.eventually("the conversation", func() bool { return len(p.model.Requests()) == 2 })
	p.awaitLog("c", "turn_finished")
	c.signal(os.Interrupt)
	r := c.wait()
	assert.Equal(t, 1, r.code)
	assert.Empty(t, r.stdout, "the placeholder's answer is not the answer")
	assert.Contains(t, r.stderr, "cancelled")
	assert.Equal(t, stretto.ConversationSettled, p.conversation("c").State)
	assert.Regexp(t, `(?s)"state":"cancelled".*next`, p.ok("run", "--conversation", "c", "next"))
}

func TestAKilledRunsTurnIsFinishedByALaterServer(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("run", "--conversation", "c", `call pay {"amount":3}`)
	c.await("needs approval")
	c.signal(syscall.SIGKILL)
	c.wait()
	p.ok("approve", "c")
	p.serve()
	p.awaitLog("c", "got paid")
	assert.JSONEq(t, `{"amount":3}`, p.read("paid"))
}

func TestATerminatedRunLeavesItsTurnForChat(t *testing.T) {
	p := newProject(t, obey)
	c := p.start("run", "--conversation", "c", "call pay")
	c.await("needs approval")
	c.signal(syscall.SIGTERM)
	assert.Contains(t, c.wait().stderr, "stretto chat --conversation c")
	chat := p.start("chat", "--conversation", "c")
	chat.await("c1 pay needs approval")
	chat.input("y\n")
	require.NoError(t, chat.stdin.Close())
	assert.Equal(t, "got paid\n", chat.wait().stdout)
}

func TestDemoComparesDispatchAndTouchesNoDeployment(t *testing.T) {
	p := newProject(t, obey)
	require.NoError(t, os.Mkdir(p.path("tmp"), 0o700))
	out := p.with("TEMPORAL_ADDRESS="+deadAddress(t), "STRETTO_STORE=postgres://"+deadAddress(t), "TMPDIR="+p.path("tmp")).ok("demo")
	assert.Contains(t, out, "The model is scripted")
	assert.Contains(t, out, "2 timeouts waiting for a database connection, and pool_size is 5.")
	assert.Regexp(t, `(?s)eager: .*search_text .*█.*parallel: .*search_text +·+█.*eager \d\.\d\d s`, out)
	assert.NoDirExists(t, p.path(".stretto"))
	left, err := os.ReadDir(p.path("tmp"))
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestTheServedDemoHasASubagentAnOffloadAndAnApproval(t *testing.T) {
	p := newProject(t, obey)
	c := p.with("TMPDIR="+p.dir).start("demo", "--serve")
	base := c.await(`Open (\S+)/#/demo`) + "/v1/conversations/demo"
	has := func(path, want string) func() bool {
		return func() bool { _, body := p.http(http.MethodGet, base+path, ""); return strings.Contains(body, want) }
	}
	p.eventually("the approval", has("", `"tool":"write_file"`))
	assert.True(t, has("/tasks", `"agent":"researcher"`)())
	assert.True(t, has("/tasks", `"tool":"load_test"`)())
	status, body := p.http(http.MethodPost, base+"/approvals/c6", `{"approve":true}`)
	require.Less(t, status, 300, body)
	p.eventually("the answer", has("/messages", "**Fix:**"))
	c.signal(os.Interrupt)
	assert.Zero(t, c.wait().code)
}
