package workflows

import (
	"encoding/json"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
)

// RunType is the child workflow behind [Run] and [Start]. It takes a [Request]
// and returns a [stretto.Answer]. To mock an agent in Temporal's test environment:
//
//	workflows.Register(env)
//	env.OnWorkflow(workflows.RunType, mock.Anything, mock.Anything).
//		Return(stretto.Answer{Text: `{"severity":"low"}`}, nil)
const RunType = protocol.WorkflowRun

// Request is a message from a workflow to an agent. It and the answer pass
// through workflow history, so each is bound by Temporal's payload limit.
type Request struct {
	// Agent is by default the worker's first that is not internal.
	Agent string        `json:"agent,omitempty"`
	Text  string        `json:"text"`
	Scope stretto.Scope `json:"scope,omitempty"`
	// Conversation is a new one by default. Cancelling the run cancels all of it,
	// and the answer is that of its last wake-up, so do not share one with other senders.
	Conversation string `json:"conversation,omitempty"`
	// ID, with Conversation, gives a repeat the same turn, as after a reset of the caller.
	ID string `json:"id,omitempty"`
	// Output is the answer's JSON Schema, in place of the agent's. [Run] infers it from T.
	Output json.RawMessage `json:"output,omitempty"`
	// Parts follow Text: more text, and images and PDFs from [stretto.Media].
	Parts []stretto.Part `json:"parts,omitempty"`
	// Mode says what the message does if a turn of Conversation is running.
	Mode stretto.Mode `json:"mode,omitempty"`
	// Sender is whom the turn and its calls act for.
	Sender string `json:"sender,omitempty"`
	// TaskQueue is where Stretto's worker is, if not on the caller's queue.
	TaskQueue string `json:"-"`
}

// Run runs an agent as a child workflow, and returns its answer once its tasks
// have settled. If T is string, that is the answer's text; otherwise the agent
// must answer with JSON that fits T.
//
// The error is a [*stretto.TurnError]; or wraps [stretto.ErrInvalid] or another sentinel,
// if the message was refused; or is Temporal's own, as after a cancel.
func Run[T any](ctx workflow.Context, req Request) (T, error) { return Start[T](ctx, req).Get(ctx) }

// Future is a run that has been started.
type Future[T any] struct{ future workflow.Future }

// Start is [Run] without the wait.
func Start[T any](ctx workflow.Context, req Request) Future[T] {
	if _, plain := any(new(T)).(*string); !plain && req.Output == nil {
		var err error
		//workflowcheck:ignore the schema is only the child's input, which replay does not compare
		if req.Output, err = schema.For[T](); err != nil {
			future, settable := workflow.NewFuture(ctx)
			settable.SetError(fmt.Errorf("%w: %w", stretto.ErrInvalid, err))
			return Future[T]{future}
		}
	}
	// The caller's child options, such as a workflow id or a timeout, are kept.
	options := workflow.GetChildWorkflowOptions(ctx)
	options.WaitForCancellation = true
	if options.ParentClosePolicy == enumspb.PARENT_CLOSE_POLICY_UNSPECIFIED {
		options.ParentClosePolicy = enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL
	}
	if req.TaskQueue != "" {
		options.TaskQueue = req.TaskQueue
	}
	return Future[T]{workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), RunType, req)}
}

// Future returns the underlying future, for a [workflow.Selector].
func (f Future[T]) Future() workflow.Future { return f.future }

// Get waits for the answer.
func (f Future[T]) Get(ctx workflow.Context) (out T, err error) {
	var answer stretto.Answer
	if err := f.future.Get(ctx, &answer); err != nil {
		return out, typed(err)
	}
	if answer.Status != "" && answer.Status != stretto.StatusCompleted { // as from a mock
		return out, &stretto.TurnError{Answer: answer}
	}
	if text, plain := any(&out).(*string); plain {
		*text = answer.Text
	} else if err := json.Unmarshal([]byte(answer.Text), &out); err != nil {
		answer.Status, answer.Error = stretto.StatusFailed, fmt.Sprintf("the answer is not a %T: %v", out, err)
		return out, &stretto.TurnError{Answer: answer}
	}
	return out, nil
}

func typed(err error) error {
	failure, ok := errors.AsType[*temporal.ApplicationError](err)
	if !ok {
		return err
	}
	var (
		turn stretto.TurnError
		kind string
	)
	switch {
	case failure.Type() == protocol.ErrorTurn && failure.Details(&turn.Answer) == nil:
		return &turn
	case refused(err) && failure.Details(&kind) == nil:
		for _, sentinel := range protocol.Refusals {
			if sentinel.Error() == kind {
				return fmt.Errorf("%w: %s", sentinel, failure.Message())
			}
		}
	}
	return err
}
