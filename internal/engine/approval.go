package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
)

const (
	kindSchema     Kind = "schema"     // that an edit must match, by call, while it waits
	kindEdit       Kind = "edit"       // approverEdit, by call
	kindRemembered Kind = "remembered" // remembered, of a root
)

type approverEdit struct {
	Original json.RawMessage `json:"original"`
	Reason   string          `json:"reason,omitempty"`
}

// remembered are the tools that a tree no longer asks about. A rewind forgets them.
type remembered struct {
	Tools   []string `json:"tools"`
	Rewinds int      `json:"rewinds,omitempty"`
}

func (s *state) remembered(c *Conversation) (Key, remembered) {
	root := s.conversation(protocol.Root(c.ID))
	key := root.key(kindRemembered, 0)
	if r := get[remembered](s, key); r.Rewinds == root.Rewinds {
		return key, r
	}
	return key, remembered{Rewinds: root.Rewinds}
}

func (s *state) remembers(c *Conversation, tool string) bool {
	_, r := s.remembered(c)
	return slices.Contains(r.Tools, tool)
}

// Decide records the one decision on an approval.
type Decide struct {
	protocol.Ref
	Path       string
	Approve    bool
	By, Reason string
	Arguments  json.RawMessage // to run with, if not those that were asked for
	Remember   bool
}

func (in Decide) apply(s *state, root *Conversation) (None, error) {
	if !in.Approve && (in.Arguments != nil || in.Remember) {
		return None{}, Errorf(stretto.ErrInvalid, "a denial takes neither arguments nor remember")
	}
	c, k, err := s.pendingCall(root, in.Path, protocol.WaitApproval)
	if err == nil && in.Arguments != nil {
		in.Arguments, err = s.checkEdit(c, k, in.Arguments)
	}
	if err == nil {
		s.decide(c, k, in)
		s.wakeTurn(c, k)
	}
	return None{}, err
}

// checkEdit returns the edited arguments, or nil if they change nothing.
func (s *state) checkEdit(c *Conversation, k *call, edited json.RawMessage) (json.RawMessage, error) {
	if limit := s.catalog(c.Queue).Limits.MaxArgumentBytes; len(edited) > limit {
		return nil, Errorf(stretto.ErrTooLarge, "the edited arguments are larger than max_argument_bytes (%d)", limit)
	}
	var compact bytes.Buffer
	if json.Compact(&compact, edited) != nil || compact.Bytes()[0] != '{' || !Storable(compact.String()) {
		return nil, Errorf(stretto.ErrInvalid, "the edited arguments are not a JSON object")
	}
	against := find[json.RawMessage](s, c.key(kindSchema, k.Policy.N))
	if against != nil {
		if err := schema.CheckArguments(*against, compact.Bytes()); err != nil {
			return nil, Errorf(stretto.ErrInvalid, "the edited arguments do not fit tool %s: %v", k.Tool, err)
		}
	}
	switch {
	case sameJSON(edited, s.arguments(c, k)):
		return nil, nil
	case against == nil:
		return nil, Errorf(stretto.ErrConflict, "this approval was asked for while an earlier release was running, and cannot be edited; approve or deny it as it is")
	}
	return compact.Bytes(), nil
}

func (s *state) decide(c *Conversation, k *call, d Decide) {
	k.Decided = true
	e := k.event(stretto.EventApprovalDecided)
	e.Approved, e.By, e.Reason, e.Remember = &d.Approve, d.By, d.Reason, d.Remember
	if d.Arguments != nil {
		e.Arguments, e.Original = d.Arguments, s.arguments(c, k)
		s.put(c.key(kindEdit, k.Policy.N), &approverEdit{e.Original, d.Reason})
		s.amend(c, k, d.Arguments)
		k.Edited, k.Recheck = true, true
	}
	if d.Remember {
		key, r := s.remembered(c)
		r.Tools = append(without(r.Tools, k.Tool), k.Tool)
		s.put(key, &r)
	}
	s.surface(c, e)
	if d.Approve {
		s.moveCall(c, k, Prepared)
	} else {
		s.finishCall(c, k, Result{Result: prompts.Denied(cmp.Or(d.Reason, prompts.ApprovalRefused))})
	}
}

// editNotice tells the model what an approver changed. It names nothing else,
// since a hook may have added what the model is not to see.
func (s *state) editNotice(c *Conversation, k *call) string {
	if !k.Edited {
		return ""
	}
	var before, after map[string]json.RawMessage
	record := get[approverEdit](s, c.key(kindEdit, k.Policy.N))
	_, _ = json.Unmarshal(record.Original, &before), json.Unmarshal(s.arguments(c, k), &after) // both have been checked
	removed := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool { return after[name] != nil })
	maps.DeleteFunc(after, func(name string, value json.RawMessage) bool { return sameJSON(value, before[name]) })
	return prompts.Edited(after, removed, record.Reason)
}

// sameJSON ignores layout and the order of keys.
func sameJSON(a, b json.RawMessage) bool {
	x, errX := schema.Decode(a)
	y, errY := schema.Decode(b)
	a, _ = schema.Marshal(x) // they came from JSON
	b, _ = schema.Marshal(y)
	return errX == nil && errY == nil && bytes.Equal(a, b)
}
