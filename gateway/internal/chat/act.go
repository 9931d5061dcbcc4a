package chat

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
)

// Act is something that a request may do beside sending and reading.
type Act int

// The acts.
const (
	Decide Act = iota
	PostResult
	Cancel
	Rewind
)

// Caller is who makes a request, as the gateway has let them in.
type Caller struct {
	Name  string
	Agent string
	Scope stretto.Scope
	// May asks the login about an act, on a call or on the conversation.
	May func(act Act, call string) error
	// Sees removes from an event what is not for the caller.
	Sees func(stretto.Event) stretto.Event
}

// Session is one request's dealings with a conversation.
type Session struct {
	reader
	caller Caller
	// answered is whether the request has answered a call.
	answered bool
}

// Open begins a session, which lasts no longer than ctx.
func Open(ctx context.Context, agents *client.Client, conversation string, caller Caller) *Session {
	return &Session{reader: reader{ctx: ctx, agents: agents, id: conversation, sees: caller.Sees}, caller: caller}
}

// Do does what a request asks, and returns the turn of the reply to follow, or zero for the latest.
func (s *Session) Do(req *Request) (turn int, err error) {
	conv, err := s.agents.Conversation(s.ctx, s.id)
	if err != nil && !errors.Is(err, stretto.ErrNotFound) {
		return 0, err
	}
	unanswered, err := s.answer(pending(conv), req.Answers)
	if err != nil || req.Message == nil {
		return req.Reply, err
	}
	if conv.Focus != "" {
		return 0, engine.Errorf(stretto.ErrConflict, "the conversation's focus is on task %s; lift it first", conv.Focus)
	}
	if turn, err = s.say(conv, req); err != nil {
		return 0, err
	}
	s.sent, s.sent.Turn = *req.Message, turn
	if turn > conv.Turns && conv.Turn != 0 && len(s.theirs(unanswered)) > 0 {
		err = s.moveOn(conv)
	}
	return turn, err
}

func pending(conv stretto.Conversation) (asks []Ask) {
	for i, p := range slices.Concat(conv.Approvals, conv.Results) {
		if p.Expires.IsZero() || time.Now().Before(p.Expires) {
			asks = append(asks, Ask{p, i < len(conv.Approvals)})
		}
	}
	return asks
}

func (s *Session) mayAnswer(ask Ask) error {
	if ask.Approval {
		return s.caller.May(Decide, ask.Call)
	}
	return s.caller.May(PostResult, ask.Call)
}

// theirs are the asks that the caller may answer. The others are someone else's to settle.
func (s *Session) theirs(asks []Ask) []Ask {
	return slices.DeleteFunc(asks, func(ask Ask) bool { return s.mayAnswer(ask) != nil })
}

// answer passes on the answers to calls that wait, and returns the calls that got none.
func (s *Session) answer(asks []Ask, answers []Answer) (unanswered []Ask, _ error) {
	for _, ask := range asks {
		i := slices.IndexFunc(answers, func(a Answer) bool { return a.Call == ask.Call && ask.Approval == (a.Approved != nil) })
		if i < 0 {
			unanswered = append(unanswered, ask)
			continue
		}
		a, err := answers[i], s.mayAnswer(ask)
		switch s.answered = true; {
		case err != nil:
		case ask.Approval:
			err = s.agents.Decide(s.ctx, s.id, a.Call, client.Decision{
				Approve: *a.Approved, By: s.caller.Name, Reason: a.Result.Text, Arguments: string(a.Arguments), Remember: a.Remember,
			})
		default:
			err = s.agents.PostResult(s.ctx, s.id, a.Call, a.Result)
		}
		if err != nil && !errors.Is(err, stretto.ErrConflict) { // someone was quicker, as the stream will show
			return nil, err
		}
	}
	return unanswered, nil
}

// say sends the request's message, unless the conversation has it and it is to stay.
func (s *Session) say(conv stretto.Conversation, req *Request) (int, error) {
	m := client.Message{ID: req.Message.ID, Parts: req.Message.Parts, Agent: s.caller.Agent, Scope: s.caller.Scope, Sender: s.caller.Name, Tools: req.Tools}
	resend := client.Resend{Request: req.Key, DiscardWrites: req.DiscardWrites}
	if req.Revisits {
		stored, nth := s.lookUp(m.ID)
		switch same := stored.Turn != 0 && sameContent(stored, *req.Message); {
		case s.err != nil:
			return 0, s.err
		case stored.Turn == 0:
		case same && (nth > 0 || !req.wantsAnother(stored.Turn, conv)):
			if req.Key != "" && m.ID != messageID("", stored.Turn, nth) {
				// This only records the request, lest a repeat that comes after the answer be taken for a regeneration.
				_, _ = s.agents.Resend(s.ctx, s.id, m, resend)
			}
			return stored.Turn, nil
		case nth > 0:
			return 0, engine.Errorf(stretto.ErrConflict, "message %q joined a turn that was under way, and cannot be edited by itself", m.ID)
		default:
			resend.Replaces = stored.Turn
			if err := s.caller.May(Rewind, ""); err != nil {
				return 0, err
			}
		}
	}
	turn, err := s.agents.Resend(s.ctx, s.id, m, resend)
	if errors.Is(err, engine.ErrUnsettled) && s.caller.May(Cancel, "") == nil {
		if err = s.stop(); err == nil {
			turn, err = s.agents.Resend(s.ctx, s.id, m, resend)
		}
	}
	if err != nil {
		return 0, err
	}
	return turn.Number, nil
}

// wantsAnother tells a regeneration from its repeat, and from a client that has lost its stream.
func (r *Request) wantsAnother(turn int, conv stretto.Conversation) bool {
	if r.Reply != 0 {
		return r.Again && r.Reply == turn
	}
	return r.Again && conv.State == stretto.ConversationSettled
}

// lookUp finds a user's message in the transcript, and says which of its turn's it is.
func (s *Session) lookUp(id string) (_ stretto.Message, nth int) {
	s.transcript()
	for _, messages := range s.said {
		if i := slices.IndexFunc(messages, func(m stretto.Message) bool { return m.ID == id }); i >= 0 {
			return messages[i], i
		}
	}
	return stretto.Message{}, 0
}

func sameContent(a, b stretto.Message) bool {
	media := func(m stretto.Message) []stretto.Part {
		return slices.DeleteFunc(slices.Clone(m.Parts), func(p stretto.Part) bool { return p.Type != stretto.PartMedia })
	}
	return a.Text() == b.Text() && slices.EqualFunc(media(a), media(b), func(p, q stretto.Part) bool { return bytes.Equal(p.Data, q.Data) })
}

// stop cancels the conversation, and waits for it to settle.
func (s *Session) stop() error {
	if err := s.agents.Cancel(s.ctx, s.id); err != nil {
		return err
	}
	conv, err := s.agents.Conversation(s.ctx, s.id)
	if err != nil || conv.State == stretto.ConversationSettled {
		return err
	}
	for e, err := range s.agents.Events(s.ctx, s.id, conv.Seq) {
		if err != nil || e.Type == stretto.EventSettled {
			return err
		}
	}
	return nil
}

// moveOn cancels a turn that waits for a user who has written something else instead. Their message would wait for ever.
func (s *Session) moveOn(conv stretto.Conversation) error {
	v, err := s.fold(conv)
	if err != nil || v.running != conv.Turn || !v.stalled() || s.caller.May(Cancel, "") != nil {
		return err
	}
	turn, err := s.agents.Turn(s.ctx, s.id, conv.Turn)
	if err != nil {
		return err
	}
	return turn.Cancel(s.ctx)
}
