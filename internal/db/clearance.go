package db

import (
	"context"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// clearance is the scope that a conversation had when a caller was let at it.
type clearance struct {
	id    string
	scope stretto.Scope
}

type clearanceKey struct{}

// Cleared makes every transaction under the returned context refuse, with
// [stretto.ErrConflict], a conversation of this id that has another scope. An id
// can change hands between a check and the act, by being created or deleted.
func Cleared(ctx context.Context, id string, scope stretto.Scope) context.Context {
	return context.WithValue(ctx, clearanceKey{}, clearance{id, scope})
}

func (t *tx) checkClearance(c *conversation) {
	if t.cleared.id == protocol.Root(c.ID) {
		t.requireScope(c, t.cleared.scope)
	}
}
