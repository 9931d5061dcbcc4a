package sqlstore

import (
	"context"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

var ledgerTables tables

// saveCharge reports whether the write was a request's usage.
func (u *unit) saveCharge(w engine.Write) bool {
	v, ok := w.Value.(*engine.Charge)
	if ok {
		u.tx.Exec(`INSERT INTO stretto_usage (conv, id, root, at, agent, model, failed, input, output, cache_read, cache_write, reasoning)
			VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
			w.Key.Conv, v.ID, v.Root, u.now.UnixMilli(), v.Agent, v.Model, bit(v.Failed), v.Input, v.Output, v.CacheRead, v.CacheWrite, v.Reasoning)
	}
	return ok
}

// UsageFilter selects requests. Zero fields select all.
type UsageFilter struct {
	Scope        stretto.Scope
	Root         int64
	Since, Until time.Time
}

// ModelUsage is the sum for one agent and model.
type ModelUsage struct {
	Agent, Model     string
	Attempts, Failed int64
	stretto.Usage
}

// Usage sums requests by agent and model.
func (s *Store) Usage(ctx context.Context, f UsageFilter) (all []ModelUsage, err error) {
	during := func(p *path, column string) *path {
		p.and(!f.Since.IsZero(), column+" >= ?", f.Since.UnixMilli())
		p.and(!f.Until.IsZero(), column+" < ?", f.Until.UnixMilli())
		return p
	}
	paths, byTime := scopePaths(f.Scope), during(&path{table: "stretto_usage"}, "at")
	if f.Root != 0 {
		paths = []*path{newPath("stretto_usage", "root = ?", f.Root)}
	} else if len(paths) == 0 || len(byTime.conditions) > 0 {
		paths = append(paths, byTime)
	}
	err = s.search(ctx, func(tx Tx) (err error) {
		var p *path
		if len(paths) == 1 {
			p = paths[0]
		}
		tx.Allow(slow)
		for bound := int64(few); p == nil; bound *= 8 { // a sum walks the whole of its path
			if p, err = narrowest(tx, paths, bound); err != nil {
				return err
			}
		}
		if p.table == "stretto_scopes" {
			p.scope("d.conv", f.Scope)
			p = newPath("stretto_usage", "root IN (SELECT conv"+p.from()+")", p.args...)
		} else {
			p.scope("d.root", f.Scope)
		}
		if p != byTime {
			during(p, "at + 0")
		}
		tx.Query(func(r Row) error {
			var u ModelUsage
			err := r.Scan(&u.Agent, &u.Model, &u.Attempts, &u.Failed, &u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Reasoning)
			all = append(all, u)
			return err
		}, `SELECT agent, model, COUNT(*), CAST(SUM(failed) AS BIGINT), CAST(SUM(input) AS BIGINT), CAST(SUM(output) AS BIGINT),
			CAST(SUM(cache_read) AS BIGINT), CAST(SUM(cache_write) AS BIGINT), CAST(SUM(reasoning) AS BIGINT)`+
			p.from()+` GROUP BY agent, model ORDER BY agent, model`, p.args...)
		return nil
	})
	return all, err
}
