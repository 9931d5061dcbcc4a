package db

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Send is a message for a conversation.
type Send struct {
	Conversation string
	Task         string // to continue this subagent instead
	Queue        string
	Parts        []stretto.Part
	Agent        string
	ID           string
	Mode         stretto.Mode
	Scope        stretto.Scope
	Output       json.RawMessage
	Trace        string
}

// Receipt is the turn that a message was given.
type Receipt struct {
	protocol.TurnRef
	Task string `json:"task,omitempty"`
	// Wake must reach Temporal before the sender is acknowledged.
	Wake protocol.Nudge `json:"-"`
}

// Accept stores a message and assigns its turn, creating the conversation if need be.
func (d *DB) Accept(ctx context.Context, m Send) (r Receipt, err error) {
	if err := m.validate(); err != nil {
		return r, err
	}
	err = d.write(ctx, m.Conversation, func(t *tx) {
		c := t.find(m.Conversation)
		switch {
		case c == nil && m.Task == "":
			c = t.create(m.Conversation, nil, m.Queue, m.Scope)
		case c == nil:
			t.open(d.Ref(m.Conversation))
		}
		t.checkScope(c, m.Scope)
		if m.ID == "" || !t.value(&r, `SELECT data FROM stretto_receipts WHERE conv = ? AND id = ?`, c.Key, m.ID) {
			r = t.route(c, m)
			if m.ID != "" {
				t.exec(`INSERT INTO stretto_receipts (conv, id, data) VALUES (?, ?, ?)`, c.Key, m.ID, t.packed(r))
			}
		}
		r.Wake = t.wakeOf(t.open(r.Ref))
	})
	return r, err
}

func (t *tx) create(id string, parent *conversation, queue string, scope stretto.Scope) *conversation {
	c := &conversation{Key: newKey(), ID: id, Queue: queue, Scope: scope, Created: t.now}
	t.conversations = append(t.conversations, c)
	if parent != nil {
		c.Root = parent.Root
		return c
	}
	c.Root = c.Key
	for name, value := range scope {
		t.exec(`INSERT INTO stretto_scopes (conv, name, value) VALUES (?, ?, ?)`, c.Key, name, value)
	}
	return c
}

// route gives a client's message to the conversation or to one of its subagents.
func (t *tx) route(c *conversation, m Send) Receipt {
	if c.Queue != m.Queue && strings.Contains(c.Queue, PrivateQueue) && !t.served(c.Queue) {
		t.refuse(stretto.ErrConflict, "conversation %q was left with a `stretto run` or `stretto chat` that did not end cleanly; "+
			"open and quit `stretto chat --conversation %s` to hand it back", c.ID, c.ID)
	}
	catalog := t.catalog(c.Queue)
	if size := Size(m.Parts); size > catalog.Limits.MaxMessageBytes {
		t.refuse(stretto.ErrTooLarge, "the message has %d bytes; max_message_bytes is %d", size, catalog.Limits.MaxMessageBytes)
	}
	path := m.Task
	if path == "" {
		path = c.Focus
	}
	if path == "" {
		t.checkAgent(catalog, c.Queue, m.Agent)
		if m.Agent != "" {
			c.Agent = m.Agent
		} else if c.Agent == "" && t.served(c.Queue) {
			c.Agent = catalog.Default
		}
		return Receipt{TurnRef: protocol.TurnRef{Ref: t.ref(c), Turn: t.enqueue(c, m, nil, catalog).N}}
	}
	owner, tk := t.namedTask(c, path)
	if owner.isSubagent() && owner.Run == 0 { // it would be outside the tree that a cancel walks
		t.refuse(stretto.ErrConflict, "the subagent that started task %s has finished; send the message to that one", path)
	}
	child := t.continuable(owner, tk)
	for _, ancestor := range t.lineage(owner) {
		ancestor.Closing, ancestor.Asked = false, t.now
	}
	if m.Task != "" && owner == c && !c.Cancelling {
		c.Muted = false // the answer is announced, whatever was cancelled before
	}
	tn := t.enqueue(child, m, &run{Quiet: m.Task == ""}, catalog)
	if m.Task == "" {
		t.emit(c, stretto.Event{Type: stretto.EventMessageAccepted, Task: path, Message: m.ID, Text: stretto.Message{Parts: m.Parts}.Text()})
	}
	t.wakeConversation(owner) // it may have closed
	return Receipt{TurnRef: protocol.TurnRef{Ref: t.ref(child), Turn: tn.N}, Task: path}
}

// enqueue is how a user's message and a subagent's continuation, which brings
// its run, get a turn.
func (t *tx) enqueue(c *conversation, m Send, r *run, catalog Catalog) *turn {
	if m.Mode == "" {
		m.Mode = stretto.Queue
	}
	waiting := len(c.Queued)
	for _, p := range c.Pending {
		if p.Steer {
			waiting++
		}
	}
	if limit := catalog.limits(c.Agent).MaxQueuedMessages; waiting >= limit {
		t.refuse(stretto.ErrQueueFull, "the queue of conversation %q is full: max_queued_messages is %d; send again when a turn has finished", c.ID, limit)
	}

	message := stretto.Message{Role: stretto.RoleUser, Parts: m.Parts}
	entry := t.post(c, message)
	steers := m.Mode == stretto.Steer && c.Active != 0 && !c.Cancelling
	var tn *turn
	if steers {
		tn = t.turn(c, c.Active)
		c.Pending = append(c.Pending, pending{N: entry, Steer: true})
	} else {
		tn = t.newTurn(c, stretto.CauseMessage)
		tn.Inbox, tn.Output, tn.Trace, tn.Urgent = entry, m.Output, m.Trace, m.Mode == stretto.Interrupt
		if r != nil {
			tn.Run, tn.RunOf = r, tn.N
		}
		at := len(c.Queued)
		for tn.Urgent && at > 0 && !t.turn(c, c.Queued[at-1]).Urgent {
			at--
		}
		c.Queued = slices.Insert(c.Queued, at, tn.N)
	}
	c.Busy, c.Closing, c.Asked = true, false, t.now
	t.emit(c, stretto.Event{Type: stretto.EventMessageAccepted, Turn: tn.N, Message: m.ID, Mode: m.Mode, Text: message.Text()})
	if m.Mode == stretto.Interrupt && c.Active != 0 {
		t.cancelTurn(c, c.Active)
	}
	t.advance(c)
	return tn
}

func (t *tx) post(c *conversation, m stretto.Message) int {
	c.Inbox++
	t.putContent(c, contentInbox, c.Inbox, t.packed(m))
	return c.Inbox
}

// deliver moves inbox entries into the transcript: all of them, or only users' messages.
func (t *tx) deliver(c *conversation, results bool) {
	c.Pending = slices.DeleteFunc(c.Pending, func(p pending) bool {
		if p.Task != 0 && !results {
			return false
		}
		var m stretto.Message
		t.content(c, contentInbox, p.N, &m)
		t.dropContent(c, contentInbox, p.N)
		t.record(c, m)
		return true
	})
}

// record appends a message to the transcript.
func (t *tx) record(c *conversation, m stretto.Message) {
	c.Messages++
	c.MessagesSeq = c.Seq
	m.Turn = c.Active
	t.exec(`INSERT INTO stretto_messages (conv, n, data) VALUES (?, ?, ?)`, c.Key, c.Messages, t.packed(m))
}

// Size is the number of bytes that count against a limit.
func Size(parts []stretto.Part) (n int) {
	for _, p := range parts {
		n += len(p.Text) + len(p.Data) + len(p.Arguments)
		if p.Vendor != nil {
			n += len(p.Vendor.Data)
		}
	}
	return n
}
