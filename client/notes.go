package client

import (
	"context"

	"github.com/stretto/stretto"
)

// NoteFilter selects notes. The zero value selects all.
type NoteFilter struct {
	Agent string
	// Scope selects notes whose scope has all these pairs.
	Scope stretto.Scope
}

// Notes lists what reflection has kept, the oldest first.
func (c *Client) Notes(ctx context.Context, f NoteFilter) ([]stretto.Note, error) {
	return c.db.Notes(ctx, f.Agent, f.Scope)
}

// DeleteNote removes a note, so that no later turn is given it.
func (c *Client) DeleteNote(ctx context.Context, id string) error { return c.db.DeleteNote(ctx, id) }
