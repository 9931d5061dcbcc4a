package sqlstore

import (
	"cmp"
	"context"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// Lease is a worker's row, which every claim of that worker rests on.
type Lease struct {
	Worker  string
	Queue   string
	Beats   int64
	Timeout time.Duration
	Version protocol.Version // the highest that its worker can honour
}

const selectLeases = `SELECT id, queue, beat, lease, version FROM stretto_workers`

func collectLeases(all *[]Lease) func(Row) error {
	return func(r Row) error {
		var l Lease
		err := r.Scan(&l.Worker, &l.Queue, &l.Beats, (*int64)(&l.Timeout), (*int)(&l.Version))
		*all = append(*all, l)
		return err
	}
}

// Leases lists those on a queue. A worker that was killed stays until another has seen its beats stop.
func (s *Store) Leases(ctx context.Context, queue string) (all []Lease, err error) {
	err = s.query(ctx, collectLeases(&all), selectLeases+` WHERE queue = ? ORDER BY id`, queue)
	return all, err
}

// Renew takes or renews a lease, and returns everybody's.
func (s *Store) Renew(ctx context.Context, own Lease) (all []Lease, err error) {
	err = s.writeLease(ctx, own, func(tx Tx) error {
		renew(tx, own, &all)
		return nil
	})
	return all, err
}

// writeLease takes a lock for each lease: a frozen worker must not hold up the others.
func (s *Store) writeLease(ctx context.Context, l Lease, fn func(Tx) error) error {
	return classify(ctx, s.driver.WriteFirst(ctx, locked(":worker:"+l.Worker, fn)))
}

func renew(tx Tx, l Lease, all *[]Lease) {
	tx.Exec(`INSERT INTO stretto_workers (id, queue, beat, lease, version) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET beat = excluded.beat`, l.Worker, l.Queue, l.Beats, int64(l.Timeout), int(l.Version))
	tx.Query(collectLeases(all), selectLeases)
}

// EndLease removes a lease, and so its worker's claims, unless it has had more beats since.
func (s *Store) EndLease(ctx context.Context, l Lease) (ended bool, err error) {
	err = s.writeLease(ctx, l, func(tx Tx) error {
		tx.Query(scanInto(&ended), `DELETE FROM stretto_workers WHERE id = ? AND beat <= ? RETURNING TRUE`, l.Worker, l.Beats)
		tx.Notify([]string{workersTopic})
		return nil
	})
	if ended {
		s.hub.publish([]string{workersTopic})
	}
	return ended, err
}

// Join is Renew that also publishes the worker's catalog. While the queue has
// other workers, what they have published stays listed too.
func (s *Store) Join(ctx context.Context, own Lease, catalog engine.Catalog) (all []Lease, err error) {
	err = s.write(ctx, ":queue:"+own.Queue, func(tx Tx) error {
		var (
			u      = s.newUnit()
			key    = engine.Key{Kind: engine.KindCatalog, Name: own.Queue}
			before engine.Catalog
		)
		u.begin(ctx, tx, []engine.Key{key})
		if served, _ := u.Load(engine.Key{Kind: engine.KindServed, Name: own.Queue}, nil); served {
			_, _ = u.Load(key, &before) // u.err has any error
		}
		renew(tx, own, &all)
		data, err := u.changed(engine.Write{Value: catalog.Beside(before)}, u.rows[key].record)
		if data != nil {
			tx.Exec(`INSERT INTO stretto_queues (queue, data) VALUES (?, ?) ON CONFLICT (queue) DO UPDATE SET data = excluded.data`, own.Queue, data)
		}
		return cmp.Or(u.err, err)
	})
	return all, err
}

// Catalog reads what a queue's workers have published.
func (s *Store) Catalog(ctx context.Context, queue string) (engine.Catalog, error) {
	found, err := list[engine.Catalog](ctx, s, `SELECT data FROM stretto_queues WHERE queue = ?`, queue)
	return append(found, engine.Catalog{Limits: stretto.DefaultLimits()})[0], err
}

// DropQueue removes what was kept for a queue that nothing will use again.
func (s *Store) DropQueue(ctx context.Context, queue string) error {
	return s.write(ctx, ":queue:"+queue, func(tx Tx) error {
		tx.Exec(`DELETE FROM stretto_queues WHERE queue = ?`, queue)
		tx.Exec(`DELETE FROM stretto_outbox WHERE queue = ?`, queue)
		return nil
	})
}
