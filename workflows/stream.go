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
	// How often a step may lose its worker or its store.
	maxOutages = 20
	// A vendor that asks for a longer wait is not coming back soon.
	maxRetryAfter = time.Hour
)

// stream gets the step's message. The model activity has one attempt: the Turn
// retries, because only it knows which calls have started and must be kept.
func (t *turn) stream(ctx workflow.Context) (protocol.StepResult, error) {
	var tries retries
	for n := 1; ; n++ {
		attempt := protocol.Attempt{TurnRef: t.TurnRef, Step: t.Step + 1, Attempt: n, Model: t.model}
		slotWakes := t.wakes[0]
		t.message = &message{ctx: ctx, attempt: n, streaming: true}
		result, err := t.request(ctx, attempt)
		t.message.streaming = false
		t.Agent = cmp.Or(result.Agent, t.Agent)
		n = max(n, result.Attempt)

		failure := result.Failure
		if err == nil && failure != nil {
			attempt.Attempt = n
			result, err = t.settle(ctx, attempt, failure)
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
			wait, again := t.retry(&tries, failure, workflow.Now(ctx))
			if !again {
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
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue:           t.Queue,
		Summary:             fmt.Sprintf("%s: model, step %d", cmp.Or(t.Agent, "agent"), attempt.Step),
		StartToCloseTimeout: modelTimeout,
		HeartbeatTimeout:    t.Settings.Heartbeat,
		RetryPolicy:         &temporal.RetryPolicy{MaximumAttempts: 1},
		// Eager dispatch would hand a retry back to the worker that has just failed it.
		DisableEagerExecution: attempt.Attempt > 1,
	})
	err = workflow.ExecuteActivity(ctx, protocol.ActivityModel, attempt).Get(ctx, &result)
	switch {
	case ctx.Err() != nil && result.Status == "":
		return result, ctx.Err()
	case err != nil && !refused(err):
		result.Failure = &protocol.Failure{Message: "the worker was lost while the model was writing", Outage: true}
		if !temporal.IsTimeoutError(err) {
			result.Failure.Message = rootCause(err)
		}
		return result, nil
	}
	return result, err
}

// settle keeps a broken message up to its last started call, if there is one.
func (t *turn) settle(ctx workflow.Context, attempt protocol.Attempt, failure *protocol.Failure) (protocol.StepResult, error) {
	m := t.message
	m.paused = true // what is kept is decided now, so nothing more may start
	request := protocol.Settle{Attempt: attempt, Reason: failure.Message}
	if last := m.schedule.LastStarted(); last >= 0 {
		request.Keep = m.calls[last].N
	}
	return ask[protocol.StepResult](ctx, protocol.ActivitySettle, request)
}

// retries counts one step's failures by kind.
type retries struct {
	failures, outages int
	leftAt            time.Time // when a worker first left the step to another
}

// retry says whether to try again after a failure, and after how long.
func (t *turn) retry(r *retries, f *protocol.Failure, now time.Time) (wait time.Duration, again bool) {
	switch {
	case f.Elsewhere:
		if r.leftAt.IsZero() {
			r.leftAt = now
			return 0, true
		}
		return time.Second, now.Sub(r.leftAt) < t.Settings.Handover
	case f.Outage:
		if r.outages++; r.outages == 1 {
			return 0, true
		}
		return backoff(r.outages-2, 5*time.Second), r.outages < maxOutages
	}
	if r.failures++; f.Retryable && r.failures < f.Attempts && f.RetryAfter <= maxRetryAfter {
		jitter := time.Duration(t.Key%256) * time.Millisecond // so that conversations do not retry in step
		return cmp.Or(f.RetryAfter, backoff(r.failures-1, 30*time.Second)+jitter), true
	}
	t.model, r.failures = t.model+1, 0
	return 0, t.model < f.Models
}
