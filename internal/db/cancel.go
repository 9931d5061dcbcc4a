package db

import (
	"context"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// A cancel has two phases. These functions record the request, which reaches
// running calls by notification; the turn is closed once those have returned or
// their grace has passed.

// CancelTurn cancels one turn, queued or running. For a finished one it does nothing.
func (d *DB) CancelTurn(ctx context.Context, ref protocol.TurnRef) error {
	return d.update(ctx, ref.Ref, func(t *tx, c *conversation) {
		if t.turn(c, ref.Turn).Status == "" {
			t.cancelTurn(c, ref.Turn)
		}
	})
}

func (t *tx) cancelTurn(c *conversation, n int) {
	if n != c.Active {
		t.withdraw(c, t.turn(c, n))
		return
	}
	if c.Cancelling {
		return
	}
	c.Cancelling = true
	t.send(c, protocol.Nudge{Workflow: protocol.TurnWorkflow(c.ID, n), Cancel: true})
	t.stopCalls(c)
	if !c.Begun {
		t.finishTurn(c, stretto.StatusCancelled, stretto.CodeCancelled, "")
	}
	t.wakeConversation(c) // which closes the turn if its workflow is not there to
}

// withdraw ends a queued turn. Its message stays in the events alone.
func (t *tx) withdraw(c *conversation, tn *turn) {
	c.Queued = without(c.Queued, tn.N)
	t.dropContent(c, contentInbox, tn.Inbox)
	t.conclude(c, tn, stretto.StatusCancelled, stretto.CodeCancelled, "")
	if tn.Run != nil {
		tn.Run.End, tn.Run.Last = stretto.TaskCancelled, tn.N
		t.report(c, tn)
	}
}

// stopCalls stops the stream and the foreground calls of the current turn.
func (t *tx) stopCalls(c *conversation) {
	t.notify(turnTopic(c.Key))
	for _, k := range t.stepCalls(c) {
		if k.Task == 0 && (k.State == callRunning || k.State == callWaiting) {
			t.cancelCall(c, k)
		}
	}
}

// CancelCall cancels one running call.
func (d *DB) CancelCall(ctx context.Context, ref protocol.CallRef) error {
	_, err := d.change(ctx, ref, func(t *tx, c *conversation, k *call) { t.cancelCall(c, k) })
	return err
}

func (t *tx) cancelCall(c *conversation, k *call) {
	if k.Cancel || k.State == callDone {
		return
	}
	k.Cancel = true
	t.notify(callTopic(c.Key, k.Policy.N))
	switch {
	case k.State == callWaiting:
		if k.Waiting == protocol.WaitApproval && c.isSubagent() {
			// The root saw the request, and does not see this call finish.
			e := k.event(stretto.EventApprovalDecided)
			e.Approved, e.By = new(false), "cancel"
			t.surface(c, e)
		}
		t.finishCall(c, k, outcome(stretto.OutcomeCancelled, "Cancelled while it waited for its %s.", k.Waiting))
		if k.Waiting == protocol.WaitSubagent {
			t.stopRun(t.child(c, k.Subagent), k.Run, stretto.TaskCancelled, "")
		}
	case k.Remote != nil && k.Token == "":
		t.finishCall(c, k, outcome(stretto.OutcomeCancelled, "Cancelled before it ran."))
	case k.Remote != nil:
		t.send(c, protocol.Nudge{Workflow: protocol.CallWorkflow(c.ID, k.Policy.N), Cancel: true})
	}
}

// CancelTask cancels a task with its descendants. A quiet cancel is the
// model's own, so the task's report wakes nobody.
func (d *DB) CancelTask(ctx context.Context, ref protocol.Ref, path string, quiet bool) (out stretto.Task, err error) {
	err = d.update(ctx, ref, func(t *tx, root *conversation) {
		c, tk := t.namedTask(root, path)
		if tk.State.Live() {
			tk.Quiet = quiet
			t.cancelTask(c, tk)
		}
		out = t.describeTask(c, tk, false)
		out.ID = path
	})
	return out, err
}

func (t *tx) cancelTask(c *conversation, tk *task) {
	if tk.Agent == "" {
		t.cancelCall(c, t.call(c, tk.Call))
	} else {
		t.cancelTree(t.child(c, tk.N), 0)
	}
}

func (t *tx) cancelTasks(c *conversation, before millis) {
	for _, n := range slices.Clone(c.Live) {
		if tk := t.task(c, n); before == 0 || tk.Since <= before {
			t.cancelTask(c, tk)
		}
	}
}

// Cancel stops a conversation's whole tree.
func (d *DB) Cancel(ctx context.Context, in protocol.Cancel) error {
	return d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if in.Once != "" {
			if c.CancelledBy == in.Once {
				return
			}
			c.CancelledBy = in.Once
		}
		var before millis
		if !in.Before.IsZero() {
			before = millis(in.Before.UnixMilli())
		}
		if before != 0 && !c.Busy {
			return
		}
		t.cancelTree(c, before)
		t.send(c, protocol.Nudge{Workflow: protocol.ConversationWorkflow(c.ID)})
	})
}

// cancelTree stops everything, unless a message has come after before. Then it
// stops only what was there at that time.
func (t *tx) cancelTree(c *conversation, before millis) {
	if before == 0 || c.Asked <= before {
		before, c.Muted, c.Closing = 0, true, true
	}
	covers := func(n int) bool { return n != 0 && (before == 0 || t.turn(c, n).Accepted <= before) }
	for _, n := range slices.Clone(c.Queued) {
		if covers(n) {
			t.cancelTurn(c, n)
		}
	}
	if covers(c.Run) {
		t.stopRun(c, c.Run, stretto.TaskCancelled, "")
		return
	}
	if covers(c.Active) {
		t.cancelTurn(c, c.Active)
	}
	t.cancelTasks(c, before)
}

// Delete stops a conversation and removes it and its descendants. Whatever is
// still running finds them gone, since its key matches nothing.
func (d *DB) Delete(ctx context.Context, id string) error {
	return d.update(ctx, d.Ref(id), func(t *tx, root *conversation) {
		var (
			ids   []string
			child string
		)
		t.rows(`SELECT id FROM stretto_conversations WHERE root = ?`, args{root.Key}, func() { ids = append(ids, child) }, &child)
		var tree []*conversation
		for _, id := range ids {
			c := t.find(id)
			tree = append(tree, c)
			t.evict(c)
		}
		for _, c := range tree {
			c.deleted = true
			for _, table := range conversationTables {
				t.exec(`DELETE FROM `+table+` WHERE conv = ?`, c.Key)
			}
		}
	})
}

// evict tells everything that works on a conversation to look again.
func (t *tx) evict(c *conversation) {
	t.releaseSlot(c)
	t.wakeWatchers(c)
	t.notify(eventsTopic(c.Key))
	t.notify(turnTopic(c.Key))
	if c.Busy || !c.isSubagent() {
		t.send(c, protocol.Nudge{Workflow: protocol.ConversationWorkflow(c.ID)})
	}
	if c.Active != 0 {
		// A wake, since a late cancel could hit the next conversation of this id.
		t.send(c, protocol.Nudge{Workflow: protocol.TurnWorkflow(c.ID, c.Active)})
	}
	for i := range c.Step.Calls {
		t.notify(callTopic(c.Key, c.Step.First+i))
	}
	for _, n := range c.Background {
		t.notify(callTopic(c.Key, n))
		if t.call(c, n).Remote != nil { // nothing of it watches the store
			t.send(c, protocol.Nudge{Workflow: protocol.CallWorkflow(c.ID, n), Cancel: true})
		}
	}
}
