package sqlstore

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/stretto/stretto"
)

const selectNotes = `SELECT data FROM stretto_notes WHERE scope = ? AND agent = ? ORDER BY n`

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

// NotesFor returns the notes of an agent for exactly this scope, oldest first.
func (s *Store) NotesFor(ctx context.Context, agent string, scope stretto.Scope) ([]stretto.Note, error) {
	return list[stretto.Note](ctx, s, selectNotes, scopeKey(scope), agent)
}

// Notes lists those of an agent, or of all, whose scope has the given pairs.
func (s *Store) Notes(ctx context.Context, agent string, scope stretto.Scope) ([]stretto.Note, error) {
	var w where
	for name, value := range scope {
		w.and(true, "conv IN (SELECT conv FROM stretto_scopes WHERE name = ? AND value = ?)", name, value)
	}
	w.and(agent != "", "agent = ?", agent)
	return list[stretto.Note](ctx, s, `SELECT data FROM stretto_notes`+w.String()+` ORDER BY n`, w.args...)
}

// DeleteNote removes one note.
func (s *Store) DeleteNote(ctx context.Context, id string) (found bool, err error) {
	var w where
	w.and(true, "n = ?", noteNumber(id))
	w.scope("stretto_notes.conv", s.within)
	err = s.write(ctx, ":notes", func(tx Tx) error {
		tx.Query(scanInto(&found), `DELETE FROM stretto_notes`+w.String()+` RETURNING TRUE`, w.args...)
		return nil
	})
	return found, err
}
