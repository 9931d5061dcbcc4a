package sqlstore

import "github.com/stretto/stretto/internal/engine"

var followerTables tables

func (u *unit) markForFollowers(engine.Changes) {}
