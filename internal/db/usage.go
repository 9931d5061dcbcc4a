package db

import (
	"context"
	"fmt"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Spent is one request's usage.
type Spent struct {
	stretto.Usage
	ID     string // the request's position, so that it counts once
	Agent  string
	Model  string
	Failed bool
}

// Spend records usage that belongs to no step's message. A zero turn is charged to none.
func (d *DB) Spend(ctx context.Context, ref protocol.TurnRef, s Spent) error {
	return d.update(ctx, ref.Ref, func(t *tx, c *conversation) { t.spend(c, ref.Turn, s) })
}

// spend takes no token: a superseded attempt's tokens were billed all the same.
func (t *tx) spend(c *conversation, turnNumber int, s Spent) {
	failed := 0
	if s.Failed {
		failed = 1
	}
	var key int64
	if !t.row(`INSERT INTO stretto_usage (conv, id, root, at, agent, model, failed, input, output, cache_read, cache_write, reasoning)
		VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (conv, id) DO NOTHING RETURNING conv`,
		args{c.Key, s.ID, c.Root, int64(t.now), s.Agent, s.Model, failed, s.Input, s.Output, s.CacheRead, s.CacheWrite, s.Reasoning}, &key) {
		return
	}
	t.payers(c, turnNumber, func(c *conversation, tn *turn, r *run) {
		c.Usage = c.Usage.Add(s.Usage)
		if tn != nil {
			tn.Usage = tn.Usage.Add(s.Usage)
		}
		if r != nil {
			r.Tokens += s.Total()
		}
	})
}

// payers visits a turn and its continuation, then the turn that started that, and so on up.
func (t *tx) payers(c *conversation, n int, visit func(*conversation, *turn, *run)) {
	for _, c := range t.lineage(c) {
		var (
			tn *turn
			r  *run
		)
		runOf := c.Run
		if n != 0 {
			tn = t.turn(c, n)
			runOf = tn.RunOf
		}
		if n = 0; runOf != 0 {
			r = t.turn(c, runOf).Run
			n = r.ParentTurn
		}
		visit(c, tn, r)
	}
}

// overBudget names a budget that the turn counts against and that is spent.
func (t *tx) overBudget(own *conversation, current *turn) (reason string) {
	t.payers(own, current.N, func(c *conversation, tn *turn, r *run) {
		switch {
		case reason != "":
		case tn != nil && tn.Budget > 0 && tn.Usage.Total() >= tn.Budget:
			reason = fmt.Sprintf("turn %d of %q reached max_tokens (%d)", tn.N, c.ID, tn.Budget)
		case r != nil && c.Limits.MaxTokens > 0 && r.Tokens >= c.Limits.MaxTokens:
			reason = fmt.Sprintf("subagent %q reached its max_tokens (%d)", c.ID, c.Limits.MaxTokens)
		}
	})
	return reason
}

// UsageFilter selects requests. Zero fields select all.
type UsageFilter struct {
	Scope        stretto.Scope
	Conversation string
	Since, Until time.Time
}

// ModelUsage is the sum for one agent and model.
type ModelUsage struct {
	Agent, Model     string
	Attempts, Failed int64
	stretto.Usage
}

// Usage sums requests by agent and model.
func (d *DB) Usage(ctx context.Context, f UsageFilter) (all []ModelUsage, err error) {
	if err := CheckScope(f.Scope); err != nil {
		return nil, err
	}
	err = d.read(ctx, func(t *tx) {
		var w where
		w.scope("root", f.Scope)
		if f.Conversation != "" {
			w.and("root = ?", t.open(d.Ref(f.Conversation)).Key)
		}
		if !f.Since.IsZero() {
			w.and("at >= ?", f.Since.UnixMilli())
		}
		if !f.Until.IsZero() {
			w.and("at < ?", f.Until.UnixMilli())
		}
		var u ModelUsage
		t.rows(`SELECT agent, model, COUNT(*), CAST(SUM(failed) AS BIGINT), CAST(SUM(input) AS BIGINT), CAST(SUM(output) AS BIGINT),
			CAST(SUM(cache_read) AS BIGINT), CAST(SUM(cache_write) AS BIGINT), CAST(SUM(reasoning) AS BIGINT)
			FROM stretto_usage`+w.sql+` GROUP BY agent, model ORDER BY agent, model`, w.args, func() { all = append(all, u) },
			&u.Agent, &u.Model, &u.Attempts, &u.Failed, &u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Reasoning)
	})
	return all, err
}
