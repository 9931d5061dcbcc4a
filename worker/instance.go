package worker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/activities"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/ahead"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/lease"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/rescue"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/sweep"
)

// How long a starting or stopping worker waits for the store.
const storeTimeout = 15 * time.Second

// instance is the plugin's part of one SDK worker.
type instance struct {
	plugin     *Plugin
	id, queue  string // the id is its lease's
	versioning workflow.VersioningBehavior
	routed     bool                             // by Worker Versioning
	takeSlot   func() (release func(), ok bool) // nil if no agent runs ahead

	store      *sqlstore.Store
	lease      *lease.Keeper
	activities *activities.Activities
	serving    atomic.Bool

	stopLease, stopSweep func()
	stopFollowers        func()
	relays               sync.RWMutex // read-locked by each delivery in flight
}

// join takes a lease and announces the worker's agents.
func (w *instance) join(ctx context.Context) error {
	opts := w.plugin.opts
	plain := sqlstore.Of(opts.Store)
	w.store = plain.Relaying(func(entries []protocol.OutboxEntry) {
		if !w.relays.TryRLock() {
			return // stopping; they are in the outbox
		}
		go func() {
			defer w.relays.RUnlock()
			_ = outbox.Deliver(context.Background(), opts.Temporal, plain, entries) // the sweep sends what this cannot
		}()
	})

	if err := w.meter(ctx); err != nil {
		return err
	}

	// Both leases and heartbeats leave room, within the timeout, to act on what they notice.
	notice := opts.Limits.DeadWorkerTimeout * 7 / 10
	own := sqlstore.Lease{Worker: w.id, Queue: w.queue, Timeout: notice, Version: protocol.LatestVersion}
	w.lease = &lease.Keeper{Store: w.store, Own: own, Logger: opts.Logger}
	w.lease.Gone = (&rescue.Rescuer{Temporal: opts.Temporal, Store: plain, Logger: opts.Logger, Leases: w.lease.Leases}).Rescue
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	catalog := engine.NewCatalog(opts.Agents, opts.Limits)
	catalog.Quotas = opts.Quotas
	others, err := w.store.Join(ctx, own, catalog)
	if err != nil {
		return err
	}
	w.lease.Saw(others)
	w.stopFollowers, err = follow.Start(secret.With(context.Background(), secret.New(opts.Secrets...)), follow.Options{
		Store: opts.Store, Followers: opts.Followers, Lease: notice, Logger: opts.Logger, MeterProvider: opts.MeterProvider,
	})
	if err != nil {
		_, _ = w.store.EndLease(ctx, own) // otherwise it lapses
		return err
	}
	w.stopLease = routine.Start(secret.With(context.Background(), secret.New(opts.Secrets...)), w.keep)
	w.stopSweep = func() {}
	w.activities = activities.New(activities.Config{
		Temporal: opts.Temporal, DB: w.store, Agents: opts.Agents, Worker: own.Worker, Secrets: opts.Secrets,
		Settings: protocol.Settings{
			Idle: opts.Limits.IdleTimeout, Heartbeat: notice, Handover: opts.Limits.HandoverTimeout, SearchAttributes: opts.SearchAttributes,
		},
		Version: w.lease.Version, Logger: opts.Logger, Tracer: opts.TracerProvider.Tracer(observe.Scope), Metrics: w.plugin.metrics,
		Ahead:       ahead.Worker{Queue: w.queue, TakeSlot: w.takeSlot, Picks: w.picks},
		Propagators: opts.ContextPropagators,
		Billing:     host.Billing{Prices: opts.Prices, Quotas: opts.Quotas, Check: opts.CheckQuota},
	})
	return nil
}

// picks leaves a turn's first step to Temporal where that decides which build is to run it.
func (w *instance) picks(conversation string) bool {
	return !w.routed && w.lease.Picks(conversation)
}

// serve starts what needs the worker to be polling.
func (w *instance) serve() {
	opts, metrics := w.plugin.opts, w.plugin.metrics
	sweeper := &sweep.Sweeper{Temporal: opts.Temporal, Store: w.store, Queue: w.queue, Logger: opts.Logger, Repairs: metrics.Repairs}
	w.stopSweep = routine.Start(secret.With(context.Background(), secret.New(opts.Secrets...)), func(ctx context.Context) {
		gauges, err := opts.MeterProvider.Meter(observe.Scope).RegisterCallback(w.observeBacklog, metrics.QueueDepth, metrics.Conversations)
		if err == nil {
			defer func() { _ = gauges.Unregister() }()
		}
		defer routine.Start(ctx, func(ctx context.Context) { w.store.KeepFolding(ctx, opts.Logger) })()
		sweeper.Run(ctx, opts.Limits.SweepPeriod)
	})
	w.serving.Store(true)
}

func (w *instance) observeBacklog(ctx context.Context, o metric.Observer) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	backlog, err := w.store.Backlog(ctx, w.queue)
	if err != nil {
		return nil // the other metrics matter most when the store is down
	}
	queue := attribute.String("task_queue", w.queue)
	o.ObserveInt64(w.plugin.metrics.QueueDepth, backlog.Messages, metric.WithAttributes(queue))
	for _, state := range []stretto.ConversationState{
		stretto.ConversationQueued, stretto.ConversationRunning, stretto.ConversationWaiting, stretto.ConversationBackground,
	} {
		o.ObserveInt64(w.plugin.metrics.Conversations, backlog.Conversations[state], metric.WithAttributes(queue, attribute.String("state", string(state))))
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
		ctx, cancel := context.WithTimeout(context.Background(), outbox.Timeout)
		defer cancel()
		_, _ = w.store.EndLease(ctx, w.lease.Own) // otherwise it lapses
	})
	stopSDK()
	wg.Wait()
	w.stopFollowers()
	w.relays.Lock() // for good
}
