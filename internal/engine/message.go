package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
)

// Piece is a delta, a seal, or the release of a sealed call by its gate.
type Piece struct {
	Delta stretto.EventType // text or reasoning; empty for the others
	Text  string

	Policy  protocol.Call
	Parts   []stretto.Part // since the seal before, ending in the call
	Invalid string         // why the call cannot run
	Checked bool           // it is a read that needs no more checks
	Release bool
}

// Append stores the pieces of a streaming message since the append before.
type Append struct {
	protocol.Attempt
	N      int // counts an attempt's appends from 1
	Pieces []Piece
	// Request comes with the first append, and again with the last, for what the usage has taught.
	Request *Request
}

func (in Append) apply(s *state, c *Conversation) (None, error) {
	if !c.Holds(in.Attempt) {
		return None{}, ErrSuperseded
	}
	s.append(c, in)
	return None{}, nil
}

func (s *state) append(c *Conversation, in Append) {
	if in.N <= c.Step.Writes {
		return
	}
	if c.Step.Writes = in.N; in.Request != nil {
		s.acceptRequest(c, *in.Request, in.N == 1)
	}
	for _, p := range in.Pieces {
		if p.Delta == "" && c.Step.Owner != "" {
			s.notify(StepTopic(c.Key))
		}
		if p.Release {
			s.call(c, p.Policy.N).Policy.Held = false
			continue
		}
		e := stretto.Event{Type: p.Delta, Turn: c.Active, Step: c.Step.N, Text: p.Text}
		if p.Delta == "" {
			part, tn := p.Parts[len(p.Parts)-1], s.turn(c, c.Active)
			c.Calls, c.Step.Calls = p.Policy.N, c.Step.Calls+1
			s.put(c.key(KindCall, c.Calls), &call{
				Policy: p.Policy, Tool: part.Tool, Agent: tn.Agent, Turn: c.Active, Step: c.Step.N,
				Invalid: p.Invalid, Checked: p.Checked, Trace: tn.Trace, Sealed: s.now,
			})
			s.put(c.key(kindSeal, c.Calls), &p.Parts)
			e.Type, e.Call, e.Tool, e.Arguments = stretto.EventToolSealed, part.Call, part.Tool, part.Arguments
		}
		s.emit(c, e)
	}
}

// FinishStep puts a message into the transcript, and ends the turn if it is the answer.
type FinishStep struct {
	Append
	Parts   []stretto.Part
	Stop    stretto.StopReason
	Refusal string
	Spent   Spent

	// Ending is the turn's if the message has no calls, unless a steer has come.
	Ending Ending
	// Mismatch is why a Typed answer does not fit the output schema. It is sent
	// back until there have been OutputAttempts.
	Typed          bool
	Mismatch       string
	OutputAttempts int
}

func (in FinishStep) needs() []Key { return spendNeeds(in.Key, in.Spent) }

func (in FinishStep) apply(s *state, c *Conversation) (*protocol.StepResult, error) {
	s.spend(c, in.Turn, in.Spent)
	if c.Holds(in.Attempt) {
		s.append(c, in.Append)
		c.Step.Refusal = in.Refusal
		s.keep(c, in.Parts, in.Stop, &in.Spent.Usage)
		c.Tokens, c.TokensAt = in.Spent.Total(), c.Messages
		if c.Step.Calls == 0 && in.Ending.Status != "" {
			s.answered(c, in)
		}
	}
	return s.endedStep(c, in.Attempt)
}

// keep makes parts the step's message.
func (s *state) keep(c *Conversation, parts []stretto.Part, stop stretto.StopReason, usage *stretto.Usage) {
	ended := c.Step
	ended.Streaming, ended.Stop, ended.Ended = false, stop, s.now
	if s.moveStep(c, ended); c.Step.Owner != "" {
		s.notify(StepTopic(c.Key))
	}
	s.emit(c, stretto.Event{Type: stretto.EventStepFinished, Turn: c.Active, Step: c.Step.N, Stop: stop, Usage: usage})
	m := stretto.Message{Role: stretto.RoleAssistant, Parts: parts, Step: c.Step.N}
	if s.record(c, m); m.Text() != "" {
		s.turn(c, c.Active).TextAt = c.Messages
	}
	s.yieldSlot(c)
}

func (s *state) answered(c *Conversation, in FinishStep) {
	if in.Ending.Status == stretto.StatusCompleted && slices.ContainsFunc(c.Undelivered, func(e entry) bool { return e.Steer }) {
		return
	}
	// While a task is out, this is not the last word, and need not fit the schema.
	interim := c.Wakeups < c.MaxWakeups && (len(c.Live) > 0 || c.wakingTask() != 0)
	tn := s.turn(c, c.Active)
	if in.Mismatch == "" || interim {
		tn.Typed = in.Typed && in.Mismatch == ""
		s.finishTurn(c, in.Ending)
	} else if tn.Mismatches++; tn.Mismatches >= in.OutputAttempts {
		s.finishTurn(c, Ending{stretto.StatusFailed, stretto.CodeOutputMismatch, fmt.Sprintf("after %d attempts the answer does not match the output schema: %s", tn.Mismatches, in.Mismatch)})
	} else {
		s.record(c, stretto.Message{Role: stretto.RoleNotice, Parts: []stretto.Part{{Type: stretto.PartText, Text: prompts.Mismatch(in.Mismatch)}}})
	}
}

// FailStep records what a broken attempt spent and, if it had sealed calls, its
// whole message, whose signatures may be newer than those stored with the seals.
type FailStep struct {
	protocol.Attempt
	Parts []stretto.Part
	Spent Spent
	// Request, if no append has stored it, is stored for readers alone.
	Request *Request
	// Notice, if set, follows the results of any calls that are kept.
	Notice string
}

func (in FailStep) apply(s *state, c *Conversation) (None, error) {
	if s.spend(c, in.Turn, in.Spent); !c.Holds(in.Attempt) {
		return None{}, nil
	}
	if in.Request != nil {
		s.putRequest(c, *in.Request)
	}
	if c.Step.Calls > 0 {
		s.put(c.key(kindDraft, 0), &in.Parts)
		c.Step.Refusal = in.Notice
	}
	return None{}, nil
}

// Salvage ends a broken attempt. If nothing of it is kept, the result is empty.
type Salvage protocol.Salvage

func (in Salvage) apply(s *state, c *Conversation) (*protocol.StepResult, error) {
	if c.Holds(in.Attempt) {
		if s.salvage(c, in.Keep, in.Reason); in.Wait > 0 && c.Step.stage() == stepWithdrawn {
			s.emit(c, stretto.Event{
				Type: stretto.EventStepRetrying, Turn: in.Turn, Step: in.Step, Error: in.Reason, Code: in.Code, WaitMS: max(in.Wait.Milliseconds(), 1),
			})
		}
	}
	r := s.caughtUp(c, in.Attempt)
	c.tell(in.Attempt, r)
	return cmp.Or(r, &protocol.StepResult{}), nil
}

// salvage keeps the streaming message up to call last, or up to any later one
// that has started, and withdraws the rest.
func (s *state) salvage(c *Conversation, last int, reason string) {
	calls, kept := s.stepCalls(c), 0
	for i, k := range calls {
		if k.Policy.N <= last || k.stage() != Sealed {
			kept = i + 1
		}
	}
	for _, k := range calls[kept:] {
		s.finishCall(c, k, Result{Result: prompts.Withdrawn})
	}
	c.Step.Calls = kept
	s.notify(TurnTopic(c.Key))
	s.emit(c, stretto.Event{Type: stretto.EventTextDiscarded, Turn: c.Active, Step: c.Step.N, Error: reason})

	var parts []stretto.Part
	if len(calls) > 0 {
		parts = get[[]stretto.Part](s, c.key(kindDraft, 0))
		s.put(c.key(kindDraft, 0), nil)
	}
	if kept == 0 {
		s.withdrawStep(c)
		return
	}
	id := protocol.CallID(calls[kept-1].Policy.N)
	if parts = parts[:1+slices.IndexFunc(parts, func(p stretto.Part) bool { return p.Call == id })]; len(parts) == 0 {
		for _, k := range calls[:kept] {
			parts = append(parts, get[[]stretto.Part](s, c.key(kindSeal, k.Policy.N))...)
		}
	}
	for _, p := range parts {
		if (p.Type == stretto.PartText || p.Type == stretto.PartReasoning) && p.Text != "" {
			s.emit(c, stretto.Event{Type: stretto.EventType(p.Type), Turn: c.Active, Step: c.Step.N, Text: p.Text})
		}
	}
	s.keep(c, parts, stretto.StopBroken, nil)
}
