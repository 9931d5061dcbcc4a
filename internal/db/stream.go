package db

import (
	"context"
	"fmt"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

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
	// Request comes with the first write, and again with the last, for what the usage has taught.
	Request *Request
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
	if w.Request != nil {
		t.accepted(c, *w.Request, w.N == 1)
	}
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

	// Status, Code and Error end the turn, unless a steer has come.
	Status stretto.Status
	Code   stretto.Code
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
		t.finishTurn(c, end.Status, end.Code, end.Error)
		return
	}
	if tn.Rejects++; tn.Rejects >= end.OutputAttempts {
		t.finishTurn(c, stretto.StatusFailed, stretto.CodeOutputMismatch, fmt.Sprintf("after %d attempts the answer does not match the output schema: %s", tn.Rejects, end.Mismatch))
		return
	}
	t.record(c, stretto.Message{Role: stretto.RoleNotice, Parts: []stretto.Part{{
		Type: stretto.PartText,
		Text: "Your answer does not match the required JSON Schema: " + end.Mismatch + "\nAnswer again with only the JSON value.",
	}}})
}
