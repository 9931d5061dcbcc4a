package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

const (
	// The activity bounds a stream itself; this only has to be longer.
	modelTimeout = 2 * time.Hour
)

// stream gets the step's message. The model activity has one attempt: the Turn
// retries, because only it knows which calls have started and must be kept.
func (t *turn) stream(ctx workflow.Context) (protocol.StepResult, error) {
	tries := retries{model: t.model}
	for n := 1; ; n++ {
		attempt := protocol.Attempt{TurnRef: t.TurnRef, Step: t.Step + 1, Attempt: n, Model: t.model}
		slotWakes := t.wakes[0]
		t.message = &message{ctx: ctx, attempt: n, streaming: true}
		result, err := t.request(ctx, attempt)
		t.message.streaming = false
		t.Agent = cmp.Or(result.Agent, t.Agent)
		n = max(n, result.Attempt)

		failure := result.Failure
		var (
			wait  time.Duration
			again bool
		)
		if err == nil && failure != nil {
			attempt.Attempt = n
			wait, again = t.retry(&tries, failure, workflow.Now(ctx))
			result, err = t.salvage(ctx, announce(attempt, failure, wait, again))
		}
		switch {
		case err != nil, result.Status != "", result.Stop != "", result.SkipTo != 0, result.Cancelled:
			return result, err
		case result.Redirect != "":
			t.Queue = result.Redirect
		case result.Queued:
			t.describe(ctx, "waiting for a subagent slot")
			err = workflow.Await(ctx, func() bool { return t.wakes[0] != slotWakes })
		case failure != nil:
			if t.model = tries.model; !again {
				return protocol.StepResult{Failure: failure}, nil
			}
			t.describe(ctx, "attempt %d failed; trying again", n)
			err = workflow.Sleep(ctx, wait)
		}
		if err != nil {
			return protocol.StepResult{}, err
		}
	}
}

func (t *turn) request(ctx workflow.Context, attempt protocol.Attempt) (result protocol.StepResult, err error) {
	t.describe(ctx, "the model is writing")
	err = t.startModel(ctx, attempt).Get(ctx, &result)
	switch {
	case ctx.Err() != nil && result.Status == "":
		return result, ctx.Err()
	case err != nil && !refused(err):
		result.Failure = &protocol.Failure{Message: protocol.WorkerLost, Outage: true}
		if !temporal.IsTimeoutError(err) {
			result.Failure.Message = rootCause(err)
		}
		return result, nil
	}
	return result, err
}

func (t *turn) startModel(ctx workflow.Context, attempt protocol.Attempt) workflow.Future {
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:           t.Queue,
		Summary:             fmt.Sprintf("%s: model, step %d", cmp.Or(t.Agent, "agent"), attempt.Step),
		StartToCloseTimeout: modelTimeout,
		HeartbeatTimeout:    t.Settings.Heartbeat,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
		// Eager dispatch would hand a retry back to the worker that has just failed it.
		DisableEagerExecution: attempt.Attempt > 1,
	})
	return workflow.ExecuteActivity(ctx, protocol.ActivityModel, attempt)
}

// salvage keeps a broken message up to its last started call, if there is one.
func (t *turn) salvage(ctx workflow.Context, request protocol.Salvage) (protocol.StepResult, error) {
	m := t.message
	m.paused = true // what is kept is decided now, so nothing more may start
	if last := m.schedule.LastStarted(); last >= 0 {
		request.Keep = m.calls[last].N
	}
	return fromStore[protocol.StepResult](ctx, protocol.ActivitySalvage, request)
}
