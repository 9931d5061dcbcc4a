package engine

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// CallStage is where a call stands. Moving to the background is no stage: the
// call keeps running, or waiting for its approval, and gains a task.
type CallStage string

// The stages of a call.
const (
	Sealed   CallStage = "sealed"   // stored, and nobody has acted on it
	Prepared CallStage = "prepared" // the schema, the hooks and any approver have let it through
	Waiting  CallStage = "waiting"  // for an approval, an external result, tasks or a subagent
	Ready    CallStage = "ready"    // what it waited for has come, and a worker is to make the result
	Running  CallStage = "running"  // claimed by a worker, or by a BackgroundTool workflow
	Done     CallStage = "done"     // it has its one result
)

var callMachine = machine[CallStage]{
	Sealed:   {Prepared, Done},
	Prepared: {Waiting, Running, Done},
	Waiting:  {Prepared, Ready, Done},
	Ready:    {Done},
	Running:  {Done},
}

func (k *call) stage() CallStage {
	switch {
	case k.State == Waiting && k.Ready:
		return Ready
	case k.State != "":
		return k.State
	case k.Prepared:
		return Prepared
	}
	return Sealed
}

// moveCall is the only place where a call's stage changes. It keeps everything that counts calls in step.
func (s *state) moveCall(c *Conversation, k *call, to CallStage) {
	callMachine.check(s, k.stage(), to)
	if k.State == Waiting {
		s.unlist(c, k)
		c.Waiters, k.OffloadAt = without(c.Waiters, k.Policy.N), 0
		if k.Task != 0 {
			s.signal(c, protocol.CallWorkflow(c.ID, k.Policy.N))
		}
	}
	c.count(k, -1)
	switch k.Ready, k.HandedOver = to == Ready, 0; to {
	case Prepared:
		k.State, k.Prepared = "", true
	case Ready:
	default:
		k.State = to
	}
	c.count(k, +1)
	s.yieldSlot(c)
}

func (c *Conversation) count(k *call, n int) {
	switch {
	case k.Task != 0:
	case k.State == Running:
		c.Step.Running += n
	case k.State == Waiting:
		c.Step.Waiting += n
	}
}

// Checked is a call that the schema and the hooks have let through.
type Checked struct {
	protocol.CallRef
	Amended json.RawMessage // nil if the arguments are as the model wrote them
	Edited  bool            // the checks were of an approver's edit
}

// prepare fixes the arguments that will run, and reports whether the call may start.
func (s *state) prepare(c *Conversation, k *call, in Checked) bool {
	switch stage := k.stage(); {
	case stage != Sealed && stage != Prepared, in.Edited != k.Edited:
		return false
	case c.Cancelling && k.Task == 0:
		s.finishCall(c, k, Result{Result: prompts.TurnStopped})
	case stage == Sealed:
		s.amend(c, k, in.Amended)
		s.moveCall(c, k, Prepared)
	case k.Recheck:
		s.amend(c, k, in.Amended)
		k.Recheck = false
	}
	return k.stage() == Prepared
}

func (s *state) amend(c *Conversation, k *call, arguments json.RawMessage) {
	if arguments != nil {
		k.Amended = true
		s.put(c.key(kindArguments, k.Policy.N), &arguments)
	}
}

// wait is durable, and holds no worker. A zero expiry waits forever.
func (s *state) wait(c *Conversation, k *call, what protocol.Waiting, expiry time.Duration) {
	if k.Waiting, k.Deadline = what, 0; expiry > 0 {
		k.Deadline = s.now.add(expiry)
	}
	s.moveCall(c, k, Waiting)
}

// wakeTurn tells the Turn that a call's wait is over, unless it has moved on.
func (s *state) wakeTurn(c *Conversation, k *call) {
	if k.Task == 0 {
		s.post(c, protocol.OutboxEntry{Workflow: protocol.TurnWorkflow(c.ID, k.Turn), Wake: protocol.Wake{Call: k.Policy.N}})
	}
}

func (s *state) expired(k *call) bool { return k.Deadline != 0 && k.Deadline <= s.now }

// offloadDue reports whether it is time for a wait for approval to become a task.
func (s *state) offloadDue(k *call) bool {
	return k.OffloadAt != 0 && k.OffloadAt <= s.now && !s.expired(k)
}

// patience is how long a call may wait before it must be looked at again, or zero for ever.
func (s *state) patience(k *call) time.Duration {
	until := min(cmp.Or(k.Deadline, k.OffloadAt), cmp.Or(k.OffloadAt, k.Deadline))
	if until == 0 {
		return 0
	}
	return max(until.sub(s.now), time.Millisecond)
}

// How much of a result its tool_finished event carries.
const previewBytes = 1024

// Result is a call's result, ready to store.
type Result struct {
	stretto.Result
	// Shown is the text that the model gets, if that is not the whole.
	Shown string
	// Delivers are the inbox entries whose reports the result contains.
	Delivers []int
}

// FinishCall stores a result under the claim's token, or under none for a call
// that is not running. A result under any other token is dropped.
type FinishCall struct {
	protocol.CallRef
	Token  string
	Result Result
}

func (in FinishCall) apply(s *state, c *Conversation) (CallView, error) {
	k := s.call(c, in.Call)
	if running := k.State == Running; k.State != Done && running == (in.Token != "") && (!running || in.Token == k.Token) {
		s.finishCall(c, k, in.Result)
	}
	return s.viewCall(c, k), nil
}

// Bulk is the result as it is written, so that a store can encode it before it takes any lock.
func (in FinishCall) Bulk() Write {
	return Write{Key{Kind: kindResult, Conv: in.Key, N: int64(in.Call)}, &in.Result.Result}
}

// finishCall stores a call's one result. For an offloaded call, that ends its task.
func (s *state) finishCall(c *Conversation, k *call, r Result) {
	shown, own := r.Result, cmp.Or(r.Shown, r.Text)
	s.put(c.key(kindResult, k.Policy.N), &r.Result)
	shown.Text = s.editNotice(c, k) + own
	if k.Clipped = shown.Text != r.Text; k.Clipped {
		s.put(c.key(kindShown, k.Policy.N), &shown)
	}
	k.Outcome, k.Finished, k.Delivers = r.Outcome, s.now, r.Delivers
	c.Background = without(c.Background, k.Policy.N)
	if r.Outcome == stretto.OutcomeUnknown {
		s.countUnknown(c)
	}
	s.moveCall(c, k, Done)
	s.notify(CallTopic(c.Key, k.Policy.N))
	if k.Task != 0 {
		s.finishToolTask(c, k, shown)
		return
	}
	e := k.event(stretto.EventToolFinished)
	e.Outcome, e.Text = r.Outcome, text.Clip(own, previewBytes)
	s.emit(c, e)
}

func (k *call) event(kind stretto.EventType) stretto.Event {
	e := stretto.Event{Type: kind, Turn: k.Turn, Step: k.Step, Call: protocol.CallID(k.Policy.N), Tool: k.Tool}
	if k.Task != 0 {
		e.Task = protocol.TaskID(k.Task)
	}
	return e
}

func (k *call) resultParts(r stretto.Result) []stretto.Part {
	id := protocol.CallID(k.Policy.N)
	parts := []stretto.Part{{Type: stretto.PartResult, Call: id, Tool: k.Tool, Outcome: r.Outcome, Text: r.Text}}
	for _, m := range r.Media {
		m.Call = id
		parts = append(parts, m)
	}
	return parts
}

// placeholder is what the model is given for a call that has become a task.
func (k *call) placeholder() stretto.Result {
	if k.State == Waiting && k.Waiting == protocol.WaitApproval {
		return prompts.AwaitsApproval(protocol.TaskID(k.Task), k.Tool)
	}
	return prompts.Placeholder(protocol.TaskID(k.Task), k.Tool)
}

func (k *call) argumentsKind() Kind {
	if k.Amended {
		return kindArguments
	}
	return kindSeal
}

func (s *state) arguments(c *Conversation, k *call) json.RawMessage {
	if k.Amended {
		return get[json.RawMessage](s, c.key(kindArguments, k.Policy.N))
	}
	if parts := get[[]stretto.Part](s, c.key(kindSeal, k.Policy.N)); len(parts) > 0 {
		return parts[len(parts)-1].Arguments
	}
	return nil
}

// CallView is a call at one moment.
type CallView struct {
	stretto.Call
	Policy protocol.Call
	// Stage is Ready, too, for a wait whose time is up.
	Stage   CallStage
	Invalid string // why it cannot run
	Trace   string
	Header  protocol.Header // its turn's
	Awaits  []int           // the tasks that wait_tasks waits for
	// Edited: an approver has changed its arguments. Recheck: hooks have yet to see those.
	Edited, Recheck bool

	Remote          bool // a BackgroundTool workflow executes it
	Owner, Token    string
	Orphaned        bool // it is running, and its worker has gone
	Cancel          bool
	Sealed, Started time.Time

	// Outcome is the real one, which for an offloaded call is not the one in Status.
	Outcome stretto.Outcome
	Status  protocol.CallStatus
}

// GetCall reads a call. Only a Full read sets Arguments, Header, Sender and Orphaned.
type GetCall struct {
	protocol.CallRef
	Full bool
}

func (in GetCall) needs() (keys []Key) {
	if in.Full {
		keys = append(keys, Key{Kind: kindSeal, Conv: in.Key, N: int64(in.Call)})
	}
	return keys
}

func (in GetCall) read(s *state, c *Conversation) CallView {
	k := s.call(c, in.Call)
	v := s.viewCall(c, k)
	if in.Full && v.Stage != Done {
		s.expect(c, kindHeader, k.Turn, 1) // with the arguments
		v.Arguments, v.Orphaned = s.arguments(c, k), v.Stage == Running && !v.Remote && !s.alive(k.Owner)
		v.Header = s.header(c, k.Turn)
		v.Sender = v.Header.Sender()
	}
	return v
}

func (s *state) viewCall(c *Conversation, k *call) CallView {
	id := protocol.CallID(k.Policy.N)
	v := CallView{
		Call: stretto.Call{
			ID: id, Tool: k.Tool, Agent: k.Agent, Conversation: c.ID, Turn: k.Turn, Scope: c.Scope,
			IdempotencyKey: fmt.Sprintf("%s-%s-%s", s.Store, strconv.FormatInt(c.Key, 36), id),
		},
		Policy: k.Policy, Stage: k.stage(), Invalid: k.Invalid, Trace: k.Trace, Awaits: k.Awaits, Edited: k.Edited, Recheck: k.Recheck,
		Remote: k.Remote != nil, Owner: k.Owner, Token: k.Token, Cancel: k.Cancel,
		Sealed: k.Sealed.time(), Started: k.Started.time(), Outcome: k.Outcome,
	}
	v.Status.Background = v.Stage != Done && (v.Remote || k.Task != 0)
	if k.Subagent != 0 {
		if child := s.child(c, k.Subagent); child.Continuation != 0 {
			v.Status.Subagent = child.ID
		}
	}
	if k.State == Waiting && s.expired(k) {
		v.Stage = Ready
	}
	switch {
	case k.Task != 0:
		v.Status.Outcome, v.Status.Task = stretto.OutcomeRunning, k.Task
	case k.State == Done:
		v.Status.Outcome = k.Outcome
	case s.offloadDue(k):
		v.Status.Slow = true
	case k.State == Waiting:
		v.Status.Waiting, v.Status.Wait = k.Waiting, s.patience(k)
	case k.State != Running && c.Slot == slotWanted:
		v.Status.Waiting = protocol.WaitSlot
	}
	return v
}
