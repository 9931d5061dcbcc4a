package engine

import (
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// A rewind and a fork both cut a transcript between two turns. A rewind drops
// only messages: its turns, calls and tasks keep their numbers, which are in
// workflow ids and idempotency keys, and their events.

// So many messages are fetched together while looking for a cut.
const cutBatch = 32

// later returns the transcript's last messages: those of turns after this one.
func (s *state) later(c *Conversation, last int) (messages []stretto.Message, _ error) {
	if last < 0 || last > c.Turns {
		return nil, Errorf(stretto.ErrNotFound, "conversation %q has no turn %d", c.ID, last)
	}
	jumped := false // a later turn may have run before an earlier one
	s.expect(c, KindTurn, last+1, c.Turns-last)
	for n := last + 1; n <= c.Turns && s.err == nil; n++ {
		jumped = jumped || s.turn(c, n).Urgent && !s.turn(c, n).Rewound
	}
	for n := c.Messages; n > 0 && s.err == nil; n-- {
		if (c.Messages-n)%cutBatch == 0 {
			s.expect(c, KindMessage, max(1, n-cutBatch+1), min(n, cutBatch))
		}
		switch m := get[stretto.Message](s, c.key(KindMessage, n)); {
		case m.Turn <= last && !jumped:
			n = 0
		case m.Turn <= last:
		case len(messages) < c.Messages-n:
			return nil, Errorf(stretto.ErrConflict, "turn %d interrupted, and ran before turn %d; choose another turn", m.Turn, last)
		default:
			messages = append(messages, m)
		}
	}
	slices.Reverse(messages)
	return messages, nil
}

// callsIn returns the calls that the messages make.
func (s *state) callsIn(c *Conversation, messages []stretto.Message) (calls []*call) {
	var numbers []int
	for _, m := range messages {
		for _, p := range m.Parts {
			if p.Type == stretto.PartCall {
				numbers = append(numbers, protocol.Number("c", p.Call))
				s.expect(c, KindCall, numbers[len(numbers)-1], 1)
			}
		}
	}
	for _, n := range numbers {
		calls = append(calls, s.call(c, n))
	}
	return calls
}

// wrote reports whether a call, or the work that it gave a subagent, may have changed
// the world. What a user has asked of a subagent counts for the call that started it.
func (s *state) wrote(c *Conversation, k *call) bool {
	if k.Subagent == 0 {
		return k.Policy.Class.Writes() && (k.Started != 0 || k.Waiting == protocol.WaitResult)
	}
	child, started := s.child(c, k.Subagent), s.task(c, k.Subagent).Call == k.Policy.N
	s.expect(child, KindCall, 1, child.Calls)
	for n := 1; n <= child.Calls && s.err == nil; n++ {
		own := s.call(child, n)
		of := s.turn(child, own.Turn).ContinuationOf
		if (of == k.Continuation || started && s.continuation(child, of).ParentTurn == 0) && s.wrote(child, own) {
			return true
		}
	}
	return false
}

// Rewind drops the turns after one from a settled conversation's transcript.
type Rewind struct {
	protocol.TurnRef
	DiscardWrites bool
}

func (in Rewind) apply(s *state, c *Conversation) (None, error) {
	switch {
	case c.Busy:
		return None{}, Errorf(stretto.ErrConflict, "conversation %q has not settled; wait for it or cancel it, then rewind", c.ID)
	case s.exists(Key{Kind: KindFirstRelease}): // it would go on using the messages that it has cached
		return None{}, Errorf(stretto.ErrConflict, "a worker of the first release is running; rewind once it has been replaced")
	}
	dropped, err := s.later(c, in.Turn)
	if err != nil {
		return None{}, err
	}
	continued := map[int]bool{}
	for _, k := range s.callsIn(c, dropped) {
		if continued[k.Subagent] = true; !in.DiscardWrites && s.wrote(c, k) {
			return None{}, Errorf(stretto.ErrConflict, "turn %d wrote through %s, and a rewind does not undo that; pass discard_writes to rewind all the same", k.Turn, k.Tool)
		}
	}
	if !s.dropTurns(c, in.Turn) {
		return None{}, nil
	}
	s.dropTasks(c, in.Turn, dropped, continued)
	for range dropped {
		s.put(c.key(KindMessage, c.Messages), nil)
		c.Messages--
	}
	if c.Summarised > c.Messages {
		c.Summarised = 0
		s.put(c.key(kindSummary, 0), nil)
	}
	s.put(c.key(kindMemory, 0), nil) // it is full of positions
	c.Rewinds, c.Tokens, c.TokensAt, c.Reflected = c.Rewinds+1, 0, 0, min(c.Reflected, c.Messages)
	s.emit(c, stretto.Event{Type: stretto.EventRewound, Turn: in.Turn})
	c.MessagesSeq = c.Seq
	return None{}, nil
}

// dropTurns reports whether there were any to drop.
func (s *state) dropTurns(c *Conversation, last int) (changed bool) {
	c.Status = ""
	for n := c.Turns; n > 0 && c.Status == "" && s.err == nil; n-- {
		switch tn := s.turn(c, n); {
		case tn.Rewound:
		case n > last:
			tn.Rewound, changed = true, true
		default:
			c.Status = tn.Status
		}
	}
	return changed
}

// dropTasks hides those that later turns started. What earlier ones have reported is
// delivered again, unless it may answer something that a dropped turn asked.
func (s *state) dropTasks(c *Conversation, last int, dropped []stretto.Message, continued map[int]bool) {
	for n := c.CopiedTasks + 1; n <= c.Tasks; n++ {
		s.expect(c, KindTask, n, 1)
	}
	for n := c.CopiedTasks + 1; n <= c.Tasks && s.err == nil; n++ {
		switch tk := edit[task](s, c.key(KindTask, n)); {
		case tk == nil: // the first release has dropped the count
			c.CopiedTasks = n
		case tk.Turn > last:
			tk.Rewound = true
		}
	}
	kept := func(n int) bool { return n > c.CopiedTasks && !continued[n] && !s.task(c, n).Rewound }
	var again []entry
	for _, m := range dropped {
		if m.Role != stretto.RoleTask {
			continue
		}
		if n := protocol.Number("t", m.Parts[0].Task); kept(n) {
			again = append(again, entry{N: s.receive(c, m), Task: n, Quiet: true})
		}
	}
	for _, e := range c.Undelivered {
		if e.Task == 0 || kept(e.Task) {
			again = append(again, e)
		} else {
			s.put(c.key(kindInbox, e.N), nil)
		}
	}
	if c.Undelivered = again; c.Focus != "" && s.topTask(c, c.Focus).Rewound {
		c.Focus = ""
	}
}

// GetCopy reads what a fork is made of. A zero turn means all that have finished.
type GetCopy protocol.TurnRef

func (in GetCopy) read(s *state, c *Conversation) Copy {
	var (
		dropped []stretto.Message
		err     error
	)
	if in.Turn != 0 {
		dropped, err = s.later(c, in.Turn)
		if open := slices.Min(append(without(append(slices.Clone(c.Queued), c.Active), 0), in.Turn+1)); open <= in.Turn {
			err = Errorf(stretto.ErrConflict, "turn %d of %q has not finished; fork at an earlier one, or wait", open, c.ID)
		}
	}
	if err != nil {
		s.fail(err)
		return Copy{}
	}
	out := Copy{Agent: c.Agent, Scope: c.Scope, Title: s.title(c), fork: &fork{Queue: c.Queue, Endings: map[int]Ending{}, Calls: map[string]forkedCall{}}}
	s.expect(c, KindMessage, 1, c.Messages-len(dropped))
	s.expect(c, kindAnswer, 1, c.Turns)
	for n := 1; n <= c.Messages-len(dropped); n++ {
		if m := get[stretto.Message](s, c.key(KindMessage, n)); m.Turn != c.Active {
			a := s.answer(c, m.Turn)
			out.Messages, out.fork.Endings[m.Turn] = append(out.Messages, m), Ending{a.Status, a.Code, a.Error}
		}
	}
	if c.Summarised <= len(out.Messages) {
		out.fork.Summarised, out.fork.Summary = c.Summarised, get[string](s, c.key(kindSummary, 0))
	}
	for _, k := range s.callsIn(c, out.Messages) {
		f := forkedCall{Wrote: s.wrote(c, k), Clipped: k.Clipped || k.Subagent != 0}
		if f.Clipped && k.State == Done {
			f.Whole = s.wholeResult(c, k)
		}
		if k.Amended {
			f.Arguments = s.arguments(c, k)
		}
		out.fork.Calls[protocol.CallID(k.Policy.N)] = f
	}
	return out
}
