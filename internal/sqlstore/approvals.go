package sqlstore

import "github.com/stretto/stretto/internal/engine"

var approvalTables tables

func (u *unit) indexApprovals(engine.Changes) {}
