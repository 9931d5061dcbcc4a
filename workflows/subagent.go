package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

type subagent struct {
	supervisor
	version protocol.Version
	mutex   workflow.Mutex
	key     int64
	latest  int // the last continuation to have been given a coroutine
}

// subagentWorkflow is a conversation with a parent. It closes as soon as its
// continuations have finished, and the next one reopens it from the store.
func subagentWorkflow(ctx workflow.Context, in protocol.Ref) error {
	s := &subagent{supervisor: supervisor{ref: in}, mutex: workflow.NewMutex(ctx)}
	var err error
	if s.version, err = begin(ctx, func() status { return s.status(string(s.view.Task)) }); err != nil {
		return err
	}
	return s.run(ctx, protocol.WorkflowSubagent, s.react)
}

func (s *subagent) react(ctx workflow.Context) (done bool) {
	if s.view.Task != "" {
		s.show(ctx, string(s.view.Task))
	}
	if s.view.Key != s.key { // the id now names another conversation
		s.key, s.latest = s.view.Key, 0
	}
	for _, n := range slices.Sorted(slices.Values(s.view.Continuations)) {
		if n > s.latest {
			s.latest = n
			workflow.Go(ctx, func(ctx workflow.Context) { s.continuation(ctx, n) })
		}
	}
	if s.view.Remaining > 0 {
		s.alarm(ctx, s.view.Remaining) // the look enforces run_timeout
	}
	return true
}

// continuation holds the mutex for one message's turn and all its wake-ups.
func (s *subagent) continuation(ctx workflow.Context, n int) {
	// The mutex is not first in, first out, so the store's order is the ticket.
	place := func() int { return slices.Index(s.view.Continuations, n) }
	if workflow.Await(ctx, func() bool { return place() <= 0 }) != nil || s.mutex.Lock(ctx) != nil {
		return
	}
	defer s.mutex.Unlock()

	for seen, admitted := -1, false; ; {
		if workflow.Await(ctx, func() bool { return s.looks != seen && !s.stale && !s.looking }) != nil || place() != 0 {
			return
		}
		seen, s.working = s.looks, true
		switch {
		case !admitted:
			state := s.view.Task
			var err error
			admitted, err = fromStore[bool](ctx, protocol.ActivityAdmit, protocol.TurnRef{Ref: s.ref, Turn: n})
			s.failure = unlessGone(err)
			s.stale = s.stale || admitted || err != nil || state != stretto.TaskQueued
		case s.view.Turn != 0:
			s.runTurn(ctx)
			s.stale = true
		}
		s.working = false
	}
}
