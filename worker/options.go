package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/propagation"
	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/store"
)

// Options configures [NewPlugin].
type Options struct {
	// Temporal is the client that the worker is made from. The plugin uses it to
	// signal seals and to sweep.
	Temporal client.Client
	// Store must be the same for every client and worker of a task queue.
	Store *store.Store
	// Agents are those that this worker can run. The first that is not internal is the default.
	Agents []stretto.Agent
	// Limits are the deployment's. Zero fields take their defaults.
	Limits stretto.Limits
	// Followers, such as webhooks and chat channels, run for as long as the worker does.
	Followers []follow.Follower
	// Prices give usage its cost, by the model's name as usage records it.
	Prices map[string]stretto.Price
	// Quotas bound what each scope may run and spend. Give every worker of a store the same.
	Quotas []stretto.Quota
	// CheckQuota is a quota of your own, asked before each step and each reflection. An error
	// that wraps [stretto.ErrQuota] ends the turn cleanly. After any other, it is asked again
	// up to max_attempts times, and then the turn fails.
	CheckQuota func(ctx context.Context, scope stretto.Scope) error
	// ContextPropagators are by default those that Temporal was dialled with. Set
	// them only if it is a wrapper around the SDK's client.
	ContextPropagators []workflow.ContextPropagator

	// SearchAttributes sets StrettoAgent, StrettoConversation and StrettoState on
	// workflows. Register them in the namespace first, as keywords.
	SearchAttributes bool
	// Secrets are credentials to blank from tool results, errors and logs, beside
	// those that models, MCP servers and the store were given. They hold for all
	// of this worker's agents. Values under 8 bytes are ignored.
	Secrets []string

	// These default to slog's and OpenTelemetry's global ones.
	Logger         *slog.Logger
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// complete checks the options and fills in their defaults.
func (o Options) complete() (Options, error) {
	switch {
	case o.Temporal == nil || o.Store == nil:
		return o, errors.New("worker.Options needs Temporal and Store")
	case len(o.Agents) == 0:
		return o, errors.New("worker.Options needs at least one agent")
	}
	if err := o.Limits.Validate(); err != nil {
		return o, err
	}
	if err := follow.Validate(o.Followers); err != nil {
		return o, err
	}
	if err := o.completeBilling(); err != nil {
		return o, err
	}
	defaults := stretto.DefaultLimits()
	defaults.MaxAttempts, defaults.RetryFor = 0, 0 // what each means depends on whether the other is set
	o.Limits = o.Limits.Or(defaults)

	o.Agents = slices.Clone(o.Agents)
	var names []string
	for i, agent := range o.Agents {
		if err := agent.Validate(); err != nil {
			return o, err
		}
		for _, name := range append([]string{agent.Name}, agent.Aliases...) {
			if slices.Contains(names, name) {
				return o, fmt.Errorf("agent %q is listed twice", name)
			}
			names = append(names, name)
		}
		o.Agents[i].Limits = agent.Limits.Or(o.Limits)
		if o.Limits.OffloadAfter == stretto.Never {
			o.Agents[i].Limits.OffloadAfter = stretto.Never
		}
	}
	for _, agent := range o.Agents {
		for _, sub := range agent.Subagents {
			if !slices.Contains(names, sub) {
				return o, fmt.Errorf("agent %q: unknown subagent %q; the nearest name in worker.Options.Agents is %q", agent.Name, sub, text.Nearest(sub, names))
			}
		}
	}

	o.ContextPropagators = propagation.Of(o.Temporal, o.ContextPropagators)
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
	if o.TracerProvider == nil {
		o.TracerProvider = otel.GetTracerProvider()
	}
	if o.MeterProvider == nil {
		o.MeterProvider = otel.GetMeterProvider()
	}
	return o, nil
}
