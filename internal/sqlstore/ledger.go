package sqlstore

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// The ledger is two books of the same form. A conversation's requests are in the
// first, which the first release writes too, and move to the second when it is
// deleted. Neither holds content, nor a conversation's id. Costs are in billionths.
type book struct{ requests, scopes string }

var (
	liveBook    = book{"stretto_usage", "stretto_scopes"}
	deletedBook = book{"stretto_deleted_usage", "stretto_deleted_scopes"}
)

var ledgerTables = join(meterTables, tables{tables: []string{
	`ALTER TABLE stretto_usage ADD COLUMN cost BIGINT NOT NULL DEFAULT 0`,
	`CREATE TABLE stretto_deleted_usage (
		conv BIGINT NOT NULL, id TEXT NOT NULL, root BIGINT NOT NULL, at BIGINT NOT NULL,
		agent TEXT NOT NULL, model TEXT NOT NULL, failed BIGINT NOT NULL, input BIGINT NOT NULL, output BIGINT NOT NULL,
		cache_read BIGINT NOT NULL, cache_write BIGINT NOT NULL, reasoning BIGINT NOT NULL, cost BIGINT NOT NULL, PRIMARY KEY (conv, id))`,
	`CREATE INDEX stretto_deleted_usage_root ON stretto_deleted_usage (root)`,
	`CREATE INDEX stretto_deleted_usage_at ON stretto_deleted_usage (at)`,
	`CREATE TABLE stretto_deleted_scopes (conv BIGINT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (conv, name))`,
	`CREATE INDEX stretto_deleted_scopes_pair ON stretto_deleted_scopes (name, value, conv)`,
}})

const chargeColumns = `conv, id, root, at, agent, model, failed, input, output, cache_read, cache_write, reasoning, cost`

// saveCharge reports whether the write was a request's usage.
func (u *unit) saveCharge(w engine.Write) bool {
	v, ok := w.Value.(*engine.Charge)
	if ok {
		u.charge(liveBook, w.Key.Conv, v)
	}
	return ok
}

func (u *unit) charge(b book, conv int64, v *engine.Charge) {
	u.tx.Exec(`INSERT INTO `+b.requests+` (`+chargeColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, conv, v.ID, v.Root, u.now.UnixMilli(),
		v.Agent, v.Model, bit(v.Failed), v.Input, v.Output, v.CacheRead, v.CacheWrite, v.Reasoning, engine.Billionths(v.Cost))
	u.turnMeters(v.Spent)
}

// keepCharges copies the requests of conversations that are about to be deleted.
func (u *unit) keepCharges(convs []int64) {
	for _, conv := range convs {
		u.tx.Allow(slow)
		u.tx.Exec(`INSERT INTO stretto_deleted_scopes (conv, name, value) SELECT conv, name, value FROM stretto_scopes
			WHERE conv = (SELECT root FROM stretto_usage WHERE conv = ? LIMIT 1) ON CONFLICT DO NOTHING`, conv)
		u.tx.Exec(`INSERT INTO stretto_deleted_usage (`+chargeColumns+`) SELECT `+chargeColumns+` FROM stretto_usage WHERE conv = ? ON CONFLICT DO NOTHING`, conv)
	}
}

// chargeAnyway records the request of a command that has failed, since the vendor
// bills it all the same: its attempt was superseded, or its conversation deleted.
func (s *Store) chargeAnyway(ctx context.Context, cmd any, failure error) {
	spend, spends := engine.SpendOf(cmd)
	if !spends || errors.Is(failure, stretto.ErrUnavailable) || errors.Is(failure, engine.ErrWrongStore) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), slow)
	defer cancel()
	if _, alone := cmd.(engine.Spend); !alone {
		_ = s.Do(ctx, spend) // which comes back here if the conversation has gone
	} else if errors.Is(failure, stretto.ErrNotFound) && spend.Key != 0 {
		_ = s.write(ctx, ":deleted", func(tx Tx) error { return s.chargeDeleted(ctx, tx, spend) }) // the caller hears of the failure
	}
}

func (s *Store) chargeDeleted(ctx context.Context, tx Tx, spend engine.Spend) error {
	u, known := s.newUnit(), false
	tx.Query(scanInto(&known), `SELECT TRUE FROM stretto_deleted_usage WHERE conv = ? AND id = ?`, spend.Key, spend.Spent.ID)
	if u.begin(ctx, tx, engine.Needs(spend)); known || u.err != nil {
		return u.err
	}
	for name, value := range spend.Spent.Scope {
		tx.Exec(`INSERT INTO stretto_deleted_scopes (conv, name, value) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, spend.Key, name, value)
	}
	u.charge(deletedBook, spend.Key, &engine.Charge{Spent: spend.Spent, Root: spend.Key})
	return u.err
}

// UsageFilter selects requests. Zero fields select all but the deleted.
type UsageFilter struct {
	Scope        stretto.Scope
	Root         int64
	Since, Until time.Time
	GroupBy      []string
	Deleted      bool
}

// ModelUsage is a sum for one agent and model, and for one combination of the keys that are grouped by.
type ModelUsage struct {
	Group            stretto.Scope
	Agent, Model     string
	Attempts, Failed int64
	stretto.Usage
}

// Usage sums the requests of each book.
func (s *Store) Usage(ctx context.Context, f UsageFilter) (all []ModelUsage, err error) {
	err = s.search(ctx, func(tx Tx) error {
		tx.Allow(slow)
		if f.Deleted {
			if err := deletedBook.sum(tx, f, &all); err != nil {
				return err
			}
		}
		return liveBook.sum(tx, f, &all)
	})
	return all, err
}

func (b book) sum(tx Tx, f UsageFilter, all *[]ModelUsage) error {
	p, err := b.path(tx, f)
	if err != nil {
		return err
	}
	var (
		values, groups string
		args           []any
	)
	for i, key := range f.GroupBy {
		values += `, (SELECT value FROM ` + b.scopes + ` WHERE conv = d.root AND name = ?) AS g` + strconv.Itoa(i)
		groups, args = groups+", g"+strconv.Itoa(i), append(args, key)
	}
	tx.Query(func(r Row) error {
		var (
			u      = ModelUsage{}
			cost   int64
			values = make([]*string, len(f.GroupBy))
			into   = []any{&u.Agent, &u.Model, &u.Attempts, &u.Failed, &u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Reasoning, &cost}
		)
		if len(values) > 0 {
			u.Group = stretto.Scope{}
		}
		for i := range values {
			into = append(into, &values[i])
		}
		err := r.Scan(into...)
		for i, value := range values {
			if value != nil {
				u.Group[f.GroupBy[i]] = *value
			}
		}
		u.Cost = float64(cost) / 1e9
		*all = append(*all, u)
		return err
	}, `SELECT agent, model, COUNT(*), CAST(SUM(failed) AS BIGINT), CAST(SUM(input) AS BIGINT), CAST(SUM(output) AS BIGINT),
		CAST(SUM(cache_read) AS BIGINT), CAST(SUM(cache_write) AS BIGINT), CAST(SUM(reasoning) AS BIGINT), CAST(SUM(cost) AS BIGINT)`+
		values+p.from()+` GROUP BY agent, model`+groups+` ORDER BY agent, model`, append(args, p.args...)...)
	return nil
}

// path selects a book's requests by the narrowest index.
func (b book) path(tx Tx, f UsageFilter) (p *path, err error) {
	during := func(p *path, column string) *path {
		p.and(!f.Since.IsZero(), column+" >= ?", f.Since.UnixMilli())
		p.and(!f.Until.IsZero(), column+" < ?", f.Until.UnixMilli())
		return p
	}
	paths, byTime := scopePaths(f.Scope), during(&path{table: b.requests}, "at")
	for _, p := range paths {
		p.table = b.scopes
	}
	if f.Root != 0 {
		paths = []*path{newPath(b.requests, "root = ?", f.Root)}
	} else if len(paths) == 0 || len(byTime.conditions) > 0 {
		paths = append(paths, byTime)
	}
	if len(paths) == 1 {
		p = paths[0]
	}
	for bound := int64(few); p == nil; bound *= 8 { // a sum walks the whole of its path
		if p, err = narrowest(tx, paths, bound); err != nil {
			return nil, err
		}
	}
	if p.table == b.scopes {
		p.scopeIn(b.scopes, "d.conv", f.Scope)
		p = newPath(b.requests, "root IN (SELECT conv"+p.from()+")", p.args...)
	} else {
		p.scopeIn(b.scopes, "d.root", f.Scope)
	}
	if p != byTime {
		during(p, "at + 0")
	}
	return p, nil
}
