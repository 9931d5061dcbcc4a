// Package activities is what Temporal calls: a thin layer over the model's steps,
// the tools' calls and the store. Package worker sets it up.
package activities

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/ahead"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/modelstep"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/propagation"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/toolrun"
)

// Config is what one worker's activities depend on.
//
// Deprecated: only package worker can fill it in; use worker.NewPlugin.
type Config struct {
	Temporal client.Client
	DB       *sqlstore.Store
	// Agents have valid definitions and all their limits but those on retries.
	Agents   []stretto.Agent
	Settings protocol.Settings
	// Worker is the id of the lease under which calls are claimed.
	Worker string
	// Version is the highest that every worker can honour.
	Version func() protocol.Version
	Logger  *slog.Logger
	Tracer  trace.Tracer
	Metrics observe.Metrics
	Ahead   ahead.Worker

	Propagators propagation.Propagators
	Secrets     []string
	Billing     host.Billing
}

// Activities are one worker's.
//
// Deprecated: use worker.NewPlugin.
type Activities struct {
	temporal client.Client
	version  func() protocol.Version
	host     *host.Host
	steps    *modelstep.Stepper
	calls    *toolrun.Runner
}

// New returns a worker's activities.
//
// Deprecated: use worker.NewPlugin.
func New(cfg Config) *Activities {
	h := (&host.Host{
		Store: cfg.DB, Agents: cfg.Agents, Settings: cfg.Settings, Worker: cfg.Worker, Logger: cfg.Logger, Tracer: cfg.Tracer, Metrics: cfg.Metrics,
		Propagators: cfg.Propagators,
		Secrets:     cfg.Secrets,
		Billing:     cfg.Billing,
	}).Start()
	a := &Activities{temporal: cfg.Temporal, version: cfg.Version, host: h, steps: &modelstep.Stepper{Host: h}, calls: toolrun.New(h)}
	a.calls.Version = cfg.Version
	(&ahead.Starter{Worker: cfg.Ahead, Version: cfg.Version, Host: h, Steps: a.steps, Calls: a.calls}).Start()
	return a
}

// Register registers the activities under their names.
func (a *Activities) Register(r interface {
	RegisterActivityWithOptions(any, activity.RegisterOptions)
}) {
	for name, fn := range map[string]any{
		protocol.ActivityModel:              a.model,
		protocol.ActivityTool:               a.tool,
		protocol.ActivityReflect:            a.reflect,
		protocol.ActivityLook:               a.look,
		protocol.ActivityAccept:             a.accept,
		protocol.ActivityAdmit:              a.admit,
		protocol.ActivitySalvage:            a.salvage,
		protocol.ActivityCloseTurn:          a.closeTurn,
		protocol.ActivityDisplaced:          a.displaced,
		protocol.ActivityOffload:            a.offload,
		protocol.ActivityAdopt:              a.adopt,
		protocol.ActivityCancelCall:         a.cancelCall,
		protocol.ActivityCancelConversation: a.cancelConversation,
		protocol.ActivityWake:               a.wake,
		protocol.ActivityAnswer:             a.answer,
	} {
		r.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name})
	}
}

// Drain stops claiming calls, and waits up to timeout for those that are
// running, offloaded ones too. The rest are left as a dead worker's would be.
func (a *Activities) Drain(timeout time.Duration) { a.host.Drain(timeout) }

// model streams one attempt, and signals its seals to the run that asked.
func (a *Activities) model(ctx context.Context, in protocol.Attempt) (*protocol.StepResult, error) {
	ctx, stop := a.heartbeat(ctx)
	defer stop()
	info := activity.GetInfo(ctx)
	return forTemporal(a.steps.Attempt(ctx, in, modelstep.Turn{Queue: info.TaskQueue, Seal: func(ctx context.Context, seal protocol.Seal) error {
		return a.temporal.SignalWorkflow(ctx, info.WorkflowExecution.ID, info.WorkflowExecution.RunID, protocol.SignalSeal, seal)
	}}))
}

// The tool activity yields this long before its deadline. If the server's
// timeout wins all the same, the workflow does the same thing.
const yieldMargin = 25 * time.Millisecond

func (a *Activities) tool(ctx context.Context, in protocol.ToolInput) (protocol.CallStatus, error) {
	ctx, stop := a.heartbeat(ctx)
	defer stop()
	status, err := a.calls.Await(ctx, in, activity.GetInfo(ctx).Deadline.Add(-yieldMargin))
	if errors.Is(err, host.ErrLacking) || errors.Is(err, host.ErrShutdown) || errors.Is(err, engine.ErrWrongStore) {
		return status, temporal.NewApplicationErrorWithOptions(host.Describe(err), protocol.ErrorElsewhere, temporal.ApplicationErrorOptions{
			Category: temporal.ApplicationErrorCategoryBenign,
		})
	}
	return forTemporal(status, err)
}

func (a *Activities) reflect(ctx context.Context, in protocol.Reflection) error {
	ctx, stop := a.heartbeat(ctx)
	defer stop()
	info := activity.GetInfo(ctx)
	return typed(a.steps.Reflect(ctx, in, fmt.Sprintf("reflection.%s.%d", info.WorkflowExecution.RunID, info.Attempt)))
}
