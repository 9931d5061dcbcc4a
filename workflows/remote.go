package workflows

import (
	"encoding/json"
	"errors"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// A report travels through history, JSON-encoded, and must stay under the payload limit.
const maxReport = 1 << 20

// executeRemote runs a team's own activity or workflow. Like any tool, it
// runs again after losing its worker only if its effect allows. It is retried for
// its own errors only by its policy, which Temporal applies.
func executeRemote(ctx workflow.Context, a protocol.Adoption) *protocol.Report {
	report := func(outcome stretto.Outcome, text string) *protocol.Report {
		return &protocol.Report{Token: a.Token, Outcome: outcome, Text: fit(text)}
	}
	deadline := workflow.Now(ctx).Add(a.Remaining)
	for runs := 1; ; runs++ {
		if ctx.Err() != nil {
			return report(stretto.OutcomeCancelled, "")
		}
		future := startRemote(ctx, a, max(deadline.Sub(workflow.Now(ctx)), time.Second))
		if workflow.Await(ctx, future.IsReady) != nil {
			if returned, _ := workflow.AwaitWithTimeout(detach(ctx), protocol.CancelGrace, future.IsReady); !returned {
				return report(stretto.OutcomeUnknown, "")
			}
		}
		var value converter.RawValue
		err := future.Get(ctx, &value)
		timeout, timedOut := errors.AsType[*temporal.TimeoutError](err)
		// A timeout of its own has the error of the attempt before as its cause.
		ownTimeout := timedOut && errors.Unwrap(err) == error(timeout) //nolint:errorlint // only the direct cause is its own
		switch {
		case err == nil:
			return report(stretto.OutcomeOK, payloadText(value))
		case errorType(err) != "" && !ownTimeout:
			return report(stretto.OutcomeError, rootCause(err))
		case temporal.IsCanceledError(err):
			return report(stretto.OutcomeCancelled, "")
		case timedOut && (timeout.TimeoutType() != enumspb.TIMEOUT_TYPE_HEARTBEAT || !workflow.Now(ctx).Before(deadline)):
			return report(stretto.OutcomeTimedOut, "")
		case timedOut && a.Call.Class != order.Write && runs < protocol.MaxExecutions:
		case timedOut, temporal.IsTerminatedError(err), alreadyStarted(err), wasReset(err):
			return report(stretto.OutcomeUnknown, prompts.RemoteLost)
		default:
			return report(stretto.OutcomeError, rootCause(err))
		}
	}
}

// wasReset recognises the failure that a reset gives to a running activity,
// which the SDK has no type for.
func wasReset(err error) bool {
	return temporal.GetDefaultFailureConverter().ErrorToFailure(err).GetCause().GetResetWorkflowFailureInfo() != nil
}

// startRemote passes the idempotency key as the activity's or the workflow's id.
func startRemote(ctx workflow.Context, a protocol.Adoption, timeout time.Duration) workflow.Future {
	if a.Remote.Workflow != "" {
		return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
			WorkflowID: a.Key, TaskQueue: a.Remote.Queue, StaticSummary: a.Call.Summary, WorkflowExecutionTimeout: timeout,
			WaitForCancellation: true, ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		}), a.Remote.Workflow, a.Arguments)
	}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		ActivityID: a.Key, TaskQueue: a.Remote.Queue, Summary: a.Call.Summary, ScheduleToCloseTimeout: timeout,
		HeartbeatTimeout: a.Remote.Heartbeat, WaitForCancellation: true, RetryPolicy: retryPolicy(a.Remote.Retry),
	}), a.Remote.Activity, a.Arguments)
}

func retryPolicy(p *stretto.RetryPolicy) *temporal.RetryPolicy {
	if p == nil {
		return &temporal.RetryPolicy{MaximumAttempts: 1}
	}
	return &temporal.RetryPolicy{
		MaximumAttempts: int32(p.MaxAttempts), InitialInterval: p.InitialInterval, MaximumInterval: p.MaxInterval,
		BackoffCoefficient: p.Backoff, NonRetryableErrorTypes: p.NonRetryable,
	}
}

// payloadText gives the model a string as it is, and anything else as it was encoded.
func payloadText(value converter.RawValue) string {
	data := value.Payload().GetData()
	var s string
	if json.Unmarshal(data, &s) == nil {
		return s
	}
	return string(data)
}

func fit(s string) string {
	whole := len(s)
	for encoded, _ := json.Marshal(s); len(encoded) > maxReport; encoded, _ = json.Marshal(s) {
		s = text.Head(s, len(s)*3/4)
	}
	if len(s) < whole {
		s += prompts.RemoteCut
	}
	return s
}
