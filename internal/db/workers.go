package db

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/stretto/stretto"
)

// A claim's lease is its worker's row. No clocks are compared: a worker counts
// its beats, and another removes it after watching that count stand still.

// Beat is a worker's row.
type Beat struct {
	Worker string
	Queue  string
	Count  int64
	Lease  time.Duration
}

// Beat renews a worker's lease, removes the lapsed workers unless they have
// beaten since, and returns all that are left.
func (d *DB) Beat(ctx context.Context, own Beat, lapsed []Beat) (all []Beat, err error) {
	// A lock of its own: a frozen worker must not hold up the others' beats.
	err = d.write(ctx, ":worker:"+own.Worker, func(t *tx) {
		t.beat(own)
		var b Beat
		t.rows(`SELECT id, beat, lease FROM stretto_workers`, nil, func() { all = append(all, b) }, &b.Worker, &b.Count, (*int64)(&b.Lease))
	})
	for _, b := range lapsed {
		if err == nil {
			err = d.write(ctx, ":worker:"+b.Worker, func(t *tx) {
				t.exec(`DELETE FROM stretto_workers WHERE id = ? AND beat = ?`, b.Worker, b.Count)
				t.notify(workersTopic)
			})
		}
	}
	return all, err
}

func (t *tx) beat(b Beat) {
	t.exec(`INSERT INTO stretto_workers (id, queue, beat, lease) VALUES (?, ?, ?, ?)
		ON CONFLICT (id) DO UPDATE SET beat = excluded.beat`, b.Worker, b.Queue, b.Count, int64(b.Lease))
}

// Leave gives up a worker's claims.
func (d *DB) Leave(ctx context.Context, worker string) error {
	return d.write(ctx, ":worker:"+worker, func(t *tx) {
		t.exec(`DELETE FROM stretto_workers WHERE id = ?`, worker)
		t.notify(workersTopic)
	})
}

func (t *tx) alive(worker string) bool {
	return t.row(`SELECT id FROM stretto_workers WHERE id = ?`, args{worker}, &worker)
}

func (t *tx) served(queue string) bool {
	return t.row(`SELECT queue FROM stretto_workers WHERE queue = ? LIMIT 1`, args{queue}, &queue)
}

// Catalog is what a queue's workers have published, so that a client can refuse
// a bad message at once.
type Catalog struct {
	Default string                  `json:"default,omitempty"`
	Agents  map[string]*AgentLimits `json:"agents,omitempty"`
	Limits  stretto.Limits          `json:"limits"`
}

// AgentLimits are those of an agent's limits that the store enforces by itself.
type AgentLimits struct {
	MaxQueuedMessages int `json:"max_queued_messages"`
	MaxActiveTasks    int `json:"max_active_tasks"`
	MaxShownBytes     int `json:"max_shown_bytes"`
}

// LimitsOf picks the store's limits.
func LimitsOf(l stretto.Limits) *AgentLimits {
	return &AgentLimits{l.MaxQueuedMessages, l.MaxActiveTasks, l.MaxShownBytes}
}

func (c Catalog) limits(agent string) *AgentLimits {
	if l := c.Agents[agent]; l != nil {
		return l
	}
	return LimitsOf(c.Limits)
}

// Join starts a worker's lease and publishes its catalog. Agents that it lacks
// stay listed only while the queue has other workers.
func (d *DB) Join(ctx context.Context, own Beat, catalog Catalog) error {
	return d.write(ctx, ":queue:"+own.Queue, func(t *tx) {
		if t.served(own.Queue) {
			for name, limits := range t.catalog(own.Queue).Agents {
				if catalog.Agents[name] == nil {
					catalog.Agents[name] = limits
				}
			}
		}
		t.beat(own)
		t.exec(`INSERT INTO stretto_queues (queue, data) VALUES (?, ?) ON CONFLICT (queue) DO UPDATE SET data = excluded.data`,
			own.Queue, t.packed(catalog))
	})
}

// Catalog reads what a queue's workers have published.
func (d *DB) Catalog(ctx context.Context, queue string) (c Catalog, err error) {
	err = d.read(ctx, func(t *tx) { c = t.catalog(queue) })
	return c, err
}

func (t *tx) catalog(queue string) Catalog {
	c := Catalog{Limits: stretto.DefaultLimits()}
	t.value(&c, `SELECT data FROM stretto_queues WHERE queue = ?`, queue)
	return c
}

// Names lists the agents, the default first.
func (c Catalog) Names() []string {
	names := slices.Sorted(maps.Keys(c.Agents))
	if i := slices.Index(names, c.Default); i > 0 {
		names = slices.Insert(slices.Delete(names, i, i+1), 0, c.Default)
	}
	return names
}
