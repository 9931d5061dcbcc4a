package db

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
)

// Policy is what a worker knows of the agent that a step is for.
type Policy struct {
	Agent   string
	Model   string
	Queue   string // set if the step must run on another task queue
	Limits  stretto.Limits
	Width   int
	NoWake  bool
	Reflect bool
	// Trace is called when the turn begins, with the sender's trace context, and
	// returns the turn's own.
	Trace func(parent string) string
}

// Begun is an attempt that may go ahead, or else the result to return for it.
type Begun struct {
	Result *protocol.StepResult

	Scope     stretto.Scope
	Output    json.RawMessage
	Trace     string
	FirstCall int
	Subagent  bool
	// Overlap is how much sooner the step before ended than if its calls had
	// waited for the message's end.
	Overlap time.Duration

	Messages   int
	Summarised int
	Tokens     int64
	TokensAt   int
	Memory     request.Memory
	Calls      request.Calls // of the step before
}

// BeginStep closes the step before, moves the inbox into the transcript and
// makes the attempt the only one that may write. An error from policy, which is
// given the turn's agent, is returned as it is.
func (d *DB) BeginStep(ctx context.Context, in protocol.Attempt, policy func(agent string) (Policy, error)) (b Begun, err error) {
	err = d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if c.Step.Streaming && c.Active == in.Turn && c.Step.N == in.Step && c.Step.Attempt < in.Attempt {
			t.settle(c, 0, "the attempt was abandoned")
		}
		if b.Result = t.known(c, in); b.Result != nil {
			return
		}
		if c.Step.N == in.Step && c.Step.Attempt >= in.Attempt {
			b.Result = &protocol.StepResult{Attempt: c.Step.Attempt, Failure: &protocol.Failure{
				Message: "the workflow was reset", Outage: true,
			}}
			return
		}
		tn := t.turn(c, in.Turn)
		p, err := policy(tn.Agent)
		t.must(err)
		switch {
		case p.Queue != "":
			b.Result = &protocol.StepResult{Redirect: p.Queue}
			return
		case !t.takeSlot(c, protocol.TurnWorkflow(c.ID, in.Turn)):
			b.Result = &protocol.StepResult{Queued: true}
			return
		case !c.Begun:
			t.beginTurn(c, tn, p)
		}
		before := c.Step
		b.Overlap, b.Calls = t.overlap(c), t.lastCalls(c)
		t.closeStep(c)
		if status, code, reason := t.mustEnd(c, tn, before, in.Step, p.Limits); status != "" {
			t.finishTurn(c, status, code, reason)
			b.Result = &protocol.StepResult{Status: status, Agent: tn.Agent}
			return
		}
		t.deliver(c, true)
		c.Step = step{N: in.Step, Attempt: in.Attempt, Streaming: true, Width: p.Width, First: c.Calls + 1}
		t.emit(c, stretto.Event{Type: stretto.EventStepStarted, Turn: in.Turn, Step: in.Step, Model: p.Model})
		b.Scope, b.Output, b.Trace, b.FirstCall, b.Subagent = c.Scope, tn.Output, tn.Trace, c.Step.First, c.isSubagent()
		b.Messages, b.Summarised, b.Tokens, b.TokensAt = c.Messages, c.Summarised, c.Tokens, c.TokensAt
		if c.Messages > 1 { // or else no request has had a reply
			t.content(c, contentMemory, 0, &b.Memory)
		}
	})
	return b, err
}

func (t *tx) beginTurn(c *conversation, tn *turn, p Policy) {
	c.Begun, c.Reflects, c.MaxWakeups = true, p.Reflect, p.Limits.MaxWakeups
	if p.NoWake {
		c.MaxWakeups = 0
	}
	if c.Agent == "" {
		c.Agent = p.Agent
	}
	tn.Agent, tn.Budget = p.Agent, p.Limits.MaxTokens
	if p.Trace != nil {
		tn.Trace = p.Trace(tn.Trace)
	}
	e := stretto.Event{Type: stretto.EventTurnStarted, Turn: tn.N, Agent: tn.Agent, Cause: tn.Cause}
	if tn.Cause == stretto.CauseTask {
		e.Task = protocol.TaskID(c.wakingTask())
	}
	t.emit(c, e)
	t.deliver(c, true)
}

// mustEnd says why the turn may not take step n, if it may not.
func (t *tx) mustEnd(c *conversation, tn *turn, before step, n int, limits stretto.Limits) (stretto.Status, stretto.Code, string) {
	if before.Stop == stretto.StopRefusal {
		return stretto.StatusRefused, stretto.CodeRefused, before.Refusal
	}
	if n > limits.MaxSteps {
		return stretto.StatusLimitReached, stretto.CodeMaxSteps, StepLimit(limits.MaxSteps)
	}
	if reason := t.overBudget(c, tn); reason != "" {
		return stretto.StatusLimitReached, stretto.CodeMaxTokens, reason
	}
	return "", "", ""
}

// StepLimit is the error of a turn that has used its steps.
func StepLimit(n int) string { return fmt.Sprintf("the turn reached max_steps (%d)", n) }

// known returns what the store already holds for a step, so that a repeat of
// any kind asks no model.
func (t *tx) known(c *conversation, in protocol.Attempt) *protocol.StepResult {
	switch {
	case c.Active != in.Turn:
		tn := t.turn(c, in.Turn)
		if tn.Status == "" {
			t.refuse(stretto.ErrConflict, "turn %d of %q is still queued", in.Turn, c.ID)
		}
		return &protocol.StepResult{Status: tn.Status, Agent: tn.Agent}
	case c.Cancelling:
		return &protocol.StepResult{Cancelled: true}
	case in.Step < c.Step.N:
		return &protocol.StepResult{SkipTo: c.Step.N}
	case in.Step > c.Step.N || c.Step.Stop == "":
		return nil
	}
	r := &protocol.StepResult{Stop: c.Step.Stop, Width: c.Step.Width, Attempt: c.Step.Attempt, Agent: t.turn(c, in.Turn).Agent}
	for _, k := range t.stepCalls(c) {
		policy := k.Policy
		policy.Started = k.begun() && c.Step.Stop != stretto.StopEnd
		r.Calls = append(r.Calls, policy)
	}
	return r
}

func (c *conversation) holds(in protocol.Attempt) bool {
	return c.Active == in.Turn && !c.Cancelling && c.Step.Streaming && c.Step.N == in.Step && c.Step.Attempt == in.Attempt
}

// Holds reports whether the attempt may still write.
func (d *DB) Holds(ctx context.Context, in protocol.Attempt) (holds bool, err error) {
	err = d.view(ctx, in.Ref, func(_ *tx, c *conversation) { holds = c.holds(in) })
	return holds, err
}
