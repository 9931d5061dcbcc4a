package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Lists of pending calls span many trees. Each step of one is fetched for all
// of them together, so that a page costs as many round trips as one call.

// Position orders pending calls, the oldest first.
type Position struct {
	Requested int64 // in Unix milliseconds
	Conv      int64
	Call      int
}

// Compare is for sorting.
func (p Position) Compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Requested, q.Requested), cmp.Compare(p.Conv, q.Conv), cmp.Compare(p.Call, q.Call))
}

// Wait names a pending call.
type Wait struct {
	Position
	Conversation string // the call's own, which may be a subagent
	For          protocol.Waiting
}

// Pending is a pending call as a client sees it.
type Pending struct {
	stretto.PendingCall
	For protocol.Waiting
}

// WaitsIn lists the pending calls of these root conversations, each one's in the order asked.
func WaitsIn(env Env, roots []string) ([]Wait, error) {
	s := newState(env)
	for _, id := range roots {
		s.Expect(Key{Kind: KindConversation, Name: id})
	}
	var found []*Conversation
	for _, id := range roots {
		if c := s.findConversation(id); c != nil {
			found = append(found, c)
		}
	}
	waits := s.waitsIn(found...)
	return waits, s.err
}

// Describe reads those of the waits that are not over.
func Describe(env Env, waits []Wait) ([]Pending, error) {
	s := newState(env)
	pending := s.describe(waits)
	return pending, s.err
}

func (s *state) waitsIn(roots ...*Conversation) (waits []Wait) {
	for _, c := range roots {
		for _, path := range c.PendingCalls {
			id, last := protocol.Resolve(c.ID, path)
			waits = append(waits, Wait{Position: Position{Call: protocol.Number("c", last)}, Conversation: id})
		}
	}
	s.expectWaits(waits)
	for i, w := range waits {
		c := s.conversation(w.Conversation)
		k := s.call(c, w.Call)
		// The first release did not record when it asked.
		requested := cmp.Or(get[Asked](s, c.key(KindAsked, w.Call)).At, int64(k.Sealed))
		waits[i].Requested, waits[i].Conv, waits[i].For = requested, c.Key, k.Waiting
	}
	return waits
}

func (s *state) expectWaits(waits []Wait) {
	for _, w := range waits {
		s.Expect(Key{Kind: KindConversation, Name: w.Conversation})
	}
	for _, w := range waits {
		c := s.conversation(w.Conversation)
		s.expect(c, KindCall, w.Call, 1)
		s.expect(c, KindAsked, w.Call, 1)
	}
}

func (s *state) describe(waits []Wait) (all []Pending) {
	s.expectWaits(waits)
	waits = slices.DeleteFunc(slices.Clone(waits), func(w Wait) bool {
		k := s.call(s.conversation(w.Conversation), w.Call)
		return k.stage() != Waiting || k.Waiting != w.For
	})
	for _, w := range waits {
		c := s.conversation(w.Conversation)
		k := s.call(c, w.Call)
		s.expect(c, kindHeader, k.Turn, 1)
		s.expect(c, k.argumentsKind(), w.Call, 1)
	}
	for _, w := range waits {
		c, root := s.conversation(w.Conversation), protocol.Root(w.Conversation)
		k, task := s.call(c, w.Call), protocol.Path(root, c.ID)
		all = append(all, Pending{For: w.For, PendingCall: stretto.PendingCall{
			Conversation: root, Scope: c.Scope, Sender: s.header(c, k.Turn).Sender(), Task: task,
			Call: strings.TrimPrefix(task+"."+protocol.CallID(w.Call), "."), Tool: k.Tool, Arguments: s.arguments(c, k),
			Requested: millis(w.Requested).time(), Expires: k.Deadline.time(),
		}})
	}
	return all
}

// AddTo lists the call in its conversation.
func (p Pending) AddTo(c *stretto.Conversation) {
	if p.For == protocol.WaitApproval {
		c.Approvals = append(c.Approvals, p.PendingCall)
	} else {
		c.Results = append(c.Results, p.PendingCall)
	}
}
