package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// A reader rides out an outage of the store for this long.
const outagePatience = 30 * time.Second

// Events yields a conversation's events after number after (0 for all), then
// new ones as they happen. It ends only with an error: the context's, or
// [stretto.ErrNotFound] once the conversation is deleted. To resume, pass the
// last Seq seen. A slow reader holds nobody back.
func (c *Client) Events(ctx context.Context, conversation string, after int64) iter.Seq2[stretto.Event, error] {
	return func(yield func(stretto.Event, error) bool) {
		record, err := c.record(ctx, conversation)
		if err != nil {
			yield(stretto.Event{}, err)
			return
		}
		c.follow(ctx, record.Ref(c.db.ID()), after, yield, nil)
	}
}

// TaskEvents is [Client.Events] for one task. For a subagent, that is its own
// log, in which a task_updated with no task is about itself. For a background
// tool, it is its call's events in the conversation's log, and ends with the task.
func (c *Client) TaskEvents(ctx context.Context, conversation, task string, after int64) iter.Seq2[stretto.Event, error] {
	return c.taskEvents(ctx, conversation, task, after, true)
}

// TaskLog is [Client.TaskEvents] that ends with the events that there are now.
func (c *Client) TaskLog(ctx context.Context, conversation, task string) iter.Seq2[stretto.Event, error] {
	return c.taskEvents(ctx, conversation, task, 0, false)
}

func (c *Client) taskEvents(ctx context.Context, conversation, task string, after int64, live bool) iter.Seq2[stretto.Event, error] {
	return func(yield func(stretto.Event, error) bool) {
		log, err := read(ctx, c, engine.LocateLog{Ref: c.db.Ref(conversation), Path: task})
		if err != nil {
			yield(stretto.Event{}, err)
			return
		}
		from := after
		if log.Call != "" {
			from = log.Seq // the task's end may lie before after
		}
		c.follow(ctx, log.Ref, from, func(e stretto.Event, err error) bool {
			if (err != nil || log.Has(e) && e.Seq > after) && !yield(e, err) {
				return false
			}
			return !log.EndsWith(e) && (live || e.Seq < log.Last)
		}, nil)
	}
}

// follow yields until yield says stop or there is an error, which it yields
// too. Idle, if given, is asked each time there was nothing to read.
func (c *Client) follow(ctx context.Context, ref protocol.Ref, after int64, yield func(stretto.Event, error) bool, idle func() error) {
	reader := c.db.Follow(ref, after)
	defer reader.Close()
	var down outage
	for {
		events, err := reader.Next(ctx)
		err = down.ride(err)
		for _, e := range events {
			if !yield(e, nil) {
				return
			}
		}
		if err == nil && len(events) == 0 && idle != nil {
			err = idle()
		}
		if err != nil {
			yield(stretto.Event{}, err)
			return
		}
	}
}

// outage is how long the store has been down for a reader.
type outage struct{ since time.Time }

// ride returns a read's error, unless it is an outage that is worth waiting out.
func (o *outage) ride(err error) error {
	if !errors.Is(err, stretto.ErrUnavailable) {
		o.since = time.Time{}
		return err
	}
	if o.since.IsZero() {
		o.since = time.Now()
	}
	if time.Since(o.since) < outagePatience {
		return nil
	}
	return err
}
