package engine

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

var theConversation = protocol.Ref{Store: "s", Conversation: "c"}

func must[R any](w *world, cmd Command[R]) R {
	w.Helper()
	result, err := apply(w.memory, cmd)
	require.NoError(w, err)
	return result
}

func (w *world) record(id string) *Conversation {
	return stored[Conversation](w.memory, Key{Kind: KindConversation, Name: id})
}

// calls has a conversation take a step that makes one call.
func (w *world) calls(id string, class order.Class) Checked {
	w.turn(w.record(id), false)
	s := w.streams[len(w.streams)-1]
	s.appends, s.parts = 1, []stretto.Part{{Type: stretto.PartCall, Call: protocol.CallID(s.first), Tool: "x", Arguments: json.RawMessage(`{}`)}}
	must(w, Append{Attempt: s.at, N: 1, Pieces: []Piece{{Policy: protocol.Call{Call: order.Call{Class: class}, N: s.first}, Parts: s.parts}}})
	w.finish(s, stretto.StopEnd)
	return Checked{CallRef: protocol.CallRef{Ref: s.at.Ref, Call: s.first}}
}

func (w *world) imports(messages string) {
	in := Import{Ref: theConversation, Queue: "q"}
	require.NoError(w, json.Unmarshal([]byte(messages), &in.Messages))
	must(w, in)
}

const reportThenMessage = `[
	{"role":"user","turn":1,"parts":[{"type":"text","text":"one"}]},
	{"role":"assistant","turn":1,"parts":[{"type":"text","text":"ok"}]},
	{"role":"task","turn":2,"parts":[{"type":"result","task":"t1","text":"done"}]},
	{"role":"user","turn":2,"sender":"u","parts":[{"type":"text","text":"two"}]},
	{"role":"user","turn":2,"parts":[{"type":"text","text":"and"}]},
	{"role":"assistant","turn":2,"parts":[{"type":"text","text":"ok"}]},
	{"role":"task","turn":3,"parts":[{"type":"result","task":"t1","text":"done"}]},
	{"role":"assistant","turn":3,"parts":[{"type":"text","text":"ok"}]}]`

func TestACopiedTurnIsItsMessagesThoughAReportWaitedForIt(t *testing.T) {
	w := newWorld(t, 0)
	w.imports(reportThenMessage)
	var told []string
	for _, e := range numbers[stretto.Event](w.memory, w.record("c"), KindEvent, int(w.record("c").Seq)) {
		switch e.Type {
		case stretto.EventMessageAccepted:
			told = append(told, string(e.Mode)+" "+e.Text)
		case stretto.EventTurnStarted:
			told = append(told, string(e.Cause)+":"+e.Sender)
		}
	}
	assert.Equal(t, []string{"queue one", "message:", "queue two", "message:u", "steer and", "task:"}, told)
}

func TestACopyCanBeRewoundAfterTheFirstReleaseHasWrittenIt(t *testing.T) {
	w := newWorld(t, 0)
	w.imports(reportThenMessage)
	c := w.record("c")
	c.CopiedTasks = 0
	w.set(Key{Kind: KindConversation, Name: "c"}, c)
	must(w, Rewind{TurnRef: protocol.TurnRef{Ref: theConversation, Turn: 1}})
	assert.Equal(t, 2, w.record("c").Messages)
}

func TestARewindNeedsConsentForWhatAUserHadADroppedSubagentWrite(t *testing.T) {
	w := newWorld(t, 0)
	must(w, saying("delegate"))
	must(w, Delegate{Checked: w.calls("c", order.Subagent), Agent: "a", Text: "look", Limits: w.limits.Subagents})
	w.settle()
	more := saying("now write")
	more.Task = "t1"
	must(w, more)
	must(w, Claim{Checked: w.calls("c/t1", order.Write), Owner: w.workerID(), Token: "x"})
	w.settle()

	rewind := Rewind{TurnRef: protocol.TurnRef{Ref: theConversation}}
	_, err := apply(w.memory, rewind)
	require.ErrorContains(t, err, "discard_writes")
	rewind.Turn = 1 // the subagent stays, and so does its report
	must(w, rewind)
}

func TestAReflectionOnMessagesThatHaveBeenReplacedIsDropped(t *testing.T) {
	w := newWorld(t, 0)
	must(w, saying("a mistake"))
	w.settle()
	reflect := Reflect{Reflection: protocol.Reflection{Ref: theConversation, Messages: w.record("c").Messages}, Agent: "a", Add: []string{"a note"}, Limit: 1}
	must(w, Rewind{TurnRef: protocol.TurnRef{Ref: theConversation}})
	must(w, saying("its edit"))
	w.settle()

	_, err := apply(w.memory, reflect)
	require.ErrorIs(t, err, ErrSuperseded)
	reflect.Rewinds = 1
	must(w, reflect)
}
