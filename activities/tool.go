package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/protocol"
)

// The activity yields this long before its deadline. If the server's timeout
// wins all the same, the workflow does the same thing.
const yieldMargin = 25 * time.Millisecond

// tool moves a call on and waits for it. The tool itself runs in an execution,
// which outlives this activity, so returning early neither cancels nor repeats it.
func (a *Activities) tool(ctx context.Context, in protocol.ToolRun) (protocol.CallStatus, error) {
	ctx, stop := a.heartbeat(ctx)
	defer stop()
	status, err := a.awaitCall(ctx, in)
	if _, lacking := errors.AsType[*lackError](err); lacking || errors.Is(err, errShutdown) || errors.Is(err, db.ErrWrongStore) {
		return status, temporal.NewApplicationErrorWithOptions(describe(err), protocol.ErrorElsewhere, temporal.ApplicationErrorOptions{
			Category: temporal.ApplicationErrorCategoryBenign,
		})
	}
	return status, forTemporal(err)
}

func (a *Activities) awaitCall(ctx context.Context, in protocol.ToolRun) (protocol.CallStatus, error) {
	sub := a.db.WatchCall(in.Key, in.Call)
	defer sub.Close()
	for {
		e, own, err := a.execute(ctx, in)
		if err != nil {
			return protocol.CallStatus{}, err
		}
		select {
		case <-e.done:
		case <-ctx.Done():
			return protocol.CallStatus{}, context.Cause(ctx)
		case <-e.claimed:
			patience, cancel := untilThreshold(ctx, in, e.claim)
			select {
			case <-e.done:
				cancel()
			case <-patience.Done():
				cancel()
				return yield(ctx)
			}
		}

		call := e.call
		switch {
		case call.Done && in.Stay:
			return protocol.CallStatus{Outcome: call.Outcome}, nil
		case !own && !call.Done:
			continue // what another activity's execution saw may be out of date
		case e.err != nil:
			return protocol.CallStatus{}, e.err
		case !call.Running, call.Status.Background && !in.Launched, call.Status.Task != 0 && !in.Stay:
			return call.Status, nil
		}
		// It runs elsewhere: wait on the claim.
		patience, cancel := untilThreshold(ctx, in, call)
		err = a.waitUnlessDraining(patience, sub)
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			return yield(ctx)
		}
		if err != nil {
			return protocol.CallStatus{}, err
		}
	}
}

// untilThreshold ends when a call that has started should move to the background.
func untilThreshold(ctx context.Context, in protocol.ToolRun, call db.Call) (context.Context, context.CancelFunc) {
	if in.Stay || call.Policy.OffloadAfter == 0 {
		return context.WithCancel(ctx)
	}
	at := call.Started.Add(call.Policy.OffloadAfter)
	if last := activity.GetInfo(ctx).Deadline.Add(-yieldMargin); last.Before(at) {
		at = last
	}
	return context.WithDeadline(ctx, at)
}

func yield(ctx context.Context) (protocol.CallStatus, error) {
	if ctx.Err() != nil {
		return protocol.CallStatus{}, context.Cause(ctx)
	}
	return protocol.CallStatus{Slow: true}, nil
}

func (a *Activities) waitUnlessDraining(ctx context.Context, sub *db.Subscription) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-a.draining:
			cancel(errShutdown)
		case <-ctx.Done():
		}
	}()
	if sub.Wait(ctx) != nil {
		return context.Cause(ctx)
	}
	return nil
}
