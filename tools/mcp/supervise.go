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

// supervise keeps a connection and the list of tools until the Server is closed.
func (s *Server) supervise() {
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		began := time.Now()
		err := s.serve()
		if s.life.Err() != nil {
			return
		}
		if time.Since(began) > s.opts.ConnectTimeout+maxBackoff {
			backoff = minBackoff // it had been working
		}
		if backoff < maxBackoff {
			s.warn("No connection to the MCP server; retrying", err)
		}
		select {
		case <-s.life.Done():
			return
		case <-s.demand:
		case <-time.After(backoff):
		}
	}
}

// serve makes one connection, and returns when it is of no more use.
func (s *Server) serve() error {
	c := &connection{relist: make(chan struct{}, 1), calls: map[string]stretto.Call{}}
	c.usable, c.retire = context.WithCancelCause(s.life)
	defer c.retire(errClosed)
	ctx, cancel := context.WithTimeout(s.life, s.opts.ConnectTimeout)
	defer cancel()
	err := s.connect(ctx, c)
	var tools []listed
	if err == nil {
		tools, err = s.list(ctx, c)
	}
	select {
	case <-s.demand: // this attempt answers it
	default:
	}
	if err != nil {
		err = c.explain(err)
		s.publish(nil, nil, err)
		return err
	}
	s.publish(c, tools, nil)

	for misses := 0; ; {
		select {
		case <-c.usable.Done():
			return c.explain(context.Cause(c.usable))
		case <-c.relist:
		case <-time.After(relistPeriod):
		}
		ctx, cancel := context.WithTimeout(c.usable, s.opts.ConnectTimeout)
		tools, err := s.list(ctx, c)
		cancel()
		if err == nil {
			misses = 0
			s.publish(c, tools, nil)
		} else if misses++; misses == maxMisses || c.idle() {
			c.retire(err)
		} else {
			signal(c.relist)
		}
	}
}
