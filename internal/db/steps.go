package db

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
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
	Rejected   []int // messages whose attachments are to be left out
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
		b.Overlap = t.overlap(c)
		t.closeStep(c)
		if status, reason := t.mustEnd(c, tn, before, in.Step, p.Limits); status != "" {
			t.finishTurn(c, status, reason)
			b.Result = &protocol.StepResult{Status: status, Agent: tn.Agent}
			return
		}
		t.deliver(c, true)
		c.Step = step{N: in.Step, Attempt: in.Attempt, Streaming: true, Width: p.Width, First: c.Calls + 1}
		t.emit(c, stretto.Event{Type: stretto.EventStepStarted, Turn: in.Turn, Step: in.Step, Model: p.Model})
		b.Scope, b.Output, b.Trace, b.FirstCall, b.Subagent = c.Scope, tn.Output, tn.Trace, c.Step.First, c.isSubagent()
		b.Messages, b.Summarised, b.Tokens, b.TokensAt, b.Rejected = c.Messages, c.Summarised, c.Tokens, c.TokensAt, c.Rejected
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
func (t *tx) mustEnd(c *conversation, tn *turn, before step, n int, limits stretto.Limits) (stretto.Status, string) {
	if before.Stop == stretto.StopRefusal {
		return stretto.StatusRefused, before.Refusal
	}
	if n > limits.MaxSteps {
		return stretto.StatusLimitReached, StepLimit(limits.MaxSteps)
	}
	if reason := t.overBudget(c, tn); reason != "" {
		return stretto.StatusLimitReached, reason
	}
	return "", ""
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

// Piece is a delta or a seal.
type Piece struct {
	Delta stretto.EventType // text or reasoning; empty for a seal
	Text  string

	Policy protocol.Call
	Lead   []stretto.Part // since the seal before, ending in the call
	Reject string
}

// Write is the pieces of a message since the write before.
type Write struct {
	N      int // counts an attempt's writes from 1
	Pieces []Piece
}

// Append stores part of a streaming message.
func (d *DB) Append(ctx context.Context, in protocol.Attempt, w Write) error {
	return d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if !c.holds(in) {
			t.must(ErrSuperseded)
		}
		t.append(c, w)
	})
}

func (t *tx) append(c *conversation, w Write) {
	if w.N <= c.Step.Writes {
		return
	}
	c.Step.Writes = w.N
	for _, p := range w.Pieces {
		e := stretto.Event{Type: p.Delta, Turn: c.Active, Step: c.Step.N, Text: p.Text}
		if p.Delta == "" {
			part, tn := p.Lead[len(p.Lead)-1], t.turn(c, c.Active)
			c.Calls, c.Step.Calls = p.Policy.N, c.Step.Calls+1
			t.track(recordKey{callsTable, c, c.Calls}, &call{
				Policy: p.Policy, Tool: part.Tool, Agent: tn.Agent, Turn: c.Active, Step: c.Step.N,
				Reject: p.Reject, Trace: tn.Trace, Sealed: t.now,
			}, nil)
			t.putContent(c, contentLead, c.Calls, t.packed(p.Lead))
			e.Type, e.Call, e.Tool, e.Arguments = stretto.EventToolSealed, part.Call, part.Tool, part.Arguments
		}
		t.emit(c, e)
	}
}

// End is a message that has ended, with what it means for the turn if it has no calls.
type End struct {
	Write
	Parts   []stretto.Part
	Stop    stretto.StopReason
	Refusal string
	Usage   Spent

	// Status and Error end the turn, unless a steer has come.
	Status stretto.Status
	Error  string
	// Mismatch is why a Typed answer does not fit the output schema. It is sent
	// back until there have been OutputAttempts.
	Typed          bool
	Mismatch       string
	OutputAttempts int
}

// FinishStep puts a message into the transcript, and ends the turn if it is the answer.
func (d *DB) FinishStep(ctx context.Context, in protocol.Attempt, end End) (r *protocol.StepResult, err error) {
	err = d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		t.spend(c, in.Turn, end.Usage)
		if c.holds(in) {
			t.append(c, end.Write)
			c.Step.Refusal = end.Refusal
			t.keep(c, end.Parts, end.Stop, &end.Usage.Usage)
			c.Tokens, c.TokensAt = end.Usage.Total(), c.Messages
			if c.Step.Calls == 0 && end.Status != "" {
				t.answered(c, end)
			}
		}
		if r = t.known(c, in); r == nil {
			t.must(ErrSuperseded)
		}
	})
	return r, err
}

// keep makes parts the step's message.
func (t *tx) keep(c *conversation, parts []stretto.Part, stop stretto.StopReason, usage *stretto.Usage) {
	c.Step.Streaming, c.Step.Stop, c.Step.Ended = false, stop, t.now
	t.emit(c, stretto.Event{Type: stretto.EventStepFinished, Turn: c.Active, Step: c.Step.N, Stop: stop, Usage: usage})
	m := stretto.Message{Role: stretto.RoleAssistant, Parts: parts, Step: c.Step.N}
	t.record(c, m)
	if m.Text() != "" {
		t.turn(c, c.Active).TextAt = c.Messages
	}
	t.yieldSlot(c)
}

func (t *tx) answered(c *conversation, end End) {
	if end.Status == stretto.StatusCompleted && slices.ContainsFunc(c.Pending, func(p pending) bool { return p.Steer }) {
		return
	}
	// While a task is out, this is not the last word, and need not fit the schema.
	interim := c.Wakeups < c.MaxWakeups && (len(c.Live) > 0 || c.wakingTask() != 0)
	tn := t.turn(c, c.Active)
	if end.Mismatch == "" || interim {
		tn.Typed = end.Typed && end.Mismatch == ""
		t.finishTurn(c, end.Status, end.Error)
		return
	}
	if tn.Rejects++; tn.Rejects >= end.OutputAttempts {
		t.finishTurn(c, stretto.StatusFailed, fmt.Sprintf("after %d attempts the answer does not match the output schema: %s", tn.Rejects, end.Mismatch))
		return
	}
	t.record(c, stretto.Message{Role: stretto.RoleNotice, Parts: []stretto.Part{{
		Type: stretto.PartText,
		Text: "Your answer does not match the required JSON Schema: " + end.Mismatch + "\nAnswer again with only the JSON value.",
	}}})
}

// FailStep records what a broken attempt spent and, if it had sealed calls, its
// whole message, whose signatures may be newer than those stored with the seals.
func (d *DB) FailStep(ctx context.Context, in protocol.Attempt, parts []stretto.Part, usage Spent) error {
	return d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		t.spend(c, in.Turn, usage)
		if c.holds(in) && c.Step.Calls > 0 {
			t.putContent(c, contentDraft, 0, t.packed(parts))
		}
	})
}

// Settle ends a broken attempt. If nothing of it is kept, the result is empty.
func (d *DB) Settle(ctx context.Context, in protocol.Settle) (r *protocol.StepResult, err error) {
	err = d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if c.holds(in.Attempt) {
			t.settle(c, in.Keep, in.Reason)
		}
		if r = t.known(c, in.Attempt); r == nil {
			r = &protocol.StepResult{}
		}
	})
	return r, err
}

// settle keeps the streaming message up to call last, or up to any later one
// that has started, and withdraws the rest.
func (t *tx) settle(c *conversation, last int, reason string) {
	calls := t.stepCalls(c)
	kept := 0
	for i, k := range calls {
		if k.Policy.N <= last || k.begun() {
			kept = i + 1
		}
	}
	for _, k := range calls[kept:] {
		t.finishCall(c, k, outcome(stretto.OutcomeNotRun, "Not run: the message was withdrawn."))
	}
	c.Step.Streaming, c.Step.Calls = false, kept
	t.notify(turnTopic(c.Key))
	t.emit(c, stretto.Event{Type: stretto.EventTextDiscarded, Turn: c.Active, Step: c.Step.N, Error: reason})

	var parts []stretto.Part
	if len(calls) > 0 && t.content(c, contentDraft, 0, &parts) {
		t.dropContent(c, contentDraft, 0)
	}
	if kept == 0 {
		return
	}
	id := protocol.CallID(calls[kept-1].Policy.N)
	if parts = parts[:1+slices.IndexFunc(parts, func(p stretto.Part) bool { return p.Call == id })]; len(parts) == 0 {
		for _, k := range calls[:kept] {
			parts = append(parts, t.lead(c, k)...)
		}
	}
	for _, p := range parts {
		if (p.Type == stretto.PartText || p.Type == stretto.PartReasoning) && p.Text != "" {
			t.emit(c, stretto.Event{Type: stretto.EventType(p.Type), Turn: c.Active, Step: c.Step.N, Text: p.Text})
		}
	}
	t.keep(c, parts, stretto.StopBroken, nil)
}

func (t *tx) lead(c *conversation, k *call) (parts []stretto.Part) {
	t.content(c, contentLead, k.Policy.N, &parts)
	return parts
}
