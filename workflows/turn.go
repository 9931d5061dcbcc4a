package workflows

import (
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

type turn struct {
	protocol.TurnInput
	version protocol.Version
	model   int         // the fallback in use
	message *message    // the current attempt's
	wakes   map[int]int // how often each call has been woken; 0 is the slot
	shown   label
	failure error              // why a call cannot be followed
	calls   int                // coroutines that follow one
	behind  workflow.WaitGroup // the activities of steps that ran ahead and are over
}

func turnWorkflow(ctx workflow.Context, in protocol.TurnInput) (stretto.Status, error) {
	t := &turn{TurnInput: in, wakes: map[int]int{}, message: &message{}, behind: workflow.NewWaitGroup(ctx)}
	work, stop := workflow.WithCancel(ctx)
	if err := t.setup(ctx, stop); err != nil {
		return "", err
	}
	end, err := t.run(work)
	if workflow.IsContinueAsNewError(err) {
		return "", err
	}
	stop()
	if end.Status == "" && t.cancelledByReset(ctx) {
		if err := t.awaitHandovers(ctx); err != nil {
			return "", err
		}
		t.Orphaned = true // a cancelled run can do no more work, but a new one resumes from the store
		return "", workflow.NewContinueAsNewError(ctx, protocol.WorkflowTurn, t.TurnInput)
	}
	return t.close(ctx, end, err)
}

// cancelledByReset reports whether the cancel is only the side effect of resetting an earlier run of the parent.
func (t *turn) cancelledByReset(ctx workflow.Context) bool {
	parent := workflow.GetInfo(ctx).ParentWorkflowExecution
	if ctx.Err() == nil || parent == nil || t.Orphaned {
		return false
	}
	displaced, _ := fromStore[bool](ctx, protocol.ActivityDisplaced, protocol.Execution{Workflow: parent.ID, Run: parent.RunID})
	return displaced
}

// awaitHandovers waits for calls that may be starting a child workflow.
func (t *turn) awaitHandovers(ctx workflow.Context) error {
	return workflow.Await(detach(ctx), func() bool { return t.calls == 0 })
}

// run takes steps until the turn ends or must be closed.
func (t *turn) run(ctx workflow.Context) (protocol.StepResult, error) {
	for {
		result, err := t.stream(ctx) // calls start in here, as they seal
		switch t.catchUp(ctx, result.Closed); {
		case err != nil:
			return result, err
		case result.SkipTo != 0:
			t.Step = result.SkipTo - 1
		case result.Stop == "":
			t.behind.Wait(ctx)
			return result, nil
		default:
			if err := t.finishCalls(ctx, result); err != nil {
				return protocol.StepResult{}, err
			}
			t.Step++
		}
		if (result.SkipTo == 0 || t.version >= protocol.Version2) && workflow.GetInfo(ctx).GetContinueAsNewSuggested() {
			t.behind.Wait(ctx)
			return protocol.StepResult{}, workflow.NewContinueAsNewError(ctx, protocol.WorkflowTurn, t.TurnInput)
		}
	}
}

// close ends a turn that did not end itself, and says how it ended.
func (t *turn) close(ctx workflow.Context, end protocol.StepResult, err error) (stretto.Status, error) {
	request := protocol.CloseTurn{TurnRef: t.TurnRef, Status: stretto.StatusCancelled}
	if end.Failure != nil && err == nil {
		request.Status, request.Error, request.Code = stretto.StatusFailed, end.Failure.Message, end.Failure.Code
	}
	if refused(err) {
		request.Status, request.Error = stretto.StatusFailed, rootCause(err)
	}
	if end.Status == "" && errorType(err) != protocol.ErrorWrongStore {
		end.Status, err = fromStore[stretto.Status](ctx, protocol.ActivityCloseTurn, request)
	}
	if waitErr := t.awaitHandovers(ctx); waitErr != nil {
		return "", waitErr
	}
	if errorType(err) == protocol.ErrorGone {
		end.Status, err = stretto.StatusCancelled, nil
	}
	if err != nil {
		return "", err
	}
	t.shown.show(ctx, t.label(string(end.Status)), t.Settings)
	switch {
	case end.Status == stretto.StatusFailed:
		return "", temporal.NewNonRetryableApplicationError("the turn failed: "+request.Error, protocol.ErrorTurn, nil)
	case end.Status == stretto.StatusCancelled && ctx.Err() != nil:
		return "", ctx.Err()
	}
	return end.Status, nil
}

func (t *turn) setup(ctx workflow.Context, stop func()) (err error) {
	workflow.Go(ctx, func(ctx workflow.Context) {
		seals := workflow.GetSignalChannel(ctx, protocol.SignalSeal)
		for {
			var seal protocol.Seal
			seals.Receive(ctx, &seal)
			t.sealed(seal)
		}
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		wakes := workflow.GetSignalChannel(ctx, protocol.SignalWake)
		for {
			var wake protocol.Wake
			wakes.Receive(ctx, &wake)
			t.wakes[wake.Call]++
			if deletes(wake, t.Ref, t.version) {
				stop()
			}
		}
	})
	t.shown = t.label(stateRunning) // as its parent started it
	t.version, err = begin(ctx, t.status)
	return err
}

func (t *turn) label(state string) label { return label{t.Conversation, t.Agent, state} }

func (t *turn) status() status {
	s := status{Conversation: t.Conversation, Agent: t.Agent, State: t.state(), Turn: t.Turn, Step: t.Step + 1, Attempt: t.message.attempt}
	for _, c := range t.message.calls {
		if c != nil {
			s.Calls = append(s.Calls, callStatus{protocol.CallID(c.N), c.Summary, c.state})
		}
	}
	return s
}

func (t *turn) state() string {
	if t.message.pending > 0 {
		return string(stretto.ConversationWaiting)
	}
	return stateRunning
}

func (t *turn) describe(ctx workflow.Context, format string, args ...any) {
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("Step %d: ", t.Step+1)+fmt.Sprintf(format, args...))
}
