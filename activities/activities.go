// Package activities does what workflows may not: it calls models, runs tools
// and writes to the store. Package worker sets it up; use that, not this.
package activities

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
)

// Config is what one worker's activities depend on.
type Config struct {
	Temporal client.Client
	DB       *db.DB
	// Agents have valid definitions and all their limits but those on retries. The first is the default.
	Agents   []stretto.Agent
	Settings protocol.Settings
	// Worker is the id of the lease under which calls are claimed.
	Worker  string
	Logger  *slog.Logger
	Tracer  trace.Tracer
	Metrics observe.Metrics
}

// Activities are one worker's.
type Activities struct {
	cfg         Config
	db          *db.DB
	agents      map[string]*stretto.Agent
	transcripts transcripts

	// Tools run under life, not under their activities, which may time out or
	// lose Temporal. It ends only when the drain does.
	life context.Context
	end  context.CancelCauseFunc

	mu         sync.Mutex
	executions map[protocol.CallRef]*execution
	draining   chan struct{}
	running    sync.WaitGroup
}

var errShutdown = errors.New("the worker is shutting down")

// New returns a worker's activities.
func New(cfg Config) *Activities {
	a := &Activities{
		cfg: cfg, db: cfg.DB, agents: map[string]*stretto.Agent{},
		executions: map[protocol.CallRef]*execution{}, draining: make(chan struct{}),
	}
	a.life, a.end = context.WithCancelCause(context.Background())
	for i := range cfg.Agents {
		a.agents[cfg.Agents[i].Name] = &cfg.Agents[i]
	}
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
		protocol.ActivitySettle:             a.settle,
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
func (a *Activities) Drain(timeout time.Duration) {
	a.mu.Lock()
	close(a.draining)
	a.mu.Unlock()
	timer := time.AfterFunc(timeout, func() { a.end(errShutdown) })
	a.running.Wait()
	timer.Stop()
	a.end(errShutdown)
}

func (a *Activities) isDraining() bool {
	select {
	case <-a.draining:
		return true
	default:
		return false
	}
}

// warn logs an error that may quote a vendor or a tool.
func (a *Activities) warn(msg string, err error, args ...any) {
	a.cfg.Logger.Warn(msg, append(args, "error", secret.Scrub(err.Error()))...)
}
