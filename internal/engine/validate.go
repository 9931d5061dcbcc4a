package engine

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

const (
	maxID         = 128
	maxMessageID  = 512
	maxTools      = 128
	maxToolBytes  = 1 << 20
	maxParts      = 1000
	maxScopePairs = 32
	maxScopeValue = 512
)

// An id goes into URLs, workflow ids and visibility queries as it is.
var idPattern = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._:@-]{0,127}$`)

// mediaTypes are those that every vendor takes.
var mediaTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"}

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
		if name == "" || len(name) > maxID || len(value) > maxScopeValue || !Storable(name) || !Storable(value) {
			return Errorf(stretto.ErrInvalid, "bad scope pair %q: a name is 1 to %d bytes of text and a value at most %d",
				text.Clip(name, maxID), maxID, maxScopeValue)
		}
	}
	return nil
}

// Storable reports whether every database takes s as text.
func Storable(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// Vet refuses a message that [Accept] would refuse for what it says, and stores nothing.
// Its result is the conversation, or the zero value if there is none yet.
type Vet Accept

func (in Vet) apply(s *state, c *Conversation) (found Conversation, _ error) {
	if c != nil {
		found = *c
	}
	_, err := Accept(in).check()
	if err == nil {
		err = s.catalog(in.Queue).checkSize(cmp.Or(in.Agent, found.Agent), in.Parts)
	}
	if err == nil {
		err = Accept(in).checkAgent(s.catalog(in.Queue), in.Queue, found.Agent)
	}
	if err == nil && c != nil && len(in.Scope) > 0 {
		err = requireScope(c, in.Scope)
	}
	return found, err
}

func (Vet) takesNewIDs()    {}
func (Accept) takesNewIDs() {}

// check returns the message's parts with only the fields that a user may set.
func (m Accept) check() (parts []stretto.Part, _ error) {
	if err := cmp.Or(CheckID("conversation", m.Conversation), checkAgentName(m.Agent), checkTools(m.Tools)); err != nil {
		return nil, err
	}
	switch {
	case len(m.ID) > maxMessageID || !Storable(m.ID):
		return nil, Errorf(stretto.ErrInvalid, "a message's id is text of at most %d bytes", maxMessageID)
	case len(m.Sender) > maxScopeValue || !Storable(m.Sender) || strings.ContainsFunc(m.Sender, unicode.IsControl):
		return nil, Errorf(stretto.ErrInvalid, "a sender is one line of at most %d bytes", maxScopeValue)
	case m.Mode != "" && m.Mode != stretto.Queue && m.Mode != stretto.Steer && m.Mode != stretto.Interrupt:
		return nil, Errorf(stretto.ErrInvalid, "mode %q is not queue, steer or interrupt", text.Clip(string(m.Mode), maxID))
	case len(m.Parts) > maxParts:
		return nil, Errorf(stretto.ErrTooLarge, "a message has at most %d parts", maxParts)
	}
	header := 0
	for name, value := range m.Header {
		header += len(name) + len(value)
	}
	if header > maxHeaderBytes {
		return nil, Errorf(stretto.ErrTooLarge, "the sender's propagated context has %d bytes; the limit is %d", header, maxHeaderBytes)
	}
	if err := schema.Check(m.Output); err != nil {
		return nil, Errorf(stretto.ErrInvalid, "output: %v", err)
	}
	empty := true
	for _, p := range m.Parts {
		switch p.Type {
		case stretto.PartText:
			parts = append(parts, stretto.Part{Type: p.Type, Text: p.Text})
			empty = empty && strings.TrimSpace(p.Text) == ""
		case stretto.PartMedia:
			if err := CheckMedia(p); err != nil {
				return nil, err
			}
			parts = append(parts, stretto.Part{Type: p.Type, MediaType: p.MediaType, Data: p.Data, Name: text.Head(p.Name, maxScopeValue)})
			empty = false
		default:
			return nil, Errorf(stretto.ErrInvalid, "a message's parts are of type text or media, not %q", text.Clip(string(p.Type), maxID))
		}
	}
	if empty {
		return nil, Errorf(stretto.ErrInvalid, "the message is empty; give it some text")
	}
	return parts, CheckScope(m.Scope)
}

func checkAgentName(name string) error {
	if len(name) > maxID || !Storable(name) {
		return Errorf(stretto.ErrInvalid, "bad agent name %q", text.Clip(name, maxID))
	}
	return nil
}

// checkAgent passes a message that leaves a conversation with the agent that it has.
func (m Accept) checkAgent(catalog Catalog, queue, current string) error {
	if m.Agent == "" && current != "" {
		return nil
	}
	return catalog.checkAgent(queue, m.Agent, m.Inside)
}

func checkTools(tools []stretto.ToolSpec) error {
	size := 0
	for _, t := range tools {
		if size += len(t.Description) + len(t.Schema); size > maxToolBytes || len(tools) > maxTools {
			return Errorf(stretto.ErrTooLarge, "a message brings at most %d tools, of %d bytes in all", maxTools, maxToolBytes)
		}
		if err := (stretto.Tool{Name: t.Name, Description: t.Description, Schema: t.Schema, External: true}).Validate(); err != nil {
			return Errorf(stretto.ErrInvalid, "%v", err)
		}
	}
	return nil
}

// CheckMedia reports whether a model can be sent the part.
func CheckMedia(p stretto.Part) error {
	if !slices.Contains(mediaTypes, p.MediaType) {
		return Errorf(stretto.ErrInvalid, "media type %q is not one of %s", text.Clip(p.MediaType, maxID), strings.Join(mediaTypes, ", "))
	}
	if len(p.Data) == 0 {
		return Errorf(stretto.ErrInvalid, "a media part has no data")
	}
	return nil
}
