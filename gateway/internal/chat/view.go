// Package chat is what the front-end protocols share. It turns a client's request
// into calls of the Go client, and folds the event log into the replies that a
// chat shows. A protocol parses a [Request] and implements a [Writer].
package chat

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stretto/stretto"
)

// View is a conversation as a chat shows it.
type View struct {
	// Replies are in the order in which they began. Those that wait come last.
	Replies []*Reply

	seq     int64
	begun   int // of the replies
	running int // the turn, if any
	calls   map[string]*Call
	asking  bool // a call may be waiting for the client

	// Changes to the shown reply are told to out, once more has read what their events leave out.
	shown *Reply
	out   Writer
	more  *reader
	// missed is whether another reply has grown since out was shown the view.
	missed bool
}

// Reply is a user's message with its turn, and the wake-up turns that follow before the next message's.
type Reply struct {
	Turn    int
	Message stretto.Message
	Steps   []*Step
	// Ending is the latest turn_finished, or zero while a turn runs or waits.
	Ending stretto.Event

	over   bool
	steers []*Item // accepted, for the next step
	heard  int     // how many steers there have been
	tasks  map[string]*Item
}

// Step is one message from the model, and what else happened until the next.
type Step struct {
	ID    string
	Items []*Item
	// Growing is the text or reasoning that the next delta may extend.
	Growing *Item

	turn      int
	streaming bool
	kept      bool // it is in the transcript
	resent    bool // its stream broke, and the deltas that follow repeat what was kept
}

// Item is one thing in a step: a call, a task, a user's message that steered the turn, or else text.
type Item struct {
	ID    string
	Call  *Call
	Task  *Task
	Steer *stretto.Message

	Reasoning bool
	Text      strings.Builder

	nth int // which of its turn's user messages the steer is
}

// Call is a call as far as it has got.
type Call struct {
	ID, Tool  string
	Arguments json.RawMessage
	Progress  string // the latest report
	Task      string // once it has moved to the background
	// Approved is nil unless an approval was decided.
	Approved *bool
	Reason   string

	Outcome stretto.Outcome
	Result  string
	Media   []stretto.Part

	reply   *Reply
	step    *Step
	waiting bool
}

// Done reports whether the call has all the result that it will get. In a fork, that may be a placeholder.
func (c *Call) Done() bool {
	return c.Outcome != "" && (c.Outcome != stretto.OutcomeRunning || c.Task == "")
}

// Status is what there is to say of a call that is not done.
type Status struct {
	State    stretto.TaskState `json:"state"`
	Task     string            `json:"task,omitempty"`
	Progress string            `json:"progress,omitempty"`
}

// Task is a background call or a subagent, as both protocols show it.
type Task struct {
	ID     string            `json:"task"`
	State  stretto.TaskState `json:"state"`
	Call   string            `json:"call,omitempty"`
	Tool   string            `json:"tool,omitempty"`
	Agent  string            `json:"agent,omitempty"`
	Label  string            `json:"label,omitempty"`
	Result string            `json:"result,omitempty"`
	Error  string            `json:"error,omitempty"`
}

// Ask is a call that waits for the client: for an approval, or else for a result.
type Ask struct {
	stretto.PendingCall
	Approval bool
}

// Change says what is new about a call.
type Change int

// The changes to a call.
const (
	Sealed     Change = iota
	Amended           // its arguments
	Decided           // its approval
	Progressed        // it has reported
	Answered          // it has a result, or has moved to the background
)

// Writer speaks a protocol. Each method is called once the view holds the change.
type Writer interface {
	// Show gives the client a reply as far as it has got. The changes that follow are to that reply.
	Show(*View, *Reply)
	Step(*Step)
	Delta(_ *Step, _ *Item, text string)
	// Seal says that the text or reasoning has stopped growing.
	Seal(*Item)
	// Call may be about a step of an earlier reply, for a call in the background.
	Call(*Step, *Call, Change)
	// Item is told of a steer, and of each state of a task.
	Item(*Item)
	// Withdraw says that items have gone from the latest step.
	Withdraw(*Step)
	// End is the last call. With asks, the reply goes on once the client has answered.
	End(asks []Ask)
	// Fail takes the place of End.
	Fail(why string)
}

const replyPrefix = "turn-"

// ID names the reply. A turn's number is never used again, so a regenerated reply has another id.
func (r *Reply) ID() string { return replyPrefix + strconv.Itoa(r.Turn) }

// TurnOf returns the turn of the reply with this id, or zero.
func TurnOf(id string) int {
	digits, ours := strings.CutPrefix(id, replyPrefix)
	if n, err := strconv.ParseInt(digits, 10, 32); ours && err == nil && n > 0 {
		return int(n)
	}
	return 0
}

// messageID names a turn's nth user message, which may have been sent without an id.
func messageID(given string, turn, nth int) string {
	if given != "" {
		return given
	}
	return fmt.Sprintf("%s%d-user-%d", replyPrefix, turn, nth)
}

// Last returns the latest step, or nil.
func (r *Reply) Last() *Step {
	if len(r.Steps) == 0 {
		return nil
	}
	return r.Steps[len(r.Steps)-1]
}

// Failure is what a client should show as an error, if anything. A cut-off answer is not one.
func (r *Reply) Failure() string {
	switch e := r.Ending; {
	case e.Status == "", e.Status == stretto.StatusCompleted, e.Status == stretto.StatusCancelled, e.Code == stretto.CodeLength:
		return ""
	case e.Error != "":
		return e.Error
	default:
		return "the turn ended as " + string(e.Status)
	}
}

// Has reports whether the view holds a call. It never holds a subagent's.
func (v *View) Has(call string) bool { return v.calls[call] != nil }

// current is the reply that began last, or nil.
func (v *View) current() *Reply {
	if v.begun == 0 {
		return nil
	}
	return v.Replies[v.begun-1]
}

// find searches from the end, where nearly all that is looked for is.
func (v *View) find(turn int) (int, *Reply) {
	for i, r := range slices.Backward(v.Replies) {
		if r.Turn == turn {
			return i, r
		}
	}
	return -1, nil
}
