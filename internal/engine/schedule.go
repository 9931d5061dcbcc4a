package engine

import (
	"fmt"
	"maps"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// ErrStray means that a schedule has lost its conversation for good.
var ErrStray = fmt.Errorf("a stray schedule: %w", stretto.ErrConflict)

// checkFiring lets a schedule reach only its own life of the id. While it has
// none, it takes a conversation of exactly its scope; while the id is free, it
// creates one, unless that would lose a scope.
func checkFiring(f *protocol.Firing, id string, scope stretto.Scope, c *Conversation) error {
	const remedy = "; delete the schedule and create it again"
	switch {
	case f == nil, c != nil && c.Key == f.Life:
	case c == nil && f.Life != 0 && !f.Scoped && len(scope) == 0:
		return Errorf(ErrStray, "conversation %q was deleted, and the schedule does not know its scope"+remedy, id)
	case c == nil:
	case f.Life != 0:
		return Errorf(ErrStray, "conversation %q was deleted, and another has its id"+remedy, id)
	case !maps.Equal(scope, c.Scope):
		return Errorf(ErrStray, "conversation %q was created with another scope than the schedule's"+remedy, id)
	}
	return nil
}
