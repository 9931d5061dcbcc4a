package cli_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	st "github.com/stretto/stretto/strettotest"
)

func TestChatShowsADiffAndTakesAReasonAnEditAndAlways(t *testing.T) {
	p := newProject(t, obey)
	p.write("note.txt", "Dear all,\nwe ship on Monday.\n")
	const edit = `call edit_file {"path":"note.txt","old_text":"Dear all,\nwe ship on Monday.","new_text":"Dear all,\nwe ship soon."}` + "\r"
	c, _ := p.inTerminal("chat", "--conversation", "c")
	c.await("> ")
	c.input(edit)
	c.await(`(?s)path: note.txt\r*\n.*\n      Dear all,\r*\n    - we ship on Monday.\r*\n    \+ we ship soon.\r*\n.*Approve c1`)
	c.input("yes, but later\r")
	c.await("nothing was decided")
	c.input("no, keep the original wording\r")
	c.await("got Denied: no, keep the original wording")
	p.awaitLog("c", "settled")
	assert.Equal(t, 1, p.conversation("c").Turns)

	c.input(edit)
	c.await(`Approve c2`)
	c.input("/edit new_text\r")
	c.await(`/edit c2 new_text=Dear all,↵we ship soon\.`)
	c.input("\x17today.\r") // Ctrl-W takes the last word back
	c.await(`(?s)as edited.*\+ we ship today\.`)
	c.input("a\r")
	c.await(`(?s)c2 edit_file approved with edits from now on.*✓ c2`)
	assert.Equal(t, "Dear all,\nwe ship today.\n", p.read("note.txt"))

	c.input(`call edit_file {"path":"note.txt","old_text":"all","new_text":"team"}` + "\r")
	c.await(`✓ c3`)
	assert.Equal(t, "Dear team,\nwe ship today.\n", p.read("note.txt"))
}

func TestABadEditLeavesTheApprovalOpen(t *testing.T) {
	p := newProject(t, obey)
	c, _ := p.inTerminal("run", `call pay {"amount":500}`)
	c.await(`Approve c1`)
	c.input("/edit amuont=5\r/edit amount=five\r/edit {\r/deny c9 too much\r/quit\r")
	c.await(`(?s)no argument "amuont".*amount takes JSON.*not a JSON object.*c9 is not waiting.*run has only`)
	c.input("/edit amount=5\ry\r")
	assert.Zero(t, c.wait().code)
	assert.JSONEq(t, `{"amount":5}`, p.read("paid"))
}

func TestCtrlCStopsAFocusedSubagentAndKeepsAStoppedReply(t *testing.T) {
	stalled := make(chan struct{})
	p := newProject(t, func(r st.Request) st.Reply {
		if strings.HasSuffix(r.LastUserText(), "go on") {
			return st.Reply{st.Text("Half an answer"), st.Wait(stalled)}
		}
		return obey(r)
	})
	c, _ := p.inTerminal("chat", "--conversation", "c")
	c.await("> ")
	c.input(`call run_agent {"agent":"helper","task":"first"}` + "\r")
	c.await(`got .*helper heard first`)
	p.awaitLog("c", "settled")
	c.input("/focus t1\rgo on\r")
	p.eventually("the subagent's request", func() bool { return len(p.model.Requests()) == 4 })
	c.input("\x03")
	c.await(`! t1: .*cancelled`)
	c.input("again\r")
	c.await(`t1: helper heard (?s:.*)again`)

	c.input("/focus\rgo on\r")
	p.eventually("the parent's request", func() bool { return len(p.model.Requests()) == 6 })
	c.await("Half an answer")
	c.input("\x03")
	c.await(`Half an answer \[stopped\]`)
}
