package db

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

// open returns the conversation that ref names, or refuses.
func (t *tx) open(ref protocol.Ref) *conversation {
	t.must(t.Owns(ref.Store))
	c := t.find(ref.Conversation)
	if c == nil || ref.Key != 0 && ref.Key != c.Key {
		t.refuse(stretto.ErrNotFound, "there is no conversation %q", text.Clip(ref.Conversation, maxID))
	}
	return c
}

// Owns reports whether a workflow that carries this store id belongs here.
func (s *shared) Owns(store string) error {
	if store == s.id {
		return nil
	}
	return Errorf(ErrWrongStore, "this workflow belongs to store %s, but this worker has store %s; "+
		"give clients and workers of one task queue the same store (several hosts need PostgreSQL)", store, s.id)
}

func (t *tx) find(id string) *conversation {
	for _, c := range t.conversations {
		if c.ID == id {
			return c
		}
	}
	var data []byte
	if !storable(id) || !t.row(`SELECT data FROM stretto_conversations WHERE id = ?`, args{id}, &data) {
		return nil
	}
	c := &conversation{}
	c.stored = t.plain(data, c)
	c.storedState = c.state()
	t.checkClearance(c)
	t.conversations = append(t.conversations, c)
	return c
}

// storable reports whether both databases take s as text.
func storable(s string) bool { return utf8.ValidString(s) && !bytes.ContainsRune([]byte(s), 0) }

func (t *tx) plain(data []byte, v any) []byte {
	plain, err := t.decode(data)
	t.must(err)
	t.must(json.Unmarshal(plain, v))
	return plain
}

// parent returns a subagent's parent and its task there, or nil for a root.
func (t *tx) parent(c *conversation) (*conversation, int) {
	id, n := protocol.Parent(c.ID)
	if n == 0 {
		return nil, 0
	}
	return t.open(protocol.Ref{Store: t.id, Conversation: id}), n
}

func (t *tx) child(c *conversation, task int) *conversation {
	return t.open(protocol.Ref{Store: t.id, Conversation: protocol.Child(c.ID, task)})
}

// lineage is c and its ancestors, nearest first.
func (t *tx) lineage(c *conversation) (all []*conversation) {
	for ; c != nil; c, _ = t.parent(c) {
		all = append(all, c)
	}
	return all
}

func (t *tx) ref(c *conversation) protocol.Ref {
	return protocol.Ref{Store: t.id, Conversation: c.ID, Key: c.Key}
}

type recordKey struct {
	table string
	conv  *conversation
	n     int
}

type record struct {
	value  any
	stored []byte
}

func (t *tx) track(key recordKey, value any, stored []byte) {
	if t.records == nil {
		t.records = map[recordKey]*record{}
	}
	t.records[key] = &record{value, stored}
}

// load returns count records of a table, from number first.
func load[T any](t *tx, table string, c *conversation, first, count int) []*T {
	all := make([]*T, count)
	for i := range all {
		key := recordKey{table, c, first + i}
		if t.records[key] == nil {
			var (
				n    int
				data []byte
			)
			t.rows(`SELECT n, data FROM `+table+` WHERE conv = ? AND n >= ? AND n < ?`, args{c.Key, key.n, first + count}, func() {
				if key := (recordKey{table, c, n}); t.records[key] == nil {
					v := new(T)
					t.track(key, v, t.plain(data, v))
				}
			}, &n, &data)
		}
		if t.records[key] == nil {
			t.refuse(stretto.ErrNotFound, "conversation %q has no row %d in %s", c.ID, key.n, table)
		}
		all[i] = t.records[key].value.(*T)
	}
	return all
}

const (
	turnsTable = "stretto_turns"
	callsTable = "stretto_calls"
	tasksTable = "stretto_tasks"
)

func (t *tx) turn(c *conversation, n int) *turn {
	if n < 1 || n > c.Turns {
		t.refuse(stretto.ErrNotFound, "conversation %q has no turn %d", c.ID, n)
	}
	return load[turn](t, turnsTable, c, n, 1)[0]
}

func (t *tx) call(c *conversation, n int) *call { return load[call](t, callsTable, c, n, 1)[0] }
func (t *tx) task(c *conversation, n int) *task { return load[task](t, tasksTable, c, n, 1)[0] }

func (t *tx) stepCalls(c *conversation) []*call {
	return load[call](t, callsTable, c, c.Step.First, c.Step.Calls)
}

// namedCall and namedTask follow a path that came from outside.
func (t *tx) namedCall(c *conversation, path string) (*conversation, *call) {
	id, last := protocol.Resolve(c.ID, path)
	owner, n := t.find(id), protocol.Number("c", last)
	if owner == nil || n == 0 || n > owner.Calls {
		t.refuse(stretto.ErrNotFound, "conversation %q has no call %q", c.ID, text.Clip(path, maxID))
	}
	return owner, t.call(owner, n)
}

func (t *tx) namedTask(c *conversation, path string) (*conversation, *task) {
	id, last := protocol.Resolve(c.ID, path)
	owner, n := t.find(id), protocol.Number("t", last)
	if owner == nil || n == 0 || n > owner.Tasks {
		t.refuse(stretto.ErrNotFound, "this conversation has no task %q", text.Clip(path, maxID))
	}
	return owner, t.task(owner, n)
}

func (t *tx) content(c *conversation, kind contentKind, n int, v any) bool {
	return t.value(v, `SELECT data FROM stretto_contents WHERE conv = ? AND kind = ? AND n = ?`, c.Key, string(kind), n)
}

func (t *tx) putContent(c *conversation, kind contentKind, n int, data []byte) {
	t.exec(`INSERT INTO stretto_contents (conv, kind, n, data) VALUES (?, ?, ?, ?)
		ON CONFLICT (conv, kind, n) DO UPDATE SET data = excluded.data`, c.Key, string(kind), n, data)
}

func (t *tx) dropContent(c *conversation, kind contentKind, n int) {
	t.exec(`DELETE FROM stretto_contents WHERE conv = ? AND kind = ? AND n = ?`, c.Key, string(kind), n)
}

// flush writes back what has changed.
func (t *tx) flush() {
	for key, r := range t.records {
		if data := t.changed(r.value, r.stored); data != nil && !key.conv.deleted {
			t.exec(`INSERT INTO `+key.table+` (conv, n, data) VALUES (?, ?, ?)
				ON CONFLICT (conv, n) DO UPDATE SET data = excluded.data`, key.conv.Key, key.n, data)
		}
	}
	for _, c := range t.conversations {
		t.flushConversation(c)
	}
	if len(t.topics) > 0 {
		t.check(t.sql.Notify(t.topics))
	}
}

func (t *tx) flushConversation(c *conversation) {
	if c.deleted {
		return
	}
	if slices.Contains(t.topics, eventsTopic(c.Key)) {
		c.Updated = t.now
	}
	data, state := t.changed(c, c.stored), c.state()
	switch {
	case data == nil:
	case c.stored == nil:
		t.exec(`INSERT INTO stretto_conversations (conv, id, root, queue, state, updated, data) VALUES (?, ?, ?, ?, ?, ?, ?)`,
			c.Key, c.ID, c.Root, c.Queue, string(state), int64(t.now), data)
	case state == c.storedState: // the usual case, which touches no index
		t.exec(`UPDATE stretto_conversations SET updated = ?, data = ? WHERE conv = ?`, int64(c.Updated), data, c.Key)
	default:
		t.exec(`UPDATE stretto_conversations SET state = ?, updated = ?, data = ? WHERE conv = ?`,
			string(state), int64(c.Updated), data, c.Key)
	}
}

// changed returns v ready to store, or nil if it is as it was.
func (t *tx) changed(v any, stored []byte) []byte {
	plain, err := schema.Marshal(v)
	t.must(err)
	if bytes.Equal(plain, stored) {
		return nil
	}
	data, err := t.encode(plain)
	t.must(err)
	return data
}

func (c *conversation) isSubagent() bool { return c.Root != c.Key }

func (c *conversation) state() stretto.ConversationState {
	switch {
	case len(c.Asks) > 0:
		return stretto.ConversationWaiting
	case c.Active != 0 && c.Begun:
		return stretto.ConversationRunning
	case c.Active != 0:
		return stretto.ConversationQueued
	case len(c.Live) > 0:
		return stretto.ConversationBackground
	}
	return stretto.ConversationSettled
}

func without[T comparable](list []T, v T) []T {
	return slices.DeleteFunc(list, func(x T) bool { return x == v })
}
