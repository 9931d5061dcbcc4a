package toolrun

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/tasktools"
	"github.com/stretto/stretto/internal/text"
)

// A result has no more attachments than a message has parts.
const maxAttachments = 1000

var errTimedOut = errors.New("the call timed out")

// public is the call for a user's code, which may do what it likes with it.
func (e *execution) public() stretto.Call {
	call := e.call.Call
	call.Scope, call.Arguments = maps.Clone(call.Scope), bytes.Clone(call.Arguments)
	return call
}

// secrets is what this call must not show.
func (e *execution) secrets() *secret.Set {
	if e.hidden == nil {
		e.hidden = e.Keeper.For(e.call.Agent, e.call.Scope)
		e.hidden.Learn(e.tool.Secrets...)
	}
	return e.hidden
}

func (e *execution) taskCall(checked engine.Checked) tasktools.Call {
	return tasktools.Call{Host: e.Host, Checked: checked, Agent: e.agent, View: e.call}
}

func (e *execution) taskResult(ctx context.Context) (engine.Result, error) {
	call := e.taskCall(engine.Checked{CallRef: e.in.CallRef})
	return host.Persist(ctx, func() (engine.Result, error) { return e.tool.Result(ctx, call) })
}

// run runs a claimed call. It returns false if there is nothing to store: the
// claim has passed to another, or the worker is stopping, which is no cancel.
func (e *execution) run(ctx context.Context) (r engine.Result, ok bool) {
	began, tool := time.Now(), attribute.String("tool", e.call.Tool)
	e.Metrics.SealToStart.Record(ctx, max(0, e.call.Started.Sub(e.call.Sealed)).Seconds(), metric.WithAttributes(tool))
	ctx, span := observe.StartCall(ctx, e.Tracer, e.call.Call)
	defer func() {
		observe.EndCall(span, r.Outcome)
		e.Metrics.ToolDuration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(tool, attribute.String("outcome", string(r.Outcome))))
	}()

	ctx = secret.With(ctx, e.secrets())
	progress := e.newProgress(context.WithoutCancel(ctx))
	defer progress.close()
	call, policy := e.public(), e.call.Policy
	call.OnProgress = progress.add
	ctx, cancel := context.WithDeadlineCause(stretto.WithCall(ctx, call), e.call.Started.Add(policy.Timeout), errTimedOut)
	defer cancel()
	r, returned, err := host.Bounded(ctx, e.Host, "the tool", func(ctx context.Context) (engine.Result, error) {
		if e.tool.Result != nil {
			return e.taskResult(ctx)
		}
		e.LearnKeys(ctx, e.agent)
		r, err := e.tool.Run(ctx, call.Arguments)
		r.Outcome = stretto.OutcomeOK
		return engine.Result{Result: r}, err
	})
	if err != nil {
		r = engine.Result{Result: failed(err, context.Cause(ctx), returned, policy)}
	}
	return r, r.Outcome != ""
}

// failed words a tool's error, given why its context ended if it did. With nothing to store, the result is empty.
func failed(err, cause error, returned bool, policy protocol.Call) stretto.Result {
	unknown := errors.Is(err, stretto.ErrOutcomeUnknown) && policy.Class.Writes()
	switch {
	case errors.Is(cause, errTimedOut):
		return prompts.TimedOut(policy)
	case errors.Is(cause, errCancelled) && (!returned || unknown):
		return prompts.Abandoned(policy.Class)
	case errors.Is(cause, errCancelled):
		return prompts.Cancelled(policy.Class)
	case cause != nil:
		return stretto.Result{}
	case unknown:
		return prompts.Unknown(err.Error())
	}
	return stretto.Result{Outcome: stretto.OutcomeError, Text: err.Error()}
}

// reported words the result of a team's own activity or workflow as any tool's would be.
func reported(r protocol.Report, policy protocol.Call) stretto.Result {
	switch {
	case r.Outcome == stretto.OutcomeTimedOut:
		return prompts.TimedOut(policy)
	case r.Outcome == stretto.OutcomeCancelled:
		return prompts.Cancelled(policy.Class)
	case r.Outcome == stretto.OutcomeUnknown && r.Text == "":
		return prompts.Abandoned(policy.Class)
	case r.Outcome == stretto.OutcomeUnknown && policy.Class.Writes():
		return prompts.Unknown(r.Text)
	case r.Outcome == stretto.OutcomeUnknown:
		r.Outcome = stretto.OutcomeError
	}
	return stretto.Result{Outcome: r.Outcome, Text: r.Text}
}

// bound holds a result to the agent's limits, and blanks credentials in it.
func (e *execution) bound(r engine.Result) engine.Result {
	limits, secrets := e.agent.Limits, e.secrets().Values()
	if size := len(r.Text) + engine.Size(r.Media); size > limits.MaxResultBytes {
		// Blanked before it is clipped, which could leave half a credential.
		r = engine.Result{Result: prompts.ResultTooLarge(size, limits.MaxResultBytes, secrets.Blank(text.Head(r.Text, 64<<10)))}
	}
	if len(r.Media) > maxAttachments {
		r.Text, r.Media = r.Text+prompts.TooManyAttachments(len(r.Media), maxAttachments), r.Media[:maxAttachments]
	}
	var media []stretto.Part
	var leftOut strings.Builder
	for _, m := range r.Media {
		if err := engine.CheckMedia(m); err != nil {
			leftOut.WriteString(prompts.BadAttachment(err))
		} else {
			media = append(media, stretto.Part{Type: stretto.PartMedia, MediaType: m.MediaType, Data: m.Data, Name: m.Name})
		}
	}
	r.Text, r.Media = secrets.Blank(r.Text+leftOut.String()), media
	if len(r.Text) > limits.MaxShownBytes && e.tool.Result == nil { // Stretto's own tools bound theirs
		r.Shown = prompts.Page(r.Text, 0, limits.MaxShownBytes, "call", e.call.ID)
	}
	return r
}
