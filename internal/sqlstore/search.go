package sqlstore

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// A filter has an index for each of its parts. Which is best depends on the
// values, of which SQLite's planner knows nothing and PostgreSQL's only the
// commonest. So the entries under each are counted, up to a bound, and the query
// is written to walk the fewest and look up the rest by key. Adding 0 to a
// column keeps a planner from its index.

const (
	// An index with fewer entries than this for a value is cheap to walk whole.
	few = 1000
	// A conversation's key is made no later than this after its first event, by any host's clock.
	keyLag = time.Minute
)

// path is the entries of one index that a filter selects, in a table named d.
type path struct {
	table string
	where
}

func newPath(table, condition string, args ...any) *path {
	return &path{table, where{[]string{condition}, args}}
}

func (p *path) from() string { return " FROM " + p.table + " d" + p.String() }

func scopePaths(scope stretto.Scope) (paths []*path) {
	for _, name := range slices.Sorted(maps.Keys(scope)) {
		paths = append(paths, newPath("stretto_scopes", "name = ? AND value = ?", name, scope[name]))
	}
	return paths
}

// narrowest returns the path with the fewest entries, or nil if all have bound or more.
func narrowest(tx Tx, paths []*path, bound int64) (*path, error) {
	counts := make([]int64, len(paths))
	for i, p := range paths {
		tx.Query(scanInto(&counts[i]), `SELECT COUNT(*) FROM (SELECT 1`+p.from()+` LIMIT ?) AS entries`, append(slices.Clip(p.args), bound)...)
	}
	if err := tx.Flush(); err != nil || slices.Min(counts) == bound {
		return nil, err
	}
	return paths[slices.Index(counts, slices.Min(counts))], nil
}

// search is read for statements that are written for an index.
func (s *Store) search(ctx context.Context, fn func(Tx) error) error {
	return s.read(ctx, func(tx Tx) error {
		if byIndex := s.driver.Dialect().ByIndex; byIndex != "" {
			tx.Exec(byIndex)
		}
		return fn(tx)
	})
}

// Filter selects root conversations. Zero fields select all.
type Filter struct {
	Scope      stretto.Scope
	State      stretto.ConversationState
	IdleBefore time.Time
	Before     int64 // a cursor
	Limit      int
}

// Conversations lists the newest first.
func (s *Store) Conversations(ctx context.Context, f Filter) (all []*engine.Conversation, err error) {
	before, idle := cmp.Or(f.Before, math.MaxInt64), int64(math.MaxInt64)
	if !f.IdleBefore.IsZero() {
		if idle = f.IdleBefore.UnixMilli(); idle > 0 && f.IdleBefore.Before(time.Now()) {
			before = min(before, keyAt(f.IdleBefore.Add(keyLag))) // what began later has not been idle for so long
		}
	}
	paths := scopePaths(f.Scope)
	if f.State != "" {
		paths = append(paths, newPath("stretto_conversations", "state = ?", string(f.State)))
	}
	if len(paths) == 0 {
		paths = append(paths, &path{table: "stretto_conversations"})
	}
	for _, p := range paths {
		p.and(true, "conv < ?", before)
	}
	byAge := newPath("stretto_conversations", "updated < ?", idle) // the one that is not in order of key
	if !f.IdleBefore.IsZero() {
		paths = append(paths, byAge)
	}
	err = s.search(ctx, func(tx Tx) (err error) {
		var p *path
		if len(paths) > 1 {
			if p, err = narrowest(tx, paths, few); err != nil {
				return err
			}
			tx.Allow(slow) // many may have each part, and few all of them
		}
		order := "conv"
		if p = cmp.Or(p, paths[0]); p == byAge {
			order = "conv + 0"
			p.and(true, "conv + 0 < ?", before)
		}
		p.scope("d.conv", f.Scope)
		p.and(true, `(SELECT root = conv AND ? IN ('', state) AND updated < ? AND touched < ? FROM stretto_conversations WHERE conv = d.conv)`,
			string(f.State), idle, idle)
		tx.Query(collect(s, &all), `SELECT (SELECT data FROM stretto_conversations WHERE conv = page.conv)
			FROM (SELECT conv`+p.from()+` ORDER BY `+order+` DESC LIMIT ?) AS page ORDER BY conv DESC`, append(p.args, f.Limit)...)
		return nil
	})
	return all, err
}
