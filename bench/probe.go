package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	commonpb "go.temporal.io/api/common/v1"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
)

// What a probe counts.
const (
	countTemporal   = "Temporal requests"
	countValues     = "store values read or written"
	countStatements = "store requests" // PostgreSQL only: the SQLite store has no hook for them
	countLostBeats  = "failed heartbeats"
)

// reading is the state of a worker in a process of its own.
type reading struct {
	Counts map[string]int64
	// PeakSlots is the most activity slots, local ones included, in use since the last reading.
	PeakSlots float64
	// Resident is zero except on Linux. Live is heap and stacks after a collection.
	Resident, Live float64
}

// probe watches a worker through the hooks that any user has: the SDK's
// metrics, the store's codec and pgx's tracer.
type probe struct {
	mu     sync.Mutex
	counts map[string]int64
	slots  map[string]float64 // by type of worker
	peak   float64
}

func newProbe() *probe { return &probe{counts: map[string]int64{}, slots: map[string]float64{}} }

// serveWorker is the worker of the capacity benchmark. It answers with a reading, with memory if asked.
func serveWorker(flags *flag.FlagSet) func(context.Context) error {
	g := rigOfParent(flags)
	baseURL := flags.String("model", "", "the scripted model's URL")
	return func(ctx context.Context) error {
		defer g.close()
		p := newProbe()
		if err := p.openStore(ctx, g); err != nil {
			return err
		}
		g.atClose(func() { _ = g.store.Close() })
		if err := g.dial(ctx, metrics{MetricsHandler: sdkclient.MetricsNopHandler, probe: p}); err != nil {
			return err
		}
		guarded := lookup
		guarded.Approval = stretto.Always
		if err := g.work(stretto.Limits{}, nil, stretto.Agent{Name: "capacity", Model: adapter(*baseURL), Tools: []stretto.Tool{guarded}}); err != nil {
			return err
		}
		return answerParent(func(memory bool) any { return p.read(memory) })
	}
}

func (p *probe) openStore(ctx context.Context, g *rig) (err error) {
	if g.kind == onSQLite {
		g.store, err = sqlite.Open(ctx, g.source, sqlite.Options{Codec: p})
		return err
	}
	config, err := pgxpool.ParseConfig(g.source)
	if err != nil {
		return err
	}
	config.ConnConfig.Tracer, config.MaxConns = p, 16 // as many as postgres.Open takes
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	g.atClose(pool.Close)
	g.store, err = postgres.New(ctx, pool, postgres.Options{Codec: p})
	return err
}

func (p *probe) read(memory bool) (r reading) {
	if memory {
		var size, pages float64
		statm, _ := os.ReadFile("/proc/self/statm")
		_, _ = fmt.Sscan(string(statm), &size, &pages)
		runtime.GC()
		var m runtime.MemStats
		runtime.ReadMemStats(&m)
		r.Resident, r.Live = pages*float64(os.Getpagesize()), float64(m.HeapAlloc+m.StackInuse)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	r.Counts, r.PeakSlots = maps.Clone(p.counts), p.peak
	p.peak = p.slotsInUse()
	return r
}

func (p *probe) slotsInUse() (n float64) {
	for _, used := range p.slots {
		n += used
	}
	return n
}

func (p *probe) count(name string, n int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts[name] += n
}

// Encode and Decode make a codec that changes nothing.
func (p *probe) Encode(values []*commonpb.Payload) ([]*commonpb.Payload, error) {
	p.count(countValues, int64(len(values)))
	return values, nil
}

func (p *probe) Decode(values []*commonpb.Payload) ([]*commonpb.Payload, error) {
	return p.Encode(values)
}

func (p *probe) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	p.count(countStatements, 1)
	return ctx
}

func (p *probe) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	p.count(countStatements, 1)
	return ctx
}

func (*probe) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*probe) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*probe) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// metrics passes the SDK's metrics to a probe.
type metrics struct {
	sdkclient.MetricsHandler
	probe                 *probe
	workerType, operation string
}

type (
	counter func(int64)
	gauge   func(float64)
)

func (c counter) Inc(n int64)    { c(n) }
func (g gauge) Update(v float64) { g(v) }

func (m metrics) WithTags(tags map[string]string) sdkclient.MetricsHandler {
	if v, ok := tags["worker_type"]; ok {
		m.workerType = v
	}
	if v, ok := tags["operation"]; ok {
		m.operation = v
	}
	return m
}

func (m metrics) Counter(name string) sdkclient.MetricsCounter {
	switch {
	case name == "temporal_request", name == "temporal_long_request":
		return counter(func(n int64) { m.probe.count(countTemporal, n) })
	case name == "temporal_request_failure" && m.operation == "RecordActivityTaskHeartbeat":
		return counter(func(n int64) { m.probe.count(countLostBeats, n) })
	}
	return m.MetricsHandler.Counter(name)
}

func (m metrics) Gauge(name string) sdkclient.MetricsGauge {
	if name != "temporal_worker_task_slots_used" || !strings.HasSuffix(m.workerType, "ActivityWorker") {
		return m.MetricsHandler.Gauge(name)
	}
	return gauge(func(v float64) {
		p := m.probe
		p.mu.Lock()
		defer p.mu.Unlock()
		p.slots[m.workerType] = v
		p.peak = max(p.peak, p.slotsInUse())
	})
}
