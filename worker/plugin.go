// Package worker is the Temporal plugin that runs agents.
//
// Add it to a worker that you already run. It registers Stretto's workflows and
// activities, all named stretto.…, beside your own, and leaves your data
// converter and interceptors as they are.
package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync"

	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/propagation"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/rescue"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/workflows"
)

// Calls of one message that go straight to this worker, without a trip through its task queue.
const eagerCalls = 32

// Plugin is a [sdkworker.Plugin]. One may serve several workers. On a workflow
// replayer, the zero value will do.
type Plugin struct {
	sdkworker.PluginBase
	opts    Options
	metrics observe.Metrics

	mu       sync.Mutex
	workers  map[string]*instance
	replayed map[string]bool
}

var _ sdkworker.Plugin = (*Plugin)(nil)

// NewPlugin checks the agents and returns the plugin.
func NewPlugin(opts Options) (*Plugin, error) {
	opts, err := opts.complete()
	if err != nil {
		return nil, fmt.Errorf("stretto: %w", err)
	}
	metrics, err := observe.NewMetrics(opts.MeterProvider.Meter(observe.Scope))
	if err != nil {
		return nil, fmt.Errorf("stretto: creating metrics: %w", err)
	}
	return &Plugin{opts: opts, metrics: metrics, workers: map[string]*instance{}}, nil
}

// Name implements [sdkworker.Plugin].
func (*Plugin) Name() string { return "stretto" }

// ConfigureWorker implements [sdkworker.Plugin]. It changes only options that
// are unset: WorkerStopTimeout becomes the drain timeout, and more activities
// of one workflow task may be dispatched eagerly. With run_ahead, the worker's
// limits on slots are moved into a Tuner, so that work which runs ahead can take
// them. Its identity gains a suffix, by which others find its activities if it dies.
func (p *Plugin) ConfigureWorker(_ context.Context, in sdkworker.PluginConfigureWorkerOptions) error {
	if p.workers == nil {
		return errors.New("stretto: make a worker's plugin with NewPlugin")
	}
	options := in.WorkerOptions
	if options.WorkerStopTimeout == 0 {
		options.WorkerStopTimeout = p.opts.Limits.DrainTimeout
	}
	if options.MaxEagerActivityReservationsPerWorkflowTask == nil {
		options.MaxEagerActivityReservationsPerWorkflowTask = new(eagerCalls)
	}
	machine, _ := os.Hostname()
	w := &instance{plugin: p, id: machine + "-" + rand.Text()[:10], queue: in.TaskQueue, routed: options.DeploymentOptions.UseVersioning}
	options.Identity = identity(options.Identity, p.opts.Temporal, fmt.Sprint(os.Getpid(), "@", machine)) + rescue.Mark(w.id)
	if slices.ContainsFunc(p.opts.Agents, func(a stretto.Agent) bool { return host.RunsAhead(&a) }) {
		slots, err := shareSlots(options, in.TaskQueue, p.opts.Logger)
		if err != nil {
			return fmt.Errorf("stretto: %w", err)
		}
		w.takeSlot = slots.take
	}
	if deployment := options.DeploymentOptions; deployment.UseVersioning && deployment.DefaultVersioningBehavior == workflow.VersioningBehaviorUnspecified {
		w.versioning = workflow.VersioningBehaviorAutoUpgrade // every release replays every earlier one
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.workers[in.WorkerInstanceKey] = w
	return nil
}

// StartWorker implements [sdkworker.Plugin]. It fails if the store cannot be reached.
func (p *Plugin) StartWorker(ctx context.Context, in sdkworker.PluginStartWorkerOptions,
	next func(context.Context, sdkworker.PluginStartWorkerOptions) error,
) error {
	p.mu.Lock()
	w := p.workers[in.WorkerInstanceKey]
	p.mu.Unlock()
	if w == nil || w.activities != nil {
		return errors.New("stretto: a worker can be started only once")
	}
	if err := w.join(ctx); err != nil {
		return fmt.Errorf("stretto: %w", err)
	}
	workflows.Register(versioned{in.WorkerRegistry, w.versioning, w.lease.Version, p.opts.ContextPropagators})
	w.activities.Register(in.WorkerRegistry)
	if err := next(ctx, in); err != nil {
		w.stop(func() {})
		return err
	}
	w.serve()
	return nil
}

// versioned registers workflows with a behaviour for Worker Versioning, and
// tells them which version of their logic every worker can honour.
type versioned struct {
	workflows.Registry
	behavior    workflow.VersioningBehavior
	common      func() protocol.Version
	propagators propagation.Propagators
}

func (v versioned) RegisterWorkflowWithOptions(fn any, options workflow.RegisterOptions) {
	options.VersioningBehavior = v.behavior
	told := reflect.MakeFunc(reflect.TypeOf(fn), func(args []reflect.Value) []reflect.Value {
		ctx := workflow.WithValue(args[0].Interface().(workflow.Context), propagation.Key{}, v.propagators)
		args[0] = reflect.ValueOf(workflow.WithValue(ctx, protocol.CommonVersionKey{}, v.common))
		return reflect.ValueOf(fn).Call(args)
	})
	v.Registry.RegisterWorkflowWithOptions(told.Interface(), options)
}

// StopWorker implements [sdkworker.Plugin]. It stops claiming calls and drains
// those that are running, for up to the drain timeout. It cancels no turn.
func (p *Plugin) StopWorker(ctx context.Context, in sdkworker.PluginStopWorkerOptions,
	next func(context.Context, sdkworker.PluginStopWorkerOptions),
) {
	p.mu.Lock()
	w := p.workers[in.WorkerInstanceKey]
	delete(p.workers, in.WorkerInstanceKey)
	p.mu.Unlock()
	if w == nil || !w.serving.Load() {
		next(ctx, in)
		return
	}
	w.stop(func() { next(ctx, in) })
}

// ReplayWorkflow implements [sdkworker.Plugin]. Replay needs no store and no agents.
func (p *Plugin) ReplayWorkflow(ctx context.Context, in sdkworker.PluginReplayWorkflowOptions,
	next func(context.Context, sdkworker.PluginReplayWorkflowOptions) error,
) error {
	p.mu.Lock()
	if !p.replayed[in.WorkflowReplayerInstanceKey] {
		if p.replayed == nil {
			p.replayed = map[string]bool{}
		}
		p.replayed[in.WorkflowReplayerInstanceKey] = true
		workflows.Register(in.WorkflowReplayRegistry)
	}
	p.mu.Unlock()
	return next(ctx, in)
}

// Ready reports whether a worker is serving and can reach the store, for a readiness probe.
func (p *Plugin) Ready(ctx context.Context) error {
	p.mu.Lock()
	serving := false
	for _, w := range p.workers {
		serving = serving || w.serving.Load()
	}
	p.mu.Unlock()
	if !serving {
		return errors.New("the worker has not started, or is stopping")
	}
	return sqlstore.Of(p.opts.Store).Ping(ctx)
}
