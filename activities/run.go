package activities

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

var errTimedOut = errors.New("the call timed out")

// public is the call for a user's code, which may do what it likes with it.
func (e *execution) public() stretto.Call {
	call := e.call.Call
	call.Scope, call.Arguments = maps.Clone(call.Scope), bytes.Clone(call.Arguments)
	return call
}

func (e *execution) startSpan(ctx context.Context) (context.Context, trace.Span) {
	return e.cfg.Tracer.Start(ctx, "execute_tool "+e.call.Tool, trace.WithAttributes(
		operationKey.String("execute_tool"), toolKey.String(e.call.Tool), callKey.String(e.call.ID), conversationKey.String(e.call.Conversation)))
}

// run runs a claimed call. It returns false if there is nothing to store: the
// claim has passed to another, or the worker is stopping, which is no cancel.
func (e *execution) run(ctx context.Context) (result db.Result, ok bool) {
	began, tool := time.Now(), attribute.String("tool", e.call.Tool)
	e.cfg.Metrics.SealToStart.Record(ctx, max(0, e.call.Started.Sub(e.call.Sealed)).Seconds(), metric.WithAttributes(tool))
	ctx, span := e.startSpan(ctx)
	defer func() {
		if result.Outcome.Failed() {
			span.SetAttributes(errorTypeKey.String(string(result.Outcome)))
			span.SetStatus(codes.Error, string(result.Outcome))
		}
		span.End()
		e.cfg.Metrics.ToolDuration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(tool, attribute.String("outcome", string(result.Outcome))))
	}()

	progress := e.newProgress(context.WithoutCancel(ctx))
	defer progress.close()
	call := e.public()
	call.OnProgress = progress.report
	ctx, cancel := context.WithDeadlineCause(stretto.WithCall(ctx, call), e.call.Started.Add(e.call.Policy.Timeout), errTimedOut)
	defer cancel()

	invoke := func(ctx context.Context) (db.Result, error) {
		r, err := e.tool.Run(ctx, call.Arguments)
		r.Outcome = stretto.OutcomeOK
		return db.Result{Result: r}, err
	}
	if task := findTaskTool(e.tool.Name); task != nil {
		invoke = func(ctx context.Context) (r db.Result, err error) {
			err = persist(ctx, func(ctx context.Context) (err error) {
				r, err = task.run(ctx, e)
				return err
			})
			return r, err
		}
	}
	result, returned, err := bounded(ctx, e.Activities, "the tool", invoke)

	class := e.call.Policy.Class
	unknown := errors.Is(err, stretto.ErrOutcomeUnknown) && class.Writes()
	switch cause := context.Cause(ctx); {
	case returned && err == nil:
		return result, true
	case errors.Is(cause, errTimedOut):
		return db.TimedOut(e.call.Policy), true
	case errors.Is(cause, errCancelled) && (!returned || unknown):
		return db.Abandoned(class), true
	case errors.Is(cause, errCancelled):
		return db.Cancelled(class), true
	case cause != nil:
		return db.Result{}, false
	case unknown:
		return db.Lost(err.Error()), true
	}
	return db.Result{Result: stretto.Result{Outcome: stretto.OutcomeError, Text: err.Error()}}, true
}

// bounded runs a user's function. If it has not returned within the grace after
// ctx has ended, it is left behind.
func bounded[T any](ctx context.Context, a *Activities, what string, fn func(context.Context) (T, error)) (_ T, returned bool, _ error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome, 1)
	go func() {
		o := outcome{err: fmt.Errorf("%s ended its goroutine", what)}
		defer func() { done <- o }()
		o.err = a.guard(what, func() (err error) {
			o.value, err = fn(ctx)
			return err
		})
	}()
	select {
	case o := <-done:
		return o.value, true, o.err
	case <-ctx.Done():
	}
	select {
	case o := <-done:
		return o.value, true, o.err
	case <-time.After(protocol.CancelGrace):
		return *new(T), false, context.Cause(ctx)
	}
}

// reported words the result of a team's own activity or workflow as any tool's would be.
func (e *execution) reported(r protocol.Report) db.Result {
	class := e.call.Policy.Class
	switch {
	case r.Outcome == stretto.OutcomeTimedOut:
		return db.TimedOut(e.call.Policy)
	case r.Outcome == stretto.OutcomeCancelled:
		return db.Cancelled(class)
	case r.Outcome == stretto.OutcomeUnknown && r.Text == "":
		return db.Abandoned(class)
	case r.Outcome == stretto.OutcomeUnknown && class.Writes():
		return db.Lost(r.Text)
	case r.Outcome == stretto.OutcomeUnknown:
		r.Outcome = stretto.OutcomeError
	}
	return db.Result{Result: stretto.Result{Outcome: r.Outcome, Text: r.Text}}
}

// finish takes the result of a call that ran through the hooks and limits, and stores it.
func (e *execution) finish(ctx context.Context, token string, r db.Result) error {
	var withheld bool
	if r.Result, withheld = e.after(ctx, r.Result); withheld {
		r.Delivers = nil
	}
	limits := e.agent.Limits
	if size := len(r.Text) + db.Size(r.Media); size > limits.MaxResultBytes {
		r.Delivers = nil
		r.Result = stretto.Result{Outcome: stretto.OutcomeError, Text: fmt.Sprintf(
			"The tool ran, but its result has %d bytes, more than max_result_bytes (%d), and was dropped. It began: %s",
			size, limits.MaxResultBytes, text.Clip(r.Text, 500))}
	}
	var media []stretto.Part
	for _, m := range r.Media {
		if err := db.CheckMedia(m); err != nil {
			r.Text += "\n[An attachment was left out: " + err.Error() + ".]"
		} else {
			media = append(media, stretto.Part{Type: stretto.PartMedia, MediaType: m.MediaType, Data: m.Data, Name: m.Name})
		}
	}
	r.Text, r.Media = secret.Blank(r.Text), media
	if len(r.Text) > limits.MaxShownBytes && findTaskTool(e.tool.Name) == nil { // task tools bound their own
		r.Shown = db.Clip(r.Text, limits.MaxShownBytes, "call", e.call.ID)
	}
	return e.keep(ctx, token, r)
}
