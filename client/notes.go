package client

import (
	"context"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/text"
)

// NoteFilter selects notes. The zero value selects all.
type NoteFilter struct {
	Agent string
	// Scope selects notes whose scope has all these pairs.
	Scope stretto.Scope
}

// Notes lists what reflection has kept, the oldest first.
func (c *Client) Notes(ctx context.Context, f NoteFilter) ([]stretto.Note, error) {
	scope, err := c.narrow(f.Scope)
	if err != nil || !engine.Storable(f.Agent) {
		return nil, err
	}
	return c.db.Notes(ctx, f.Agent, scope)
}

// DeleteNote removes a note, so that no later turn is given it.
func (c *Client) DeleteNote(ctx context.Context, id string) error {
	found, err := c.db.DeleteNote(ctx, id)
	if err == nil && !found {
		err = engine.Errorf(stretto.ErrNotFound, "there is no note %q", text.Clip(id, 128))
	}
	return err
}
