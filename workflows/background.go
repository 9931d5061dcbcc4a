package workflows

import (
	"cmp"

	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// backgroundToolWorkflow sees a call to its end after its turn has moved on. It
// does not start the tool again: its activity waits on the claim, and takes over
// only if the worker that holds it dies. A call that came while it waited for
// approval has no claim yet, and is first seen through that wait.
func backgroundToolWorkflow(ctx workflow.Context, in protocol.CallRef) (stretto.Outcome, error) {
	var a protocol.Adoption
	version, err := begin(ctx, func() status {
		state := cmp.Or(string(a.Outcome), stateRunning)
		if a.Waiting != "" {
			state = string(stretto.ConversationWaiting)
		}
		return status{Conversation: in.Conversation, Agent: a.Agent, State: state, Calls: []callStatus{{protocol.CallID(in.Call), a.Call.Summary, state}}}
	})
	if err != nil {
		return "", err
	}
	if a, err = fromStore[protocol.Adoption](ctx, protocol.ActivityAdopt, in); err != nil {
		return stretto.OutcomeCancelled, unlessGone(err)
	}
	ctx = actingFor(ctx, a.Header)
	workflow.SetCurrentDetails(ctx, a.Call.Summary)
	workflow.Go(ctx, func(ctx workflow.Context) {
		ctx.Done().Receive(ctx, nil)
		_ = toStore(ctx, protocol.ActivityCancelCall, in) // the tool activity meets any refusal too
	})
	life, end := workflow.NewDisconnectedContext(ctx)
	woken := false
	workflow.Go(ctx, func(ctx workflow.Context) {
		for wake := (protocol.Wake{}); !deletes(wake, in.Ref, version); {
			workflow.GetSignalChannel(ctx, protocol.SignalWake).Receive(ctx, &wake)
			woken = true
		}
		end()
	})

	for a.Unclaimed {
		if a.Waiting != "" {
			err = awaitFor(life, a.Wait, func() bool { return woken })
		} else { // this returns once the call has a result, waits again, or is this workflow's to execute
			_, err = runTool(life, a.Call, protocol.ToolInput{CallRef: in, NoOffload: true}, a.Settings)
		}
		if life.Err() != nil {
			return stretto.OutcomeCancelled, nil
		}
		if woken = false; err == nil {
			a, err = fromStore[protocol.Adoption](ctx, protocol.ActivityAdopt, in)
		}
		if err != nil {
			return stretto.OutcomeCancelled, unlessGone(err)
		}
	}

	run := protocol.ToolInput{CallRef: in, NoOffload: true, Launched: true}
	if a.Remote != nil {
		run.Report = executeRemote(ctx, a)
	}
	for a.Outcome == "" {
		s, err := runTool(life, a.Call, run, a.Settings)
		if life.Err() != nil {
			return stretto.OutcomeCancelled, nil
		}
		if err != nil {
			return stretto.OutcomeCancelled, unlessGone(err)
		}
		a.Outcome = s.Outcome
	}
	new(label).show(ctx, label{in.Conversation, a.Agent, string(a.Outcome)}, a.Settings)
	return a.Outcome, ctx.Err()
}
