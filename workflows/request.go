package workflows

import (
	"cmp"
	"strings"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// sendWorkflow stores one message and returns its turn. Schedules start it.
func sendWorkflow(ctx workflow.Context, in protocol.Request) (protocol.TurnRef, error) {
	if _, err := begin(ctx, func() status { return status{Conversation: in.Conversation, Agent: in.Agent, State: "sending"} }); err != nil {
		return protocol.TurnRef{}, err
	}
	in.Firing = firing(ctx, in.Firing)
	return accept(ctx, in)
}

var scheduledBy = temporal.NewSearchAttributeKeyKeyword("TemporalScheduledById")

// firing adds to what a schedule knew when it was created. Temporal hands each
// firing the last one's result, which names the life that it reached.
func firing(ctx workflow.Context, created *protocol.Firing) *protocol.Firing {
	f := cmp.Or(created, &protocol.Firing{})
	if f.Schedule, _ = workflow.GetTypedSearchAttributes(ctx).GetKeyword(scheduledBy); !strings.HasPrefix(f.Schedule, protocol.SchedulePrefix) {
		return nil
	}
	var last protocol.TurnRef
	if workflow.HasLastCompletionResult(ctx) && workflow.GetLastCompletionResult(ctx, &last) == nil {
		f.Life = last.Key
	}
	return f
}

// accept takes its defaults from the first run's id, which a retry or a reset keeps.
func accept(ctx workflow.Context, in protocol.Request) (protocol.TurnRef, error) {
	info := workflow.GetInfo(ctx)
	run := cmp.Or(info.FirstRunID, info.OriginalRunID)
	in.Conversation, in.ID = cmp.Or(in.Conversation, "run-"+run), cmp.Or(in.ID, run)
	workflow.SetCurrentDetails(ctx, "Sending a message")
	return fromStore[protocol.TurnRef](ctx, protocol.ActivityAccept, in)
}

// runWorkflow sends one message and returns the answer once the conversation has settled.
func runWorkflow(ctx workflow.Context, in Request) (stretto.Answer, error) {
	var ref protocol.TurnRef
	_, err := begin(ctx, func() status {
		return status{Conversation: ref.Conversation, Agent: in.Agent, State: stateRunning, Turn: ref.Turn}
	})
	if err == nil {
		ref, err = accept(ctx, protocol.Request{
			Conversation: in.Conversation, Agent: in.Agent, Text: in.Text, Scope: in.Scope, Output: in.Output, ID: in.ID,
			Parts: in.Parts, Mode: in.Mode, Sender: in.Sender,
		})
	}
	if err != nil {
		return stretto.Answer{}, err
	}
	workflow.SetCurrentDetails(ctx, "Waiting for `"+protocol.ConversationWorkflow(ref.Conversation)+"` to settle")

	wakes := workflow.GetSignalChannel(ctx, protocol.SignalWake)
	watch := protocol.Watch{TurnRef: ref, Workflow: workflow.GetInfo(ctx).WorkflowExecution.ID}
	for waiting := ctx; ; {
		for wakes.Len() > 0 {
			wakes.ReceiveAsync(nil)
		}
		answer, err := fromStore[*stretto.Answer](ctx, protocol.ActivityAnswer, watch)
		switch {
		case err != nil:
			return stretto.Answer{}, err
		case answer != nil && answer.Status == stretto.StatusCompleted:
			return *answer, nil
		case answer != nil && ctx.Err() != nil:
			return stretto.Answer{}, ctx.Err()
		case answer != nil:
			return stretto.Answer{}, temporal.NewNonRetryableApplicationError((&stretto.TurnError{Answer: *answer}).Error(), protocol.ErrorTurn, nil, *answer)
		}
		if workflow.Await(waiting, func() bool { return wakes.Len() > 0 }) != nil {
			waiting = detach(ctx) // pass the cancel down, and wait for it to take effect
			if err := toStore(ctx, protocol.ActivityCancelConversation, protocol.Cancel{Ref: ref.Ref}); err != nil {
				return stretto.Answer{}, err
			}
		}
	}
}
