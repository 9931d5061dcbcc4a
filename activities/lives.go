package activities

import (
	"context"
	"errors"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// Temporal addresses a conversation by its id. What is here finds the life that was meant.

// How far Temporal's clock is taken to be from a client's, at most.
const clockSkew = 5 * time.Second

// cancelledLife returns the key of the conversation that has the id, if this run's
// cancel was meant for it. A workflow cannot tell which of its wakes came before
// its cancel, but its history can.
func (a *Activities) cancelledLife(ctx context.Context, in protocol.Cancel) (int64, error) {
	c, err := a.host.Store.Record(ctx, in.Ref)
	if err != nil {
		return 0, err
	}
	wakes, at, err := a.cancelRequest(ctx)
	if err != nil {
		return 0, err
	}
	before := slices.DeleteFunc(in.Woken, func(w protocol.Woken) bool { return w.Wake > wakes })
	if slices.ContainsFunc(before, func(w protocol.Woken) bool { return w.Key == c.Key }) {
		return c.Key, nil
	}
	// No wake has named it, so clocks decide: its signal was lost, the run was
	// started without one, or the sender is of the first release.
	if len(before) > 0 && before[len(before)-1].Key != 0 {
		at = at.Add(-clockSkew)
	}
	if c.Public().Created.After(at) {
		return 0, engine.Errorf(stretto.ErrNotFound, "the conversation that was cancelled has been deleted")
	}
	return c.Key, nil
}

// cancelRequest returns when this run was cancelled, and after how many wakes.
func (a *Activities) cancelRequest(ctx context.Context) (wakes int, at time.Time, _ error) {
	run := activity.GetInfo(ctx).WorkflowExecution
	for events := a.temporal.GetWorkflowHistory(ctx, run.ID, run.RunID, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		e, err := events.Next()
		switch {
		case err != nil:
			return 0, at, err
		case e.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
			return wakes, e.GetEventTime().AsTime(), nil
		case e.GetWorkflowExecutionSignaledEventAttributes().GetSignalName() == protocol.SignalWake:
			wakes++
		}
	}
	return wakes, time.Now(), nil // a team's interceptor has cancelled the context
}

// bind finds the life of a schedule of the first release that has yet to fire:
// the conversation that was there when it was created, if that still is.
func (a *Activities) bind(ctx context.Context, ref protocol.Ref, f *protocol.Firing) error {
	if f == nil || f.Life != 0 || f.Scoped {
		return nil
	}
	c, err := a.host.Store.Record(ctx, ref)
	if errors.Is(err, stretto.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	schedule, err := a.temporal.ScheduleClient().GetHandle(ctx, f.Schedule).Describe(ctx)
	if err == nil && !c.Public().Created.After(schedule.Info.CreatedAt) {
		f.Life = c.Key
	}
	return unlessDeleted(err)
}

// pause stops a schedule that has lost its conversation, and leaves the reason on it.
func (a *Activities) pause(ctx context.Context, schedule string, why error) error {
	a.host.Warn("Pausing a schedule", why, "schedule", schedule)
	note := client.SchedulePauseOptions{Note: protocol.StrayNote + why.Error()}
	return unlessDeleted(a.temporal.ScheduleClient().GetHandle(ctx, schedule).Pause(ctx, note))
}

func unlessDeleted(err error) error {
	if _, deleted := errors.AsType[*serviceerror.NotFound](err); deleted {
		return nil
	}
	return err
}
