package wire

import (
	"strings"

	"github.com/stretto/stretto"
)

const (
	openTag, closeTag = "<think>", "</think>"
	space             = " \t\r\n"
	maxLeadingSpace   = 64
)

type tagState int

const (
	beforeTag tagState = iota
	inTag
	afterTag // in the white space that parts the reasoning from the answer
	pastTag
)

// thinkTag is the reasoning that a server without a parser for it leaves at
// the very start of the text. A tag anywhere else is text.
type thinkTag struct {
	state tagState
	held  string // what may yet turn out to be a tag
	slot  Slot
}

// untag takes a piece of the reply's text, and returns what of it is the answer's.
func (r *Reply) untag(s string) string {
	t := &r.tag
	s, t.held = t.held+s, ""
	if t.state == beforeTag {
		start := strings.TrimLeft(s, space)
		switch rest, opens := strings.CutPrefix(start, openTag); {
		case opens:
			s, t.state = rest, inTag
		case strings.HasPrefix(openTag, start) && len(s) < maxLeadingSpace:
			s, t.held = "", s
		default:
			t.state = pastTag
		}
	}
	if t.state == inTag {
		thought, rest, closes := strings.Cut(s, closeTag)
		if at := strings.LastIndexByte(s, '<'); closes {
			t.state = afterTag
		} else if at >= 0 && strings.HasPrefix(closeTag, s[at:]) {
			thought, t.held = s[:at], s[at:]
		}
		if s = rest; !t.slot.Taken() {
			thought = strings.TrimLeft(thought, space)
		}
		r.write(&t.slot, stretto.PartReasoning, thought)
	}
	if t.state == afterTag {
		if s = strings.TrimLeft(s, space); s != "" {
			t.state = pastTag
		}
	}
	return s
}

// release gives up waiting for a tag, because something else has come. What
// was held as text goes to the given part.
func (r *Reply) release(text *Slot) {
	t := &r.tag
	held := t.held
	t.held = ""
	switch t.state {
	case beforeTag:
		t.state = pastTag
		r.write(text, stretto.PartText, held)
	case inTag:
		r.write(&t.slot, stretto.PartReasoning, held)
	case afterTag, pastTag:
	}
}
