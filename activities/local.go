package activities

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/sweep"
	"github.com/stretto/stretto/internal/text"
)

// The local activities need only the store, so any worker of the queue can run them.

// An answer that a workflow is given must fit a payload, JSON escapes and all.
const maxAnswer = 300 << 10

func (a *Activities) look(ctx context.Context, ref protocol.Ref) (protocol.View, error) {
	look := engine.Look{Ref: ref, Header: len(a.host.Propagators) > 0}
	view, err := sqlstore.Read(ctx, a.host.Store, look)
	if view.Remaining < 0 {
		view, err = sqlstore.Apply(ctx, a.host.Store, engine.Expire(look))
	}
	// A turn that cannot act for its sender fails, rather than run for nobody.
	if _, unreadable := a.host.Propagators.Into(ctx, view.Header); unreadable != nil {
		turn := protocol.TurnRef{Ref: ref, Turn: view.Turn}
		turn.Key = view.Key
		if _, err = a.closeTurn(ctx, protocol.CloseTurn{TurnRef: turn, Status: stretto.StatusFailed, Error: host.Describe(unreadable)}); err != nil {
			return view, errors.New(err.Error()) // no refusal: the workflow looks again
		}
		return a.look(ctx, ref)
	}
	if errors.Is(err, stretto.ErrNotFound) {
		view, err = protocol.View{State: stretto.ConversationSettled, Closing: true}, nil
	}
	view.Settings = a.settings()
	return forTemporal(view, err)
}

func (a *Activities) accept(ctx context.Context, in protocol.Request) (protocol.TurnRef, error) {
	ref := protocol.Ref{Store: cmp.Or(in.Store, a.host.Store.ID()), Conversation: in.Conversation}
	header, err := a.host.Propagators.Header(ctx)
	if err != nil {
		return protocol.TurnRef{}, typed(engine.Errorf(stretto.ErrInvalid, "%v", err))
	}
	if err := a.bind(ctx, ref, in.Firing); err != nil {
		return protocol.TurnRef{}, typed(err)
	}
	if in.Text != "" {
		in.Parts = append([]stretto.Part{{Type: stretto.PartText, Text: in.Text}}, in.Parts...)
	}
	receipt, err := sqlstore.Apply(ctx, a.host.Store, engine.Accept{
		Ref: ref, Queue: activity.GetInfo(ctx).TaskQueue, Agent: in.Agent, ID: in.ID, Scope: in.Scope, Firing: in.Firing, Inside: in.Firing == nil,
		Parts: in.Parts, Mode: in.Mode, Sender: in.Sender, Output: in.Output, Trace: observe.Inject(ctx), Header: header,
	})
	switch {
	case err == nil:
		err = outbox.Send(ctx, a.temporal, receipt.Opener)
	case errors.Is(err, engine.ErrStray):
		err = cmp.Or(a.pause(ctx, in.Firing.Schedule, err), err)
	}
	return forTemporal(receipt.TurnRef, err)
}

func (a *Activities) answer(ctx context.Context, in protocol.Watch) (*stretto.Answer, error) {
	answer, err := sqlstore.Apply(ctx, a.host.Store, engine.Watch(in))
	if answer != nil && len(answer.Text) > maxAnswer {
		answer.Status, answer.Code, answer.Text = stretto.StatusLimitReached, stretto.CodeLength, text.Head(answer.Text, maxAnswer)
		answer.Error = "the answer is too large to pass through a workflow; read it from the conversation"
	}
	return forTemporal(answer, err)
}

func (a *Activities) wake(ctx context.Context, ref protocol.Ref) error {
	c, err := a.host.Store.Record(ctx, ref)
	if err == nil {
		err = outbox.Send(ctx, a.temporal, c.Opener(ref.Store))
	}
	return typed(err)
}

func (a *Activities) admit(ctx context.Context, ref protocol.TurnRef) (bool, error) {
	return forTemporal(sqlstore.Apply(ctx, a.host.Store, engine.Admit(ref)))
}

func (a *Activities) salvage(ctx context.Context, in protocol.Salvage) (*protocol.StepResult, error) {
	return forTemporal(sqlstore.Apply(ctx, a.host.Store, engine.Salvage(in)))
}

// closeTurn gives the turn's cancelled calls their grace to return.
func (a *Activities) closeTurn(ctx context.Context, in protocol.CloseTurn) (stretto.Status, error) {
	changes := a.host.Store.WatchEvents(in.Key)
	defer changes.Close()
	grace, cancel := context.WithTimeout(ctx, protocol.CancelGrace+500*time.Millisecond)
	defer cancel()
	ending := engine.Ending{Status: in.Status, Code: cmp.Or(in.Code, stretto.CodeInternal), Error: in.Error}
	stopper := a.stopperOf(ctx, in)
	for {
		closed, err := sqlstore.Apply(ctx, a.host.Store, engine.CloseTurn{TurnRef: in.TurnRef, Ending: ending, Stopper: stopper, Force: grace.Err() != nil})
		if closed.Now {
			a.host.CountTurn(ctx, closed.Status)
		}
		if err != nil || closed.Status != "" {
			return forTemporal(closed.Status, err)
		}
		if changes.Wait(grace) != nil && ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
}

// stopperOf asks Temporal about a cancel that the store knows nothing of.
func (a *Activities) stopperOf(ctx context.Context, in protocol.CloseTurn) protocol.Stopper {
	if in.Status != stretto.StatusCancelled {
		return protocol.Stopper{}
	}
	if c, err := a.host.Store.Record(ctx, in.Ref); err != nil || c.Active != in.Turn || c.Cancelling {
		return protocol.Stopper{}
	}
	own := sweep.Stopper(ctx, a.temporal, protocol.TurnWorkflow(in.Conversation, in.Turn), "")
	if parent := sweep.Stopper(ctx, a.temporal, protocol.ConversationWorkflow(in.Conversation), ""); parent.By != "" {
		return parent // then the server has cancelled the Turn
	}
	return own
}

// displaced says no if Temporal cannot tell, so that a cancel is never held up.
func (a *Activities) displaced(ctx context.Context, in protocol.Execution) (bool, error) {
	displaced, err := sweep.Displaced(ctx, a.temporal, in.Workflow, in.Run)
	if err != nil {
		a.host.Warn("Cannot tell a cancel from a reset", err, "workflow", in.Workflow)
	}
	return displaced, nil
}

func (a *Activities) offload(ctx context.Context, ref protocol.CallRef) (protocol.CallStatus, error) {
	status, err := sqlstore.Apply(ctx, a.host.Store, engine.Offload(ref))
	if status.Task != 0 {
		a.host.Metrics.Offloads.Add(ctx, 1)
	}
	return forTemporal(status, err)
}

// adopt claims under the run's id: a repeat within the run keeps the claim, and
// a reset finds that the call may have been executed.
func (a *Activities) adopt(ctx context.Context, ref protocol.CallRef) (protocol.Adoption, error) {
	adoption, err := sqlstore.Apply(ctx, a.host.Store, engine.Adopt{CallRef: ref, Token: activity.GetInfo(ctx).WorkflowExecution.RunID})
	adoption.Settings = a.settings()
	return forTemporal(adoption, err)
}

func (a *Activities) cancelCall(ctx context.Context, ref protocol.CallRef) error {
	return typed(a.host.Store.Do(ctx, engine.CancelCall(ref)))
}

func (a *Activities) cancelConversation(ctx context.Context, in protocol.Cancel) (err error) {
	if in.Key == 0 {
		if in.Key, err = a.cancelledLife(ctx, in); err != nil {
			return typed(err)
		}
	}
	run := activity.GetInfo(ctx).WorkflowExecution
	in.Once, in.Stopper = run.RunID, sweep.Stopper(ctx, a.temporal, run.ID, run.RunID)
	return typed(a.host.Store.Do(ctx, engine.Cancel(in)))
}
