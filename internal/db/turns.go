package db

import (
	"cmp"
	"context"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
)

func (t *tx) newTurn(c *conversation, cause stretto.Cause) *turn {
	c.Turns++
	tn := &turn{N: c.Turns, Agent: c.Agent, Cause: cause, Accepted: t.now, Seq: c.Seq}
	t.track(recordKey{turnsTable, c, tn.N}, tn, nil)
	return tn
}

// advance gives an idle conversation its next turn, or settles it. Because it
// runs in the transaction that ended a turn or a task, nothing can be stranded
// between the two.
func (t *tx) advance(c *conversation) {
	if c.Active != 0 {
		return
	}
	if c.Run != 0 { // a continuation's wake-ups come before the next continuation
		if t.wakeUp(c) || len(c.Live) > 0 {
			return
		}
		t.finishRun(c)
	}
	switch {
	case len(c.Queued) > 0:
		tn := t.turn(c, c.Queued[0])
		c.Active, c.Queued = tn.N, c.Queued[1:]
		c.Pending = append(c.Pending, pending{N: tn.Inbox})
		c.Muted, c.Wakeups = false, 0
		if tn.Run != nil {
			c.Run = tn.N
			t.setSubagentState(c, stretto.TaskAccepted)
		}
	case !c.isSubagent() && t.wakeUp(c):
	case len(c.Live) == 0 && c.Busy:
		c.Busy = false
		settled := stretto.Event{Type: stretto.EventSettled}
		if c.Closing {
			settled.Status = stretto.StatusCancelled
		}
		t.emit(c, settled)
		t.wakeWatchers(c)
	}
}

// wakeUp makes one turn for all the results that wait, if waking is allowed.
func (t *tx) wakeUp(c *conversation) bool {
	if c.Muted || c.Wakeups >= c.MaxWakeups || c.wakingTask() == 0 {
		return false
	}
	c.Wakeups++
	var previous turn
	if c.Run != 0 {
		previous = *t.turn(c, c.Run)
	} else {
		previous = *t.turn(c, c.Turns)
	}
	tn := t.newTurn(c, stretto.CauseTask)
	tn.RunOf, tn.Output = c.Run, previous.Output
	c.Active, c.Busy = tn.N, true
	return true
}

func (c *conversation) wakingTask() int {
	for _, p := range c.Pending {
		if p.Task != 0 && !p.Quiet {
			return p.Task
		}
	}
	return 0
}

// finishTurn ends the current turn, leaving a transcript that a vendor accepts.
func (t *tx) finishTurn(c *conversation, status stretto.Status, code stretto.Code, reason string) {
	if c.Step.Streaming {
		t.settle(c, 0, reason)
	}
	t.closeStep(c)
	t.deliver(c, false) // a steer that came too late is there for the next turn
	tn := t.turn(c, c.Active)
	answer := t.conclude(c, tn, status, code, reason)

	// A wake-up that could not begin would be made again at once.
	c.Muted = c.Muted || status == stretto.StatusCancelled || !c.Begun
	c.Active, c.Begun, c.Cancelling, c.Step = 0, false, false, step{}
	c.MessagesSeq = c.Seq
	if c.Run != 0 {
		t.turnEndedInRun(c, answer)
	}
	t.advance(c)
}

// conclude records a turn's answer. It is the only source of turn_finished.
func (t *tx) conclude(c *conversation, tn *turn, status stretto.Status, code stretto.Code, reason string) stretto.Answer {
	tn.Status = status
	t.notify(turnTopic(c.Key))
	a := stretto.Answer{Conversation: c.ID, Turn: tn.N, Status: status, Code: code, Error: reason, Usage: tn.Usage}
	if tn.TextAt != 0 {
		a.Text = t.messages(c, tn.TextAt-1, 1)[0].Text()
	}
	if tn.Typed {
		a.Text = schema.Unfence(a.Text)
	}
	t.putContent(c, contentAnswer, tn.N, t.packed(a))
	t.emit(c, stretto.Event{Type: stretto.EventTurnFinished, Turn: tn.N, Status: status, Code: code, Text: a.Text, Error: reason, Usage: &a.Usage})
	return a
}

func (t *tx) answer(c *conversation, turn int) (a stretto.Answer) {
	t.content(c, contentAnswer, turn, &a)
	return a
}

// CloseTurn ends a turn from outside. Its running calls are cancelled first;
// unless forced, it returns no status while any has yet to return.
func (d *DB) CloseTurn(ctx context.Context, in protocol.CloseTurn, force bool) (status stretto.Status, closed bool, err error) {
	err = d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if t.turn(c, in.Turn).Status == "" && c.Active != in.Turn {
			t.withdraw(c, t.turn(c, in.Turn))
		}
		if c.Active == in.Turn {
			if c.Cancelling {
				in.Status, in.Error = stretto.StatusCancelled, ""
			}
			c.Cancelling = in.Status == stretto.StatusCancelled
			t.stopCalls(c)
			if closed = force || c.Step.Running == 0; closed {
				code := cmp.Or(in.Code, stretto.CodeInternal)
				if c.Cancelling {
					code = stretto.CodeCancelled
				}
				t.finishTurn(c, in.Status, code, in.Error)
			}
		}
		status = t.turn(c, in.Turn).Status
	})
	return status, closed, err
}

// Watch returns the answer that a conversation settled on after a turn. If it
// has not settled, the workflow is woken when it does.
func (d *DB) Watch(ctx context.Context, in protocol.Watch) (answer *stretto.Answer, err error) {
	err = d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if c.Busy {
			if !slices.Contains(c.Watchers, in.Workflow) {
				c.Watchers = append(c.Watchers, in.Workflow)
			}
			return
		}
		last := c.Turns
		for last > in.Turn && t.turn(c, last).Cause != stretto.CauseTask {
			last--
		}
		a := t.answer(c, last)
		if c.Closing && a.Status == stretto.StatusCompleted { // cancelled while it waited for its tasks
			a.Status, a.Code = stretto.StatusCancelled, stretto.CodeCancelled
		}
		answer = &a
	})
	return answer, err
}

func (t *tx) wakeWatchers(c *conversation) {
	for _, id := range c.Watchers {
		t.send(c, protocol.Nudge{Workflow: id})
	}
	c.Watchers = nil
}
