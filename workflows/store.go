package workflows

import (
	"errors"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

// fromStore runs one of the short store operations as a local activity. It outlasts
// an outage and ignores cancellation, so it fails only if the store refuses.
func fromStore[T any](ctx workflow.Context, name string, in any) (out T, err error) {
	ctx = workflow.WithLocalActivityOptions(detach(ctx), workflow.LocalActivityOptions{
		StartToCloseTimeout: 6 * time.Second,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
	})
	for failures := 0; ; failures++ {
		if err = workflow.ExecuteLocalActivity(ctx, name, in).Get(ctx, &out); err == nil || refused(err) {
			return out, err
		}
		if err := workflow.Sleep(ctx, backoff(failures, 10*time.Second)); err != nil {
			return out, err
		}
	}
}

// toStore is fromStore for an operation with no result.
func toStore(ctx workflow.Context, name string, in any) error {
	_, err := fromStore[any](ctx, name, in)
	return err
}

func detach(ctx workflow.Context) workflow.Context {
	detached, _ := workflow.NewDisconnectedContext(ctx)
	return detached
}

func backoff(failures int, most time.Duration) time.Duration {
	return min(500*time.Millisecond<<min(failures, 10), most)
}

func errorType(err error) string {
	if e, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return e.Type()
	}
	return ""
}

func refused(err error) bool {
	kind := errorType(err)
	return kind == protocol.ErrorGone || kind == protocol.ErrorWrongStore || kind == protocol.ErrorRefused
}

// unlessGone drops the error of a workflow whose conversation was deleted: it has nothing left to do.
func unlessGone(err error) error {
	if errorType(err) == protocol.ErrorGone {
		return nil
	}
	return err
}
