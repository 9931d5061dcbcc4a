package engine

import "github.com/stretto/stretto/internal/protocol"

// A turn acts for the sender of the message that caused it, and has that message's
// header. A wake-up has the header of the work whose report woke it.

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
