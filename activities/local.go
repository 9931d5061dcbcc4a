package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.temporal.io/sdk/activity"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/fleet"
	"github.com/stretto/stretto/internal/nudge"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// The local activities need only the store, so any worker of the queue can run them.

// An answer that a workflow is given must fit a payload, JSON escapes and all.
const maxAnswer = 300 << 10

func (a *Activities) look(ctx context.Context, ref protocol.Ref) (protocol.View, error) {
	view, err := a.db.Look(ctx, ref)
	if errors.Is(err, stretto.ErrNotFound) {
		view, err = protocol.View{State: stretto.ConversationSettled, Closing: true}, nil
	}
	view.Settings = a.cfg.Settings
	return view, forTemporal(err)
}

func (a *Activities) accept(ctx context.Context, in protocol.Request) (protocol.TurnRef, error) {
	if err := a.db.Owns(cmp.Or(in.Store, a.db.ID())); err != nil {
		return protocol.TurnRef{}, forTemporal(err)
	}
	receipt, err := a.db.Accept(ctx, db.Send{
		Conversation: in.Conversation, Queue: activity.GetInfo(ctx).TaskQueue, Agent: in.Agent, ID: in.ID, Scope: in.Scope,
		Parts: []stretto.Part{{Type: stretto.PartText, Text: in.Text}}, Output: in.Output, Trace: observe.Inject(ctx),
	})
	if err == nil {
		err = nudge.Send(ctx, a.cfg.Temporal, receipt.Wake)
	}
	return receipt.TurnRef, forTemporal(err)
}

func (a *Activities) answer(ctx context.Context, in protocol.Watch) (*stretto.Answer, error) {
	answer, err := a.db.Watch(ctx, in)
	if answer != nil && len(answer.Text) > maxAnswer {
		answer.Status, answer.Code, answer.Text = stretto.StatusLimitReached, stretto.CodeLength, text.Head(answer.Text, maxAnswer)
		answer.Error = "the answer is too large to pass through a workflow; read it from the conversation"
	}
	return answer, forTemporal(err)
}

func (a *Activities) wake(ctx context.Context, ref protocol.Ref) error {
	n, err := a.db.Wake(ctx, ref)
	if err == nil {
		err = nudge.Send(ctx, a.cfg.Temporal, n)
	}
	return forTemporal(err)
}

func (a *Activities) admit(ctx context.Context, ref protocol.TurnRef) (bool, error) {
	admitted, err := a.db.Admit(ctx, ref)
	return admitted, forTemporal(err)
}

func (a *Activities) settle(ctx context.Context, in protocol.Settle) (*protocol.StepResult, error) {
	result, err := a.db.Settle(ctx, in)
	return result, forTemporal(err)
}

// closeTurn gives the turn's cancelled calls their grace to return.
func (a *Activities) closeTurn(ctx context.Context, in protocol.CloseTurn) (status stretto.Status, err error) {
	sub := a.db.WatchEvents(in.Key)
	defer sub.Close()
	grace, cancel := context.WithTimeout(ctx, protocol.CancelGrace+500*time.Millisecond)
	defer cancel()
	for {
		var closed bool
		if status, closed, err = a.db.CloseTurn(ctx, in, grace.Err() != nil); err != nil || status != "" {
			if closed {
				a.countTurn(ctx, status)
			}
			return status, forTemporal(err)
		}
		if sub.Wait(grace) != nil && ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
}

// displaced says no if Temporal cannot tell, so that a cancel is never held up.
func (a *Activities) displaced(ctx context.Context, in protocol.Execution) (bool, error) {
	displaced, err := fleet.Displaced(ctx, a.cfg.Temporal, in.Workflow, in.Run)
	if err != nil {
		a.warn("Cannot tell a cancel from a reset", err, "workflow", in.Workflow)
	}
	return displaced, nil
}

func (a *Activities) countTurn(ctx context.Context, status stretto.Status) {
	a.cfg.Metrics.Turns.Add(ctx, 1, metric.WithAttributes(attribute.String("status", string(status))))
}

func (a *Activities) offload(ctx context.Context, ref protocol.CallRef) (protocol.CallStatus, error) {
	status, err := a.db.Offload(ctx, ref)
	if status.Task != 0 {
		a.cfg.Metrics.Offloads.Add(ctx, 1)
	}
	return status, forTemporal(err)
}

// adopt claims under the run's id: a repeat within the run keeps the claim, and
// a reset finds that the call may have been executed.
func (a *Activities) adopt(ctx context.Context, ref protocol.CallRef) (protocol.Adoption, error) {
	adoption, err := a.db.Adopt(ctx, ref, activity.GetInfo(ctx).WorkflowExecution.RunID)
	adoption.Settings = a.cfg.Settings
	return adoption, forTemporal(err)
}

func (a *Activities) cancelCall(ctx context.Context, ref protocol.CallRef) error {
	return forTemporal(a.db.CancelCall(ctx, ref))
}

func (a *Activities) cancelConversation(ctx context.Context, in protocol.Cancel) error {
	in.Once = activity.GetInfo(ctx).WorkflowExecution.RunID
	return forTemporal(a.db.Cancel(ctx, in))
}
