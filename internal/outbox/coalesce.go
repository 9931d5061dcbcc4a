package outbox

import (
	"context"
	"sync"

	"go.temporal.io/sdk/client"

	"github.com/stretto/stretto/internal/protocol"
)

// Coalescer keeps one request in flight for each workflow. Temporal locks a
// workflow to signal it, so a burst of messages to one conversation would
// otherwise starve the very workflow that it wakes. The zero value is ready.
type Coalescer struct {
	mu    sync.Mutex
	lines map[protocol.OutboxEntry]*flight // the next to leave, or nil while only one is under way
}

type flight struct {
	done chan struct{}
	err  error
}

// Send returns once a request that left after this call began has been answered.
func (c *Coalescer) Send(ctx context.Context, temporal client.Client, n protocol.OutboxEntry) error {
	c.mu.Lock()
	f, busy := c.lines[n]
	if f == nil {
		if c.lines == nil {
			c.lines = map[protocol.OutboxEntry]*flight{}
		}
		f = &flight{done: make(chan struct{})}
		c.lines[n] = f
	}
	c.mu.Unlock()
	if !busy {
		go c.fly(context.WithoutCancel(ctx), temporal, n)
	}
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Coalescer) fly(ctx context.Context, temporal client.Client, n protocol.OutboxEntry) {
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
		f.err = Send(ctx, temporal, n)
		close(f.done)
	}
}
