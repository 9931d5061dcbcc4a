// Package toolrun takes one call from its seal to its result: hooks, approval,
// claim, the tool itself, and the store. Read execution.go from top to bottom.
package toolrun

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/protocol"
)

// Runner runs a worker's calls.
type Runner struct {
	*host.Host
	// Version is the highest that every worker can honour.
	Version func() protocol.Version

	mu         sync.Mutex
	executions map[protocol.CallRef]*execution
}

// New returns a worker's runner.
func New(h *host.Host) *Runner {
	return &Runner{Host: h, Version: func() protocol.Version { return protocol.LatestVersion }, executions: map[protocol.CallRef]*execution{}}
}

// Await moves a call on, and waits until the Turn has something to act on. If
// the call is still running at its threshold, or at the deadline, it is Slow.
// The tool runs in an execution that outlives this wait, so returning early
// neither cancels nor repeats it.
func (r *Runner) Await(ctx context.Context, in protocol.ToolInput, deadline time.Time) (protocol.CallStatus, error) {
	changes := r.Store.WatchCall(in.Key, in.Call)
	defer changes.Close()
	for {
		e, own, err := r.execution(ctx, in)
		if err == nil {
			err = e.await(ctx, in, deadline)
		}
		if err != nil {
			return slowOr(err)
		}
		switch call := e.call; {
		case call.Stage == engine.Done && in.NoOffload:
			return protocol.CallStatus{Outcome: call.Outcome}, nil
		case !own && call.Stage != engine.Done:
			continue // what another's execution saw may be out of date
		case e.err != nil:
			return protocol.CallStatus{}, e.err
		case call.Stage != engine.Running, call.Status.Background && !in.Launched, call.Status.Task != 0 && !in.NoOffload:
			return call.Status, nil
		}
		// It runs elsewhere: wait on the claim.
		patience, cancel := untilThreshold(ctx, in, e.call, deadline)
		stop := context.AfterFunc(r.Serving, func() { cancel(host.ErrShutdown) })
		_ = changes.Wait(patience)
		err = context.Cause(patience)
		stop()
		if cancel(nil); err != nil {
			return slowOr(err)
		}
	}
}

// execution returns the call's execution on this worker, starting one if there is none.
func (r *Runner) execution(ctx context.Context, in protocol.ToolInput) (e *execution, own bool, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if e = r.executions[in.CallRef]; e != nil {
		return e, false, nil
	}
	e = r.newExecution(in)
	return e, true, r.launch(ctx, e, e.advance)
}

func (r *Runner) newExecution(in protocol.ToolInput) *execution {
	return &execution{
		Host: r.Host, in: in, version: r.Version, token: rand.Text(), claimed: make(chan struct{}), done: make(chan struct{}), stopWatching: func() {},
	}
}

// launch lists an execution while it runs. The caller holds the lock.
func (r *Runner) launch(ctx context.Context, e *execution, run func(context.Context) error) error {
	err := r.Go(ctx, func(ctx context.Context) {
		if e.err = run(ctx); e.err != nil && ctx.Err() != nil {
			e.err = host.ErrShutdown
		}
		r.mu.Lock()
		delete(r.executions, e.in.CallRef)
		r.mu.Unlock()
		close(e.done)
	})
	if err == nil {
		r.executions[e.in.CallRef] = e
	}
	return err
}

// await returns nil once the execution is over.
func (e *execution) await(ctx context.Context, in protocol.ToolInput, deadline time.Time) error {
	select {
	case <-e.done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-e.claimed:
	}
	patience, cancel := untilThreshold(ctx, in, e.claim, deadline)
	defer cancel(nil)
	select {
	case <-e.done:
		return nil
	case <-patience.Done():
		return context.Cause(patience)
	}
}

var errSlow = errors.New("the call is still running at its threshold")

// untilThreshold ends with errSlow when a call that has started should move to the background.
func untilThreshold(ctx context.Context, in protocol.ToolInput, call engine.CallView, deadline time.Time) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if in.NoOffload || call.Policy.OffloadAfter == 0 {
		return ctx, cancel
	}
	timer := time.AfterFunc(min(time.Until(call.Started.Add(call.Policy.OffloadAfter)), time.Until(deadline)), func() { cancel(errSlow) })
	return ctx, func(cause error) {
		timer.Stop()
		cancel(cause)
	}
}

func slowOr(err error) (protocol.CallStatus, error) {
	if errors.Is(err, errSlow) {
		return protocol.CallStatus{Slow: true}, nil
	}
	return protocol.CallStatus{}, err
}
