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

// scope selects rows whose root conversation, in column, has every pair. It
// looks each up by key, which gives a planner nothing to choose.
func (w *where) scope(column string, scope stretto.Scope) { w.scopeIn("stretto_scopes", column, scope) }

func (w *where) scopeIn(table, column string, scope stretto.Scope) {
	for name, value := range scope {
		w.and(true, "(SELECT value FROM "+table+" WHERE conv = "+column+" AND name = ?) = ?", name, value)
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

// Messages reads the messages after a position, up to another. Only a rewind changes them.
func (s *Store) Messages(ctx context.Context, conv int64, after, upTo int) ([]stretto.Message, error) {
	all, err := list[stretto.Message](ctx, s, `SELECT data FROM stretto_messages WHERE conv = ? AND n > ? AND n <= ? ORDER BY n`, conv, after, upTo)
	if err == nil && len(all) < upTo-after {
		err = engine.Errorf(stretto.ErrNotFound, "the conversation has been deleted or rewound")
	}
	return all, err
}

// UnsettledFilter selects among a queue's unsettled conversations.
type UnsettledFilter struct {
	Queue  string
	Root   string                      // only this tree
	States []stretto.ConversationState // only these
	After  int64                       // a cursor: the last key seen
	// Admitted, if set, leaves out those that wait in the line, or were let into Temporal after it.
	Admitted time.Time
	Limit    int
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
	w.and(!f.Admitted.IsZero(), `NOT EXISTS (SELECT 1 FROM stretto_line l
		WHERE l.conv = stretto_conversations.conv AND (stage < 2 OR stage = 2 AND since > ?))`, f.Admitted.UnixMilli())
	w.and(len(states) > 0, "state IN (''"+strings.Repeat(", ?", len(states))+")", states...)
	return list[*engine.Conversation](ctx, s, `SELECT data FROM stretto_conversations`+w.String()+` ORDER BY conv LIMIT ?`, append(w.args, f.Limit)...)
}

// Backlog is how much work a task queue has.
type Backlog struct {
	Conversations map[stretto.ConversationState]int64 // those that are unsettled
	Messages      int64                               // that wait for their turn to begin
}

// Backlog counts from columns. It decodes only what the first release was the last to write.
func (s *Store) Backlog(ctx context.Context, queue string) (Backlog, error) {
	const unsettled = ` FROM stretto_conversations WHERE queue = ? AND state <> 'settled'`
	var (
		b         = Backlog{Conversations: map[stretto.ConversationState]int64{}}
		uncounted []*engine.Conversation
	)
	err := s.search(ctx, func(tx Tx) error {
		tx.Query(func(r Row) error {
			var (
				state                   string
				conversations, messages int64
			)
			err := r.Scan(&state, &conversations, &messages)
			b.Conversations[stretto.ConversationState(state)], b.Messages = conversations, b.Messages+messages
			return err
		}, `SELECT state || '', COUNT(*), CAST(SUM(CASE WHEN touched < updated THEN 0 ELSE backlog END) AS BIGINT)`+unsettled+` GROUP BY 1`, queue)
		tx.Query(collect(s, &uncounted), `SELECT data`+unsettled+` AND touched < updated`, queue)
		return nil
	})
	if err != nil {
		return Backlog{}, err
	}
	for _, c := range uncounted {
		b.Messages += int64(c.Backlog())
	}
	return b, nil
}
