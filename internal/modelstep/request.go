package modelstep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/request"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/wrapped"
)

// errEnough is for take to drop the rest of a reply.
var errEnough = errors.New("enough")

// request makes one model request, traced and metered, and gives take each chunk
// but usage. The stream must end with a stop.
func (s *Stepper) request(ctx context.Context, agent *stretto.Agent, llm stretto.Model, conversation string,
	req stretto.ModelRequest, take func(stretto.Chunk) error,
) (engine.Spent, error) {
	chosen, err := s.Model(ctx, llm)
	spent := engine.Spent{Agent: agent.Name, Model: chosen.Name, Scope: stretto.CallerFrom(ctx).Scope, Failed: err != nil}
	if err != nil {
		return spent, err
	}
	ctx, announced := wrapped.Listen(ctx)
	provider, name, found := strings.Cut(spent.Model, "/")
	if !found {
		name = provider
	}
	ctx, span := s.Tracer.Start(ctx, "chat "+name, trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(
		observe.OperationKey.String("chat"),
		attribute.String("gen_ai.provider.name", cmp.Or(providerNames[provider], provider)), attribute.String("gen_ai.request.model", name), observe.ConversationKey.String(conversation)))
	began := time.Now()

	err = s.Guard("the model", func() error {
		for chunk, err := range llm.Stream(ctx, req) {
			if err == nil && chunk.Kind == stretto.ChunkUsage {
				spent.Usage = chunk.Usage
				continue
			}
			if err == nil {
				err = take(chunk)
			}
			if err == nil && chunk.Kind == stretto.ChunkStop {
				span.SetAttributes(attribute.StringSlice("gen_ai.response.finish_reasons", []string{string(chunk.Stop)}))
				return nil
			}
			if err != nil || ctx.Err() != nil {
				return err
			}
		}
		return errors.New("the model's stream ended without a stop")
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}

	if errors.Is(err, errEnough) {
		err = nil
	}
	if spent.Failed = err != nil; !chosen.Named {
		spent.Model = cmp.Or(announced(), spent.Model)
	}
	s.price(&spent)
	span.SetAttributes(usageAttributes(spent.Usage)...)
	host.EndSpan(span, secret.From(ctx).Hide(err))
	model := attribute.String("model", spent.Model)
	s.Metrics.ModelDuration.Record(ctx, time.Since(began).Seconds(), metric.WithAttributes(model, attribute.Bool("failed", spent.Failed)))
	for kind, n := range map[string]int64{
		"input": spent.Input, "output": spent.Output, "cache_read": spent.CacheRead, "cache_write": spent.CacheWrite,
	} {
		if n > 0 {
			s.Metrics.Tokens.Add(ctx, n, metric.WithAttributes(model, attribute.String("agent", agent.Name), attribute.String("type", kind)))
		}
	}
	return spent, err
}

// The most that a summary or a reflection may say.
const maxAside = 256 << 10

// aside asks a model for some text outside the transcript, and records what that cost.
// Only a finished reply counts.
func (s *Stepper) aside(ctx context.Context, agent *stretto.Agent, llm stretto.Model, payer protocol.TurnRef, id, instructions, prompt string) (string, error) {
	var reply strings.Builder
	spent, err := s.request(ctx, agent, llm, payer.Conversation, stretto.ModelRequest{
		Instructions: instructions,
		Messages:     []stretto.Message{request.UserText(prompt)},
		Plain:        true, // it is asked once, so a cache is of no use
	}, func(c stretto.Chunk) error {
		if c.Kind != stretto.ChunkStop && c.Kind != stretto.ChunkVendor && c.Part.Type == stretto.PartText {
			reply.WriteString(c.Part.Text)
		}
		if reply.Len() > maxAside {
			return fmt.Errorf("%w within %d bytes", request.ErrUnfinished, maxAside)
		}
		if c.Kind == stretto.ChunkStop && cmp.Or(c.Stop, stretto.StopEnd) != stretto.StopEnd {
			return fmt.Errorf("%w: its reply ended in %s", request.ErrUnfinished, c.Stop)
		}
		return nil
	})
	spent.ID = id
	if spendErr := s.Store.Do(context.WithoutCancel(ctx), engine.Spend{TurnRef: payer, Spent: spent}); err == nil {
		err = spendErr
	}
	if err == nil && strings.TrimSpace(reply.String()) == "" {
		err = fmt.Errorf("%w: its reply is empty", request.ErrUnfinished)
	}
	return reply.String(), err
}
