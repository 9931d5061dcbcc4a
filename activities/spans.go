package activities

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
)

// From OpenTelemetry's conventions for generative AI. Spans carry no content.
const (
	operationKey    = attribute.Key("gen_ai.operation.name")
	providerKey     = attribute.Key("gen_ai.provider.name")
	modelKey        = attribute.Key("gen_ai.request.model")
	agentKey        = attribute.Key("gen_ai.agent.name")
	conversationKey = attribute.Key("gen_ai.conversation.id")
	toolKey         = attribute.Key("gen_ai.tool.name")
	callKey         = attribute.Key("gen_ai.tool.call.id")
	errorTypeKey    = attribute.Key("error.type")
)

// providerNames has those that the conventions call something else.
var providerNames = map[string]string{
	"gemini": "gcp.gemini", "google": "gcp.gemini", "vertex": "gcp.vertex_ai", "azure": "azure.ai.openai",
	"bedrock": "aws.bedrock", "mistral": "mistral_ai", "xai": "x_ai",
}

func usageAttributes(u stretto.Usage) []attribute.KeyValue {
	return []attribute.KeyValue{
		attribute.Int64("gen_ai.usage.input_tokens", u.Input+u.CacheRead+u.CacheWrite),
		attribute.Int64("gen_ai.usage.output_tokens", u.Output),
		attribute.Int64("gen_ai.usage.cache_read.input_tokens", u.CacheRead),
		attribute.Int64("gen_ai.usage.cache_creation.input_tokens", u.CacheWrite),
	}
}

func endSpan(span trace.Span, err error) {
	if err != nil {
		span.SetAttributes(errorTypeKey.String("_OTHER"))
		span.SetStatus(codes.Error, describe(err))
	}
	span.End()
}

func (a *Activities) startTurnSpan(parent string, ref protocol.TurnRef, agent string) trace.Span {
	_, span := a.cfg.Tracer.Start(observe.Extract(context.Background(), parent), "invoke_agent "+agent, trace.WithAttributes(
		operationKey.String("invoke_agent"), agentKey.String(agent), conversationKey.String(ref.Conversation), attribute.Int("stretto.turn", ref.Turn)))
	return span
}

// endTurnSpan ends the span when the turn ends, on whichever worker that is. If
// this worker stops first, the span is cut short.
func (a *Activities) endTurnSpan(span trace.Span, ref protocol.TurnRef, beginErr error) {
	if beginErr != nil || !span.IsRecording() {
		endSpan(span, beginErr)
		return
	}
	sub := a.db.WatchTurn(ref.Key)
	go func() {
		defer span.End()
		defer sub.Close()
		for {
			state, err := a.db.Turn(a.life, ref)
			if state.Answer.Status != "" {
				span.SetAttributes(attribute.String("stretto.status", string(state.Answer.Status)))
				if state.Answer.Status == stretto.StatusFailed {
					span.SetStatus(codes.Error, "the turn failed")
				}
				return
			}
			if errors.Is(err, stretto.ErrNotFound) || sub.Notified(a.life) != nil {
				return
			}
		}
	}()
}
