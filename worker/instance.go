package worker

import (
	"context"
	"crypto/rand"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/activities"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/fleet"
	"github.com/stretto/stretto/internal/nudge"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
)

// How long a starting or stopping worker waits for the store.
const storeTimeout = 15 * time.Second

// instance is the plugin's part of one SDK worker.
type instance struct {
	plugin     *Plugin
	queue      string
	versioning workflow.VersioningBehavior

	db         *db.DB
	id         string
	activities *activities.Activities
	serving    atomic.Bool

	stopLease, stopSweep func()
	nudges               sync.RWMutex // read-locked by each delivery in flight
}

// join takes a lease and announces the worker's agents.
func (w *instance) join(ctx context.Context) error {
	opts := w.plugin.opts
	plain := (*db.Handle)(opts.Store).DB()
	w.db = plain.Nudging(func(nudges []protocol.Nudge) {
		if !w.nudges.TryRLock() {
			return // stopping; they are in the outbox
		}
		go func() {
			defer w.nudges.RUnlock()
			_ = nudge.Deliver(context.Background(), opts.Temporal, plain, nudges) // the sweep sends what this cannot
		}()
	})
	host, _ := os.Hostname()
	w.id = host + "-" + rand.Text()[:10]

	// Both leases and heartbeats leave room, within the timeout, to act on what they notice.
	notice := opts.Limits.DeadWorkerTimeout * 7 / 10
	beat := db.Beat{Worker: w.id, Queue: w.queue, Lease: notice}
	catalog := db.Catalog{Default: opts.Agents[0].Name, Agents: map[string]*db.AgentLimits{}, Limits: opts.Limits}
	for _, agent := range opts.Agents {
		catalog.Agents[agent.Name] = db.LimitsOf(agent.Limits)
	}
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if err := w.db.Join(ctx, beat, catalog); err != nil {
		return err
	}
	w.stopLease = routine.Start(context.Background(), func(ctx context.Context) { fleet.KeepLease(ctx, w.db, beat, opts.Logger) })
	w.stopSweep = func() {}
	w.activities = activities.New(activities.Config{
		Temporal: opts.Temporal, DB: w.db, Agents: opts.Agents, Worker: w.id,
		Settings: protocol.Settings{
			Idle: opts.Limits.IdleTimeout, Heartbeat: notice, Handover: opts.Limits.HandoverTimeout, SearchAttributes: opts.SearchAttributes,
		},
		Logger: opts.Logger, Tracer: opts.TracerProvider.Tracer(observe.Scope), Metrics: w.plugin.metrics,
	})
	return nil
}

// serve starts what needs the worker to be polling.
func (w *instance) serve() {
	opts, metrics := w.plugin.opts, w.plugin.metrics
	sweeper := &fleet.Sweeper{Temporal: opts.Temporal, DB: w.db, Queue: w.queue, Logger: opts.Logger, Repairs: metrics.Repairs}
	w.stopSweep = routine.Start(context.Background(), func(ctx context.Context) {
		gauges, err := opts.MeterProvider.Meter(observe.Scope).RegisterCallback(w.observeBacklog, metrics.QueueDepth, metrics.Conversations)
		if err == nil {
			defer func() { _ = gauges.Unregister() }()
		}
		sweeper.Run(ctx, opts.Limits.SweepPeriod)
	})
	w.serving.Store(true)
}

func (w *instance) observeBacklog(ctx context.Context, o metric.Observer) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	states, messages, err := w.db.Backlog(ctx, w.queue)
	if err != nil {
		return nil // the other metrics matter most when the store is down
	}
	queue := attribute.String("task_queue", w.queue)
	o.ObserveInt64(w.plugin.metrics.QueueDepth, messages, metric.WithAttributes(queue))
	for _, state := range []stretto.ConversationState{
		stretto.ConversationQueued, stretto.ConversationRunning, stretto.ConversationWaiting, stretto.ConversationBackground,
	} {
		o.ObserveInt64(w.plugin.metrics.Conversations, states[state], metric.WithAttributes(queue, attribute.String("state", string(state))))
	}
	return nil
}

// stop drains while the SDK stops. The lease is kept until the drain is over,
// and then given up, so that others need not wait for it to lapse.
func (w *instance) stop(stopSDK func()) {
	w.serving.Store(false)
	w.stopSweep()
	var wg sync.WaitGroup
	wg.Go(func() {
		w.activities.Drain(w.plugin.opts.Limits.DrainTimeout)
		w.stopLease()
		ctx, cancel := context.WithTimeout(context.Background(), nudge.Timeout)
		defer cancel()
		_ = w.db.Leave(ctx, w.id) // otherwise it lapses
	})
	stopSDK()
	wg.Wait()
	w.nudges.Lock() // for good
}
