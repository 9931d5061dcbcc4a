package engine

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/plain"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// Delegate queues a continuation, for a new subagent or an old one, and makes
// the call wait: for its answer, or in the background for nothing.
type Delegate struct {
	Checked
	Agent      string // to start; or else
	Task       string // to continue
	Text       string
	Label      string
	Background bool
	Limits     stretto.SubagentLimits
	Trace      string
}

func (in Delegate) apply(s *state, c *Conversation) (CallView, error) {
	k := s.call(c, in.Call)
	if !s.prepare(c, k, in.Checked) {
		return s.viewCall(c, k), nil
	}
	s.expect(c, kindHeader, k.Turn, 1)
	child, err := in.subagent(s, c, k)
	if err != nil {
		return CallView{}, err
	}
	r := &continuation{ParentTurn: k.Turn}
	if !in.Background {
		r.Caller = in.Call
	}
	s.emit(c, k.event(stretto.EventToolStarted))
	first, err := s.enqueue(child, Accept{Parts: []stretto.Part{{Type: stretto.PartText, Text: in.Text}}, Trace: in.Trace, Header: s.header(c, k.Turn)}, r)
	_, k.Subagent = protocol.Parent(child.ID)
	k.Continuation = first.Turn
	if s.wait(c, k, protocol.WaitSubagent, 0); in.Background {
		s.moveCall(c, k, Ready)
	}
	return s.viewCall(c, k), err
}

func (in Delegate) subagent(s *state, c *Conversation, k *call) (*Conversation, error) {
	switch {
	case strings.TrimSpace(in.Text) == "":
		return nil, Errorf(stretto.ErrInvalid, prompts.EmptyTask)
	case in.Agent == "":
		return s.continuable(c, s.ownTask(c, in.Task))
	case strings.Count(c.ID, "/") >= in.Limits.MaxDepth:
		return nil, Errorf(stretto.ErrConflict, prompts.TooDeep, in.Limits.MaxDepth)
	}
	tk := s.newTask(c, k, in.Agent, text.Clip(in.Label, 200))
	child := s.create(protocol.Child(c.ID, tk.N), c.Queue, c.Scope)
	child.Agent, child.Limits = in.Agent, in.Limits
	return s.continuable(c, tk)
}

func (c *Conversation) isSubagent() bool { return c.Root != c.Key }

func (tk *task) requireSubagent() error {
	if tk.Agent == "" {
		return Errorf(stretto.ErrInvalid, prompts.NotASubagent, protocol.TaskID(tk.N))
	}
	return nil
}

// continuable returns a task's conversation, if it may take another message.
func (s *state) continuable(c *Conversation, tk *task) (*Conversation, error) {
	if err := tk.requireSubagent(); err != nil {
		return nil, err
	}
	child := s.child(c, tk.N)
	if limit := child.Limits.MaxActivePerConversation; !tk.State.Live() && s.liveSubagents(c) >= limit {
		return nil, Errorf(stretto.ErrQueueFull, prompts.TooManyAgents, limit)
	}
	tk.Quiet = false
	return child, nil
}

// Focus routes a conversation's messages to a subagent, or for an empty path back to itself.
type Focus struct {
	protocol.Ref
	Path string
}

func (in Focus) apply(s *state, c *Conversation) (None, error) {
	if c.Focus = in.Path; in.Path == "" {
		return None{}, nil
	}
	owner, tk := s.namedTask(c, in.Path)
	return None{}, cmp.Or(tk.requireSubagent(), owner.requireReachable(in.Path))
}

// requireReachable refuses a task of a subagent that has finished: its work would be outside the tree that a cancel walks.
func (c *Conversation) requireReachable(task string) error {
	if c.isSubagent() && c.Continuation == 0 {
		return Errorf(stretto.ErrConflict, "the subagent that started task %s has finished; send the message to that one", task)
	}
	return nil
}

// countUnknown makes a call's unknown outcome visible from the root.
func (s *state) countUnknown(c *Conversation) {
	for _, a := range s.lineage(c) {
		if a.Unknown++; a.isSubagent() {
			_, tk := s.parent(a)
			tk.Unknown++
		}
	}
}

// moveSubagent changes a subagent's task. Its own log gets the event too, with no task id.
func (s *state) moveSubagent(c *Conversation, to stretto.TaskState) {
	if parent, tk := s.parent(c); tk.State != to {
		s.moveTask(parent, tk, to)
		s.emit(c, stretto.Event{Type: stretto.EventTaskUpdated, State: to, Agent: c.Agent})
	}
}

// afterSubagentTurn decides what a turn's end means for its continuation.
func (s *state) afterSubagentTurn(c *Conversation, a stretto.Answer) {
	s.releaseSlot(c)
	r := s.continuation(c, c.Continuation)
	if r.Last = a.Turn; a.Status == stretto.StatusCompleted {
		return
	}
	if r.End == "" {
		if r.End, r.Error = stretto.TaskFailed, a.Error; len(c.Scope) > 0 {
			r.Error = plain.Error(a.Code, a.Error) // it goes into a transcript that an end user may read
		}
		switch a.Status {
		case stretto.StatusCancelled:
			r.End = stretto.TaskCancelled
		case stretto.StatusLimitReached:
			r.End = stretto.TaskBudgetExceeded
		}
	}
	c.WakeupsOff = true
	s.cancelTasks(c, 0)
}

// stopContinuation ends one early, with the tasks that it started.
func (s *state) stopContinuation(c *Conversation, n int, end stretto.TaskState, reason string) {
	switch r := s.continuation(c, n); {
	case r.End != "":
	case n != c.Continuation:
		s.dequeue(c, s.turn(c, n))
	default:
		r.End, r.Error, c.WakeupsOff = end, reason, true
		s.cancelTasks(c, 0)
		if c.Continuation == n && c.Active != 0 {
			s.cancelTurn(c, c.Active)
		}
	}
}

func (s *state) finishContinuation(c *Conversation) {
	parent, tk := s.parent(c)
	r := s.continuation(c, c.Continuation)
	if r.End == "" {
		r.End = stretto.TaskCompleted
	}
	tk.Worked += s.worked(c)
	tk.Continuation, c.Continuation = c.Continuation, 0
	if root := s.conversation(protocol.Root(c.ID)); strings.HasPrefix(root.Focus, protocol.Path(root.ID, c.ID)+".") {
		root.Focus = "" // its tasks take no more messages
	}
	s.moveSubagent(c, r.End)
	s.reportToParent(c, r)
	if len(c.Queued) > 0 { // the parent must not settle between two continuations
		s.moveSubagent(c, stretto.TaskAccepted)
	}
	s.afterTask(parent)
}

// reportToParent gives a finished continuation's answer to the call that waits
// for it, or else to the parent's inbox.
func (s *state) reportToParent(c *Conversation, r *continuation) {
	parent, tk := s.parent(c)
	if r.Caller != 0 {
		if k := s.call(parent, r.Caller); k.stage() == Waiting {
			s.moveCall(parent, k, Ready)
			s.wakeTurn(parent, k)
		}
		return
	}
	s.expect(c, kindHeader, r.Last, 1)
	answer := prompts.Page(s.answer(c, r.Last).Text, 0, s.catalog(c.Queue).limits(parent.Agent).MaxShownBytes, "task", protocol.TaskID(tk.N))
	if r.Error != "" {
		answer = strings.TrimSpace(answer + "\n\n(" + r.Error + ")")
	}
	s.report(parent, tk, r.End, []stretto.Part{{Type: stretto.PartResult, Tool: "run_agent", Outcome: outcomeOf(r.End), Text: answer}}, r.Quiet)
	s.putHeader(parent.key(kindReportHeader, parent.Inbox), s.header(c, r.Last))
}

// outcomeOf is the outcome of a call whose continuation is in that state.
func outcomeOf(state stretto.TaskState) stretto.Outcome {
	switch state {
	case stretto.TaskCompleted, stretto.TaskAccepted:
		return stretto.OutcomeOK
	case stretto.TaskCancelled:
		return stretto.OutcomeCancelled
	case stretto.TaskTimedOut:
		return stretto.OutcomeTimedOut
	}
	return stretto.OutcomeError
}

// GetDelegated reads the continuation that a call started, as a task: just
// accepted if it is in the background, else as it finished.
type GetDelegated protocol.CallRef

// Delegated is that task. A Typed result is JSON.
type Delegated struct {
	stretto.Task
	CallOutcome stretto.Outcome
	Typed       bool
}

func (in GetDelegated) read(s *state, c *Conversation) (d Delegated) {
	k := s.call(c, in.Call)
	child := s.child(c, k.Subagent)
	d.ID, d.State = protocol.TaskID(k.Subagent), stretto.TaskAccepted
	if r := s.continuation(child, k.Continuation); r.Caller != 0 {
		d.State, d.Result, d.Error, d.Typed = r.End, s.answer(child, r.Last).Text, r.Error, s.turn(child, r.Last).Typed
	}
	d.CallOutcome = outcomeOf(d.State)
	return d
}

// clock stops or restarts a subagent's clock, as its pending calls and stalls require.
func (s *state) clock(c *Conversation) {
	switch blocked := len(c.PendingCalls) > 0 || c.Stalls > 0; {
	case !c.isSubagent():
	case blocked && c.PausedAt == 0:
		c.PausedAt = s.now
	case !blocked && c.PausedAt != 0:
		c.Paused, c.PausedAt = c.Paused+s.now.sub(c.PausedAt), 0
		s.signal(c, protocol.ConversationWorkflow(c.ID)) // to set its timer
	}
}

// worked is how long the current continuation's clock has run.
func (s *state) worked(c *Conversation) time.Duration {
	if c.Continuation == 0 {
		return 0
	}
	r := s.continuation(c, c.Continuation)
	if r.Started == 0 {
		return 0
	}
	return cmp.Or(c.PausedAt, s.now).sub(r.Started) - (c.Paused - r.Paused)
}

// remaining is how long the current continuation has left: zero while its clock
// is stopped, and negative once its time is up.
func (s *state) remaining(c *Conversation) time.Duration {
	if c.Continuation == 0 || c.PausedAt != 0 {
		return 0
	}
	r := s.continuation(c, c.Continuation)
	if r.Started == 0 || r.End != "" {
		return 0
	}
	return c.Limits.RunTimeout - s.worked(c) - time.Nanosecond
}

// Expire is [Look] that first stops a continuation whose time is up.
type Expire Look

func (in Expire) apply(s *state, c *Conversation) (protocol.View, error) {
	if s.remaining(c) < 0 {
		s.stopContinuation(c, c.Continuation, stretto.TaskTimedOut, fmt.Sprintf("the subagent reached run_timeout (%s)", c.Limits.RunTimeout))
	}
	return Look(in).read(s, c), nil
}
