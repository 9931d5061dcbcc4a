package engine

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

const maxTitle = 200

// SetTitle names a conversation. An empty title removes the name.
type SetTitle struct {
	protocol.Ref
	Title string
}

func (in SetTitle) apply(s *state, c *Conversation) (None, error) {
	s.putTitle(c, in.Title)
	return None{}, checkTitle(in.Title)
}

func checkTitle(title string) error {
	if !utf8.ValidString(title) || utf8.RuneCountInString(title) > maxTitle || strings.ContainsFunc(title, unicode.IsControl) {
		return Errorf(stretto.ErrInvalid, "a title is one line of at most %d characters", maxTitle)
	}
	return nil
}

func (s *state) putTitle(c *Conversation, title string) {
	if title == "" {
		s.put(c.key(KindTitle, 0), nil)
	} else {
		s.put(c.key(KindTitle, 0), &title)
	}
}

func (s *state) title(c *Conversation) string { return get[string](s, c.key(KindTitle, 0)) }
