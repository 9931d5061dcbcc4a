// Package modelstep makes one attempt at a step: it builds the request, streams
// the reply into the store, passes on its seals, and recovers from a refusal.
package modelstep

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/wrapped"
)

const (
	// A stream that trickles for longer is cut off.
	maxStreamTime = time.Hour
	// The default retry_for of a model that has a fallback behind it.
	retryBeforeFallback = 30 * time.Second
)

// Stepper runs a worker's steps.
type Stepper struct {
	*host.Host
	transcripts transcripts
	unpriced    sync.Map // the models that have been warned of
}

// Turn is the workflow that wants a step, as the step needs it.
type Turn struct {
	// Queue is the task queue that the step came from.
	Queue string
	// Seal tells it of calls that are stored.
	Seal func(context.Context, protocol.Seal) error
}

// attempt is one try at a step.
type attempt struct {
	*Stepper
	in       protocol.Attempt
	turn     Turn
	agent    *stretto.Agent
	llm      stretto.Model
	begun    engine.Begun
	tools    toolbox
	width    int
	requests int        // made so far
	turnSpan trace.Span // if this attempt began the turn
	// usersFault says that the error came from InstructionsFor, whatever it wraps.
	usersFault bool
	// model is what llm turns out to wrap, and unchosen says that it could not tell.
	model    wrapped.Model
	unchosen bool
}

// Attempt makes one. A failure of the model is a result, not an error, so that
// it can carry the policy for trying again.
func (s *Stepper) Attempt(ctx context.Context, in protocol.Attempt, turn Turn) (*protocol.StepResult, error) {
	m := &attempt{Stepper: s, in: in, turn: turn}
	result, err := m.run(ctx)
	if errors.Is(err, stretto.ErrNotFound) { // a user's code may wrap the sentinel too
		if _, gone := s.Store.Record(ctx, in.Ref); errors.Is(gone, stretto.ErrNotFound) {
			return nil, gone
		}
	}
	if err != nil {
		result = &protocol.StepResult{Failure: m.failure(err)}
	}
	return result, nil
}

func (m *attempt) run(ctx context.Context) (*protocol.StepResult, error) {
	if m.Serving.Err() != nil {
		return nil, host.ErrShutdown
	}
	if m.in.Closed {
		return m.follow(ctx)
	}
	changes := m.Store.WatchTurn(m.in.Key)
	defer changes.Close()
	err := m.begin(ctx)
	result := m.begun.Result
	switch {
	case err != nil, result != nil:
	case m.begun.Seal.Step != 0:
		result, err = m.follow(ctx)
	default:
		result, err = m.stream(ctx, changes)
	}
	if err != nil {
		return nil, err
	}
	return m.awaitInline(ctx, result), nil
}

// stream runs an attempt that has begun, until its message is stored.
func (m *attempt) stream(ctx context.Context, changes *sqlstore.Subscription) (*protocol.StepResult, error) {
	live, cancel := context.WithCancelCause(observe.Extract(ctx, m.begun.Trace))
	defer cancel(nil)
	stopWatching := routine.Start(live, func(ctx context.Context) {
		for changes.Wait(ctx) == nil {
			if c, err := m.Store.Record(ctx, m.in.Ref); errors.Is(err, stretto.ErrNotFound) || err == nil && !c.Holds(m.in) {
				cancel(engine.ErrSuperseded)
			}
		}
	})
	end, err := m.converse(live)
	stopWatching()
	if err != nil {
		return nil, err
	}
	result, err := host.ApplyAhead(ctx, m.Host, m.from(), end)
	if err == nil {
		m.CountTurn(ctx, result.Status)
	}
	return result, err
}

func (m *attempt) from() host.From {
	return host.From{Agent: m.agent, Tools: m.tools.own, Inline: m.tools.inline}
}

func (m *attempt) begin(ctx context.Context) (err error) {
	m.begun, err = sqlstore.Apply(ctx, m.Store, engine.BeginStep{Attempt: m.in, Queue: m.turn.Queue, Policy: func(name string) (engine.Policy, error) {
		agent, err := m.Agent(name)
		if err != nil {
			return engine.Policy{}, err
		}
		return m.use(agent), nil
	}})
	m.began(ctx, err)
	return err
}

// use makes the attempt that agent's, and returns its policy.
func (m *attempt) use(agent *stretto.Agent) engine.Policy {
	models := append([]stretto.Model{agent.Model}, agent.Fallbacks...)
	m.agent, m.llm, m.width = agent, models[min(m.in.Model, len(models)-1)], width(agent)
	return engine.Policy{
		Agent: agent.Name, Model: wrapped.Name(m.llm), Queue: agent.TaskQueue, Limits: agent.Limits, Width: m.width, NoWake: agent.NoWake, Reflect: agent.Reflect,
		Quotas: m.Billing.Quotas,
		Trace: func(parent string) string {
			m.turnSpan = m.startTurnSpan(parent, m.in.TurnRef, agent.Name)
			return observe.Inject(trace.ContextWithSpan(context.Background(), m.turnSpan))
		},
	}
}

// began traces and meters the step's beginning, which has been stored unless there is an error.
func (m *attempt) began(ctx context.Context, err error) {
	if m.turnSpan != nil {
		m.endTurnSpan(m.turnSpan, m.in.TurnRef, err)
		m.turnSpan = nil
	}
	if err == nil {
		m.Metrics.OverlapSaved.Add(ctx, m.begun.Overlap.Seconds())
		if m.begun.Ended {
			m.CountTurn(ctx, m.begun.Result.Status)
		}
	}
}

// width is how many of an agent's calls may run at once.
func width(agent *stretto.Agent) int {
	if agent.Dispatch == stretto.Sequential || slices.ContainsFunc(agent.Hooks, func(h stretto.Hook) bool { return !h.Unordered }) {
		return 1
	}
	return agent.Limits.MaxParallelCalls
}

// lastStep is a subagent's chance to report what it has.
func (m *attempt) lastStep() bool {
	return m.begun.Subagent && m.in.Step > 1 && m.in.Step == m.agent.Limits.MaxSteps
}

func (m *attempt) output() []byte {
	if len(m.begun.Output) > 0 {
		return m.begun.Output
	}
	return m.agent.Output
}

// judge says what the message means for the turn, should it have no calls.
func (m *attempt) judge(end *engine.FinishStep) {
	switch {
	case end.Stop == stretto.StopPause:
	case end.Stop == stretto.StopRefusal:
		end.Ending = engine.Ending{Status: stretto.StatusRefused, Code: stretto.CodeRefused, Error: end.Refusal}
	case end.Stop == stretto.StopLength:
		end.Ending = engine.Ending{Status: stretto.StatusLimitReached, Code: stretto.CodeLength, Error: "the reply was cut off at the model's output limit"}
	case m.lastStep():
		end.Ending = engine.OutOfSteps(m.in.Step)
	default:
		end.Ending.Status, end.OutputAttempts = stretto.StatusCompleted, m.agent.Limits.MaxOutputAttempts
		if end.Typed = len(m.output()) > 0; end.Typed {
			if err := schema.Validate(m.output(), []byte(schema.Unfence(stretto.Message{Parts: end.Parts}.Text()))); err != nil {
				end.Mismatch = host.Describe(err)
			}
		}
	}
}

func (m *attempt) failure(err error) *protocol.Failure {
	f := &protocol.Failure{Message: host.Describe(err), Retryable: true, Code: stretto.CodeModelUnavailable}
	if m.agent != nil {
		f.Attempts, f.Models = cmp.Or(m.agent.Limits.MaxAttempts, stretto.DefaultLimits().MaxAttempts), 1+len(m.agent.Fallbacks)
	}
	modelErr, fromModel := errors.AsType[*stretto.ModelError](err)
	badReply, fromReply := errors.AsType[*replyError](err)
	switch {
	case m.usersFault:
		f.Code = stretto.CodeInstructions
	case errors.Is(err, errUnchecked):
		f.Code = stretto.CodeInternal
	case fromReply:
		f.Retryable, f.Code = badReply.retryable, stretto.CodeBadReply
	case fromModel:
		f.Retryable, f.RetryAfter, f.Unreachable = modelErr.Retryable, modelErr.RetryAfter, modelErr.Unreachable
		if f.Retryable {
			m.waitOut(f)
		} else if !f.Unreachable {
			f.Code = stretto.CodeModelRejected
		}
	case errors.Is(err, host.ErrLacking), errors.Is(err, engine.ErrWrongStore):
		f.Elsewhere, f.Code = true, stretto.CodeUnknownAgent
	case slices.ContainsFunc([]error{stretto.ErrUnavailable, engine.ErrSuperseded, host.ErrShutdown, host.ErrAbandoned, context.Canceled},
		func(outage error) bool { return errors.Is(err, outage) }):
		f.Outage, f.Code = true, stretto.CodeInternal
	case errors.Is(err, host.ErrPanicked):
		f.Code = stretto.CodeInternal
	case m.agent != nil && !m.unchosen:
		m.waitOut(f)
	}
	if !f.Outage {
		m.Warn("A model request failed", err, "conversation", m.in.Conversation, "turn", m.in.Turn, "step", m.in.Step, "attempt", m.in.Attempt)
	}
	return f
}

// waitOut gives a failure of the vendor its time budget, unless max_attempts alone is set.
func (m *attempt) waitOut(f *protocol.Failure) {
	limits := m.agent.Limits
	f.RetryFor, f.Counted = limits.RetryFor, limits.MaxAttempts > 0
	switch {
	case f.RetryFor > 0 || f.Counted:
	case m.in.Model < len(m.agent.Fallbacks):
		f.RetryFor = retryBeforeFallback
	default:
		f.RetryFor = stretto.DefaultLimits().RetryFor
	}
}
