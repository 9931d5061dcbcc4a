package db

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/text"
)

// scopeKey is the same only for equal scopes: a note never reaches a scope that
// merely shares some pairs with its own.
func scopeKey(scope stretto.Scope) string {
	if len(scope) == 0 {
		return ""
	}
	data, _ := json.Marshal(scope) // strings always encode, in order of key
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// NotesFor returns the notes that a turn is given, oldest first.
func (d *DB) NotesFor(ctx context.Context, agent string, scope stretto.Scope) (notes []stretto.Note, err error) {
	err = d.read(ctx, func(t *tx) { notes = t.notes(agent, scope) })
	return notes, err
}

func (t *tx) notes(agent string, scope stretto.Scope) []stretto.Note {
	return values[stretto.Note](t, `SELECT data FROM stretto_notes WHERE scope = ? AND agent = ? ORDER BY n`, scopeKey(scope), agent)
}

// Notes lists those of an agent, or of all, whose scope has the given pairs.
func (d *DB) Notes(ctx context.Context, agent string, scope stretto.Scope) (notes []stretto.Note, err error) {
	if err := CheckScope(scope); err != nil || !storable(agent) {
		return nil, err
	}
	var w where
	w.scope("conv", scope)
	if agent != "" {
		w.and("agent = ?", agent)
	}
	err = d.read(ctx, func(t *tx) {
		notes = values[stretto.Note](t, `SELECT data FROM stretto_notes`+w.sql+` ORDER BY n`, w.args...)
	})
	return notes, err
}

// DeleteNote removes one note.
func (d *DB) DeleteNote(ctx context.Context, id string) error {
	return d.write(ctx, ":notes", func(t *tx) {
		if !t.deleteNote(id) {
			t.refuse(stretto.ErrNotFound, "there is no note %q", text.Clip(id, maxID))
		}
	})
}

func (t *tx) deleteNote(id string) bool {
	n, err := strconv.ParseInt(id, 36, 64)
	return err == nil && t.row(`DELETE FROM stretto_notes WHERE n = ? RETURNING n`, args{n}, &n)
}

// Unreflected is what a reflection starts from.
type Unreflected struct {
	Agent string
	Scope stretto.Scope
	After int // messages up to here have been reflected on
	Notes []stretto.Note
}

// Unreflected reads what a reflection starts from.
func (d *DB) Unreflected(ctx context.Context, ref protocol.Ref) (u Unreflected, err error) {
	err = d.view(ctx, ref, func(t *tx, c *conversation) {
		u = Unreflected{c.Agent, c.Scope, c.Reflected, t.notes(c.Agent, c.Scope)}
	})
	return u, err
}

// Reflected applies a reflection that started from u, unless another has been
// applied since. Past limit, the oldest notes go.
func (d *DB) Reflected(ctx context.Context, in protocol.Reflection, u Unreflected, add, remove []string, limit int) error {
	return d.update(ctx, in.Ref, func(t *tx, c *conversation) {
		if c.Reflected != u.After {
			t.must(ErrSuperseded)
		}
		c.Reflected = in.Messages
		t.check(t.sql.Lock(":notes"))
		for _, id := range remove {
			t.deleteNote(id)
		}
		known := map[string]bool{}
		for _, note := range t.notes(u.Agent, c.Scope) {
			known[note.Text] = true
		}
		for _, s := range add {
			if known[s] {
				continue
			}
			known[s] = true
			n := newKey()
			note := stretto.Note{ID: strconv.FormatInt(n, 36), Agent: u.Agent, Scope: c.Scope, Text: s, Conversation: c.ID, Created: t.now.time()}
			t.exec(`INSERT INTO stretto_notes (n, conv, agent, scope, data) VALUES (?, ?, ?, ?, ?)`, n, c.Key, u.Agent, scopeKey(c.Scope), t.packed(note))
		}
		notes := t.notes(u.Agent, c.Scope)
		for _, note := range notes[:max(0, len(notes)-limit)] {
			t.deleteNote(note.ID)
		}
	})
}
