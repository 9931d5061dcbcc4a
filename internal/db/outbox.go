package db

import (
	"context"
	"slices"
	"time"

	"github.com/stretto/stretto/internal/protocol"
)

// send records a nudge with the change that calls for it, so that a crash
// between the commit and Temporal only delays it.
func (t *tx) send(c *conversation, n protocol.Nudge) {
	if slices.ContainsFunc(t.nudges, func(m protocol.Nudge) bool { m.ID = 0; return m == n }) {
		return
	}
	n.ID = newKey()
	t.exec(`INSERT INTO stretto_outbox (n, queue, at, data) VALUES (?, ?, ?, ?)`, n.ID, c.Queue, int64(t.now), t.packed(n))
	t.nudges = append(t.nudges, n)
}

// wakeConversation has the conversation's workflow look again, reopening it if there is work.
func (t *tx) wakeConversation(c *conversation) {
	if c.Busy {
		t.send(c, t.wakeOf(c))
	} else {
		t.send(c, protocol.Nudge{Workflow: protocol.ConversationWorkflow(c.ID)})
	}
}

func (t *tx) wakeOf(c *conversation) protocol.Nudge {
	n := protocol.Nudge{Workflow: protocol.ConversationWorkflow(c.ID), Start: protocol.WorkflowConversation, Queue: c.Queue}
	n.Wake.Store, n.Input.Store, n.Input.Conversation = t.id, t.id, c.ID
	if c.isSubagent() {
		n.Start = protocol.WorkflowSubagent
	}
	return n
}

// Sent takes nudges out of the outbox.
func (d *DB) Sent(ctx context.Context, ids []int64) error {
	_, err := d.run(ctx, d.driver.Write, func(t *tx) {
		for _, id := range slices.Sorted(slices.Values(ids)) { // one order, so that two sweeps cannot deadlock
			t.exec(`DELETE FROM stretto_outbox WHERE n = ?`, id)
		}
	})
	return err
}

// Unsent returns the oldest nudges of a queue that were recorded before a time.
func (d *DB) Unsent(ctx context.Context, queue string, before time.Time, limit int) (nudges []protocol.Nudge, err error) {
	err = d.read(ctx, func(t *tx) {
		var (
			id   int64
			data []byte
		)
		t.rows(`SELECT n, data FROM stretto_outbox WHERE queue = ? AND at < ? ORDER BY n LIMIT ?`, args{queue, before.UnixMilli(), limit}, func() {
			n := protocol.Nudge{ID: id}
			t.must(t.unpack(data, &n))
			nudges = append(nudges, n)
		}, &id, &data)
	})
	return nudges, err
}
