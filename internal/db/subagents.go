package db

import (
	"context"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// Delegation is a model's start or continuation of a subagent.
type Delegation struct {
	Prepared
	Agent      string // to start; or else
	Task       string // to continue
	Text       string
	Label      string
	Background bool
	Limits     stretto.SubagentLimits
	Trace      string
}

// Delegate queues a continuation, for a new subagent or an old one, and makes
// the call wait: for its answer, or in the background for nothing.
func (d *DB) Delegate(ctx context.Context, in Delegation) (Call, error) {
	return d.start(ctx, in.Prepared, func(t *tx, c *conversation, k *call) {
		if strings.TrimSpace(in.Text) == "" {
			t.refuse(stretto.ErrInvalid, "the message for the agent is empty")
		}
		var (
			tk    *task
			child *conversation
		)
		if in.Agent == "" {
			tk = t.ownTask(c, in.Task)
			child = t.continuable(c, tk)
		} else {
			if c.depth() >= in.Limits.MaxDepth {
				t.refuse(stretto.ErrConflict, "refused: the limit max_depth (%d) does not allow a subagent at this depth; do the work yourself", in.Limits.MaxDepth)
			}
			t.checkRoom(c, in.Limits)
			tk = t.newTask(c, k)
			tk.Agent, tk.Label = in.Agent, text.Clip(in.Label, 200)
			child = t.create(protocol.Child(c.ID, tk.N), c, c.Queue, c.Scope)
			child.Agent, child.Limits = in.Agent, in.Limits
		}
		r := &run{ParentTurn: k.Turn}
		if !in.Background {
			r.Caller = k.Policy.N
		}
		t.emit(c, k.event(stretto.EventToolStarted))
		message := Send{Parts: []stretto.Part{{Type: stretto.PartText, Text: in.Text}}, Trace: in.Trace}
		k.Subagent, k.Run = tk.N, t.enqueue(child, message, r, t.catalog(c.Queue)).N
		t.wait(c, k, protocol.WaitSubagent, 0)
		k.Ready = in.Background
	})
}

func (c *conversation) depth() int { return strings.Count(c.ID, "/") }

func (t *tx) subagentOf(c *conversation, tk *task) *conversation {
	if tk.Agent == "" {
		t.refuse(stretto.ErrInvalid, "task %s is a tool call, not a subagent, and takes no messages", protocol.TaskID(tk.N))
	}
	return t.child(c, tk.N)
}

// continuable returns a task's conversation, if it may take another message.
func (t *tx) continuable(c *conversation, tk *task) *conversation {
	child := t.subagentOf(c, tk)
	if !tk.State.Live() {
		t.checkRoom(c, child.Limits)
	}
	tk.Quiet = false
	return child
}

func (t *tx) checkRoom(c *conversation, limits stretto.SubagentLimits) {
	active := 0
	for _, n := range c.Live {
		if t.task(c, n).Agent != "" {
			active++
		}
	}
	if active >= limits.MaxActivePerConversation {
		t.refuse(stretto.ErrQueueFull, "refused: the limit max_active_per_conversation (%d) is reached; wait for a subagent to finish", limits.MaxActivePerConversation)
	}
}

// setSubagentState changes a subagent's task. Its own log gets the event too, with no task id.
func (t *tx) setSubagentState(c *conversation, state stretto.TaskState) {
	parent, n := t.parent(c)
	if tk := t.task(parent, n); tk.State != state {
		t.setTaskState(parent, tk, state)
		t.emit(c, stretto.Event{Type: stretto.EventTaskUpdated, State: state, Agent: c.Agent})
	}
}

// Admit reports whether a continuation may go on: it has a slot, or is over.
// If not, its workflow is woken when a slot is free.
func (d *DB) Admit(ctx context.Context, ref protocol.TurnRef) (admitted bool, err error) {
	err = d.update(ctx, ref.Ref, func(t *tx, c *conversation) {
		admitted = c.Run != ref.Turn || t.turn(c, c.Run).Run.Started != 0 || t.takeSlot(c, protocol.ConversationWorkflow(c.ID))
	})
	return admitted, err
}

// turnEndedInRun decides what a turn's end means for its continuation.
func (t *tx) turnEndedInRun(c *conversation, a stretto.Answer) {
	t.releaseSlot(c)
	r := t.turn(c, c.Run).Run
	r.Last = a.Turn
	if a.Status == stretto.StatusCompleted {
		return
	}
	if r.End == "" {
		r.End, r.Error = stretto.TaskFailed, a.Error
		switch a.Status {
		case stretto.StatusCancelled:
			r.End = stretto.TaskCancelled
		case stretto.StatusLimitReached:
			r.End = stretto.TaskBudgetExceeded
		}
	}
	c.Muted = true
	t.cancelTasks(c, 0)
}

// stopRun ends a continuation early, with the tasks that it started.
func (t *tx) stopRun(c *conversation, n int, state stretto.TaskState, reason string) {
	tn := t.turn(c, n)
	switch {
	case tn.Run.End != "":
	case n != c.Run:
		t.withdraw(c, tn)
	default:
		tn.Run.End, tn.Run.Error, c.Muted = state, reason, true
		t.cancelTasks(c, 0)
		if c.Run == n && c.Active != 0 {
			t.cancelTurn(c, c.Active)
		}
	}
}

func (t *tx) finishRun(c *conversation) {
	tn := t.turn(c, c.Run)
	if tn.Run.End == "" {
		tn.Run.End = stretto.TaskCompleted
	}
	c.Run = 0
	t.setSubagentState(c, tn.Run.End)
	parent, n := t.parent(c)
	t.task(parent, n).Run = tn.N
	t.report(c, tn)
	if len(c.Queued) > 0 { // the parent must not settle between two continuations
		t.setSubagentState(c, stretto.TaskAccepted)
	}
	t.taskEnded(parent)
}

// report gives a finished continuation's answer to the call that waits for it,
// or else to the parent's inbox.
func (t *tx) report(c *conversation, tn *turn) {
	parent, n := t.parent(c)
	r, tk := tn.Run, t.task(parent, n)
	if r.Caller != 0 {
		if k := t.call(parent, r.Caller); k.State == callWaiting {
			t.resume(parent, k)
		}
		return
	}
	answer, failure := t.runResult(c, r)
	answer = Clip(answer, t.catalog(c.Queue).limits(parent.Agent).MaxShownBytes, "task", protocol.TaskID(n))
	if failure != "" {
		answer = strings.TrimSpace(answer + "\n\n(" + failure + ")")
	}
	part := stretto.Part{Type: stretto.PartResult, Tool: "run_agent", Outcome: RunOutcome(r.End), Text: answer}
	t.announce(parent, tk, r.End, []stretto.Part{part}, r.Quiet)
}

// RunOutcome is the outcome of a call whose continuation ended in that state.
func RunOutcome(state stretto.TaskState) stretto.Outcome {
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

func (t *tx) runResult(c *conversation, r *run) (answer, failure string) {
	return t.answer(c, r.Last).Text, r.Error
}

// Delegated returns the continuation that a call started, as a task: just
// accepted if it is in the background, else as it finished. A typed result is JSON.
func (d *DB) Delegated(ctx context.Context, ref protocol.CallRef) (out stretto.Task, typed bool, err error) {
	err = d.view(ctx, ref.Ref, func(t *tx, c *conversation) {
		k := t.call(c, ref.Call)
		child := t.child(c, k.Subagent)
		out.ID, out.State = protocol.TaskID(k.Subagent), stretto.TaskAccepted
		if r := t.turn(child, k.Run).Run; r.Caller != 0 {
			out.State = r.End
			out.Result, out.Error = t.runResult(child, r)
			typed = t.turn(child, r.Last).Typed
		}
	})
	return out, typed, err
}

// clock stops or restarts a subagent's clock, as its asks and stalls require.
func (t *tx) clock(c *conversation) {
	switch blocked := len(c.Asks) > 0 || c.Stalls > 0; {
	case !c.isSubagent():
	case blocked && c.PausedAt == 0:
		c.PausedAt = t.now
	case !blocked && c.PausedAt != 0:
		c.Paused, c.PausedAt = c.Paused+t.now.sub(c.PausedAt), 0
		t.send(c, protocol.Nudge{Workflow: protocol.ConversationWorkflow(c.ID)}) // to set its timer
	}
}

// remaining is how long the current continuation has left, if its clock is running.
func (t *tx) remaining(c *conversation) (left time.Duration, ticking bool) {
	if c.Run == 0 || c.PausedAt != 0 {
		return 0, false
	}
	r := t.turn(c, c.Run).Run
	return c.Limits.RunTimeout + c.Paused - r.Paused - t.now.sub(r.Started), r.Started != 0 && r.End == ""
}
