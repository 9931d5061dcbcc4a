package engine

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/stretto/stretto"
)

var errLoad = errors.New("the store failed")

// memory is a store that keeps JSON, so that nothing is shared between commands.
type memory struct {
	values  map[Kind]map[Key][]byte
	now     time.Time
	lastKey int64
	// failAt, if positive, counts down to a load that fails.
	failAt int
}

func newMemory() *memory {
	return &memory{values: map[Kind]map[Key][]byte{}, now: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)}
}

func (m *memory) fails() error {
	if m.failAt--; m.failAt == 0 {
		return errLoad
	}
	return nil
}

func (*memory) Expect(...Key) {}

func (m *memory) Load(key Key, into any) (bool, error) {
	data, found := m.values[key.Kind][key]
	if found && key.Kind == KindPlace {
		found = stored[Place](m, key).Stage < PlaceStarting
	}
	if err := m.fails(); err != nil || !found || into == nil {
		return found, err
	}
	return true, json.Unmarshal(data, into)
}

func (m *memory) Tree(root int64) (ids []string, _ error) {
	for _, c := range m.conversations() {
		if c.Root == root {
			ids = append(ids, c.ID)
		}
	}
	return ids, m.fails()
}

func (m *memory) Slots(string, int64) ([]*Slot, error) {
	slots := every[Slot](m, KindSlot)
	slices.SortFunc(slots, func(a, b *Slot) int { return cmp.Compare(a.Ticket, b.Ticket) })
	return slots, m.fails()
}

func (m *memory) Spent([]Spending) error { return m.fails() }

func (m *memory) Notes(string, stretto.Scope) (notes []stretto.Note, _ error) {
	for _, n := range every[stretto.Note](m, KindNote) {
		notes = append(notes, *n)
	}
	return notes, m.fails()
}

func (m *memory) conversations() []*Conversation { return every[Conversation](m, KindConversation) }

func every[T any](m *memory, kind Kind) (all []*T) {
	keys := slices.SortedFunc(maps.Keys(m.values[kind]), func(a, b Key) int { return cmp.Or(cmp.Compare(a.Conv, b.Conv), cmp.Compare(a.Name, b.Name)) })
	for _, key := range keys {
		all = append(all, stored[T](m, key))
	}
	return all
}

func stored[T any](m *memory, key Key) *T {
	v := new(T)
	if err := json.Unmarshal(m.values[key.Kind][key], v); err != nil {
		panic(err)
	}
	return v
}

// numbers returns a conversation's values of a kind, from 1 to count.
func numbers[T any](m *memory, c *Conversation, kind Kind, count int) (all []*T) {
	for n := range count {
		all = append(all, stored[T](m, c.key(kind, n+1)))
	}
	return all
}

func (m *memory) set(key Key, v any) {
	if m.values[key.Kind] == nil {
		m.values[key.Kind] = map[Key][]byte{}
	}
	if delete(m.values[key.Kind], key); v != nil {
		m.values[key.Kind][key], _ = json.Marshal(v)
	}
}

func (m *memory) env() Env {
	return Env{Source: m, Store: "s", Now: m.now, NewKey: func() int64 { m.lastKey++; return m.lastKey }}
}

func apply[R any](m *memory, cmd Command[R]) (R, error) {
	result, changes, err := Apply(m.env(), cmd)
	for _, w := range changes.Writes {
		m.set(w.Key, w.Value)
	}
	if len(changes.Deleted) > 0 {
		for _, c := range m.conversations() {
			if slices.Contains(changes.Deleted, c.Key) {
				m.set(Key{Kind: KindConversation, Name: c.ID}, nil)
			}
		}
		for kind, values := range m.values {
			maps.DeleteFunc(values, func(key Key, _ []byte) bool { return kind != KindSlot && slices.Contains(changes.Deleted, key.Conv) })
		}
	}
	return result, err
}
