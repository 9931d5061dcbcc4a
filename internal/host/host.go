// Package host is what one worker gives the steps and calls that run on it:
// its store, its agents, its lifetime, and safe ways to run a user's code.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/propagation"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/text"
)

// Host is one worker. Set its fields, then call Start.
type Host struct {
	Store *sqlstore.Store
	// Agents have valid definitions and all their limits but those on retries.
	Agents   []stretto.Agent
	Settings protocol.Settings
	Billing  Billing
	// Worker is the id of the lease under which calls are claimed.
	Worker  string
	Logger  *slog.Logger
	Tracer  trace.Tracer
	Metrics observe.Metrics
	// Propagators give a context the values of a turn's sender.
	Propagators propagation.Propagators
	// Secrets are the worker's own credentials. Start gives them to Keeper.
	Secrets []string
	Keeper  *secret.Keeper

	// Bid returns the worker's offer to run ahead, or nil if it makes none.
	Bid func(protocol.Ref, From) Bid

	// Life ends only when the drain does, and Serving when it begins.
	Life, Serving   context.Context
	end, endServing context.CancelCauseFunc
	agents          map[string]*stretto.Agent
	mu              sync.Mutex
	running         sync.WaitGroup
}

var (
	// ErrShutdown means that the worker takes no more work.
	ErrShutdown = errors.New("the worker is shutting down")
	// ErrAbandoned means that Temporal has given up on the activity.
	ErrAbandoned = errors.New("the workflow no longer waits for this attempt")
	// ErrPanicked is in the error that stands for a panic in a user's code.
	ErrPanicked = errors.New("panicked")
	// ErrLacking means that this worker has no definition of a recorded agent or tool.
	ErrLacking = errors.New("no worker has")
)

// Start begins the host's life.
func (h *Host) Start() *Host {
	h.Life, h.end = context.WithCancelCause(context.Background())
	h.Serving, h.endServing = context.WithCancelCause(h.Life)
	h.Keeper = secret.NewKeeper(h.Agents, h.Secrets)
	h.Bid = func(protocol.Ref, From) Bid { return nil }
	h.agents = map[string]*stretto.Agent{}
	for i := range h.Agents {
		for _, name := range append([]string{h.Agents[i].Name}, h.Agents[i].Aliases...) {
			h.agents[name] = &h.Agents[i]
		}
	}
	return h
}

// Go runs fn with ctx's values, such as a propagator's, but for the worker's
// life: an activity may time out or lose Temporal, and its work must go on.
func (h *Host) Go(ctx context.Context, fn func(context.Context)) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.Serving.Err() != nil {
		return ErrShutdown
	}
	h.running.Go(func() {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
		defer cancel(nil)
		defer context.AfterFunc(h.Life, func() { cancel(ErrShutdown) })()
		fn(ctx)
	})
	return nil
}

// Drain takes no more work, and waits up to timeout for what is running. The
// rest is left as a dead worker's would be.
func (h *Host) Drain(timeout time.Duration) {
	h.mu.Lock()
	h.endServing(ErrShutdown)
	h.mu.Unlock()
	timer := time.AfterFunc(timeout, func() { h.end(ErrShutdown) })
	h.running.Wait()
	timer.Stop()
	h.end(ErrShutdown)
}

// Agent returns a definition by its name, or for none the default.
func (h *Host) Agent(name string) (*stretto.Agent, error) {
	if agent := h.agents[cmp.Or(name, engine.DefaultAgent(h.Agents))]; agent != nil {
		return agent, nil
	}
	return nil, fmt.Errorf("%w agent %q; the nearest is %q", ErrLacking, name, text.Nearest(name, slices.Sorted(maps.Keys(h.agents))))
}

// Warn logs an error that may quote a vendor or a tool.
func (h *Host) Warn(msg string, err error, args ...any) {
	h.Logger.Warn(msg, append(args, "error", h.Keeper.All().Scrub(err.Error()))...)
}

// MaxErrorText bounds an error's text, which goes into history.
const MaxErrorText = 2000

// Describe is an error as it may be stored.
func Describe(err error) string { return text.Clip(secret.Scrub(err.Error()), MaxErrorText) }

// Persist repeats a store operation until the store answers or ctx ends.
func Persist[R any](ctx context.Context, op func() (R, error)) (R, error) {
	for delay := 20 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		result, err := op()
		if !errors.Is(err, stretto.ErrUnavailable) {
			return result, err
		}
		select {
		case <-ctx.Done():
			return result, err
		case <-time.After(delay):
		}
	}
}

// Apply is [sqlstore.Apply] that outlasts an outage.
func Apply[R any](ctx context.Context, h *Host, cmd engine.Command[R]) (R, error) {
	return Persist(ctx, func() (R, error) { return sqlstore.Apply(ctx, h.Store, cmd) })
}

// Guard turns a panic in a user's code into an error.
func (h *Host) Guard(what string, fn func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%s %w: %v", what, ErrPanicked, r)
			h.Warn("Recovered from a panic", err, "stack", string(debug.Stack()))
		}
	}()
	return fn()
}

// Bounded runs a user's function. If it has not returned within the grace after
// ctx has ended, it is left behind.
func Bounded[T any](ctx context.Context, h *Host, what string, fn func(context.Context) (T, error)) (_ T, returned bool, _ error) {
	var value T
	done := make(chan error, 1)
	go func() {
		err := fmt.Errorf("%s ended its goroutine", what)
		defer func() { done <- err }()
		err = h.Guard(what, func() (err error) {
			value, err = fn(ctx)
			return err
		})
	}()
	select {
	case err := <-done:
		return value, true, err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return value, true, err
	case <-time.After(protocol.CancelGrace):
		return *new(T), false, context.Cause(ctx)
	}
}

// Picks asks a predicate. One that panics picks the call, which is the safe side.
func (h *Host) Picks(ctx context.Context, predicate stretto.Predicate, call stretto.Call) bool {
	picked := true
	_ = h.Guard("a predicate", func() error {
		picked = predicate(stretto.WithCall(ctx, call), call)
		return nil
	})
	return picked
}

// EndSpan ends a span, as failed if there is an error.
func EndSpan(span trace.Span, err error) {
	if err != nil {
		observe.Fail(span, "_OTHER", Describe(err))
	}
	span.End()
}

// CountTurn meters a turn that has ended, if it has.
func (h *Host) CountTurn(ctx context.Context, status stretto.Status) {
	if status != "" {
		h.Metrics.Turns.Add(ctx, 1, metric.WithAttributes(attribute.String("status", string(status))))
	}
}
