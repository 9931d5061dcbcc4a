package toolrun

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/tasktools"
)

// A team's own activity or workflow gets its arguments through history.
const maxRemoteArguments = 1 << 20

// execution takes one call as far as it can go on this worker. A worker has at
// most one for each call.
type execution struct {
	*host.Host
	in           protocol.ToolInput
	version      func() protocol.Version
	token        string
	agent        *stretto.Agent
	tool         tasktools.Tool // Wait and Result are set only for Stretto's own
	tools        []stretto.Tool // the agent's, as far as they have been looked up
	stopWatching func()
	hidden       *secret.Set // see secrets

	claim   engine.CallView // set before claimed is closed
	claimed chan struct{}

	// The call as the store last showed it. Others read these once done is closed.
	call engine.CallView
	err  error
	done chan struct{}
}

// action is what a call needs from a worker.
type action int

const (
	nothing     action = iota // it is done, waits, or runs elsewhere
	refuse                    // it was invalid when it sealed
	start                     // nobody has started it, or its worker has gone
	resume                    // its wait is over
	storeReport               // a team's own activity or workflow has ended
)

func nextAction(call engine.CallView, report *protocol.Report, worker string) action {
	switch {
	case call.Stage == engine.Done, call.Stage == engine.Waiting:
		return nothing
	case call.Stage == engine.Ready:
		return resume
	case report != nil && report.Token == call.Token:
		return storeReport
	case call.Stage == engine.Running && (call.Remote || !call.Orphaned && call.Owner != worker):
		return nothing
	case call.Invalid != "":
		return refuse
	}
	return start
}

func (e *execution) advance(ctx context.Context) (err error) {
	changes := e.Store.WatchCall(e.in.Key, e.in.Call)
	defer changes.Close()
	if e.call, err = sqlstore.Read(ctx, e.Store, engine.GetCall{CallRef: e.in.CallRef, Full: true}); err != nil {
		return err
	}
	ctx = observe.Extract(ctx, e.call.Trace)
	next := nextAction(e.call, e.in.Report, e.Worker)
	switch next {
	case nothing:
		return nil
	case refuse:
		return e.refuse(ctx, stretto.Result{Outcome: stretto.OutcomeError, Text: e.call.Invalid})
	}
	switch lack := e.findTool(ctx); {
	case errors.Is(lack, host.ErrLacking):
		return e.handOver(ctx, lack)
	case lack != nil:
		return lack
	case next == resume:
		return e.resume(ctx)
	case next == storeReport:
		return e.finish(ctx, e.call.Token, engine.Result{Result: reported(*e.in.Report, e.call.Policy)})
	}
	return e.watching(ctx, changes, e.start)
}

// watching calls fn with a second context, which ends when the call is cancelled. The first ends only with the worker.
func (e *execution) watching(ctx context.Context, changes *sqlstore.Subscription, fn func(ctx, live context.Context) error) error {
	live, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	e.stopWatching = routine.Start(live, func(ctx context.Context) { e.watch(ctx, changes, cancel) })
	defer e.stopWatching()
	return fn(ctx, live)
}

func (e *execution) findTool(ctx context.Context) (err error) {
	if e.agent, err = e.Agent(e.call.Agent); err != nil {
		return err
	}
	if e.tools = e.agent.Tools; e.pickTool(e.call.Tool) {
		return nil
	}
	caller := stretto.Caller{Conversation: e.call.Conversation, Agent: e.agent.Name, Scope: maps.Clone(e.call.Scope), Sender: e.call.Sender}
	if e.tools, _ = e.Tools(stretto.WithCaller(ctx, caller), e.agent); e.pickTool(e.call.Tool) {
		return nil
	}
	brought, err := sqlstore.Read(ctx, e.Store, engine.GetTools{Ref: e.in.Ref, Turn: e.call.Turn})
	if e.tools = slices.Concat(e.tools, host.External(brought)); err != nil || e.pickTool(e.call.Tool) {
		return err
	}
	return fmt.Errorf("%w tool %q of agent %q", host.ErrLacking, e.call.Tool, e.agent.Name)
}

func (e *execution) pickTool(name string) (found bool) {
	if own := tasktools.Find(name); own != nil {
		e.tool = *own
		return true
	}
	i := slices.IndexFunc(e.tools, func(t stretto.Tool) bool { return t.Name == name })
	if i >= 0 {
		e.tool.Tool = e.tools[i]
	}
	return i >= 0
}

// handOver leaves the call to a worker that has its tool, for a bounded time.
func (e *execution) handOver(ctx context.Context, lack error) error {
	waited, err := sqlstore.Apply(ctx, e.Store, engine.HandOver(e.in.CallRef))
	if err != nil {
		return err
	}
	if waited < e.Settings.Handover {
		e.Warn("Leaving a call to another worker", lack, "conversation", e.call.Conversation, "call", e.call.ID)
		return lack
	}
	outcome := stretto.OutcomeError
	if e.call.Stage == engine.Running && e.call.Policy.Class.Writes() {
		outcome = stretto.OutcomeUnknown
	}
	return e.store(ctx, e.call.Token, engine.Result{Result: prompts.Unserved(outcome, lack)})
}

// start takes a call through the hooks and approval to whatever runs it.
func (e *execution) start(ctx, live context.Context) error {
	checked := engine.Checked{CallRef: e.in.CallRef, Edited: e.call.Edited}
	if e.call.Stage == engine.Sealed || e.call.Recheck {
		verdict := e.before(live)
		switch checked.Amended = verdict.amended; {
		case ctx.Err() != nil:
			return host.ErrShutdown
		case verdict.refusal.Outcome != "":
			return e.refuse(ctx, verdict.refusal)
		case verdict.approval && !e.call.Edited:
			return e.apply(ctx, e.approval(checked))
		}
	}
	claim := engine.Claim{Checked: checked, Owner: e.Worker, Token: e.token}
	switch {
	case e.tool.Wait != nil:
		return e.startWaiting(ctx, checked)
	case e.tool.External:
		return e.apply(ctx, engine.AwaitOutside{Checked: checked, For: protocol.WaitResult, Expiry: e.tool.Timeout})
	case e.tool.Activity == "" && e.tool.Workflow == "":
		return e.claimAndRun(ctx, live, claim)
	case len(e.call.Arguments) > maxRemoteArguments:
		return e.refuse(ctx, prompts.ArgumentsTooLarge(maxRemoteArguments))
	}
	claim.Remote = &protocol.Remote{
		Activity: e.tool.Activity, Workflow: e.tool.Workflow, Heartbeat: e.tool.HeartbeatTimeout, Retry: e.tool.Retry,
		Queue: cmp.Or(e.tool.TaskQueue, e.agent.TaskQueue),
	}
	return e.apply(ctx, claim)
}

func (e *execution) claimAndRun(ctx, live context.Context, claim engine.Claim) error {
	if err := e.apply(ctx, claim); err != nil || e.call.Stage != engine.Running || e.call.Token != e.token {
		return err
	}
	return e.runClaimed(ctx, live)
}

func (e *execution) runClaimed(ctx, live context.Context) error {
	e.claim = e.call
	close(e.claimed)
	result, ok := e.run(live)
	e.stopWatching()
	if !ok {
		return e.update(host.Persist(ctx, func() (engine.CallView, error) { return e.reread(ctx) }))
	}
	return e.finish(ctx, e.token, result)
}

// startWaiting begins the durable wait of one of Stretto's own tools.
func (e *execution) startWaiting(ctx context.Context, checked engine.Checked) error {
	err := e.update(host.Persist(ctx, func() (engine.CallView, error) { return e.tool.Wait(ctx, e.taskCall(checked)) }))
	switch {
	case protocol.Refusal(err) != nil:
		return e.refuse(ctx, stretto.Result{Outcome: stretto.OutcomeError, Text: err.Error()})
	case err == nil && e.call.Stage == engine.Ready:
		return e.resume(ctx)
	}
	return err
}

// resume finishes a call whose wait is over.
func (e *execution) resume(ctx context.Context) error {
	if e.tool.Wait != nil && e.call.Status.Waiting != protocol.WaitApproval {
		result, err := e.taskResult(ctx)
		if err != nil {
			return err
		}
		return e.finish(ctx, "", result)
	}
	collected, err := host.Apply(ctx, e.Host, engine.Collect(e.in.CallRef))
	if e.update(collected.CallView, err) != nil || collected.Posted == nil {
		return err
	}
	return e.finish(ctx, "", engine.Result{Result: *collected.Posted})
}

// finish takes the result of a call that ran through the hooks and limits, and stores it.
func (e *execution) finish(ctx context.Context, token string, r engine.Result) error {
	return e.store(ctx, token, e.bound(e.after(ctx, r)))
}

// refuse finishes a call that has not run.
func (e *execution) refuse(ctx context.Context, r stretto.Result) error {
	r.Text = host.Describe(errors.New(r.Text))
	return e.store(ctx, "", engine.Result{Result: r})
}

// store keeps a result, however long the store is down. Past the drain it
// makes one last try, since the work is done.
func (e *execution) store(ctx context.Context, token string, r engine.Result) error {
	e.stopWatching()
	finish := engine.FinishCall{CallRef: e.in.CallRef, Token: token, Result: r}
	from := host.From{Agent: e.agent, Tools: e.tools, Inline: e.call.Policy.Inline}
	if err := e.update(host.ApplyAhead(ctx, e.Host, from, finish)); err == nil || ctx.Err() == nil {
		return err
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	return e.apply(last, finish)
}

func (e *execution) apply(ctx context.Context, cmd engine.Command[engine.CallView]) error {
	return e.update(host.Apply(ctx, e.Host, cmd))
}

func (e *execution) update(call engine.CallView, err error) error {
	if err == nil {
		call.Arguments, call.Sender = e.call.Arguments, e.call.Sender
		e.call = call
	}
	return err
}

func (e *execution) reread(ctx context.Context) (engine.CallView, error) {
	return sqlstore.Read(ctx, e.Store, engine.GetCall{CallRef: e.in.CallRef})
}

var errCancelled = errors.New("the call was cancelled")

// watch ends the tool's context when the store says so. Only that cancels a call.
func (e *execution) watch(ctx context.Context, changes *sqlstore.Subscription, cancel context.CancelCauseFunc) {
	for changes.Wait(ctx) == nil {
		claimed := false
		select {
		case <-e.claimed: // before the read, or the read could predate the claim
			claimed = true
		default:
		}
		switch call, err := e.reread(ctx); {
		case errors.Is(err, stretto.ErrNotFound), err == nil && (call.Stage == engine.Done || claimed && call.Token != e.token):
			cancel(engine.ErrSuperseded)
		case err == nil && call.Cancel:
			cancel(errCancelled)
		}
	}
}
