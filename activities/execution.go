package activities

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
)

// A team's own activity or workflow gets its arguments through history.
const maxRemoteArguments = 1 << 20

var errCancelled = errors.New("the call was cancelled")

// execution takes one call as far as it can go on this worker. A worker has at
// most one for each call.
type execution struct {
	*Activities
	in    protocol.ToolRun
	token string
	agent *stretto.Agent
	tool  stretto.Tool

	claim     db.Call // set before claimed is closed
	claimed   chan struct{}
	hasClaim  atomic.Bool
	stopWatch func()

	// The call as it was left, set before done is closed.
	call db.Call
	err  error
	done chan struct{}
}

// execute returns the call's execution, starting one if there is none.
func (a *Activities) execute(ctx context.Context, in protocol.ToolRun) (e *execution, own bool, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e = a.executions[in.CallRef]; e != nil {
		return e, false, nil
	}
	if a.isDraining() {
		return nil, false, errShutdown
	}
	e = &execution{
		Activities: a, in: in, token: rand.Text(),
		claimed: make(chan struct{}), done: make(chan struct{}), stopWatch: func() {},
	}
	a.executions[in.CallRef] = e
	a.running.Go(func() {
		// It keeps the activity's values, such as a propagator's, but the worker's lifetime.
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(a.life, func() { cancel(errShutdown) })()
		if e.err = e.advance(ctx); e.err != nil && ctx.Err() != nil {
			e.err = errShutdown
		}
		a.mu.Lock()
		delete(a.executions, in.CallRef)
		a.mu.Unlock()
		close(e.done)
	})
	return e, true, nil
}

// store runs an operation until the store answers, and keeps the call as it returns it.
func (e *execution) store(ctx context.Context, op func(context.Context) (db.Call, error)) error {
	return persist(ctx, func(ctx context.Context) error {
		call, err := op(ctx)
		if err == nil {
			if call.Arguments == nil {
				call.Arguments = e.call.Arguments
			}
			e.call = call
		}
		return err
	})
}

func (e *execution) advance(ctx context.Context) (err error) {
	sub := e.db.WatchCall(e.in.Key, e.in.Call)
	defer sub.Close()
	if e.call, err = e.db.Call(ctx, e.in.CallRef, true); err != nil {
		return err
	}
	call := e.call
	reported := e.in.Report != nil && e.in.Report.Token == call.Token
	waiting := call.Status.Waiting != "" && call.Status.Waiting != protocol.WaitSlot
	switch {
	case call.Done, waiting && !call.Ready:
		return nil
	case call.Running && !reported && (call.Remote || !call.Orphaned && call.Owner != e.cfg.Worker):
		return nil
	case call.Reject != "":
		return e.refuse(ctx, stretto.OutcomeError, call.Reject)
	}
	if err := e.lookUp(ctx); err != nil {
		return e.lacks(ctx, err)
	}

	ctx = observe.Extract(ctx, call.Trace)
	switch {
	case reported:
		return e.finish(ctx, call.Token, e.reported(*e.in.Report))
	case waiting:
		return e.resume(ctx)
	}
	live, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	e.stopWatch = routine.Start(live, func(ctx context.Context) { e.watch(ctx, sub, cancel) })
	defer e.stopWatch()
	return e.start(ctx, live)
}

func (e *execution) lookUp(ctx context.Context) error {
	if e.agent = e.agents[e.call.Agent]; e.agent == nil {
		return e.lacksAgent(e.call.Agent)
	}
	var found bool
	if e.tool, found = e.findTool(ctx, e.agent, e.call.Tool); !found {
		return &lackError{fmt.Sprintf("no worker has tool %q of agent %q", e.call.Tool, e.call.Agent)}
	}
	return nil
}

// lacks leaves the call to another worker, for a bounded time.
func (e *execution) lacks(ctx context.Context, lack error) error {
	if waited, err := e.db.Pass(ctx, e.in.CallRef); err != nil {
		return err
	} else if waited < e.cfg.Settings.Handover {
		e.warn("Leaving a call to another worker", lack, "conversation", e.call.Conversation, "call", e.call.ID)
		return lack
	}
	token, outcome := "", stretto.OutcomeError
	if e.call.Running {
		if token, outcome = e.call.Token, stretto.OutcomeUnknown; !e.call.Policy.Class.Writes() {
			outcome = stretto.OutcomeError
		}
	}
	return e.keep(ctx, token, db.Result{Result: stretto.Result{Outcome: outcome, Text: "The call could not be completed: " + lack.Error() + "."}})
}

// watch ends the tool's context when the store says so. Only that cancels a call.
func (e *execution) watch(ctx context.Context, sub *db.Subscription, cancel context.CancelCauseFunc) {
	for sub.Wait(ctx) == nil {
		claimed := e.hasClaim.Load() // before the read, or the read could predate the claim
		call, err := e.db.Call(ctx, e.in.CallRef, false)
		switch {
		case errors.Is(err, stretto.ErrNotFound), err == nil && (call.Done || claimed && call.Token != e.token):
			cancel(db.ErrSuperseded)
		case err == nil && call.Cancel:
			cancel(errCancelled)
		}
	}
}

// start takes a call through hooks and approval to whatever runs it. Live ends
// when the call is cancelled; ctx only with the worker.
func (e *execution) start(ctx, live context.Context) error {
	prepared := db.Prepared{CallRef: e.in.CallRef}
	if !e.call.Prepared {
		verdict := e.before(live)
		prepared.Amended = verdict.amended
		switch {
		case ctx.Err() != nil:
			return errShutdown
		case verdict.outcome != "":
			return e.refuse(ctx, verdict.outcome, verdict.reason)
		case verdict.approval:
			return e.store(ctx, func(ctx context.Context) (db.Call, error) {
				return e.db.Ask(ctx, prepared, protocol.WaitApproval, e.tool.ApprovalExpiry)
			})
		}
	}

	claim := db.Claim{Prepared: prepared, Owner: e.cfg.Worker, Token: e.token}
	switch task := findTaskTool(e.tool.Name); {
	case task != nil && task.wait != nil:
		return e.startWaiting(ctx, task, prepared)
	case e.tool.External:
		return e.store(ctx, func(ctx context.Context) (db.Call, error) {
			return e.db.Ask(ctx, prepared, protocol.WaitResult, e.tool.Timeout)
		})
	case e.tool.Activity != "" || e.tool.Workflow != "":
		if len(e.call.Arguments) > maxRemoteArguments {
			return e.refuse(ctx, stretto.OutcomeError, fmt.Sprintf("Bad arguments: this tool takes at most %d bytes.", maxRemoteArguments))
		}
		claim.Remote = &protocol.Remote{
			Activity: e.tool.Activity, Workflow: e.tool.Workflow, Heartbeat: e.tool.HeartbeatTimeout,
			Queue: cmp.Or(e.tool.TaskQueue, e.agent.TaskQueue),
		}
	}
	err := e.store(ctx, func(ctx context.Context) (db.Call, error) { return e.db.Claim(ctx, claim) })
	if err != nil || !e.call.Running || e.call.Token != e.token {
		return err
	}
	e.claim = e.call
	e.hasClaim.Store(true)
	close(e.claimed)
	result, ok := e.run(live)
	e.stopWatch()
	if !ok {
		return e.store(ctx, func(ctx context.Context) (db.Call, error) { return e.db.Call(ctx, e.in.CallRef, false) })
	}
	return e.finish(ctx, e.token, result)
}

// resume finishes a call whose wait is over.
func (e *execution) resume(ctx context.Context) error {
	if task := findTaskTool(e.tool.Name); task != nil && e.call.Status.Waiting != protocol.WaitApproval {
		var result db.Result
		err := persist(ctx, func(ctx context.Context) (err error) {
			result, err = task.run(ctx, e)
			return err
		})
		if err != nil {
			return err
		}
		return e.finish(ctx, "", result)
	}
	var provided *stretto.Result
	err := e.store(ctx, func(ctx context.Context) (call db.Call, err error) {
		provided, call, err = e.db.Collect(ctx, e.in.CallRef)
		return call, err
	})
	if err != nil || provided == nil {
		return err
	}
	return e.finish(ctx, "", db.Result{Result: *provided})
}

func (e *execution) startWaiting(ctx context.Context, task *taskTool, prepared db.Prepared) error {
	err := e.store(ctx, func(ctx context.Context) (db.Call, error) { return task.wait(ctx, e, prepared) })
	switch {
	case refusal(err) != nil:
		return e.refuse(ctx, stretto.OutcomeError, err.Error())
	case err == nil && e.call.Ready:
		return e.resume(ctx)
	}
	return err
}

// refuse finishes a call that has not run.
func (e *execution) refuse(ctx context.Context, outcome stretto.Outcome, reason string) error {
	return e.keep(ctx, "", db.Result{Result: stretto.Result{Outcome: outcome, Text: describe(errors.New(reason))}})
}

// keep stores a result, however long the store is down. Past the drain it
// makes one last try, since the work is done.
func (e *execution) keep(ctx context.Context, token string, r db.Result) error {
	e.stopWatch()
	finish := func(ctx context.Context) (db.Call, error) { return e.db.FinishCall(ctx, e.in.CallRef, token, r) }
	err := e.store(ctx, finish)
	if err != nil && ctx.Err() != nil {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		err = e.store(last, finish)
	}
	return err
}
