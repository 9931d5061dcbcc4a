package mcp

import (
	"context"
	"time"

	"github.com/stretto/stretto"
)

const (
	minBackoff = 250 * time.Millisecond
	maxBackoff = 30 * time.Second
	// relistPeriod is for servers that change their tools, or die, without saying so.
	relistPeriod = 5 * time.Minute
	// A server that fails to list its tools may only be busy with a call, so it
	// is given this many chances while one is in flight.
	maxMisses = 3
)

// supervise keeps a connection and the list of tools until the peer is closed.
func (p *peer) supervise() {
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := p.serve()
		if p.life.Err() != nil {
			return
		}
		if time.Since(began) > p.server.opts.ConnectTimeout+maxBackoff {
			backoff = minBackoff // it had been working
		}
		if backoff < maxBackoff {
			p.warn("No connection to the MCP server; retrying", err)
		}
		select {
		case <-p.life.Done():
			return
		case <-p.demand:
		case <-time.After(backoff):
		}
	}
}

// open connects and lists the tools. The connection must be retired, even after an error.
func (p *peer) open() (*connection, []listed, error) {
	c := &connection{relist: make(chan struct{}, 1), calls: map[string]stretto.Call{}}
	c.usable, c.retire = context.WithCancelCause(p.life)
	ctx, cancel := context.WithTimeout(p.life, p.server.opts.ConnectTimeout)
	defer cancel()
	err := p.connect(ctx, c)
	var tools []listed
	if err == nil {
		tools, err = p.list(ctx, c)
	}
	if err != nil {
		err = c.explain(err)
	}
	return c, tools, err
}

// serve makes one connection, and returns when it is of no more use.
func (p *peer) serve() error {
	c, tools, err := p.open()
	defer c.retire(errClosed)
	select {
	case <-p.demand: // this attempt answers it
	default:
	}
	if err != nil {
		p.publish(nil, nil, err)
		return err
	}
	p.publish(c, tools, nil)

	for misses := 0; ; {
		select {
		case <-c.usable.Done():
			return c.explain(context.Cause(c.usable))
		case <-c.relist:
		case <-time.After(relistPeriod):
		}
		ctx, cancel := context.WithTimeout(c.usable, p.server.opts.ConnectTimeout)
		tools, err := p.list(ctx, c)
		cancel()
		if err == nil {
			misses = 0
			p.publish(c, tools, nil)
		} else if misses++; misses == maxMisses || c.idle() {
			c.retire(err)
		} else {
			signal(c.relist)
		}
	}
}
