package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Accept stores a message and assigns its turn, creating the conversation if need be.
type Accept struct {
	protocol.Ref
	Task     string // to continue this subagent instead
	Queue    string
	Parts    []stretto.Part
	Agent    string
	ID       string
	Mode     stretto.Mode
	Scope    stretto.Scope
	Output   json.RawMessage
	Trace    string
	Header   protocol.Header
	Sender   string
	Tools    []stretto.ToolSpec // external ones, for its turn alone
	Inside   bool               // a workflow of the team's sends it
	Existing bool               // it may not create the conversation
	Firing   *protocol.Firing   // if a schedule sends it
}

// Receipt is the turn that a message was given.
type Receipt struct {
	protocol.TurnRef
	Task string `json:"task,omitempty"`
	// Digest is of what the message said. The first release kept none.
	Digest string `json:"digest,omitempty"`
	// Opener must reach Temporal before the sender is acknowledged. It is zero while the turn waits in the line.
	Opener protocol.OutboxEntry `json:"-"`
}

func (m Accept) needs() []Key {
	return append(lineNeeds(m.Queue, m.Scope), Key{Kind: KindCatalog, Name: m.Queue}, Key{Kind: KindServed, Name: m.Queue})
}

func (m Accept) apply(s *state, c *Conversation) (r Receipt, err error) {
	if m.Parts, err = m.check(); err != nil {
		return r, err
	}
	if c != nil && m.ID != "" {
		r = get[Receipt](s, Key{Kind: KindReceipt, Conv: c.Key, Name: m.ID})
	}
	repeat := r.Turn != 0 && (r.Task != "" || !s.turn(c, r.Turn).Rewound)
	if !repeat {
		err = checkFiring(m.Firing, m.Conversation, m.Scope, c)
	}
	switch {
	case err != nil:
	case c == nil && (m.Task != "" || m.Existing):
		err = errNoConversation(m.Conversation)
	case c == nil:
		c = s.create(m.Conversation, m.Queue, m.Scope)
	case len(m.Scope) > 0:
		err = requireScope(c, m.Scope)
	}
	switch {
	case err != nil:
	case !repeat:
		if r, err = s.route(c, m); m.ID != "" {
			r.Digest = m.digest()
			s.put(Key{Kind: KindReceipt, Conv: c.Key, Name: m.ID}, new(r))
		}
	case r.Digest != "" && r.Digest != m.digest():
		err = Errorf(stretto.ErrConflict, "message id %q was given to another message, which is turn %d; give each message an id of its own", m.ID, r.Turn)
	}
	if err != nil {
		return r, err
	}
	if c = s.conversation(r.Conversation); !s.held(c) {
		r.Opener = c.Opener(s.Store)
		if len(c.PendingCalls) > 0 && !c.Begun { // the sweep looks for no lost signal among those that wait
			s.post(c, r.Opener)
		}
	}
	return r, nil
}

// digest covers what the sender asked for. It leaves out what differs between two
// tries of one message, such as its trace, its header and the layout of its schema.
func (m Accept) digest() string {
	var output any
	_ = json.Unmarshal(m.Output, &output) // check has parsed it, if there is one
	h := sha256.New()
	_ = json.NewEncoder(h).Encode([]any{m.Task, m.Agent, cmp.Or(m.Mode, stretto.Queue), output})
	for _, p := range m.Parts {
		fmt.Fprintf(h, "%q %q %d %d %s", p.MediaType, p.Name, len(p.Text), len(p.Data), p.Text)
		h.Write(p.Data)
	}
	return fmt.Sprintf("%x", h.Sum(nil)[:16])
}

func (s *state) create(id, queue string, scope stretto.Scope) *Conversation {
	if len(scope) == 0 {
		scope = s.Within
	}
	c := &Conversation{Key: s.NewKey(), ID: id, Queue: queue, Scope: scope, Created: s.now}
	s.put(Key{Kind: KindConversation, Name: id}, c)
	c.Root = s.conversation(protocol.Root(id)).Key
	return c
}

// route gives a client's message to the conversation or to one of its subagents.
func (s *state) route(c *Conversation, m Accept) (r Receipt, err error) {
	if c.Queue != m.Queue {
		s.handBack(c)
	}
	served := Key{Kind: KindServed, Name: c.Queue}
	catalog := s.catalog(c.Queue)
	if r.Task = cmp.Or(m.Task, c.Focus); r.Task != "" {
		r.TurnRef, err = s.routeToTask(c, r.Task, m)
		return r, err
	}
	if err := m.checkAgent(catalog, c.Queue, c.Agent); err != nil {
		return r, err
	}
	if err := catalog.checkSize(cmp.Or(m.Agent, c.Agent), m.Parts); err != nil {
		return r, err
	}
	if c.Agent = cmp.Or(m.Agent, c.Agent); c.Agent == "" && s.exists(served) {
		c.Agent = catalog.Default
	}
	r.TurnRef, err = s.enqueue(c, m, nil)
	return r, err
}

func (s *state) routeToTask(c *Conversation, path string, m Accept) (ref protocol.TurnRef, _ error) {
	owner, tk := s.namedTask(c, path)
	if err := owner.requireReachable(path); err != nil {
		return ref, err
	}
	child, err := s.continuable(owner, tk)
	if err == nil {
		err = s.catalog(c.Queue).checkSize(child.Agent, m.Parts)
	}
	if err != nil {
		return ref, err
	}
	for _, ancestor := range s.lineage(owner) {
		ancestor.Closing, ancestor.LastMessage = false, s.now
	}
	focused := m.Task == ""
	if !focused && owner == c && !c.Cancelling {
		c.WakeupsOff = false // the answer is announced, whatever was cancelled before
	}
	ref, err = s.enqueue(child, m, &continuation{Quiet: focused})
	if focused {
		e := accepted(stretto.Message{ID: m.ID, Sender: m.Sender, Parts: m.Parts})
		e.Task, e.TaskTurn = path, ref.Turn
		s.emit(c, e)
	}
	s.wakeConversation(owner) // it may have closed
	return ref, err
}

// enqueue is how a user's message and a subagent's continuation get a turn.
func (s *state) enqueue(c *Conversation, m Accept, r *continuation) (protocol.TurnRef, error) {
	waiting := len(c.Queued)
	for _, e := range c.Undelivered {
		if e.Steer {
			waiting++
		}
	}
	if limit := s.catalog(c.Queue).limits(c.Agent).MaxQueuedMessages; waiting >= limit {
		return protocol.TurnRef{}, Errorf(stretto.ErrQueueFull,
			"the queue of conversation %q is full: max_queued_messages is %d; send again when a turn has finished", c.ID, limit)
	}

	header := m.header()
	message := stretto.Message{Role: stretto.RoleUser, Parts: m.Parts, ID: m.ID, Sender: header.Sender(), Time: s.now.time()}
	inbox, n := s.receive(c, message), c.Active
	if m.Mode == stretto.Steer && c.Active != 0 && !c.Cancelling {
		c.Undelivered = append(c.Undelivered, entry{N: inbox, Steer: true})
	} else {
		tn := s.newTurn(c, stretto.CauseMessage)
		tn.Inbox, tn.Output, tn.Trace, tn.Urgent = inbox, m.Output, m.Trace, m.Mode == stretto.Interrupt
		s.putHeader(c.key(kindHeader, tn.N), header)
		if tn.HasTools = len(m.Tools) > 0; tn.HasTools {
			s.putTools(c, tn, m.Tools)
		}
		if n = tn.N; r != nil {
			tn.Continuation, tn.ContinuationOf = r, n
		}
		at := len(c.Queued)
		for tn.Urgent && at > 0 && !s.turn(c, c.Queued[at-1]).Urgent {
			at--
		}
		c.Queued = slices.Insert(c.Queued, at, n)
	}
	c.Busy, c.Closing, c.LastMessage = true, false, s.now
	e := accepted(message)
	e.Turn, e.Mode = n, cmp.Or(m.Mode, stretto.Queue)
	s.emit(c, e)
	if m.Mode == stretto.Interrupt && c.Active != 0 {
		s.cancelTurn(c, c.Active)
	}
	idle := c.Active == 0
	if s.advance(c); idle && r == nil && !s.held(c) {
		s.notify(InboxTopic(c.Queue) + ":" + c.ID)
	}
	return protocol.TurnRef{Ref: c.Ref(s.Store), Turn: n}, nil
}

func accepted(m stretto.Message) stretto.Event {
	e := stretto.Event{Type: stretto.EventMessageAccepted, Message: m.ID, Sender: m.Sender, Text: m.Text()}
	for _, p := range m.Parts {
		if p.Type == stretto.PartMedia {
			e.Attachments++
		}
	}
	return e
}

// receive puts a message into the inbox, and returns its number there.
func (s *state) receive(c *Conversation, m stretto.Message) int {
	c.Inbox++
	s.put(c.key(kindInbox, c.Inbox), &m)
	return c.Inbox
}

// deliver moves inbox entries into the transcript: all of them, or only users' messages.
func (s *state) deliver(c *Conversation, reports bool) {
	c.Undelivered = slices.DeleteFunc(c.Undelivered, func(e entry) bool {
		if e.Task != 0 && !reports {
			return false
		}
		s.record(c, get[stretto.Message](s, c.key(kindInbox, e.N)))
		s.put(c.key(kindInbox, e.N), nil)
		return true
	})
}

// record appends a message to the transcript.
func (s *state) record(c *Conversation, m stretto.Message) {
	c.Messages, c.MessagesSeq, m.Turn = c.Messages+1, c.Seq, c.Active
	if m.Time.IsZero() {
		m.Time = s.now.time()
	}
	s.put(c.key(KindMessage, c.Messages), &m)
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
