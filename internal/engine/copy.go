package engine

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// Copy is a transcript to begin a conversation with.
type Copy struct {
	Agent, Title string
	Scope        stretto.Scope
	Messages     []stretto.Message
	fork         *fork // if [GetCopy] read it
}

// fork is what a conversation knows of its transcript that the messages do not say.
type fork struct {
	Queue      string
	Endings    map[int]Ending // by turn
	Calls      map[string]forkedCall
	Summarised int
	Summary    string
}

type forkedCall struct {
	Wrote, Clipped bool
	Whole          string
	Arguments      json.RawMessage // if amended
}

// Import makes a settled conversation of a copy. It has turns, calls and events as if
// they had happened here, so that every reader of a conversation can read it. Nothing runs.
type Import struct {
	protocol.Ref
	Queue string
	Copy
}

func (Import) takesNewIDs() {}

func (in Import) apply(s *state, c *Conversation) (stretto.Conversation, error) {
	if c != nil {
		return stretto.Conversation{}, Errorf(stretto.ErrConflict, "there is already a conversation %q", c.ID)
	}
	if in.fork != nil {
		in.Queue = SharedQueue(in.fork.Queue)
	}
	catalog := s.catalog(in.Queue)
	err := cmp.Or(CheckID("conversation", in.Conversation), CheckScope(in.Scope), checkTitle(in.Title), checkAgentName(in.Agent), catalog.checkAgent(in.Queue, in.Agent, false))
	if err == nil && in.fork == nil {
		err = checkTranscript(in.Messages, catalog.maxMessageBytes(in.Agent))
	}
	if err != nil {
		return stretto.Conversation{}, err
	}
	c = s.create(in.Conversation, in.Queue, in.Scope)
	c.Agent, c.Updated = cmp.Or(in.Agent, catalog.Default), s.now
	s.putTitle(c, in.Title)
	t := teller{s: s, c: c, fork: *cmp.Or(in.fork, &fork{}), calls: map[string]*call{}}
	for i, m := range in.Messages {
		if i == 0 || beginsTurn(in.Messages[i-1], m) {
			t.endTurn()
			t.turn, t.ending, t.step = s.newTurn(c, stretto.CauseMessage), t.Endings[m.Turn], 0
			c.Active = t.turn.N
			t.begin(in.Messages[i:])
		}
		t.tell(m)
	}
	if t.endTurn(); c.Turns > 0 {
		t.emit(stretto.Event{Type: stretto.EventSettled})
	}
	if c.Summarised = t.Summarised; c.Summarised > 0 {
		s.put(c.key(kindSummary, 0), &t.Summary)
	}
	if c.CopiedTasks = c.Tasks; c.Tasks > 0 {
		notice := stretto.Message{Role: stretto.RoleNotice, Parts: []stretto.Part{{Type: stretto.PartText, Text: prompts.TasksLeftBehind(protocol.TaskID(c.Tasks))}}}
		c.Undelivered = []entry{{N: s.receive(c, notice)}}
	}
	c.MessagesSeq, c.Reflected = c.Seq, c.Messages
	out := c.Public()
	out.Title = in.Title
	return out, nil
}

// beginsTurn goes by the messages' own numbers, and without them by who speaks.
func beginsTurn(before, m stretto.Message) bool {
	if m.Turn != 0 && before.Turn != 0 {
		return m.Turn != before.Turn && m.Role != stretto.RoleTool
	}
	return m.Role == stretto.RoleUser && before.Role != stretto.RoleUser
}

// teller records a copy's messages. Turns and steps are numbered afresh.
type teller struct {
	s *state
	c *Conversation
	fork
	turn   *turn
	ending Ending
	opened bool // the next user's message began the turn, and has had its event
	step   int
	answer string
	calls  map[string]*call // by their ids in the copy
}

func (t *teller) emit(e stretto.Event) {
	e.Turn, e.Copied = t.c.Active, true
	t.s.emit(t.c, e)
}

// begin starts the turn that the messages begin with. Reports and notices that
// waited for a user's message stand before it, and did not cause the turn.
func (t *teller) begin(messages []stretto.Message) {
	cause := messages[0]
	for i := 1; i < len(messages) && (cause.Role == stretto.RoleTask || cause.Role == stretto.RoleNotice) && !beginsTurn(cause, messages[i]); i++ {
		cause = messages[i]
	}
	if t.opened = cause.Role == stretto.RoleUser; t.opened {
		t.accept(cause)
	} else if cause = messages[0]; cause.Role == stretto.RoleTask {
		t.turn.Cause = stretto.CauseTask
	}
	t.c.Begun = true
	t.emit(stretto.Event{Type: stretto.EventTurnStarted, Agent: t.c.Agent, Cause: t.turn.Cause, Sender: cause.Sender})
}

func (t *teller) tell(m stretto.Message) {
	m.Parts = slices.Clone(m.Parts)
	switch m.Step = 0; m.Role {
	case stretto.RoleUser:
		if !t.opened {
			t.accept(m)
		}
		t.opened = false
	case stretto.RoleAssistant:
		t.step++
		t.say(m.Parts)
		m.Step, t.answer = t.step, cmp.Or(m.Text(), t.answer)
	case stretto.RoleTool:
		m.Step = t.step
		t.finishCalls(m)
	case stretto.RoleTask:
		t.finishCalls(m)
	}
	t.s.record(t.c, m)
}

func (t *teller) accept(m stretto.Message) {
	e := accepted(m)
	if e.Mode = stretto.Queue; t.c.Begun {
		e.Mode = stretto.Steer
	}
	if t.emit(e); m.ID != "" {
		t.s.put(Key{Kind: KindReceipt, Conv: t.c.Key, Name: m.ID}, &Receipt{TurnRef: protocol.TurnRef{Ref: t.c.Ref(t.s.Store), Turn: t.c.Active}})
	}
}

// Past this, a call's number is not kept.
const maxCopiedCall = 1 << 30

func (t *teller) say(parts []stretto.Part) {
	t.emit(stretto.Event{Type: stretto.EventStepStarted, Step: t.step})
	for i, p := range parts {
		if (p.Type == stretto.PartText || p.Type == stretto.PartReasoning) && p.Text != "" {
			t.emit(stretto.Event{Type: stretto.EventType(p.Type), Step: t.step, Text: p.Text})
		}
		if p.Type != stretto.PartCall {
			continue
		}
		// Results name calls, so an id of Stretto's own is kept if it can be.
		n, source := protocol.Number("c", p.Call), t.Calls[p.Call]
		if n <= t.c.Calls || n > maxCopiedCall {
			n = t.c.Calls + 1
		}
		k := &call{Tool: p.Tool, Agent: t.c.Agent, Turn: t.c.Active, Step: t.step, Sealed: t.s.now, State: Done, Amended: source.Arguments != nil}
		if k.Policy.N, k.Policy.Class = n, order.Read; source.Wrote {
			k.Policy.Class, k.Started = order.Write, t.s.now
		}
		if t.c.Calls, t.calls[p.Call], p.Call = n, k, protocol.CallID(n); len(p.Arguments) == 0 {
			p.Arguments = json.RawMessage(`{}`)
		}
		parts[i] = p
		t.s.put(t.c.key(KindCall, n), k)
		if t.s.put(t.c.key(kindSeal, n), &[]stretto.Part{p}); k.Amended {
			t.s.put(t.c.key(kindArguments, n), &source.Arguments)
		}
		t.emit(stretto.Event{Type: stretto.EventToolSealed, Step: t.step, Call: p.Call, Tool: p.Tool, Arguments: p.Arguments})
	}
	t.emit(stretto.Event{Type: stretto.EventStepFinished, Step: t.step, Stop: stretto.StopEnd})
}

// How a result or a placeholder names a task.
var taskMention = regexp.MustCompile(`^\{"task":"(t\d{1,6})"`)

// finishCalls takes results, or the report that follows a placeholder.
func (t *teller) finishCalls(m stretto.Message) {
	for i, p := range m.Parts {
		if named := taskMention.FindStringSubmatch(p.Text); named != nil {
			t.c.Tasks = max(t.c.Tasks, protocol.Number("t", named[1]))
		}
		t.c.Tasks = max(t.c.Tasks, protocol.Number("t", p.Task))
		k, source := t.calls[p.Call], t.Calls[p.Call]
		if k == nil { // a subagent's report
			continue
		}
		if m.Parts[i].Call = protocol.CallID(k.Policy.N); p.Type != stretto.PartResult {
			continue
		}
		k.Outcome, k.Clipped = cmp.Or(p.Outcome, stretto.OutcomeOK), source.Clipped
		m.Parts[i].Tool, m.Parts[i].Outcome = k.Tool, k.Outcome
		whole := stretto.Result{Outcome: k.Outcome, Text: p.Text}
		if k.Outcome != stretto.OutcomeRunning {
			whole.Text = cmp.Or(source.Whole, p.Text)
		}
		if t.s.put(t.c.key(kindResult, k.Policy.N), &whole); m.Role == stretto.RoleTool {
			e := k.event(stretto.EventToolFinished)
			e.Outcome, e.Text = k.Outcome, text.Clip(p.Text, previewBytes)
			t.emit(e)
		}
	}
}

func (t *teller) endTurn() {
	if t.turn == nil {
		return
	}
	a := stretto.Answer{Conversation: t.c.ID, Turn: t.turn.N, Status: cmp.Or(t.ending.Status, stretto.StatusCompleted), Code: t.ending.Code, Error: t.ending.Error, Text: t.answer}
	t.s.put(t.c.key(kindAnswer, a.Turn), &a)
	t.emit(finished(a))
	t.turn.Status, t.c.Status = a.Status, a.Status
	t.c.Active, t.c.Begun, t.answer = 0, false, ""
}
