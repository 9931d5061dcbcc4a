package follow

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// A visit reads this many events, and begins no batch after this long. That
	// bounds what a crash repeats, and how long other logs wait for its place.
	page      = 256
	visitTime = time.Second

	maxWait, maxRunWait = time.Hour, time.Minute
	// A longer wait has no timer: its end is found by looking.
	maxTimer = time.Minute
)

// backOff is the wait after so many failures in a row.
func backOff(attempts int64) time.Duration {
	wait := min(time.Second<<min(attempts-1, 12), maxWait)
	return wait - rand.N(wait/4)
}

// visit delivers some of what is due in one log, and reports whether more is due
// at once. When the store fails it, the marks stay, and are found by looking.
func (t *tenure) visit(taking context.Context, conv int64) (more bool) {
	due, events, err := t.read(conv)
	p := sqlstore.Progress{Conv: conv, From: due.Cursor.Seq, Cursor: due.Cursor}
	root := conv
	switch {
	case t.held.Err() != nil, errors.Is(err, stretto.ErrUnavailable), len(due.Marks) == 0:
		return false
	case errors.Is(err, stretto.ErrNotFound), err == nil && due.Conversation == nil:
		p.Gone = true
	case due.Cursor.Retry > time.Now().UnixMilli():
		return false
	case err != nil: // damaged, so there is nothing to park
		p.Failure, p.Cursor.Attempts = t.failure(t.held, err), p.Cursor.Attempts+1
		p.Cursor.Retry = time.Now().Add(backOff(p.Cursor.Attempts)).UnixMilli()
	default:
		root = due.Conversation.Root
		more = t.deliver(taking, due, events, &p)
	}
	if t.report(root, p) != nil {
		return false
	}
	t.delivered.Add(t.held, int64(p.Delivered), t.label)
	if wait := time.Until(time.UnixMilli(p.Cursor.Retry)); p.Cursor.Retry != 0 && p.Failure != nil && wait < maxTimer {
		time.AfterFunc(wait+time.Millisecond, func() { t.wake(conv, true) })
	}
	return more
}

// read returns the marks of a log, and a page of its events up to the last of those.
// It starts at the cursor, since a process of the first release leaves no marks.
func (t *tenure) read(conv int64) (due sqlstore.Due, events []stretto.Event, err error) {
	t.reading <- struct{}{}
	defer func() { <-t.reading }()
	due, err = t.db.Due(t.held, t.row, conv, page)
	if t.check(err) != nil || len(due.Marks) == 0 || due.Conversation == nil || due.Cursor.Retry > time.Now().UnixMilli() || !t.row.Wants.Log(due.Conversation) {
		return due, nil, err
	}
	after, last := min(due.Cursor.Seq, due.Marks[0].Seq-1), due.Marks[len(due.Marks)-1].Seq
	events, err = t.db.Events(t.held, due.Conversation.Ref(t.db.ID()), after, int(min(last-after, page)))
	return due, events, err
}

// deliver hands over those of the events that are due, and puts how far it got in p.
func (t *tenure) deliver(taking context.Context, due sqlstore.Due, events []stretto.Event, p *sqlstore.Progress) (more bool) {
	c, marked := due.Conversation, map[int64]int64{}
	for _, m := range due.Marks {
		marked[m.Seq] = m.At
	}
	last := due.Marks[len(due.Marks)-1].Seq
	reached := last
	if len(events) > 0 {
		reached = events[len(events)-1].Seq
	}
	events = slices.DeleteFunc(events, func(e stretto.Event) bool {
		unmarked := e.Seq > p.From && !e.Time.Before(t.row.Since)
		return !t.row.Wants.Has(c, &e) || marked[e.Seq] == 0 && !unmarked
	})

	root, began := protocol.Root(c.ID), time.Now()
	for len(events) > 0 && p.Failure == nil && time.Since(began) < visitTime && taking.Err() == nil {
		batch := events[:min(len(events), t.MaxBatch)]
		ctx, cancel := context.WithTimeout(t.held, t.Timeout)
		err := guard(func() error {
			return t.Handle(ctx, Batch{
				Conversation: root, Task: protocol.Path(root, c.ID), Agent: c.Agent, Scope: maps.Clone(c.Scope), Log: t.db.LogID(c.Key), Events: slices.Clone(batch),
			})
		})
		cancel()
		if err == nil {
			p.Delivered, p.Cursor = p.Delivered+len(batch), sqlstore.Cursor{Seq: p.Cursor.Seq}
		} else if t.held.Err() != nil {
			return false
		} else if p.Failure = t.failure(t.held, err, "conversation", c.ID); t.retry(&p.Cursor, err, cmp.Or(marked[batch[0].Seq], batch[0].Time.UnixMilli())) {
			break
		} else {
			p.Parked = batch
		}
		events = events[len(batch):]
	}

	if len(events) > 0 {
		reached = events[0].Seq - 1
	}
	if p.Failure == nil && len(events) == 0 { // what was failing may be wanted no more
		p.Cursor.Attempts, p.Cursor.Retry = 0, 0
	}
	p.Cursor.Seq = max(p.From, reached)
	for _, m := range due.Marks {
		if m.Seq <= min(p.From, reached) {
			p.Replayed = append(p.Replayed, m.Seq)
		}
	}
	return (p.Failure == nil || p.Parked != nil) && (reached < last || len(due.Marks) == page)
}

// retry sets the cursor to try a batch again, unless it is to be parked. Its time
// runs from when it became due, or from the log's first failure if that is later.
// So each event of a backlog does not get days of its own, and none is parked for
// having waited while nobody ran the follower.
func (t *tenure) retry(c *sqlstore.Cursor, err error, dueSince int64) bool {
	now := time.Now()
	v, _ := errors.AsType[*verdict](err)
	v = cmp.Or(v, &verdict{})
	c.Attempts, c.Failing = c.Attempts+1, cmp.Or(c.Failing, now.UnixMilli())
	left := t.RetryFor - now.Sub(time.UnixMilli(max(c.Failing, dueSince)))
	if v.permanent || left <= 0 {
		if c.Attempts, c.Retry = 0, 0; v.permanent {
			c.Failing = 0
		}
		return false
	}
	wait := min(backOff(c.Attempts), left)
	if v.wait > 0 {
		wait = min(v.wait, maxWait)
	}
	c.Retry = now.Add(wait).UnixMilli() + 1
	return true
}
