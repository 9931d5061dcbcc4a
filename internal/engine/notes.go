package engine

import (
	"slices"
	"strconv"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Reflect applies a reflection on the messages after After, unless another has
// been applied since or a rewind has cut them. Past Limit, the oldest notes go.
type Reflect struct {
	protocol.Reflection
	After       int
	Rewinds     int // the conversation's, when the messages were read
	Agent       string
	Aliases     []string // under which it may have older notes
	Add, Remove []string // texts, and ids
	Limit       int
}

func (in Reflect) apply(s *state, c *Conversation) (None, error) {
	if c.Reflected != in.After || c.Rewinds != in.Rewinds || in.Messages > c.Messages {
		return None{}, ErrSuperseded
	}
	c.Reflected = in.Messages
	var before []stretto.Note
	for _, name := range append(slices.Clone(in.Aliases), in.Agent) {
		found, err := s.Notes(name, c.Scope)
		s.fail(err)
		before = append(before, found...)
	}
	notes := slices.DeleteFunc(slices.Clone(before), func(n stretto.Note) bool { return slices.Contains(in.Remove, n.ID) })
	for _, text := range in.Add {
		if !slices.ContainsFunc(notes, func(n stretto.Note) bool { return n.Text == text }) {
			note := stretto.Note{ID: strconv.FormatInt(s.NewKey(), 36), Agent: in.Agent, Scope: c.Scope, Text: text, Conversation: c.ID, Created: s.now.time()}
			notes, before = append(notes, note), append(before, note)
			s.put(Key{Kind: KindNote, Conv: c.Key, Name: note.ID}, &note)
		}
	}
	notes = notes[max(0, len(notes)-in.Limit):]
	for _, old := range before {
		if !slices.ContainsFunc(notes, func(n stretto.Note) bool { return n.ID == old.ID }) {
			s.put(Key{Kind: KindNote, Conv: c.Key, Name: old.ID}, nil)
		}
	}
	return None{}, nil
}
