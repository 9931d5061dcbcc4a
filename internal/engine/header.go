package engine

import (
	"maps"

	"github.com/stretto/stretto/internal/protocol"
)

// A turn acts for the sender of the message that caused it, and has that message's
// header, which names the sender. A wake-up has the header of the work whose report woke it.

// A header passes through workflow history.
const maxHeaderBytes = 64 << 10

func (s *state) header(c *Conversation, turn int) protocol.Header {
	return get[protocol.Header](s, c.key(kindHeader, turn))
}

func (s *state) putHeader(key Key, h protocol.Header) {
	if len(h) > 0 {
		s.put(key, &h)
	}
}

// wakingHeader is that of the first report that wakes the conversation.
func (s *state) wakingHeader(c *Conversation) protocol.Header {
	e := c.waking()
	if tk := s.task(c, e.Task); tk.Agent == "" {
		return s.header(c, tk.Turn)
	}
	return get[protocol.Header](s, c.key(kindReportHeader, e.N))
}

// header is the message's, with its sender.
func (m Accept) header() protocol.Header {
	if m.Sender == "" {
		return m.Header
	}
	h := protocol.Header{}
	maps.Copy(h, m.Header)
	h[protocol.SenderField] = []byte(m.Sender)
	return h
}

// GetSender reads whom the conversation's latest turn acted for.
type GetSender struct{ protocol.Ref }

func (GetSender) read(s *state, c *Conversation) string { return s.header(c, c.Turns).Sender() }
