package sqlstore

import (
	"context"
	"encoding/json"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

// Stages are written out, so that PostgreSQL can plan for them: below 2 a place
// waits, at 2 it is starting, and at 3 running. Since is when it reached its stage.
var lineTables = tables{
	tables: []string{
		`CREATE TABLE stretto_line (
			conv BIGINT PRIMARY KEY, id TEXT NOT NULL, queue TEXT NOT NULL, scope TEXT NOT NULL, turn BIGINT NOT NULL,
			ticket BIGINT NOT NULL, stage BIGINT NOT NULL, resume BIGINT NOT NULL, since BIGINT NOT NULL)`,
		`CREATE INDEX stretto_line_stage ON stretto_line (queue, stage)`,
	},
	perConversation: []string{"stretto_line"},
}

// A place that has been starting for so long is stuck, and no measure of Temporal's backlog.
const maxStarting = 30 * time.Second

// selectLine is selectOne for what a command asks about the line.
func selectLine(k engine.Key) (sql string, args []any) {
	switch k.Kind {
	case engine.KindScoped:
		return `SELECT 'found' FROM stretto_scopes LIMIT 1`, nil
	case engine.KindCrowded:
		return `SELECT 'found' FROM stretto_line WHERE queue = ? AND stage < 3 LIMIT 1 OFFSET ?`, []any{k.Name, engine.MinWindow - 1}
	}
	return `SELECT 'found' FROM stretto_line WHERE conv = ? AND stage < 2`, []any{k.Conv}
}

// savePlace reports whether the write was a place's.
func (u *unit) savePlace(w engine.Write) bool {
	if w.Key.Kind != engine.KindPlace {
		return false
	}
	if p, ok := w.Value.(*engine.Place); ok {
		u.tx.Exec(`INSERT INTO stretto_line (conv, id, queue, scope, turn, ticket, stage, resume, since) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)
			ON CONFLICT (conv) DO UPDATE SET queue = excluded.queue, turn = excluded.turn, ticket = excluded.ticket,
				stage = excluded.stage, resume = excluded.resume, since = excluded.since`,
			p.Conv, p.ID, p.Queue, scopeText(p.Scope), p.Turn, p.Ticket, int(p.Stage), bit(p.Resume), u.now.UnixMilli())
	} else {
		u.tx.Exec(`DELETE FROM stretto_line WHERE conv = ?`, w.Key.Conv)
	}
	return true
}

// scopeText is the same for equal scopes.
func scopeText(scope stretto.Scope) string {
	if len(scope) == 0 {
		return "{}"
	}
	data, _ := json.Marshal(scope) // strings always encode, in order of key
	return string(data)
}

// WatchLine wakes when a place in a queue's line has been taken, moved or given up.
func (s *Store) WatchLine(queue string) *Subscription { return s.subscribe(engine.LineTopic(queue)) }

// AnyWaiting reports whether a turn waits to be admitted.
func (s *Store) AnyWaiting(ctx context.Context, queue string) (found bool, err error) {
	err = s.query(ctx, scanInto(&found), `SELECT TRUE FROM stretto_line WHERE queue = ? AND stage < 2 LIMIT 1`, queue)
	return found, err
}

// Waiter is a place that waits.
type Waiter struct{ Conv, Ticket int64 }

// Crowd is one scope's part of a line.
type Crowd struct {
	Key               string // the same for equal scopes
	Scope             stretto.Scope
	Waiters           []Waiter
	Starting, Running int
}

// Admit lets choose pick among the places of a queue that wait, admits them, and
// tells Temporal. Choose is given every place that has been admitted, but of those
// that wait only the ones that no call has been given before, unless all is set.
// The result is how many were admitted: one that was chosen may have left.
func (s *Store) Admit(ctx context.Context, queue string, all bool, choose func([]*Crowd) (convs []int64)) (admitted int, _ error) {
	var changes engine.Changes
	err := s.write(ctx, ":line:"+queue, func(tx Tx) error {
		u := s.newUnit()
		u.tx, u.now = tx, time.Now()
		crowds, err := u.crowds(queue, all)
		if err != nil {
			return err
		}
		for _, conv := range choose(crowds) {
			tx.Query(func(r Row) error {
				p, resume := engine.Place{Conv: conv, Queue: queue}, 0
				err := r.Scan(&p.ID, &p.Turn, &resume)
				if p.Resume = resume == 1; !p.Resume {
					changes.Topics = append(changes.Topics, engine.InboxTopic(queue)+":"+p.ID)
				}
				changes.Outbox = append(changes.Outbox, p.Wake(s.id))
				return err
			}, `UPDATE stretto_line SET stage = 2, since = ? WHERE conv = ? AND queue = ? AND stage + 0 < 2 RETURNING id, turn, resume`, u.now.UnixMilli(), conv, queue)
		}
		if err := tx.Flush(); err != nil {
			return err
		}
		return u.save(changes)
	})
	if err != nil {
		return 0, err
	}
	s.announce(changes)
	return len(changes.Outbox), nil
}

func (u *unit) crowds(queue string, all bool) (crowds []*Crowd, _ error) {
	byKey := map[string]*Crowd{}
	crowd := func(key string) *Crowd {
		if byKey[key] == nil {
			byKey[key] = &Crowd{Key: key}
			_ = json.Unmarshal([]byte(key), &byKey[key].Scope) // scopeText wrote it
			crowds = append(crowds, byKey[key])
		}
		return byKey[key]
	}
	waiter := func(r Row) error {
		var (
			key string
			w   Waiter
		)
		err := r.Scan(&key, &w.Conv, &w.Ticket)
		crowd(key).Waiters = append(crowd(key).Waiters, w)
		return err
	}
	if all {
		u.tidyLine(queue)
		u.tx.Query(waiter, `SELECT scope, conv, ticket FROM stretto_line WHERE queue = ? AND stage = 1`, queue)
	}
	u.tx.Query(waiter, `UPDATE stretto_line SET stage = 1 WHERE queue = ? AND stage = 0 RETURNING scope, conv, ticket`, queue)
	u.tx.Query(func(r Row) error {
		var (
			key               string
			starting, running int
		)
		err := r.Scan(&key, &starting, &running)
		crowd(key).Starting, crowd(key).Running = starting, running
		return err
	}, `SELECT scope, COUNT(CASE stage WHEN 2 THEN 1 END), COUNT(CASE stage WHEN 3 THEN 1 END) FROM stretto_line WHERE queue = ? AND stage >= 2 GROUP BY scope`, queue)
	err := u.tx.Flush()
	return crowds, err
}

// tidyLine sees to the places that no command will: those of turns that the first
// release has ended, or whose workflow never came. Each statement tests since,
// which PostgreSQL tests again on a row that a command has changed meanwhile.
func (u *unit) tidyLine(queue string) {
	stuck := u.now.Add(-maxStarting).UnixMilli()
	u.tx.Exec(`DELETE FROM stretto_line WHERE queue = ? AND stage >= 2 AND since < ? AND NOT EXISTS (
		SELECT 1 FROM stretto_conversations c WHERE c.conv = stretto_line.conv AND c.state IN ('queued', 'running', 'waiting'))`, queue, stuck)
	u.tx.Exec(`UPDATE stretto_line SET stage = 3 WHERE queue = ? AND stage = 2 AND since < ?`, queue, stuck)
}
