package activities

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
)

// typed gives an error the stable type that workflows act on.
func typed(err error) error {
	switch kind := protocol.Refusal(err); {
	case err == nil:
		return nil
	case errors.Is(err, engine.ErrWrongStore):
		return temporal.NewNonRetryableApplicationError(host.Describe(err), protocol.ErrorWrongStore, nil)
	case errors.Is(kind, stretto.ErrNotFound):
		return temporal.NewNonRetryableApplicationError(host.Describe(err), protocol.ErrorGone, nil, kind.Error())
	case kind != nil:
		return temporal.NewNonRetryableApplicationError(host.Describe(err), protocol.ErrorRefused, nil, kind.Error())
	}
	return temporal.NewApplicationError(host.Describe(err), "")
}

func forTemporal[R any](result R, err error) (R, error) { return result, typed(err) }

// Where every worker fails a dead one's activities itself, heartbeats are only for one
// that has lost Temporal but not the store, and may be this many times rarer.
const rescuedHeartbeats = 8

func (a *Activities) settings() protocol.Settings {
	s := a.host.Settings
	if a.version() >= protocol.Version2 {
		s.Heartbeat *= rescuedHeartbeats
	}
	return s
}

// heartbeat keeps an activity alive, and ends the returned context if Temporal
// says that the attempt is over. It goes round the SDK's heartbeats, which are
// throttled to nearly their timeout, and cancel the activity if Temporal is down.
func (a *Activities) heartbeat(ctx context.Context) (_ context.Context, stop func()) {
	info := activity.GetInfo(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	period := max(info.HeartbeatTimeout/3, 250*time.Millisecond)
	stopBeating := routine.Start(ctx, func(ctx context.Context) {
		ticker := time.NewTicker(period)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			beat, done := context.WithTimeout(ctx, period)
			err := a.temporal.RecordActivityHeartbeat(beat, info.TaskToken)
			done()
			if _, over := errors.AsType[*serviceerror.NotFound](err); over || temporal.IsCanceledError(err) {
				cancel(host.ErrAbandoned)
			}
		}
	})
	return ctx, func() {
		stopBeating()
		cancel(nil)
	}
}
