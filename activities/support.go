package activities

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

// An error's text goes into history, so it is bounded.
const maxErrorText = 2000

func describe(err error) string { return text.Clip(secret.Scrub(err.Error()), maxErrorText) }

func refusal(err error) error {
	for _, kind := range protocol.Refusals {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return nil
}

// forTemporal gives an error the stable type that workflows act on.
func forTemporal(err error) error {
	switch kind := refusal(err); {
	case err == nil:
		return nil
	case errors.Is(err, db.ErrWrongStore):
		return temporal.NewNonRetryableApplicationError(describe(err), protocol.ErrorWrongStore, nil)
	case errors.Is(kind, stretto.ErrNotFound):
		return temporal.NewNonRetryableApplicationError(describe(err), protocol.ErrorGone, nil, kind.Error())
	case kind != nil:
		return temporal.NewNonRetryableApplicationError(describe(err), protocol.ErrorRefused, nil, kind.Error())
	}
	return temporal.NewApplicationError(describe(err), "")
}

// persist repeats a store operation until the store answers or ctx ends.
func persist(ctx context.Context, op func(context.Context) error) error {
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		err := op(ctx)
		if !errors.Is(err, stretto.ErrUnavailable) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(delay):
		}
	}
}

var errPanicked = errors.New("panicked")

// guard turns a panic in a user's code into an error.
func (a *Activities) guard(what string, fn func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%s %w: %v", what, errPanicked, r)
			a.warn("Recovered from a panic", err, "stack", string(debug.Stack()))
		}
	}()
	return fn()
}

var errAbandoned = errors.New("the workflow no longer waits for this attempt")

// heartbeat keeps an activity alive, and ends the returned context if Temporal
// says that the attempt is over. It goes round the SDK's heartbeats, which are
// throttled to nearly their timeout, and cancel the activity if Temporal is down.
func (a *Activities) heartbeat(ctx context.Context) (_ context.Context, stop func()) {
	info := activity.GetInfo(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	period := max(info.HeartbeatTimeout/4, 250*time.Millisecond)
	stopBeating := routine.Start(ctx, func(ctx context.Context) {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			beat, done := context.WithTimeout(ctx, 2*period)
			err := a.cfg.Temporal.RecordActivityHeartbeat(beat, info.TaskToken)
			done()
			if _, over := errors.AsType[*serviceerror.NotFound](err); over || temporal.IsCanceledError(err) {
				cancel(errAbandoned)
			}
		}
	})
	return ctx, func() {
		stopBeating()
		cancel(nil)
	}
}
