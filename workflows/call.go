package workflows

import (
	"cmp"
	"errors"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

type call struct {
	protocol.Call
	state    string
	accepted bool // the store has seen it at least once
}

// runCall asks the tool activity about a call until the model has a result.
// Asking is always safe: the claim in the store makes sure that it runs once.
func (t *turn) runCall(ctx workflow.Context, m *message, index int) (stretto.Outcome, error) {
	c := m.calls[index]
	if err := awaitEarlierSubagents(ctx, m.calls[:index], c); err != nil {
		return stretto.OutcomeCancelled, err
	}
	run := protocol.ToolInput{CallRef: protocol.CallRef{Ref: t.Ref, Call: c.N}}
	for {
		wakes := t.wakes[c.N] + t.wakes[0]
		s, err := runTool(ctx, c.Call, run, t.Settings)
		if err == nil && s.Slow {
			s, err = fromStore[protocol.CallStatus](ctx, protocol.ActivityOffload, run.CallRef)
			run.NoOffload = s.NoOffload
		}
		if err == nil && !run.Launched && (s.Background || s.Subagent != "") {
			err, run.Launched = t.launch(ctx, c.Call, run.CallRef, s), true
		}
		c.accepted = c.accepted || s.Outcome != "" || s.Waiting != ""
		if err == nil && s.Waiting != "" {
			err = t.wait(ctx, m, c, s, func() bool { return t.wakes[c.N]+t.wakes[0] != wakes })
		}
		if err != nil || s.Outcome != "" {
			return cmp.Or(s.Outcome, stretto.OutcomeCancelled), err
		}
	}
}

// awaitEarlierSubagents lets subagent calls overlap yet be accepted in the order
// asked, which fixes their task ids and their places in a task's queue.
func awaitEarlierSubagents(ctx workflow.Context, earlier []*call, c *call) error {
	if c.Class != order.Subagent {
		return nil
	}
	return workflow.Await(ctx, func() bool {
		return !slices.ContainsFunc(earlier, func(e *call) bool {
			return e != nil && e.Class == order.Subagent && e.state == stateRunning && !e.accepted
		})
	})
}

// runTool runs the tool activity once. Its start-to-close timeout is the
// offload threshold, and running into that is no failure: the tool runs under a
// context that its worker owns, and the activity only waits for it.
func runTool(ctx workflow.Context, c protocol.Call, run protocol.ToolInput, settings protocol.Settings) (s protocol.CallStatus, err error) {
	if err := ctx.Err(); err != nil {
		return s, err
	}
	offloads := c.OffloadAfter > 0 && !run.NoOffload
	timeout := c.Timeout + time.Minute
	if offloads {
		timeout = max(c.OffloadAfter, time.Second) // the server's timers go no lower, so the activity yields early
	}
	ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		TaskQueue: c.Queue, Summary: c.Summary, StartToCloseTimeout: timeout, HeartbeatTimeout: settings.Heartbeat,
		RetryPolicy: &temporal.RetryPolicy{
			InitialInterval: 100 * time.Millisecond, MaximumInterval: 2 * time.Second,
			NonRetryableErrorTypes: []string{"TemporalTimeout:StartToClose"},
		},
	})
	err = workflow.ExecuteActivity(ctx, protocol.ActivityTool, run).Get(ctx, &s)
	if err == nil || refused(err) {
		return s, err
	}
	if e, ok := errors.AsType[*temporal.TimeoutError](err); ok && e.TimeoutType() == enumspb.TIMEOUT_TYPE_START_TO_CLOSE {
		return protocol.CallStatus{Slow: offloads}, nil
	}
	return s, workflow.Sleep(ctx, time.Second) // as after a reset, which fails running activities
}

// launch starts the workflow that a call needs. Tasks are abandoned children:
// they outlive the turn, report through the inbox and are cancelled by id.
func (t *turn) launch(ctx workflow.Context, c protocol.Call, ref protocol.CallRef, s protocol.CallStatus) error {
	if s.Background {
		options := t.label(stateRunning).child(protocol.CallWorkflow(t.Conversation, c.N), c.Summary, t.Settings)
		if err := spawn(ctx, options, protocol.WorkflowBackgroundTool, ref); err != nil && !alreadyStarted(err) {
			workflow.GetLogger(ctx).Warn("Cannot start the background workflow; the sweep will", "error", err)
		}
		return nil
	}
	child := protocol.Ref{Store: t.Store, Conversation: s.Subagent}
	options := label{conversation: s.Subagent, state: string(stretto.TaskAccepted)}.child(protocol.ConversationWorkflow(s.Subagent), c.Summary, t.Settings)
	if spawn(actingFor(ctx, nil), options, protocol.WorkflowSubagent, child) == nil {
		return nil
	}
	return toStore(ctx, protocol.ActivityWake, child) // it is busy, or just closing
}

// wait is durable: it holds no worker slot and polls nothing.
func (t *turn) wait(ctx workflow.Context, m *message, c *call, s protocol.CallStatus, woken func() bool) (err error) {
	c.state = "waiting for " + string(s.Waiting)
	t.describe(ctx, "call %s is %s", protocol.CallID(c.N), c.state)
	defer func() { c.state = stateRunning }()
	pending := s.Waiting == protocol.WaitApproval || s.Waiting == protocol.WaitResult
	if pending {
		m.pending++
		t.shown.show(ctx, t.label(t.state()), t.Settings)
	}
	err = awaitFor(ctx, s.Wait, woken)
	if pending {
		m.pending--
		t.shown.show(ctx, t.label(t.state()), t.Settings)
	}
	return err
}

// awaitFor waits until it is woken or, if that is set, until the timeout has passed.
func awaitFor(ctx workflow.Context, timeout time.Duration, woken func() bool) error {
	if timeout <= 0 {
		return workflow.Await(ctx, woken)
	}
	timer, stop := workflow.WithCancel(ctx)
	defer stop()
	_, err := workflow.AwaitWithTimeout(timer, timeout, woken)
	return err
}

// rootCause is an error's innermost message, without Temporal's wrapping.
func rootCause(err error) string {
	if e, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return e.Message()
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err.Error()
}
