package engine

import (
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
)

// A cancel has two phases. These commands record the request, which reaches
// running calls by notification; the turn is closed once those have returned or
// their grace has passed.

// CancelTurn cancels one turn, queued or running. For a finished one it does nothing.
type CancelTurn protocol.TurnRef

func (in CancelTurn) apply(s *state, c *Conversation) (None, error) {
	if s.turn(c, in.Turn).Status == "" {
		s.cancelTurn(c, in.Turn)
	}
	return None{}, nil
}

func (s *state) cancelTurn(c *Conversation, n int) {
	if n != c.Active {
		s.dequeue(c, s.turn(c, n))
		return
	}
	if c.Cancelling {
		return
	}
	c.Cancelling = true
	s.post(c, protocol.OutboxEntry{Workflow: protocol.TurnWorkflow(c.ID, n), Cancel: true, Wake: protocol.Wake{Deleted: c.Key}})
	s.stopCalls(c)
	if !c.Begun {
		s.finishTurn(c, cancelled)
	}
	s.wakeConversation(c) // which closes the turn if its workflow is not there to
}

// dequeue ends a queued turn. Its message stays in the events alone.
func (s *state) dequeue(c *Conversation, tn *turn) {
	c.Queued = without(c.Queued, tn.N)
	s.put(c.key(kindInbox, tn.Inbox), nil)
	s.conclude(c, tn, cancelled)
	if r := tn.Continuation; r != nil {
		r.End, r.Last = stretto.TaskCancelled, tn.N
		s.reportToParent(c, r)
	}
}

// stopCalls stops the stream and the foreground calls of the current turn.
func (s *state) stopCalls(c *Conversation) {
	s.notify(TurnTopic(c.Key))
	for _, k := range s.stepCalls(c) {
		if k.Task == 0 && (k.State == Running || k.State == Waiting) {
			s.cancelCall(c, k)
		}
	}
}

// CancelCall cancels one running call.
type CancelCall protocol.CallRef

func (in CancelCall) apply(s *state, c *Conversation) (None, error) {
	s.cancelCall(c, s.call(c, in.Call))
	return None{}, nil
}

func (s *state) cancelCall(c *Conversation, k *call) {
	if k.Cancel || k.State == Done {
		return
	}
	k.Cancel = true
	s.notify(CallTopic(c.Key, k.Policy.N))
	switch {
	case k.State == Waiting:
		if k.Waiting == protocol.WaitApproval && (c.isSubagent() || k.Task != 0) {
			// The root saw the request, and has no tool_finished to come for this call.
			e := k.event(stretto.EventApprovalDecided)
			e.Approved, e.By = new(false), "cancel"
			s.surface(c, e)
		}
		s.finishCall(c, k, Result{Result: prompts.CancelledWaiting(k.Waiting)})
		if k.Waiting == protocol.WaitSubagent {
			s.stopContinuation(s.child(c, k.Subagent), k.Continuation, stretto.TaskCancelled, "")
		}
	case k.Remote != nil && k.Token == "", k.Task != 0 && k.stage() == Prepared:
		s.finishCall(c, k, Result{Result: prompts.CancelledUnstarted})
	case k.Remote != nil:
		s.post(c, protocol.OutboxEntry{Workflow: protocol.CallWorkflow(c.ID, k.Policy.N), Cancel: true})
	}
}

// Spared reports whether a conversation has a turn or a call of this number that
// nobody has cancelled. A cancel for its workflow id is then an earlier life's.
type Spared struct {
	protocol.Ref
	Turn, Call int
}

func (in Spared) read(s *state, c *Conversation) bool {
	if in.Call != 0 {
		return !s.call(c, in.Call).Cancel
	}
	return s.turn(c, in.Turn).Status != stretto.StatusCancelled && (c.Active != in.Turn || !c.Cancelling)
}

// CancelTask cancels a task with its descendants. A quiet cancel is the
// model's own, so the task's report wakes nobody.
type CancelTask struct {
	protocol.Ref
	Path  string
	Quiet bool
}

func (in CancelTask) apply(s *state, root *Conversation) (stretto.Task, error) {
	c, tk := s.namedTask(root, in.Path)
	if tk.State.Live() {
		tk.Quiet = in.Quiet
		s.cancelTask(c, tk)
	}
	return s.viewTask(root, c, tk, false), nil
}

func (s *state) cancelTask(c *Conversation, tk *task) {
	if tk.Agent == "" {
		s.cancelCall(c, s.call(c, tk.Call))
	} else {
		s.cancelTree(s.child(c, tk.N), 0)
	}
}

func (s *state) cancelTasks(c *Conversation, before millis) {
	for _, n := range slices.Clone(c.Live) {
		if tk := s.task(c, n); before == 0 || tk.Since <= before {
			s.cancelTask(c, tk)
		}
	}
}

// Cancel stops a conversation's whole tree.
type Cancel protocol.Cancel

func (in Cancel) apply(s *state, c *Conversation) (None, error) {
	if in.Once != "" {
		if c.CancelledBy == in.Once {
			return None{}, nil
		}
		c.CancelledBy = in.Once
	}
	var before millis
	if !in.Before.IsZero() {
		before = millis(in.Before.UnixMilli())
	}
	if before == 0 || c.Busy {
		c.Stopper = in.Stopper
		s.cancelTree(c, before)
		s.signal(c, protocol.ConversationWorkflow(c.ID))
	}
	return None{}, nil
}

// cancelTree stops everything, unless a message has come after before. Then it
// stops only what was there at that time.
func (s *state) cancelTree(c *Conversation, before millis) {
	if before == 0 || c.LastMessage <= before {
		before, c.WakeupsOff, c.Closing = 0, true, true
	}
	covers := func(n int) bool { return n != 0 && (before == 0 || s.turn(c, n).Accepted <= before) }
	for _, n := range slices.Clone(c.Queued) {
		if covers(n) {
			s.cancelTurn(c, n)
		}
	}
	if covers(c.Continuation) {
		s.stopContinuation(c, c.Continuation, stretto.TaskCancelled, "")
		return
	}
	if covers(c.Active) {
		s.cancelTurn(c, c.Active)
	}
	s.cancelTasks(c, before)
}

// Delete stops a conversation and removes it and its descendants. Whatever is
// still running finds them gone, since its key matches nothing.
type Delete struct{ protocol.Ref }

func (Delete) apply(s *state, root *Conversation) (None, error) {
	for _, c := range s.tree(root) {
		s.changes.Deleted = append(s.changes.Deleted, c.Key)
		s.releaseSlot(c)
		s.leaveLine(c)
		s.wakeWatchers(c)
		s.notify(EventsTopic(c.Key))
		s.notify(TurnTopic(c.Key))
		if c.Busy || !c.isSubagent() {
			s.signal(c, protocol.ConversationWorkflow(c.ID))
		}
		deleted := protocol.Wake{Deleted: c.Key}
		if c.Active != 0 {
			s.post(c, protocol.OutboxEntry{Workflow: protocol.TurnWorkflow(c.ID, c.Active), Wake: deleted})
		}
		for i := range c.Step.Calls {
			s.notify(CallTopic(c.Key, c.Step.First+i))
		}
		for _, n := range c.Background {
			s.notify(CallTopic(c.Key, n))
			s.post(c, protocol.OutboxEntry{Workflow: protocol.CallWorkflow(c.ID, n), Wake: deleted})
			if k := s.call(c, n); k.Remote != nil && k.Token != "" { // nothing of it watches the store
				s.post(c, protocol.OutboxEntry{Workflow: protocol.CallWorkflow(c.ID, n), Cancel: true, Run: k.Token})
			}
		}
	}
	return None{}, nil
}
