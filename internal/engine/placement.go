package engine

import (
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// PrivateQueue is in the name of a task queue that one command made for itself.
const PrivateQueue = ".guest-"

// SharedQueue is the queue that a private one was made beside, or else the same.
func SharedQueue(queue string) string {
	shared, _, _ := strings.Cut(queue, PrivateQueue)
	return shared
}

// HandBack gives a tree, settled or not, to the shared queue if its private one has
// no worker, and reports whether it is there now. The sweep replaces its workflows.
type HandBack struct{ protocol.Ref }

func (HandBack) apply(s *state, root *Conversation) (bool, error) {
	s.handBack(root)
	return root.Queue == SharedQueue(root.Queue), nil
}

func (s *state) handBack(root *Conversation) {
	shared := SharedQueue(root.Queue)
	if shared == root.Queue || s.exists(Key{Kind: KindServed, Name: root.Queue}) {
		return
	}
	// Each asks its new queue for a place or a slot when it next works.
	s.leaveLine(root)
	tree := s.tree(root)
	for _, c := range tree {
		s.releaseSlot(c)
	}
	for _, c := range tree {
		c.Queue = shared
	}
}

// Move gives a settled conversation, with its subagents, to a task queue. Its
// workflow closes when next woken, and the caller must see that it does: a run
// keeps the queue that it started on.
type Move struct {
	protocol.Ref
	Queue string
}

func (in Move) apply(s *state, root *Conversation) (None, error) {
	if root.Busy {
		return None{}, Errorf(stretto.ErrConflict, "conversation %q has not settled", root.ID)
	}
	for _, c := range s.tree(root) {
		c.Queue = in.Queue
	}
	root.Closing = true
	return None{}, nil
}

// Opener wakes the conversation's workflow, and starts it if none is running.
func (c *Conversation) Opener(store string) protocol.OutboxEntry {
	e := protocol.OutboxEntry{Workflow: protocol.ConversationWorkflow(c.ID), Start: protocol.WorkflowConversation, Queue: c.Queue}
	e.Wake.Store, e.Wake.Key, e.Input.Store, e.Input.Conversation = store, c.Key, store, c.ID
	if c.isSubagent() {
		e.Start = protocol.WorkflowSubagent
	}
	return e
}

// Placement is the workflows that a conversation needs while it has work.
type Placement struct {
	Ref              protocol.Ref
	Turn             int // the current one
	Created, Updated time.Time
	// Unread: no workflow is known to have begun its current turn, so the signal may have been lost.
	Unread bool
	// Opener and Calls start its own workflow and those of its background calls.
	Opener protocol.OutboxEntry
	Calls  []protocol.OutboxEntry
}

// Placement says what the sweep is to check.
func (c *Conversation) Placement(store string) Placement {
	p := Placement{
		Ref: c.Ref(store), Turn: c.Active, Created: c.Created.time(), Updated: c.Updated.time(),
		Unread: c.Active != 0 && c.Slot == "" && (!c.Begun || len(c.Lead) > 0 && c.Lead[0].Step == 1), Opener: c.Opener(store),
	}
	for _, n := range c.Background {
		p.Calls = append(p.Calls, protocol.OutboxEntry{
			Workflow: protocol.CallWorkflow(c.ID, n), Start: protocol.WorkflowBackgroundTool, Queue: c.Queue,
			Input: protocol.CallRef{Ref: p.Ref, Call: n},
		})
	}
	return p
}
