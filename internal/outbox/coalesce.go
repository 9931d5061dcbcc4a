package outbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

const (
	// So many requests are in flight at once. More would only wait inside
	// Temporal, where the wait counts against their Timeout.
	lanes = 32
	tries = 3
	// Past so many senders, or once the line for a lane takes this long, more are refused.
	maxSenders = 4096
	maxWait    = 30 * time.Second
)

// Coalescer keeps one request in flight for each workflow, and few in all. Temporal
// locks a workflow to signal it, so a burst of messages to one conversation would
// otherwise starve the very workflow that it wakes. The zero value is ready.
type Coalescer struct {
	mu    sync.Mutex
	lines map[protocol.OutboxEntry]*flight // the next to leave, or nil while only one is under way
	lanes chan struct{}

	senders  int
	waited   time.Duration // for a lane, by the latest request to get one
	answered int           // how many requests have succeeded
	outage   *flight       // the latest to fail while none succeeded
}

type flight struct {
	done chan struct{}
	err  error
}

// Admit takes a place for a sender who has yet to store anything, or refuses it
// with [stretto.ErrQueueFull].
func (c *Coalescer) Admit() (leave func(), _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.senders >= maxSenders || c.waited > maxWait && len(c.lanes) == lanes {
		return nil, engine.Errorf(stretto.ErrQueueFull, "messages are arriving faster than they can be accepted; this one was not stored, so send it again shortly")
	}
	c.senders++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.senders--
	}, nil
}

// Send returns once a request that left after this call began has been answered.
func (c *Coalescer) Send(ctx context.Context, temporal client.Client, n protocol.OutboxEntry) error {
	if n.Workflow == "" { // it is no sign that Temporal answers, and need not wait for a lane
		return nil
	}
	c.mu.Lock()
	f, busy := c.lines[n]
	if f == nil {
		if c.lines == nil {
			c.lines, c.lanes = map[protocol.OutboxEntry]*flight{}, make(chan struct{}, lanes)
		}
		f = &flight{done: make(chan struct{})}
		c.lines[n] = f
	}
	c.mu.Unlock()
	if !busy {
		go c.fly(temporal, n)
	}
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Coalescer) fly(temporal client.Client, n protocol.OutboxEntry) {
	for {
		c.mu.Lock()
		f := c.lines[n]
		if c.lines[n] = nil; f == nil {
			delete(c.lines, n)
		}
		c.mu.Unlock()
		if f == nil {
			return
		}
		c.request(temporal, n, f)
		close(f.done)
	}
}

// request tries again only while other requests succeed. If none does, Temporal is
// down, and the whole line is told so at once.
func (c *Coalescer) request(temporal client.Client, n protocol.OutboxEntry, f *flight) {
	c.mu.Lock()
	known, joined := c.outage, time.Now()
	c.mu.Unlock()
	c.lanes <- struct{}{}
	defer func() { <-c.lanes }()

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.waited = time.Since(joined); c.outage != nil && c.outage != known {
		f.err = c.outage.err
		return
	}
	for range tries {
		before := c.answered
		c.mu.Unlock()
		f.err = Send(context.Background(), temporal, n)
		c.mu.Lock()
		switch {
		case f.err == nil:
			c.answered, c.outage = c.answered+1, nil
			return
		case !passing(f.err):
			return
		case c.answered == before:
			c.outage = f
			return
		}
	}
}

// passing reports whether Temporal is down or busy, as opposed to refusing this request.
func passing(err error) bool {
	_, down := errors.AsType[*serviceerror.Unavailable](err)
	_, busy := errors.AsType[*serviceerror.ResourceExhausted](err)
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	return down || busy || late || errors.Is(err, context.DeadlineExceeded)
}
