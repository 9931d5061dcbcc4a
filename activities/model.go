package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/activity"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/schema"
	"github.com/stretto/stretto/internal/text"
)

const (
	// A stream that trickles for longer is cut off.
	maxStreamTime = time.Hour
	// The default retry_for of a model that has a fallback behind it.
	retryBeforeFallback = 30 * time.Second
)

// attempt is one run of the model activity.
type attempt struct {
	*Activities
	in       protocol.Attempt
	agent    *stretto.Agent
	llm      stretto.Model
	begun    db.Begun
	tools    toolbox
	width    int
	requests int // made so far
	// usersFault says that the error came from InstructionsFor, whatever it wraps.
	usersFault bool
}

// model makes one attempt at a step. A failure of the model is a result, not an
// error, so that it can carry the policy for trying again.
func (a *Activities) model(ctx context.Context, in protocol.Attempt) (*protocol.StepResult, error) {
	ctx, stop := a.heartbeat(ctx)
	defer stop()
	m := &attempt{Activities: a, in: in}
	result, err := m.run(ctx)
	switch {
	case errors.Is(err, stretto.ErrNotFound) && a.gone(ctx, in.Ref): // a user's code may wrap the sentinel too
		return nil, forTemporal(err)
	case err != nil:
		return &protocol.StepResult{Failure: m.failure(err)}, nil
	}
	return result, nil
}

func (a *Activities) gone(ctx context.Context, ref protocol.Ref) bool {
	_, _, err := a.db.Locate(ctx, ref)
	return errors.Is(err, stretto.ErrNotFound)
}

func (m *attempt) run(ctx context.Context) (*protocol.StepResult, error) {
	if m.isDraining() {
		return nil, errShutdown
	}
	sub := m.db.WatchTurn(m.in.Key)
	defer sub.Close()
	if err := m.begin(ctx); err != nil || m.begun.Result != nil {
		return m.begun.Result, err
	}

	live, cancel := context.WithCancelCause(observe.Extract(ctx, m.begun.Trace))
	defer cancel(nil)
	stopWatching := routine.Start(live, func(ctx context.Context) {
		for sub.Wait(ctx) == nil {
			if holds, err := m.db.Holds(ctx, m.in); errors.Is(err, stretto.ErrNotFound) || err == nil && !holds {
				cancel(db.ErrSuperseded)
			}
		}
	})
	end, err := m.converse(live)
	stopWatching()
	looping := errors.Is(err, errLoop)
	if err != nil && !looping {
		return nil, err
	}

	var result *protocol.StepResult
	err = persist(ctx, func(ctx context.Context) (err error) {
		if looping {
			result, err = m.db.StopLoop(ctx, m.in)
		} else {
			result, err = m.db.FinishStep(ctx, m.in, end)
		}
		return err
	})
	if err == nil && result.Status != "" {
		m.countTurn(ctx, result.Status)
	}
	return result, err
}

func (m *attempt) begin(ctx context.Context) (err error) {
	var turnSpan trace.Span
	m.begun, err = m.db.BeginStep(ctx, m.in, func(name string) (db.Policy, error) {
		if m.agent = m.agents[cmp.Or(name, m.cfg.Agents[0].Name)]; m.agent == nil {
			return db.Policy{}, m.lacksAgent(name)
		}
		models := append([]stretto.Model{m.agent.Model}, m.agent.Fallbacks...)
		m.llm, m.width = models[min(m.in.Model, len(models)-1)], width(m.agent)
		p := db.Policy{
			Agent: m.agent.Name, Model: modelName(m.llm), Limits: m.agent.Limits, Width: m.width,
			NoWake: m.agent.NoWake, Reflect: m.agent.Reflect,
			Trace: func(parent string) string {
				turnSpan = m.startTurnSpan(parent, m.in.TurnRef, m.agent.Name)
				return observe.Inject(trace.ContextWithSpan(ctx, turnSpan))
			},
		}
		if m.agent.TaskQueue != activity.GetInfo(ctx).TaskQueue {
			p.Queue = m.agent.TaskQueue
		}
		return p, nil
	})
	if turnSpan != nil {
		m.endTurnSpan(turnSpan, m.in.TurnRef, err)
	}
	if err == nil {
		m.cfg.Metrics.OverlapSaved.Add(ctx, m.begun.Overlap.Seconds())
		if m.agent != nil && m.begun.Result != nil && m.begun.Result.Status != "" {
			m.countTurn(ctx, m.begun.Result.Status)
		}
	}
	return err
}

// width is how many of an agent's calls may run at once.
func width(agent *stretto.Agent) int {
	if agent.Dispatch == stretto.Sequential || slices.ContainsFunc(agent.Hooks, func(h stretto.Hook) bool { return !h.Unordered }) {
		return 1
	}
	return agent.Limits.MaxParallelCalls
}

func modelName(m stretto.Model) string {
	if s, ok := m.(fmt.Stringer); ok {
		return s.String()
	}
	return fmt.Sprintf("%T", m)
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
func (m *attempt) judge(end *db.End) {
	switch {
	case end.Stop == stretto.StopPause:
	case end.Stop == stretto.StopRefusal:
		end.Status, end.Code, end.Error = stretto.StatusRefused, stretto.CodeRefused, end.Refusal
	case end.Stop == stretto.StopLength:
		end.Status, end.Code, end.Error = stretto.StatusLimitReached, stretto.CodeLength, "the reply was cut off at the model's output limit"
	case m.lastStep():
		end.Status, end.Code, end.Error = stretto.StatusLimitReached, stretto.CodeMaxSteps, db.StepLimit(m.in.Step)
	default:
		end.Status, end.OutputAttempts = stretto.StatusCompleted, m.agent.Limits.MaxOutputAttempts
		if end.Typed = len(m.output()) > 0; end.Typed {
			if err := schema.Validate(m.output(), []byte(schema.Unfence(stretto.Message{Parts: end.Parts}.Text()))); err != nil {
				end.Mismatch = describe(err)
			}
		}
	}
}

func (m *attempt) failure(err error) *protocol.Failure {
	f := &protocol.Failure{Message: describe(err), Retryable: true, Code: stretto.CodeModelUnavailable}
	if m.agent != nil {
		f.Attempts, f.Models = cmp.Or(m.agent.Limits.MaxAttempts, stretto.DefaultLimits().MaxAttempts), 1+len(m.agent.Fallbacks)
	}
	modelErr, fromModel := errors.AsType[*stretto.ModelError](err)
	badReply, fromReply := errors.AsType[*replyError](err)
	_, lacking := errors.AsType[*lackError](err)
	switch {
	case m.usersFault:
		f.Code = stretto.CodeInstructions
	case fromReply:
		f.Retryable, f.Code = badReply.retryable, stretto.CodeBadReply
	case fromModel:
		f.Retryable, f.RetryAfter, f.Unreachable = modelErr.Retryable, modelErr.RetryAfter, modelErr.Unreachable
		if f.Retryable {
			m.waitOut(f)
		} else if !f.Unreachable {
			f.Code = stretto.CodeModelRejected
		}
	case lacking, errors.Is(err, db.ErrWrongStore):
		f.Elsewhere, f.Code = true, stretto.CodeUnknownAgent
	case slices.ContainsFunc([]error{stretto.ErrUnavailable, db.ErrSuperseded, errShutdown, errAbandoned, context.Canceled},
		func(outage error) bool { return errors.Is(err, outage) }):
		f.Outage, f.Code = true, stretto.CodeInternal
	case errors.Is(err, errPanicked):
		f.Code = stretto.CodeInternal
	case m.agent != nil:
		m.waitOut(f)
	}
	if !f.Outage {
		m.warn("A model request failed", err, "conversation", m.in.Conversation, "turn", m.in.Turn, "step", m.in.Step, "attempt", m.in.Attempt)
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

// lackError says that this worker has no definition of something that was recorded.
type lackError struct{ text string }

func (e *lackError) Error() string { return e.text }

func (a *Activities) lacksAgent(name string) error {
	return &lackError{fmt.Sprintf("no worker has agent %q; the nearest is %q", name, text.Nearest(name, slices.Sorted(maps.Keys(a.agents))))}
}
