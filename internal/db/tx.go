package db

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// tx is a unit of work. Records that it loads are written back at the end if
// they changed. Any failure unwinds it by a panic that run recovers, so the
// logic reads without error checks and never goes on from a failed read.
type tx struct {
	*shared
	sql Tx
	now millis

	cleared       clearance
	conversations []*conversation
	records       map[recordKey]*record
	topics        []string
	nudges        []protocol.Nudge
}

type args = []any

// millis is a time in Unix milliseconds; zero means none.
type millis int64

func (m millis) time() time.Time {
	if m == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(m)).UTC()
}

func (m millis) add(d time.Duration) millis { return m + millis(d.Milliseconds()) }
func (m millis) sub(n millis) time.Duration { return time.Duration(m-n) * time.Millisecond }

type abort struct{ err error }

// write runs fn under the named lock.
func (d *DB) write(ctx context.Context, lock string, fn func(*tx)) error {
	t, err := d.run(ctx, d.driver.Write, func(t *tx) {
		t.check(t.sql.Lock(lock))
		fn(t)
		t.flush()
	})
	if err != nil {
		return err
	}
	if len(t.topics) > 0 {
		d.hub.publish(t.topics)
	}
	if len(t.nudges) > 0 && d.nudge != nil {
		d.nudge(t.nudges)
	}
	return nil
}

func (d *DB) read(ctx context.Context, fn func(*tx)) error {
	_, err := d.run(ctx, d.driver.Read, fn)
	return err
}

// update runs fn on a conversation, under its tree's lock.
func (d *DB) update(ctx context.Context, ref protocol.Ref, fn func(*tx, *conversation)) error {
	return d.write(ctx, protocol.Root(ref.Conversation), func(t *tx) { fn(t, t.open(ref)) })
}

// view runs fn on a snapshot of a conversation.
func (d *DB) view(ctx context.Context, ref protocol.Ref, fn func(*tx, *conversation)) error {
	return d.read(ctx, func(t *tx) { fn(t, t.open(ref)) })
}

func (d *DB) run(ctx context.Context, begin func(context.Context, func(Tx) error) error, fn func(*tx)) (*tx, error) {
	var (
		t       *tx
		aborted error
	)
	err := begin(ctx, func(sql Tx) (err error) {
		defer func() {
			switch r := recover().(type) {
			case nil:
			case abort:
				aborted, err = r.err, r.err
			default:
				panic(r)
			}
		}()
		t = &tx{shared: d.shared, sql: sql, now: millis(time.Now().UnixMilli())}
		t.cleared, _ = ctx.Value(clearanceKey{}).(clearance)
		fn(t)
		return nil
	})
	switch {
	case err == nil:
		return t, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case aborted != nil:
		return nil, aborted
	}
	return nil, unavailable(err)
}

// must ends the transaction with err, if there is one.
func (t *tx) must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

// check is must for the driver's errors.
func (t *tx) check(err error) {
	if err != nil {
		t.must(unavailable(err))
	}
}

func (t *tx) refuse(kind error, format string, a ...any) { t.must(Errorf(kind, format, a...)) }

func (t *tx) exec(sql string, a ...any) { t.check(t.sql.Exec(sql, a...)) }

// rows scans each row into dest and then calls each.
func (t *tx) rows(sql string, a args, each func(), dest ...any) {
	t.check(t.sql.Query(sql, a, func(r Row) error {
		if err := r.Scan(dest...); err != nil {
			return err
		}
		each()
		return nil
	}))
}

func (t *tx) row(sql string, a args, dest ...any) (found bool) {
	t.rows(sql, a, func() { found = true }, dest...)
	return found
}

func (t *tx) packed(v any) []byte {
	data, err := t.pack(v)
	t.must(err)
	return data
}

// value reads a query's one data column into v.
func (t *tx) value(v any, sql string, a ...any) bool {
	var data []byte
	if !t.row(sql, a, &data) {
		return false
	}
	t.must(t.unpack(data, v))
	return true
}

// values reads a query's one data column for every row.
func values[T any](t *tx, sql string, a ...any) (all []T) {
	var data []byte
	t.rows(sql, a, func() {
		var v T
		t.must(t.unpack(data, &v))
		all = append(all, v)
	}, &data)
	return all
}

func (t *tx) notify(topic string) {
	if !slices.Contains(t.topics, topic) {
		t.topics = append(t.topics, topic)
	}
}

// emit appends an event to the conversation's log.
func (t *tx) emit(c *conversation, e stretto.Event) {
	c.Seq++
	e.Seq, e.Time = c.Seq, time.Now().UTC().Truncate(time.Microsecond)
	t.exec(`INSERT INTO stretto_events (conv, n, data) VALUES (?, ?, ?)`, c.Key, c.Seq, t.packed(e))
	t.notify(eventsTopic(c.Key))
}

var lastKey atomic.Int64

// newKey is ordered by time, unique in this process and all but surely across processes.
func newKey() int64 {
	for {
		last := lastKey.Load()
		key := max(time.Now().UnixMicro()<<10|rand.Int64N(1<<10), last+1)
		if lastKey.CompareAndSwap(last, key) {
			return key
		}
	}
}
