package observe

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/stretto/stretto"
)

// From OpenTelemetry's conventions for generative AI. Spans carry no content.
const (
	OperationKey    = attribute.Key("gen_ai.operation.name")
	ConversationKey = attribute.Key("gen_ai.conversation.id")
	errorTypeKey    = attribute.Key("error.type")
)

// StartCall starts the span of a tool's call.
func StartCall(ctx context.Context, tracer trace.Tracer, call stretto.Call) (context.Context, trace.Span) {
	return tracer.Start(ctx, "execute_tool "+call.Tool, trace.WithAttributes(
		OperationKey.String("execute_tool"), ConversationKey.String(call.Conversation),
		attribute.String("gen_ai.tool.name", call.Tool), attribute.String("gen_ai.tool.call.id", call.ID)))
}

// EndCall ends it.
func EndCall(span trace.Span, outcome stretto.Outcome) {
	if outcome.Failed() {
		Fail(span, string(outcome), string(outcome))
	}
	span.End()
}

// Fail marks a span with an error.
func Fail(span trace.Span, kind, description string) {
	span.SetAttributes(errorTypeKey.String(kind))
	span.SetStatus(codes.Error, description)
}
