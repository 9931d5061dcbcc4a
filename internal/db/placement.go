package db

import (
	"context"

	"github.com/stretto/stretto"
)

// PrivateQueue is in the name of a task queue that one command made for itself.
const PrivateQueue = ".guest-"

// Placement is where a conversation runs.
type Placement struct {
	Queue, Agent string
	Busy         bool // it has not settled
}

// Placement reads where a conversation runs.
func (d *DB) Placement(ctx context.Context, id string) (p Placement, err error) {
	err = d.view(ctx, d.Ref(id), func(_ *tx, c *conversation) { p = Placement{c.Queue, c.Agent, c.Busy} })
	return p, err
}

// Workers lists the workers that hold a lease on a queue. One that was killed
// stays until another has watched its count stand still.
func (d *DB) Workers(ctx context.Context, queue string) (all []Beat, err error) {
	err = d.read(ctx, func(t *tx) {
		b := Beat{Queue: queue}
		t.rows(`SELECT id, beat, lease FROM stretto_workers WHERE queue = ? ORDER BY id`, args{queue},
			func() { all = append(all, b) }, &b.Worker, &b.Count, (*int64)(&b.Lease))
	})
	return all, err
}

// Move gives a settled conversation, with its subagents, to a task queue. Its
// workflow closes when next woken, and the caller must see that it does: a run
// keeps the queue that it started on.
func (d *DB) Move(ctx context.Context, id, queue string) error {
	return d.update(ctx, d.Ref(id), func(t *tx, root *conversation) {
		if root.Busy {
			t.refuse(stretto.ErrConflict, "conversation %q has not settled", id)
		}
		var (
			ids   []string
			child string
		)
		t.rows(`SELECT id FROM stretto_conversations WHERE root = ? AND queue <> ?`, args{root.Key, queue}, func() { ids = append(ids, child) }, &child)
		for _, id := range ids {
			t.find(id).Queue = queue
		}
		root.Closing = true
		t.exec(`UPDATE stretto_conversations SET queue = ? WHERE root = ?`, queue, root.Key)
	})
}

// DropQueue removes what was kept for a queue that nothing will use again.
func (d *DB) DropQueue(ctx context.Context, queue string) error {
	return d.write(ctx, ":queue:"+queue, func(t *tx) {
		t.exec(`DELETE FROM stretto_queues WHERE queue = ?`, queue)
		t.exec(`DELETE FROM stretto_outbox WHERE queue = ?`, queue)
	})
}
