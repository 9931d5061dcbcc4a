package engine

import (
	"cmp"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Slot is a subagent's place among those of a task queue, of which only Cap work
// at once. Granting one touches no other tree: it marks the slot and wakes the
// workflow, which comes back to take it.
type Slot struct {
	Conv     int64
	Queue    string
	Scope    stretto.Scope
	Held     bool
	Cap      int
	Ticket   int64
	Workflow string
}

type slotState string

const (
	slotWanted slotState = "wanted"
	slotHeld   slotState = "held"
)

// Admit reports whether the continuation that a turn began may go on: it has a
// slot, or is over. If not, its workflow is woken when a slot is free.
type Admit protocol.TurnRef

func (in Admit) apply(s *state, c *Conversation) (bool, error) {
	return c.Continuation != in.Turn || s.continuation(c, in.Turn).Started != 0 || s.takeSlot(c, protocol.ConversationWorkflow(c.ID)), nil
}

// takeSlot reports whether the conversation may work. If not, it joins the
// line, and the workflow is woken at its turn.
func (s *state) takeSlot(c *Conversation, workflow string) bool {
	if c.Continuation == 0 || c.Slot == slotHeld {
		return true
	}
	line := s.line(c)
	i := slices.IndexFunc(line, func(slot *Slot) bool { return slot.Conv == c.Key })
	if i < 0 {
		i, line = len(line), append(line, &Slot{Conv: c.Key, Queue: c.Queue, Scope: c.Scope, Cap: c.Limits.MaxConcurrent, Ticket: s.NewKey()})
	}
	own := line[i]
	own.Workflow = workflow
	s.put(c.key(KindSlot, 0), own)
	s.grantSlots(c, line)

	slot, state := slotWanted, stretto.TaskQueued
	if own.Held {
		slot, state = slotHeld, stretto.TaskRunning
	}
	s.setSlot(c, slot)
	if r := s.continuation(c, c.Continuation); r.Started == 0 {
		if s.moveSubagent(c, state); own.Held {
			r.Started, r.Paused = s.now, c.Paused
		}
	}
	return own.Held
}

// line is the slots of c's queue, as this command has left them. A tree has one queue.
func (s *state) line(c *Conversation) []*Slot {
	if s.slots == nil {
		loaded, err := s.Slots(c.Queue, c.Root)
		s.fail(err)
		s.slots = append([]*Slot{}, loaded...)
	}
	return s.slots
}

func (s *state) setSlot(c *Conversation, to slotState) {
	change := 0
	if to == slotWanted {
		change++
	}
	if c.Slot == slotWanted {
		change--
	}
	c.Slot = to
	for _, a := range s.lineage(c) {
		a.Stalls += change
		s.clock(a)
	}
}

// yieldSlot gives up the slot of a subagent that only waits, so that nesting cannot deadlock.
func (s *state) yieldSlot(c *Conversation) {
	if c.Slot == slotHeld && c.Step.onlyWaits() {
		s.releaseSlot(c)
	}
}

func (s *state) releaseSlot(c *Conversation) {
	if c.Slot != "" {
		s.setSlot(c, "")
		s.put(c.key(KindSlot, 0), nil)
		s.grantSlots(c, slices.DeleteFunc(s.line(c), func(slot *Slot) bool { return slot.Conv == c.Key }))
	}
}

// grantSlots serves the scope that holds the fewest, and in it the oldest, while there
// is room. Among equals the command's own scope, which may just have had one, comes last.
func (s *state) grantSlots(c *Conversation, line []*Slot) {
	s.slots = line
	shares := Shares{}
	shares.Add(c.Scope)
	shares.Fade()
	waiting := slices.DeleteFunc(slices.Clone(line), func(slot *Slot) bool {
		if slot.Held {
			shares.Add(slot.Scope)
		}
		return slot.Held
	})
	for len(waiting) > 0 {
		slot := slices.MinFunc(waiting, func(a, b *Slot) int { return cmp.Compare(shares.Of(a.Scope), shares.Of(b.Scope)) })
		if len(line)-len(waiting) >= slot.Cap {
			return
		}
		slot.Held, waiting = true, without(waiting, slot)
		shares.Add(slot.Scope)
		s.put(Key{Kind: KindSlot, Conv: slot.Conv}, slot)
		if slot.Conv != c.Key || c.Slot == slotWanted {
			s.signal(c, slot.Workflow)
		}
	}
}
