package sqlstore

import (
	"cmp"
	"context"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// Apply runs a command and saves what it changes, in one transaction under its tree's lock.
func Apply[R any](ctx context.Context, s *Store, cmd engine.Command[R]) (result R, err error) {
	u := s.newUnit()
	if err := u.packBulk(cmd); err != nil {
		return result, classify(ctx, err)
	}
	var changes engine.Changes
	err = s.write(ctx, protocol.Root(cmd.Target().Conversation), func(tx Tx) (err error) {
		u.expectFollowers(tx)
		if result, changes, err = engine.Apply(u.begin(ctx, tx, engine.Needs(cmd)), cmd); err != nil {
			return cmp.Or[error](u.err, final{err})
		}
		return u.save(changes)
	})
	if err != nil {
		s.chargeAnyway(ctx, cmd, err)
		return *new(R), err
	}
	if len(u.followed) > 0 {
		s.hub.publish(u.followed)
	}
	if u.marked {
		s.hub.publish([]string{foldTopic})
	}
	s.announce(changes)
	return result, nil
}

// announce tells this process's readers, and Temporal, of changes that have been committed.
func (s *Store) announce(changes engine.Changes) {
	if len(changes.Topics) > 0 {
		s.hub.publish(changes.Topics)
	}
	if len(changes.Outbox) > 0 && s.relay != nil {
		s.relay(changes.Outbox)
	}
}

// Do is [Apply] for a command with no result.
func (s *Store) Do(ctx context.Context, cmd engine.Command[engine.None]) error {
	_, err := Apply(ctx, s, cmd)
	return err
}

// Read answers a query from one snapshot.
func Read[R any](ctx context.Context, s *Store, q engine.Query[R]) (result R, err error) {
	err = s.read(ctx, func(tx Tx) (err error) {
		u := s.newUnit()
		if result, err = engine.Read(u.begin(ctx, tx, engine.Needs(q)), q); err != nil {
			return cmp.Or[error](u.err, final{err})
		}
		return nil
	})
	return result, err
}

// unit is the [engine.Source] of one command, and remembers what that has loaded.
type unit struct {
	*Store
	tx      Tx
	now     time.Time
	rows    map[engine.Key]*row
	awaited []*row
	bulk    map[engine.Key][]byte
	err     error // the store's own, as opposed to a refusal

	marked bool // it has left events to fold

	followers *roster
	followed  []string // topics of the marks that it has left for them
}

// row is a value as it is stored. Data is nil if there is none.
type row struct {
	data    []byte
	arrived bool
	record  record
	columns columns // of a conversation
}

func (s *Store) newUnit() *unit { return &unit{Store: s, rows: map[engine.Key]*row{}} }

// begin takes the time only once it has the lock, so that a conversation's events are in order of time.
func (u *unit) begin(ctx context.Context, tx Tx, needs []engine.Key) engine.Env {
	u.tx = tx
	u.Expect(needs...)
	_ = u.flush() // the first load returns it
	u.now = time.Now()
	owner, _ := ctx.Value(ownerKey{}).(*engine.Owner)
	return engine.Env{Source: u, Store: u.id, Now: u.now, NewKey: newKey, Owner: owner, Within: u.within}
}

func (u *unit) flush() error {
	u.err = cmp.Or(u.err, u.tx.Flush())
	for _, r := range u.awaited {
		r.arrived = true
	}
	u.awaited = nil
	return u.err
}

// numbered are the kinds with a table of (conv, n, data).
var numbered = map[engine.Kind]string{
	engine.KindTurn: "stretto_turns", engine.KindCall: "stretto_calls", engine.KindTask: "stretto_tasks",
	engine.KindMessage: "stretto_messages", engine.KindEvent: "stretto_events",
}

func selectOne(k engine.Key) (sql string, args []any) {
	switch k.Kind {
	case engine.KindConversation:
		return `SELECT data FROM stretto_conversations WHERE id = ?`, []any{k.Name}
	case engine.KindReceipt:
		return `SELECT data FROM stretto_receipts WHERE conv = ? AND id = ?`, []any{k.Conv, k.Name}
	case engine.KindUsage:
		return `SELECT 'found' FROM stretto_usage WHERE conv = ? AND id = ?`, []any{k.Conv, k.Name}
	case engine.KindMeters:
		return selectMeters, nil
	case engine.KindPlace, engine.KindCrowded, engine.KindScoped:
		return selectLine(k)
	case engine.KindCatalog:
		return `SELECT data FROM stretto_queues WHERE queue = ?`, []any{k.Name}
	case engine.KindLease:
		return `SELECT 'found' FROM stretto_workers WHERE id = ?`, []any{k.Name}
	case engine.KindFirstRelease:
		return `SELECT 'found' FROM stretto_workers WHERE version < ? LIMIT 1`, []any{int(protocol.Version2)}
	case engine.KindServed:
		return `SELECT 'found' FROM stretto_workers WHERE queue = ? LIMIT 1`, []any{k.Name}
	}
	if table := numbered[k.Kind]; table != "" {
		return `SELECT data FROM ` + table + ` WHERE conv = ? AND n = ?`, []any{k.Conv, k.N}
	}
	return `SELECT data FROM stretto_contents WHERE conv = ? AND kind = ? AND n = ?`, []any{k.Conv, string(k.Kind), k.N}
}

func (u *unit) Expect(keys ...engine.Key) {
	for _, key := range keys {
		if u.rows[key] != nil {
			continue
		}
		u.rows[key] = &row{}
		u.awaited = append(u.awaited, u.rows[key])
		if sql, args := selectOne(key); engine.Storable(key.Name) {
			u.tx.Query(scanInto(&u.rows[key].data), sql, args...)
		}
	}
}

func (u *unit) Load(key engine.Key, into any) (found bool, _ error) {
	u.Expect(key)
	r := u.rows[key]
	if !r.arrived {
		_ = u.flush()
	}
	if u.err == nil && r.data != nil && into != nil {
		r.record, u.err = u.unpackRecord(r.data, into)
	}
	if c, ok := into.(*engine.Conversation); ok {
		r.columns = columnsOf(c)
	}
	return r.data != nil, u.err
}

func (u *unit) Tree(root int64) (ids []string, err error) {
	u.tx.Query(func(r Row) error {
		ids = append(ids, "")
		return r.Scan(&ids[len(ids)-1])
	}, `SELECT id FROM stretto_conversations WHERE root = ?`, root)
	err = u.flush()
	return ids, err
}

func (u *unit) Notes(agent string, scope stretto.Scope) (notes []stretto.Note, err error) {
	u.tx.Lock(":notes")
	u.tx.Query(collect(u.Store, &notes), selectNotes, scopeKey(scope), agent)
	err = u.flush()
	return notes, err
}
