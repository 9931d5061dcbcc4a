package sqlstore

import (
	"context"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// where builds a WHERE clause. Values only ever go in as parameters.
type where struct {
	conditions []string
	args       []any
}

// and adds a condition if it applies.
func (w *where) and(applies bool, condition string, args ...any) {
	if applies {
		w.conditions, w.args = append(w.conditions, condition), append(w.args, args...)
	}
}

// scope selects rows whose root conversation, in column, has every pair.
func (w *where) scope(column string, scope stretto.Scope) {
	for name, value := range scope {
		w.and(true, column+" IN (SELECT conv FROM stretto_scopes WHERE name = ? AND value = ?)", name, value)
	}
}

func (w *where) String() string {
	if len(w.conditions) == 0 {
		return ""
	}
	return " WHERE " + strings.Join(w.conditions, " AND ")
}

// Record reads a conversation's record.
func (s *Store) Record(ctx context.Context, ref protocol.Ref) (engine.Conversation, error) {
	return Read(ctx, s, engine.GetRecord{Ref: ref})
}

// Events reads up to limit events after a number. The reference must have its key.
func (s *Store) Events(ctx context.Context, ref protocol.Ref, after int64, limit int) ([]stretto.Event, error) {
	events, err := list[stretto.Event](ctx, s, `SELECT data FROM stretto_events WHERE conv = ? AND n > ? ORDER BY n LIMIT ?`, ref.Key, after, limit)
	if err == nil && len(events) == 0 {
		_, err = s.Record(ctx, ref) // it may have been deleted
	}
	return events, err
}

// Messages reads the messages after a position, up to another. They never change.
func (s *Store) Messages(ctx context.Context, conv int64, after, upTo int) ([]stretto.Message, error) {
	all, err := list[stretto.Message](ctx, s, `SELECT data FROM stretto_messages WHERE conv = ? AND n > ? AND n <= ? ORDER BY n`, conv, after, upTo)
	if err == nil && len(all) < upTo-after {
		err = engine.Errorf(stretto.ErrNotFound, "the conversation has been deleted")
	}
	return all, err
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
func (s *Store) Conversations(ctx context.Context, f Filter) ([]*engine.Conversation, error) {
	var w where
	w.and(true, "root = conv")
	w.scope("conv", f.Scope)
	w.and(f.State != "", "state = ?", string(f.State))
	w.and(!f.IdleBefore.IsZero(), "updated < ?", f.IdleBefore.UnixMilli())
	w.and(f.Before != 0, "conv < ?", f.Before)
	return list[*engine.Conversation](ctx, s, `SELECT data FROM stretto_conversations`+w.String()+` ORDER BY conv DESC LIMIT ?`, append(w.args, f.Limit)...)
}

// UnsettledFilter selects among a queue's unsettled conversations.
type UnsettledFilter struct {
	Queue  string
	Root   string                      // only this tree
	States []stretto.ConversationState // only these
	After  int64                       // a cursor: the last key seen
	Limit  int
}

// Unsettled lists conversations that have work, in order of key.
func (s *Store) Unsettled(ctx context.Context, f UnsettledFilter) ([]*engine.Conversation, error) {
	var (
		w      where
		states []any
	)
	for _, state := range f.States {
		states = append(states, string(state))
	}
	w.and(true, "queue = ? AND state <> 'settled' AND conv > ?", f.Queue, f.After)
	w.and(f.Root != "", "root IN (SELECT conv FROM stretto_conversations WHERE id = ?)", f.Root)
	w.and(len(states) > 0, "state IN (''"+strings.Repeat(", ?", len(states))+")", states...)
	return list[*engine.Conversation](ctx, s, `SELECT data FROM stretto_conversations`+w.String()+` ORDER BY conv LIMIT ?`, append(w.args, f.Limit)...)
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
	var w where
	w.scope("root", f.Scope)
	w.and(f.Root != 0, "root = ?", f.Root)
	w.and(!f.Since.IsZero(), "at >= ?", f.Since.UnixMilli())
	w.and(!f.Until.IsZero(), "at < ?", f.Until.UnixMilli())
	err = s.query(ctx, func(r Row) error {
		var u ModelUsage
		err := r.Scan(&u.Agent, &u.Model, &u.Attempts, &u.Failed, &u.Input, &u.Output, &u.CacheRead, &u.CacheWrite, &u.Reasoning)
		all = append(all, u)
		return err
	}, `SELECT agent, model, COUNT(*), CAST(SUM(failed) AS BIGINT), CAST(SUM(input) AS BIGINT), CAST(SUM(output) AS BIGINT),
		CAST(SUM(cache_read) AS BIGINT), CAST(SUM(cache_write) AS BIGINT), CAST(SUM(reasoning) AS BIGINT)
		FROM stretto_usage`+w.String()+` GROUP BY agent, model ORDER BY agent, model`, w.args...)
	return all, err
}
