package chat

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

const (
	readAhead  = 64
	flushBytes = 32 << 10
	// Calls that start together ask within moments of each other, and are put to the client together.
	gather = 20 * time.Millisecond
)

// Stream is a response of server-sent events.
type Stream struct {
	// Push writes and flushes, and reports whether the client took it all.
	Push      func([]byte) bool
	KeepAlive time.Duration

	buffer bytes.Buffer
	lost   bool
}

// Send adds an event whose data is v as JSON.
func (s *Stream) Send(v any) { s.Data(Encode(v)) }

// Data adds an event whose data is one line.
func (s *Stream) Data(line []byte) {
	s.buffer.WriteString("data: ")
	s.buffer.Write(line)
	if s.buffer.WriteString("\n\n"); s.buffer.Len() >= flushBytes {
		s.Flush()
	}
}

// Flush sends what has been added.
func (s *Stream) Flush() {
	s.lost = s.lost || s.buffer.Len() > 0 && !s.Push(s.buffer.Bytes())
	s.buffer.Reset()
}

// Encode is v as one line of JSON. All that a protocol writes is plain data or checked JSON, so it cannot fail.
func Encode(v any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false) // or a page of markup would grow sixfold
	_ = encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
}

func (s *Session) newView() *View { return &View{calls: map[string]*Call{}, more: &s.reader} }

// fold reads the log as far as conv has seen it.
func (s *Session) fold(conv stretto.Conversation) (*View, error) {
	v := s.newView()
	if conv.Seq == 0 { // an import of nothing
		return v, nil
	}
	for e, err := range s.agents.Events(s.ctx, s.id, 0) {
		if err != nil {
			return nil, err
		}
		if v.apply(s.sees(e)); e.Seq >= conv.Seq {
			break
		}
	}
	return v, nil
}

// History returns the whole conversation as it is now.
func (s *Session) History() (*View, error) {
	conv, err := s.agents.Conversation(s.ctx, s.id)
	if err != nil {
		return nil, err
	}
	v, err := s.fold(conv)
	if err != nil {
		return nil, err
	}
	s.whole = true
	s.complete(v, nil)
	return v, s.err
}

// Follow writes a turn's reply, until it is over or waits for the client. For turn
// zero it writes the current reply and those queued behind it. If whole, the
// writer is given a view of the conversation from its start. After an error, the writer has not ended.
func (s *Session) Follow(ctx context.Context, turn int, whole bool, w Writer, out *Stream) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f := follower{Session: s, View: s.newView(), stream: out, onward: turn == 0}
	f.ctx, f.out, f.whole = ctx, w, whole
	conv, err := s.agents.Conversation(ctx, s.id)
	if err != nil {
		return err
	}
	var start int64
	if turn != 0 {
		if start, err = s.locate(turn); err != nil {
			return err
		}
	}
	if !whole {
		f.seq = start
	}
	f.events = pump(ctx, s.agents.Events(ctx, s.id, f.seq))
	if err := f.open(conv, turn, start); err != nil {
		return err
	}
	return f.run()
}

// locate returns where in the log a turn's events begin.
func (s *Session) locate(turn int) (int64, error) {
	handle, err := s.agents.Turn(s.ctx, s.id, turn)
	if err != nil {
		return 0, err
	}
	state, err := handle.State(s.ctx)
	if err == nil && state.Rewound {
		err = errNoReply(turn)
	}
	return state.Seq, err
}

func errNoReply(turn int) error {
	return engine.Errorf(stretto.ErrConflict, "turn %d is not a reply that the conversation has; load it again", turn)
}

type arrival struct {
	event stretto.Event
	err   error
}

func pump(ctx context.Context, events iter.Seq2[stretto.Event, error]) <-chan arrival {
	arrivals := make(chan arrival, readAhead)
	go func() {
		defer close(arrivals)
		for e, err := range events {
			select {
			case arrivals <- arrival{e, err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return arrivals
}

type follower struct {
	*Session
	*View
	events <-chan arrival
	stream *Stream
	// next is whether the shown reply, which has yet to begin, is known to wait for no other.
	next   bool
	onward bool // past the end of a reply, to the next
}

func (f *follower) take(a arrival, ok bool) {
	switch {
	case !ok:
		f.err = f.ctx.Err() // nothing else ends the events without a word
	case a.err != nil:
		f.err = a.err
	default:
		f.apply(f.sees(a.event))
	}
}

func (f *follower) catchUp(seq int64) {
	for f.seq < seq && f.err == nil {
		a, ok := <-f.events
		f.take(a, ok)
	}
}

// open folds what has happened so far, and shows the client the result in place of each event.
func (f *follower) open(conv stretto.Conversation, turn int, start int64) error {
	// The reply is found as soon as it appears, since one that leaves the queue also leaves the view.
	var target *Reply
	for seq := start + 1; turn != 0 && target == nil && seq <= conv.Seq && f.err == nil; seq++ {
		f.catchUp(seq)
		_, target = f.find(turn)
	}
	if f.catchUp(conv.Seq); conv.State == stretto.ConversationSettled {
		f.settle()
	}
	switch {
	case f.err != nil:
		return f.err
	case turn == 0 && len(f.Replies) == 0 && !f.whole:
		return engine.Errorf(stretto.ErrNotFound, "conversation %q has no reply", f.id)
	case turn == 0 && len(f.Replies) == 0:
		target = &Reply{over: true}
	case turn == 0:
		target = f.Replies[max(f.begun-1, 0)]
	case target == nil:
		return errNoReply(turn)
	}
	if turn == 0 && target.over && f.whole && !f.answered {
		target.Ending = stretto.Event{} // to load a conversation does not fail because its last turn did
	}
	f.asking = f.asking || len(conv.Approvals)+len(conv.Results) > 0
	f.show(target)
	return f.err
}

func (f *follower) run() error {
	keepAlive := time.NewTicker(f.stream.KeepAlive)
	defer keepAlive.Stop()
	var gathered <-chan time.Time
	for f.err == nil && !f.stream.lost {
		if f.shown.over {
			i, _ := f.find(f.shown.Turn)
			if !f.onward || i < 0 || i+1 == len(f.Replies) {
				f.out.End(nil)
				break
			}
			f.show(f.Replies[i+1])
			continue
		}
		if gathered == nil && f.mayAsk() {
			gathered = time.After(gather)
		}
		if len(f.events) == 0 {
			f.stream.Flush()
		}
		select {
		case a, ok := <-f.events:
			f.take(a, ok)
		case <-keepAlive.C:
			f.stream.buffer.WriteString(": keep-alive\n\n")
		case <-gathered:
			gathered = nil
			if asks := f.asks(); len(asks) > 0 && f.err == nil {
				f.out.End(asks)
				return nil
			}
		}
	}
	return f.err
}

// mayAsk is also true for a reply in the queue, since the turn in front of it may wait for this client.
func (f *follower) mayAsk() bool {
	if f.shown != f.current() {
		return f.asking && !f.shown.over && !f.next
	}
	return f.asking && !f.shown.over && f.stalled()
}

// asks returns what the client must answer for the reply to go on. Only the store knows all that
// still waits: a subagent's result, for one, leaves no event in this log.
func (f *follower) asks() []Ask {
	conv, err := f.agents.Conversation(f.ctx, f.id)
	if err != nil {
		f.err = err
		return nil
	}
	f.next = conv.Turn == f.shown.Turn
	if f.catchUp(conv.Seq); !f.mayAsk() {
		return nil
	}
	f.asking = false
	return f.theirs(pending(conv))
}
