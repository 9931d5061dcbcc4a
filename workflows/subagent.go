package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

type subagent struct {
	supervisor
	mutex  workflow.Mutex // all that keeps two continuations from running at once
	holder int            // the continuation that has the mutex
	key    int64
	latest int // the last continuation to have been given a coroutine
}

// subagentWorkflow is a conversation with a parent. It closes as soon as its
// continuations have finished, and the next one reopens it from the store.
func subagentWorkflow(ctx workflow.Context, in protocol.Ref) error {
	s := &subagent{supervisor: supervisor{ref: in}, mutex: workflow.NewMutex(ctx)}
	if _, err := begin(ctx, func() status { return s.status(string(s.view.Task)) }); err != nil {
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

// lock takes the mutex for a continuation. The mutex is not first in, first out,
// so a continuation's place in the store is its ticket: it queues for the lock
// only once the one before it has the lock, or is over.
func (s *subagent) lock(ctx workflow.Context, n int) error {
	next := func() bool {
		place := slices.Index(s.view.Continuations, n)
		return place <= 0 || s.view.Continuations[place-1] == s.holder
	}
	for {
		if err := workflow.Await(ctx, next); err != nil {
			return err
		}
		if err := s.mutex.Lock(ctx); err != nil {
			return err
		}
		if next() {
			s.holder = n
			return nil
		}
		s.unlock() // an interrupt has gone ahead of it
	}
}

func (s *subagent) unlock() {
	s.holder = 0
	s.mutex.Unlock()
}

// continuation holds the mutex for one message's turn and all its wake-ups.
func (s *subagent) continuation(ctx workflow.Context, n int) {
	key := s.key
	over := func() bool { // after a delete, its number may be that of another conversation's queued message
		place := slices.Index(s.view.Continuations, n)
		return place < 0 || place > 0 && s.view.Key != key
	}
	if s.lock(ctx, n) != nil {
		return
	}
	defer s.unlock()

	for seen, admitted := -1, false; ; {
		if workflow.Await(ctx, func() bool { return s.looks != seen && !s.stale && !s.looking }) != nil || over() {
			return
		}
		seen, s.working = s.looks, true
		switch {
		case !admitted:
			state := s.view.Task
			first := protocol.TurnRef{Ref: s.ref, Turn: n}
			first.Key = s.view.Key
			var err error
			admitted, err = fromStore[bool](ctx, protocol.ActivityAdmit, first)
			s.failure = unlessGone(err)
			s.stale = s.stale || admitted || err != nil || state != stretto.TaskQueued
		case s.view.Turn != 0:
			s.runTurn(ctx)
			s.stale = true
		}
		s.working = false
	}
}
