package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
)

// GetRecord reads a conversation's record.
type GetRecord struct{ protocol.Ref }

func (GetRecord) read(_ *state, c *Conversation) Conversation { return *c }

// State is where the conversation stands.
func (c *Conversation) State() stretto.ConversationState {
	switch {
	case len(c.PendingCalls) > 0:
		return stretto.ConversationWaiting
	case c.Active != 0 && c.Begun:
		return stretto.ConversationRunning
	case c.Active != 0:
		return stretto.ConversationQueued
	case len(c.Live) > 0:
		return stretto.ConversationBackground
	}
	return stretto.ConversationSettled
}

// Backlog counts the messages that wait for their turn to begin.
func (c *Conversation) Backlog() int {
	if c.Active != 0 && !c.Begun {
		return len(c.Queued) + 1
	}
	return len(c.Queued)
}

// Public is the conversation as a list shows it.
func (c *Conversation) Public() stretto.Conversation {
	return stretto.Conversation{
		ID: c.ID, Agent: c.Agent, Scope: c.Scope, State: c.State(), Turn: c.Active, Turns: c.Turns, Queued: len(c.Queued),
		Tasks: len(c.Live), Focus: c.Focus, Seq: c.Seq, Usage: c.Usage, Status: c.Status, UnknownCalls: c.Unknown,
		Approvals: []stretto.PendingCall{}, Results: []stretto.PendingCall{},
		Workflow: protocol.ConversationWorkflow(c.ID), Created: c.Created.time(), Updated: c.Updated.time(),
	}
}

// GetConversation reads a conversation with its pending calls.
type GetConversation struct{ protocol.Ref }

func (GetConversation) read(s *state, c *Conversation) stretto.Conversation {
	out := c.Public()
	out.Title = s.title(c)
	for _, p := range s.describe(s.waitsIn(c)) {
		p.AddTo(&out)
	}
	return out
}

// Look reads what a Conversation or Subagent workflow acts on. If Remaining is negative, [Expire] is due.
type Look struct {
	protocol.Ref
	Header bool // whether to read the turn's, which takes a round trip
}

func (in Look) read(s *state, c *Conversation) protocol.View {
	v := protocol.View{Key: c.Key, Agent: c.Agent, State: c.State(), Turn: c.Active, Tasks: len(c.Live), Closing: c.Closing, Remaining: s.remaining(c)}
	if s.hidden(c) {
		v.Turn = 0
	}
	if len(c.Lead) > 0 { // a turn gets its workflow even if it has finished without it
		v.Turn = c.Lead[0].Turn
	}
	if in.Header && v.Turn != 0 {
		v.Header = s.header(c, v.Turn)
	}
	if c.isSubagent() {
		_, tk := s.parent(c)
		if v.Task = tk.State; c.Continuation != 0 {
			v.Continuations = slices.Concat([]int{c.Continuation}, c.Queued)
		}
	} else if c.Reflects && !c.Busy && !c.Closing && c.Messages > c.Reflected {
		v.Reflect, v.Rewinds = c.Messages, c.Rewinds
	}
	return v
}

// GetTurn reads what a reader of a turn needs.
type GetTurn protocol.TurnRef

// TurnView is a turn at one moment.
type TurnView struct {
	Ref      protocol.Ref
	Seq      int64          // its events come after this one
	Answer   stretto.Answer // once it has finished
	Rewound  bool
	Queue    string
	Unserved bool // it is the current turn, and no worker has begun it
}

func (in GetTurn) read(s *state, c *Conversation) TurnView {
	tn := s.turn(c, in.Turn)
	v := TurnView{Ref: c.Ref(s.Store), Seq: tn.Seq, Rewound: tn.Rewound, Queue: c.Queue, Unserved: c.Active == tn.N && !c.Begun}
	if v.Unserved && s.held(c) {
		v.Unserved = !s.exists(Key{Kind: KindServed, Name: c.Queue})
	}
	if tn.Status != "" {
		v.Answer = s.answer(c, tn.N)
	}
	return v
}

// viewTask names the task as it is seen from an ancestor of its conversation.
func (s *state) viewTask(from, c *Conversation, tk *task, withResult bool) stretto.Task {
	out := stretto.Task{
		ID: strings.TrimPrefix(protocol.Path(from.ID, c.ID)+"."+protocol.TaskID(tk.N), "."), State: tk.State, Agent: tk.Agent, Label: tk.Label,
		Call: protocol.CallID(tk.Call), Turn: tk.Turn, Created: tk.Created.time(), Updated: tk.Updated.time(),
	}
	if tk.Agent != "" {
		out.Workflow = protocol.ConversationWorkflow(protocol.Child(c.ID, tk.N))
		if out.UnknownCalls, out.WorkedMS = tk.Unknown, tk.Worked.Milliseconds(); tk.State.Live() {
			out.WorkedMS += s.worked(s.child(c, tk.N)).Milliseconds()
		}
		if withResult && tk.Continuation != 0 {
			child := s.child(c, tk.N)
			r := s.continuation(child, tk.Continuation)
			out.Result, out.Error = s.answer(child, r.Last).Text, r.Error
		}
		return out
	}
	k := s.call(c, tk.Call)
	out.Tool, out.Outcome, out.Workflow = k.Tool, k.Outcome, protocol.CallWorkflow(c.ID, tk.Call)
	if k.Outcome == stretto.OutcomeUnknown {
		out.UnknownCalls = 1
	}
	if k.Started != 0 {
		out.WorkedMS = cmp.Or(k.Finished, s.now).sub(k.Started).Milliseconds()
	}
	if withResult && k.State == Done {
		if out.Error = get[stretto.Result](s, c.key(kindResult, tk.Call)).Text; k.Outcome == stretto.OutcomeOK {
			out.Result, out.Error = out.Error, ""
		}
	}
	return out
}

// GetTask reads one task, with its result.
type GetTask struct {
	protocol.Ref
	Path string
}

func (in GetTask) read(s *state, root *Conversation) stretto.Task {
	c, tk := s.namedTask(root, in.Path)
	return s.viewTask(root, c, tk, true)
}

// ListTasks lists a conversation's tasks after a number, without their results. Backward, it lists
// those up to that number, or for zero the latest. If Deep, each subagent is followed by its own.
type ListTasks struct {
	protocol.Ref
	After, Limit   int
	Deep, Backward bool
}

// TaskPage is those tasks, with the After of the next page if there is one.
type TaskPage struct {
	Tasks []stretto.Task
	Next  int
}

func (in ListTasks) read(s *state, root *Conversation) TaskPage {
	page := TaskPage{Tasks: []stretto.Task{}}
	var walk func(c *Conversation, after, count int)
	walk = func(c *Conversation, after, count int) {
		s.expect(c, KindTask, after+1, count)
		for i := range count {
			tk := find[task](s, c.key(KindTask, after+1+i))
			if tk == nil || tk.Rewound { // a copy has none of those that its transcript names
				continue
			}
			if page.Tasks = append(page.Tasks, s.viewTask(root, c, tk, false)); in.Deep && tk.Agent != "" {
				child := s.child(c, tk.N)
				walk(child, 0, child.Tasks)
			}
		}
	}
	if in.Backward {
		last := min(cmp.Or(in.After, root.Tasks), root.Tasks)
		after := max(last-in.Limit, root.CopiedTasks)
		if walk(root, after, last-after); after > root.CopiedTasks {
			page.Next = after
		}
		return page
	}
	in.After = max(in.After, root.CopiedTasks)
	if walk(root, in.After, min(in.Limit, root.Tasks-in.After)); in.After+in.Limit < root.Tasks {
		page.Next = in.After + in.Limit
	}
	return page
}

// LocateLog finds a task's events.
type LocateLog GetTask

// Log says where a task's events are.
type Log struct {
	Ref  protocol.Ref
	Seq  int64  // they come after this one
	Last int64  // the log's latest
	Call string // for a tool, only this call's events are the task's
}

func (in LocateLog) read(s *state, root *Conversation) (log Log) {
	c, tk := s.namedTask(root, in.Path)
	if tk.Agent != "" {
		c = s.child(c, tk.N)
	} else {
		log.Seq, log.Call = tk.Seq, protocol.CallID(tk.Call)
	}
	log.Ref, log.Last = c.Ref(s.Store), c.Seq
	return log
}

// Has reports whether an event of the log is the task's.
func (l Log) Has(e stretto.Event) bool { return l.Call == "" || e.Call == l.Call }

// EndsWith reports whether the task can have no event after e.
func (l Log) EndsWith(e stretto.Event) bool {
	return l.Call != "" && l.Has(e) && e.Type == stretto.EventTaskUpdated && !e.State.Live()
}

// GetWholeResult reads the text of a finished call, or of a task's latest result, by its id.
type GetWholeResult GetTask

func (in GetWholeResult) read(s *state, c *Conversation) string {
	if protocol.Number("t", in.Path) != 0 {
		t := GetTask(in).read(s, c)
		return t.Result + t.Error
	}
	owner, k := s.namedCall(c, in.Path)
	if owner != c || k.State != Done || s.turn(c, k.Turn).Rewound {
		s.fail(Errorf(stretto.ErrNotFound, prompts.NoResultYet, in.Path))
	}
	return s.wholeResult(c, k)
}

// GetCallRecord reads a call for a client.
type GetCallRecord GetTask

func (in GetCallRecord) read(s *state, root *Conversation) stretto.CallRecord {
	c, k := s.namedCall(root, in.Path)
	for _, kind := range []Kind{kindSeal, kindResult} {
		s.expect(c, kind, k.Policy.N, 1)
	}
	out := stretto.CallRecord{
		ID: in.Path, Tool: k.Tool, Arguments: s.arguments(c, k), Turn: k.Turn, Step: k.Step, Sender: s.header(c, k.Turn).Sender(),
		Attempts: k.Executions, Started: k.Started.time(), Finished: k.Finished.time(),
	}
	if n := cmp.Or(k.Task, k.Subagent); n != 0 {
		out.Task = protocol.Path(root.ID, protocol.Child(c.ID, n))
	}
	if k.State == Done {
		result := get[stretto.Result](s, c.key(kindResult, k.Policy.N))
		out.Outcome, out.Result, out.Media = k.Outcome, result.Text, result.Media
	}
	if k.Outcome == stretto.OutcomeOK {
		out.Result = s.wholeResult(c, k)
	}
	return out
}

func (s *state) wholeResult(c *Conversation, k *call) string {
	if k.Subagent != 0 { // this continuation's answer, which may not be the task's latest
		child := s.child(c, k.Subagent)
		if r := s.continuation(child, k.Continuation); r.Caller != 0 {
			return s.answer(child, r.Last).Text
		}
	}
	return get[stretto.Result](s, c.key(kindResult, k.Policy.N)).Text
}
