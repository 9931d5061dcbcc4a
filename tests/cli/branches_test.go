//go:build unix

package cli_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func (p *project) lastRequest() string {
	requests := p.model.Requests()
	return requests[len(requests)-1].Text()
}

func TestForkRewindTitleAndSearch(t *testing.T) {
	p := newProject(t, obey)
	p.write("go", "")
	p.serve()
	p.ok("run", "--conversation", "c", "--sender", "ops@example.com", "--scope", "tenant=acme corp", "alpha")
	p.ok("run", "--conversation", "c", "call hold")
	assert.Contains(t, p.ok("conversations", "show", "c"), "user ops@example.com, turn 1:\n  alpha")

	p.ok("conversations", "fork", "c", "early", "--turn", "1")
	p.ok("run", "--conversation", "early", "beta")
	assert.Contains(t, p.lastRequest(), "alpha")
	assert.NotContains(t, p.lastRequest(), "released")
	assert.Equal(t, 1, p.run("conversations", "fork", "c", "early").code)

	p.refused(`"last" is not a turn's number`, "conversations", "rewind", "c", "last")
	r := p.run("conversations", "rewind", "c", "1")
	assert.Equal(t, 1, r.code)
	assert.Regexp(t, `turn 2 wrote through hold.*--discard-writes`, r.stderr)
	assert.Equal(t, "Dropped turn 2 from c.\n", p.run("conversations", "rewind", "c", "1", "--discard-writes").stderr)
	assert.Equal(t, "There was nothing to drop from c.\n", p.run("conversations", "rewind", "c", "1").stderr)
	p.ok("conversations", "title", "c", "Refund", "for order 7")
	p.ok("run", "--conversation", "c", "gamma")
	assert.NotContains(t, p.lastRequest(), "released")
	assert.Contains(t, p.ok("log", "c"), "rewound to the end of turn 1")

	ids := func(flags ...string) (all []string) {
		for _, c := range decode[stretto.Conversation](t, p.ok(append([]string{"conversations", "--json"}, flags...)...)) {
			all = append(all, c.ID)
		}
		return all
	}
	assert.Equal(t, []string{"early", "c"}, ids("--scope", "tenant=acme corp"))
	assert.Equal(t, []string{"c", "early"}, ids("--order", "updated"))
	assert.Equal(t, []string{"c"}, ids("--search", "ORDER 7"))
	assert.Regexp(t, `\nc +assistant +settled .* completed +Refund for order 7\n`, p.ok("conversations"))
	p.refused(`created or updated`, "conversations", "--order", "oldest")
	assert.Equal(t, "Dropped 2 turns from c, from turn 1 to turn 3.\n", p.run("conversations", "rewind", "c", "0").stderr)
}

func TestASavedTranscriptIsImported(t *testing.T) {
	p := newProject(t, obey)
	p.write("note.txt", "a red herring")
	s := p.serve()
	p.ok("run", "--conversation", "c", "--scope", "tenant=acme", `call read_file {"path":"note.txt"}`)
	p.ok("conversations", "title", "c", "Fish")
	p.write("shown.json", p.ok("conversations", "show", "c", "--json"))
	_, page := p.http(http.MethodGet, s.url+"/v1/conversations/c/messages", "")
	status, refusal := p.http(http.MethodPut, s.url+"/v1/conversations/other", `{"messages":[{"role":"user","content":"hi"}]}`)
	assert.Equal(t, http.StatusBadRequest, status)
	assert.Regexp(t, `content.*goes in .*parts.*in message 1`, refusal)

	elsewhere := p.with("STRETTO_DATA_DIR=elsewhere")
	elsewhere.refused(`agents.yaml: line 2 is not JSON`, "conversations", "import", "copy", "agents.yaml")
	assert.NoDirExists(t, p.path("elsewhere"))
	elsewhere.ok("conversations", "import", "copy", "shown.json")
	copied := elsewhere.conversation("copy")
	assert.Equal(t, "Fish", copied.Title)
	assert.Equal(t, stretto.Scope{"tenant": "acme"}, copied.Scope)
	assert.Equal(t, 1, elsewhere.run("conversations", "import", "copy", "shown.json").code)

	c := elsewhere.start("conversations", "import", "piped", "-", "--scope", "tenant=other")
	c.input(page)
	require.NoError(t, c.stdin.Close())
	require.Zero(t, c.wait().code)
	assert.Equal(t, stretto.Scope{"tenant": "other"}, elsewhere.conversation("piped").Scope)
	assert.Regexp(t, `(?s)path: note.txt.*a red herring`, elsewhere.ok("conversations", "show", "piped", "c1"))
	assert.Equal(t, "main heard next\n", elsewhere.ok("run", "--conversation", "piped", "next"))
	assert.Contains(t, p.lastRequest(), "herring")
}

func TestChatNamesForksAndRewindsItsConversation(t *testing.T) {
	p := newProject(t, obey)
	p.write("note.txt", "a red herring")
	c := p.start("chat", "--conversation", "c")
	c.input(`call read_file {"path":"note.txt"}` + "\n")
	c.await("got .*herring")
	p.awaitLog("c", "settled")
	c.input("/call c1\n/title Fish\n/fork none 0\n/fork copy\n/rewind\n/rewind 0\nafresh\n")
	require.NoError(t, c.stdin.Close())
	r := c.wait()
	assert.Zero(t, r.code)
	assert.Regexp(t, `(?s)Outcome +ok.*main heard afresh`, r.stdout)
	assert.Regexp(t, `(?s)numbered from 1.*Created copy.*/rewind needs.*rewound to the start`, r.stderr)
	assert.NotContains(t, p.lastRequest(), "herring")

	assert.Equal(t, "Fish", p.conversation("copy").Title)
	p.serve().send("copy", "more")
	p.awaitLog("copy", "main heard more")
	assert.Contains(t, p.lastRequest(), "herring")
}
