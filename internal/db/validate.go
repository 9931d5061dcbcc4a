package db

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

const (
	maxID         = 128
	maxMessageID  = 512
	maxParts      = 1000
	maxScopePairs = 32
	maxScopeValue = 512
)

// An id goes into URLs, workflow ids and visibility queries as it is.
var idPattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._:@-]{0,127}$`)

// MediaTypes are those that every vendor takes.
var MediaTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}

// CheckID reports whether a caller may use id to name what, such as a conversation.
func CheckID(what, id string) error {
	if idPattern.MatchString(id) {
		return nil
	}
	return Errorf(stretto.ErrInvalid, "bad %s id %q: use 1 to %d letters, digits and . _ : @ -, starting with a letter or digit",
		what, text.Clip(id, maxID), maxID)
}

// CheckScope reports whether a scope can be stored.
func CheckScope(scope stretto.Scope) error {
	if len(scope) > maxScopePairs {
		return Errorf(stretto.ErrInvalid, "a scope has at most %d pairs", maxScopePairs)
	}
	for name, value := range scope {
		if name == "" || len(name) > maxID || len(value) > maxScopeValue || !storable(name) || !storable(value) {
			return Errorf(stretto.ErrInvalid, "bad scope pair %q: a name is 1 to %d bytes of text and a value at most %d",
				text.Clip(name, maxID), maxID, maxScopeValue)
		}
	}
	return nil
}

func (m Send) validate() error {
	if err := CheckID("conversation", m.Conversation); err != nil {
		return err
	}
	switch {
	case len(m.ID) > maxMessageID || !storable(m.ID):
		return Errorf(stretto.ErrInvalid, "a message's id is text of at most %d bytes", maxMessageID)
	case len(m.Agent) > maxID || !storable(m.Agent):
		return Errorf(stretto.ErrInvalid, "bad agent name %q", text.Clip(m.Agent, maxID))
	case m.Mode != "" && m.Mode != stretto.Queue && m.Mode != stretto.Steer && m.Mode != stretto.Interrupt:
		return Errorf(stretto.ErrInvalid, "mode %q is not queue, steer or interrupt", text.Clip(string(m.Mode), maxID))
	case len(m.Parts) > maxParts:
		return Errorf(stretto.ErrTooLarge, "a message has at most %d parts", maxParts)
	}
	if err := schema.Check(m.Output); err != nil {
		return Errorf(stretto.ErrInvalid, "output: %v", err)
	}
	empty := true
	for i, p := range m.Parts {
		switch p.Type {
		case stretto.PartText:
			m.Parts[i] = stretto.Part{Type: p.Type, Text: p.Text}
			empty = empty && strings.TrimSpace(p.Text) == ""
		case stretto.PartMedia:
			if err := CheckMedia(p); err != nil {
				return err
			}
			m.Parts[i] = stretto.Part{Type: p.Type, MediaType: p.MediaType, Data: p.Data, Name: text.Head(p.Name, maxScopeValue)}
			empty = false
		default:
			return Errorf(stretto.ErrInvalid, "a message's parts are of type text or media, not %q", text.Clip(string(p.Type), maxID))
		}
	}
	if empty {
		return Errorf(stretto.ErrInvalid, "the message is empty; give it some text")
	}
	return CheckScope(m.Scope)
}

// CheckMedia reports whether a model can be sent the part.
func CheckMedia(p stretto.Part) error {
	if !slices.Contains(MediaTypes, p.MediaType) {
		return Errorf(stretto.ErrInvalid, "media type %q is not one of %s", text.Clip(p.MediaType, maxID), strings.Join(MediaTypes, ", "))
	}
	if len(p.Data) == 0 {
		return Errorf(stretto.ErrInvalid, "a media part has no data")
	}
	return nil
}

// Vet reports whether Accept would refuse a message for what it says, without storing it.
func (d *DB) Vet(ctx context.Context, m Send) error {
	if err := m.validate(); err != nil {
		return err
	}
	return d.read(ctx, func(t *tx) {
		t.checkAgent(t.catalog(m.Queue), m.Queue, m.Agent)
		if c := t.find(m.Conversation); c != nil {
			t.checkScope(c, m.Scope)
		}
	})
}

// checkAgent lets any name pass until a worker has announced its agents.
func (t *tx) checkAgent(catalog Catalog, queue, agent string) {
	if agent != "" && len(catalog.Agents) > 0 && catalog.Agents[agent] == nil {
		names := catalog.Names()
		t.refuse(stretto.ErrInvalid, "unknown agent %q; did you mean %q? Task queue %q has: %s",
			agent, text.Nearest(agent, names), queue, strings.Join(names, ", "))
	}
}

func (t *tx) checkScope(c *conversation, scope stretto.Scope) {
	if len(scope) > 0 {
		t.requireScope(c, scope)
	}
}

func (t *tx) requireScope(c *conversation, scope stretto.Scope) {
	if !maps.Equal(scope, c.Scope) {
		t.refuse(stretto.ErrConflict, "conversation %q has another scope, and a scope cannot change", c.ID)
	}
}
