package sqlstore

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// packBulk encodes a value that may be large before the lock is taken.
func (u *unit) packBulk(cmd any) (err error) {
	if bulky, ok := engine.Inner(cmd).(interface{ Bulk() engine.Write }); ok {
		w := bulky.Bulk()
		u.bulk = map[engine.Key][]byte{}
		u.bulk[w.Key], err = u.pack(w.Value)
	}
	return err
}

func (u *unit) save(changes engine.Changes) error {
	for _, w := range changes.Writes {
		if err := u.saveOne(w); err != nil {
			return err
		}
	}
	u.markForFolding(changes)
	u.indexApprovals(changes)
	u.markForFollowers(changes)
	u.keepCharges(changes.Deleted)
	for _, conv := range changes.Deleted {
		u.tx.Allow(slow)
		for _, table := range conversationTables {
			u.tx.Exec(`DELETE FROM `+table+` WHERE conv = ?`, conv)
		}
	}
	for i := range changes.Outbox {
		e := &changes.Outbox[i]
		data, err := u.pack(e)
		if e.ID = newKey(); err != nil {
			return err
		}
		u.tx.Exec(`INSERT INTO stretto_outbox (n, queue, at, data) VALUES (?, ?, ?, ?)`, e.ID, e.Queue, u.now.UnixMilli(), data)
	}
	u.tx.Notify(changes.Topics)
	return nil
}

func (u *unit) saveOne(w engine.Write) error {
	k := w.Key
	if u.saveSlot(w) || u.savePlace(w) || u.saveCharge(w) {
		return u.err
	}
	if w.Value == nil {
		u.remove(k)
		return nil
	}

	before := cmp.Or(u.rows[k], &row{})
	data, err := u.changed(w, before.record)
	if data == nil || err != nil {
		return err
	}
	switch v := w.Value.(type) {
	case *engine.Conversation:
		u.saveConversation(v, data, before)
	case *stretto.Note:
		u.tx.Exec(`INSERT INTO stretto_notes (n, conv, agent, scope, data) VALUES (?, ?, ?, ?, ?)`, noteNumber(v.ID), k.Conv, v.Agent, scopeKey(v.Scope), data)
	case *engine.Receipt:
		u.tx.Exec(`INSERT INTO stretto_receipts (conv, id, data) VALUES (?, ?, ?) ON CONFLICT (conv, id) DO UPDATE SET data = excluded.data`, k.Conv, k.Name, data)
	default:
		switch table := numbered[k.Kind]; {
		case slices.Contains([]engine.Kind{engine.KindEvent, engine.KindMessage}, k.Kind): // never rewritten
			u.tx.Exec(`INSERT INTO `+table+` (conv, n, data) VALUES (?, ?, ?)`, k.Conv, k.N, data)
		case table != "":
			u.tx.Exec(`INSERT INTO `+table+` (conv, n, data) VALUES (?, ?, ?) ON CONFLICT (conv, n) DO UPDATE SET data = excluded.data`, k.Conv, k.N, data)
		default:
			u.tx.Exec(`INSERT INTO stretto_contents (conv, kind, n, data) VALUES (?, ?, ?, ?)
				ON CONFLICT (conv, kind, n) DO UPDATE SET data = excluded.data`, k.Conv, string(k.Kind), k.N, data)
		}
	}
	return nil
}

// changed returns a value ready to store, or nil if it is as it was.
func (u *unit) changed(w engine.Write, before record) ([]byte, error) {
	if data := u.bulk[w.Key]; data != nil {
		return data, nil
	}
	plain, err := before.rewrite(w.Value)
	if err != nil || bytes.Equal(plain, before.stored) {
		return nil, err
	}
	return u.encode(plain)
}

func (u *unit) remove(k engine.Key) {
	switch k.Kind {
	case engine.KindMessage:
		u.tx.Exec(`DELETE FROM stretto_messages WHERE conv = ? AND n = ?`, k.Conv, k.N)
	case engine.KindNote:
		u.tx.Exec(`DELETE FROM stretto_notes WHERE n = ?`, noteNumber(k.Name))
	default:
		u.tx.Exec(`DELETE FROM stretto_contents WHERE conv = ? AND kind = ? AND n = ?`, k.Conv, string(k.Kind), k.N)
	}
}

// columns are those of a conversation that change and are indexed. So that a
// token need not touch an index, updated may lag within its second; touched is
// exact. The first release writes updated alone, so backlog is true of a row
// unless updated is past touched.
type columns struct {
	queue, state string
	second       int64
}

func columnsOf(c *engine.Conversation) columns {
	return columns{c.Queue, string(c.State()), int64(c.Updated) / 1000}
}

func (u *unit) saveConversation(c *engine.Conversation, data []byte, before *row) {
	switch now := columnsOf(c); {
	case before.data == nil:
		u.tx.Exec(`INSERT INTO stretto_conversations (conv, id, root, queue, state, updated, touched, backlog, data) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			c.Key, c.ID, c.Root, now.queue, now.state, u.now.UnixMilli(), u.now.UnixMilli(), c.Backlog(), data)
		for name, value := range c.Scope {
			if c.Key == c.Root {
				u.tx.Exec(`INSERT INTO stretto_scopes (conv, name, value) VALUES (?, ?, ?)`, c.Key, name, value)
			}
		}
	case now == before.columns: // the usual case, which touches no index
		u.tx.Exec(`UPDATE stretto_conversations SET touched = ?, backlog = ?, data = ? WHERE conv = ?`, int64(c.Updated), c.Backlog(), data, c.Key)
	default:
		u.tx.Exec(`UPDATE stretto_conversations SET queue = ?, state = ?, updated = ?, `+relist+`, touched = ?, backlog = ?, data = ? WHERE conv = ?`,
			now.queue, now.state, int64(c.Updated), int64(c.Updated), int64(c.Updated), c.Backlog(), data, c.Key)
	}
}

// noteNumber is zero, which no note has, for an id that is not a note's.
func noteNumber(id string) int64 {
	n, _ := strconv.ParseInt(id, 36, 64)
	return n
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
