package modelstep

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

// providerNames has those that OpenTelemetry's conventions call something else.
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

func (s *Stepper) startTurnSpan(parent string, ref protocol.TurnRef, agent string) trace.Span {
	_, span := s.Tracer.Start(observe.Extract(context.Background(), parent), "invoke_agent "+agent, trace.WithAttributes(
		observe.OperationKey.String("invoke_agent"), attribute.String("gen_ai.agent.name", agent), observe.ConversationKey.String(ref.Conversation), attribute.Int("stretto.turn", ref.Turn)))
	return span
}

// endTurnSpan ends the span when the turn ends, on whichever worker that is. If
// this worker stops first, the span is cut short.
func (s *Stepper) endTurnSpan(span trace.Span, ref protocol.TurnRef, beginErr error) {
	if beginErr != nil || !span.IsRecording() {
		host.EndSpan(span, beginErr)
		return
	}
	sub := s.Store.WatchTurn(ref.Key)
	go func() {
		defer span.End()
		defer sub.Close()
		for {
			state, err := sqlstore.Read(s.Life, s.Store, engine.GetTurn(ref))
			if state.Answer.Status != "" {
				span.SetAttributes(attribute.String("stretto.status", string(state.Answer.Status)))
				if state.Answer.Status == stretto.StatusFailed {
					span.SetStatus(codes.Error, "the turn failed")
				}
				return
			}
			if errors.Is(err, stretto.ErrNotFound) || sub.Notified(s.Life) != nil {
				return
			}
		}
	}()
}
