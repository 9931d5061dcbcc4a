package activities

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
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
	// How often one attempt summarises because the vendor reports an overflow.
	maxOverflows = 3
)

// attempt is one run of the model activity.
type attempt struct {
	*Activities
	in    protocol.Attempt
	agent *stretto.Agent
	llm   stretto.Model
	begun db.Begun
	tools toolbox
	width int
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
	if err != nil {
		return nil, err
	}

	var result *protocol.StepResult
	err = persist(ctx, func(ctx context.Context) (err error) {
		result, err = m.db.FinishStep(ctx, m.in, end)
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

// converse asks the model, first making room in its context if need be.
func (m *attempt) converse(ctx context.Context) (db.End, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxStreamTime, &stretto.ModelError{Message: "the reply took over an hour"})
	defer cancel()
	m.tools = m.toolbox(ctx, m.agent)
	req, err := m.request(ctx)
	if err != nil {
		return db.End{}, err
	}
	history, err := m.history(ctx)
	if err == nil && m.nearlyFull(history, req) {
		// The request may still fit, so only an overflow makes a failed summary matter.
		var summaryErr error
		if history, _, summaryErr = m.compact(ctx, history, m.window()); summaryErr != nil {
			m.warn("Cannot summarise older messages", summaryErr, "conversation", m.in.Conversation)
		}
	}
	for overflows := 0; err == nil; overflows++ {
		req.Messages = history.forModel(m.begun.Rejected)
		s := &stream{attempt: m}
		end, streamErr := s.run(ctx, req, overflows)
		if streamErr == nil {
			m.judge(&end)
			return end, nil
		}
		if !overflowed(streamErr) || len(s.parts) > 0 || overflows == maxOverflows {
			return db.End{}, streamErr
		}
		var shrunk bool
		if history, shrunk, err = m.compact(ctx, history, min(m.window(), history.tokens(0))); err == nil && !shrunk {
			err = streamErr
		}
	}
	return db.End{}, err
}

func overflowed(err error) bool {
	e, ok := errors.AsType[*stretto.ModelError](err)
	return ok && e.Overflow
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

// request is all but the messages. It is the same from step to step, for the vendor's cache.
func (m *attempt) request(ctx context.Context) (stretto.ModelRequest, error) {
	sections := []string{m.agent.Instructions}
	if m.agent.InstructionsFor != nil {
		err := m.guard("InstructionsFor", func() error {
			s, err := m.agent.InstructionsFor(ctx, maps.Clone(m.begun.Scope))
			sections = append(sections, s)
			return err
		})
		if err != nil {
			m.usersFault = ctx.Err() == nil
			return stretto.ModelRequest{}, fmt.Errorf("the agent's instructions: %w", err)
		}
	}
	if m.agent.Reflect {
		notes, err := m.db.NotesFor(ctx, m.agent.Name, m.begun.Scope)
		if err != nil {
			return stretto.ModelRequest{}, err
		}
		sections = append(sections, notesSection(notes))
	}
	if output := m.output(); len(output) > 0 {
		sections = append(sections, "Your final answer must be only a JSON value that matches this JSON Schema:\n"+string(output))
	}
	if m.lastStep() {
		sections = append(sections, "You have run out of steps. Call no more tools: report what you have found and what is left.")
	}
	return stretto.ModelRequest{
		Instructions:     strings.Join(slices.DeleteFunc(sections, func(s string) bool { return s == "" }), "\n\n"),
		Tools:            m.tools.specs,
		NoCalls:          m.lastStep(),
		MaxArgumentBytes: m.agent.Limits.MaxArgumentBytes,
	}, nil
}

// judge says what the message means for the turn, should it have no calls.
func (m *attempt) judge(end *db.End) {
	switch {
	case end.Stop == stretto.StopPause:
	case end.Stop == stretto.StopRefusal:
		end.Status, end.Error = stretto.StatusRefused, end.Refusal
	case end.Stop == stretto.StopLength:
		end.Status, end.Error = stretto.StatusLimitReached, "the reply was cut off at the model's output limit"
	case m.lastStep():
		end.Status, end.Error = stretto.StatusLimitReached, db.StepLimit(m.in.Step)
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
	f := &protocol.Failure{Message: describe(err), Retryable: true}
	if m.agent != nil {
		f.Attempts, f.Models = m.agent.Limits.MaxAttempts, 1+len(m.agent.Fallbacks)
	}
	modelErr, fromModel := errors.AsType[*stretto.ModelError](err)
	_, lacking := errors.AsType[*lackError](err)
	switch {
	case fromModel:
		f.Retryable, f.RetryAfter = modelErr.Retryable, modelErr.RetryAfter
		f.Rejected = slices.Contains([]int{http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity}, modelErr.Status)
	case lacking, errors.Is(err, db.ErrWrongStore):
		f.Elsewhere = true
	case m.usersFault:
	case slices.ContainsFunc([]error{stretto.ErrUnavailable, db.ErrSuperseded, errShutdown, errAbandoned, context.Canceled},
		func(outage error) bool { return errors.Is(err, outage) }):
		f.Outage = true
	}
	if !f.Outage {
		m.warn("A model request failed", err, "conversation", m.in.Conversation, "turn", m.in.Turn, "step", m.in.Step, "attempt", m.in.Attempt)
	}
	return f
}

// lackError says that this worker has no definition of something that was recorded.
type lackError struct{ text string }

func (e *lackError) Error() string { return e.text }

func (a *Activities) lacksAgent(name string) error {
	return &lackError{fmt.Sprintf("no worker has agent %q; the nearest is %q", name, text.Nearest(name, slices.Sorted(maps.Keys(a.agents))))}
}
