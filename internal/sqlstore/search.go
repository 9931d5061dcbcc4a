package sqlstore

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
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
	// Query is in the id or the title, in either case.
	Query    string
	ByUpdate bool
	// Before is a cursor: the last key seen, and by update its Listed.At.
	Before, BeforeAt int64
	Limit            int
}

// Listed is a conversation in a list.
type Listed struct {
	*engine.Conversation
	Title string
	At    int64 // its place in the order of update
}

// Conversations lists the newest first, or those with the latest events.
func (s *Store) Conversations(ctx context.Context, f Filter) (all []Listed, _ error) {
	if f.Query == "" {
		return s.conversations(ctx, f)
	}
	// A title may be encrypted, so the database only rules out those that have none.
	wanted, query := f.Limit, strings.ToLower(f.Query)
	for f.Limit = max(f.Limit, few/2); ; {
		page, err := s.conversations(ctx, f)
		for _, c := range page {
			if f.Before, f.BeforeAt = c.Key, c.At; len(all) < wanted && (strings.Contains(strings.ToLower(c.ID), query) || strings.Contains(strings.ToLower(c.Title), query)) {
				all = append(all, c)
			}
		}
		if err != nil || len(all) == wanted || len(page) < f.Limit {
			return all, err
		}
	}
}

func (s *Store) conversations(ctx context.Context, f Filter) (all []Listed, err error) {
	before, at, idle := cmp.Or(f.Before, math.MaxInt64), int64(math.MaxInt64), int64(math.MaxInt64)
	if f.ByUpdate && f.Before != 0 {
		before, at = math.MaxInt64, f.BeforeAt
	}
	if !f.IdleBefore.IsZero() {
		if idle = f.IdleBefore.UnixMilli(); idle > 0 && f.IdleBefore.Before(time.Now()) {
			before = min(before, keyAt(f.IdleBefore.Add(keyLag))) // what began later has not been idle for so long
		}
	}
	paths := scopePaths(f.Scope)
	if f.State != "" {
		paths = append(paths, newPath("stretto_conversations", "state = ?", string(f.State)))
	}
	if len(paths) == 0 && !f.ByUpdate {
		paths = append(paths, &path{table: "stretto_conversations"})
	}
	for _, p := range paths {
		p.and(true, "conv < ?", before)
	}
	byAge := newPath("stretto_conversations", "updated <= ?", min(idle, at)) // the one that is not in order of key
	if f.ByUpdate {
		paths = slices.Insert(paths, 0, byAge)
	} else if !f.IdleBefore.IsZero() {
		paths = append(paths, byAge)
	}
	err = s.search(ctx, func(tx Tx) (err error) {
		var p *path
		if len(paths) > 1 {
			if p, err = narrowest(tx, paths, few); err != nil {
				return err
			}
		}
		if len(paths) > 1 || f.Query != "" {
			tx.Allow(slow) // many may have each part, and few all of them
		}
		updated, order, outer := "(SELECT updated FROM stretto_conversations WHERE conv = d.conv)", "conv DESC", "conv DESC"
		if p = cmp.Or(p, paths[0]); p == byAge {
			updated, order = "updated", "conv + 0 DESC"
			p.and(true, "conv + 0 < ?", before)
		}
		if f.ByUpdate {
			order, outer = updated+" DESC, "+order, "moment DESC, conv DESC"
		}
		p.scope("d.conv", f.Scope)
		p.and(true, `(SELECT root = conv AND ? IN ('', state) AND updated < ? AND touched < ? AND (updated, conv) < (?, ?) FROM stretto_conversations WHERE conv = d.conv)`,
			string(f.State), idle, idle, at, f.Before)
		p.and(f.Query != "", `((SELECT LOWER(id) LIKE ? FROM stretto_conversations WHERE conv = d.conv) OR (SELECT 1`+titleOf("d")+`) IS NOT NULL)`,
			"%"+strings.ReplaceAll(strings.ToLower(f.Query), `\`, "_")+"%") // a wildcard only lets more through
		tx.Query(s.collectListed(&all), `SELECT (SELECT data FROM stretto_conversations WHERE conv = page.conv), (SELECT data`+titleOf("page")+`), moment
			FROM (SELECT conv, `+updated+` AS moment`+p.from()+` ORDER BY `+order+` LIMIT ?) AS page ORDER BY `+outer, append(p.args, f.Limit)...)
		return nil
	})
	return all, err
}

func titleOf(table string) string {
	return ` FROM stretto_contents WHERE conv = ` + table + `.conv AND kind = '` + string(engine.KindTitle) + `' AND n = 0`
}

func (s *Store) collectListed(all *[]Listed) func(Row) error {
	return func(r Row) error {
		var (
			c             Listed
			record, title []byte
		)
		err := r.Scan(&record, &title, &c.At)
		if err == nil {
			err = s.unpack(record, &c.Conversation)
		}
		if err == nil && len(title) > 0 {
			err = s.unpack(title, &c.Title)
		}
		*all = append(*all, c)
		return err
	}
}
