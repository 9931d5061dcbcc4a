package cli

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/stretto/stretto"
)

// A run does not wait out a model that it has never reached: a wrong address is likelier than an outage.

// agents are those of the guest's own worker.
func (g *guest) agents() []stretto.Agent {
	if !g.brief {
		return g.file.Agents
	}
	agents := slices.Clone(g.file.Agents)
	for i, a := range agents {
		agents[i].Model, agents[i].Fallbacks = &impatient{Model: a.Model}, nil
		for _, m := range a.Fallbacks {
			agents[i].Fallbacks = append(agents[i].Fallbacks, &impatient{Model: m})
		}
	}
	return agents
}

// impatient is a model whose address is not tried again until it has answered once.
type impatient struct {
	stretto.Model
	reached atomic.Bool
}

func (m *impatient) String() string {
	if s, ok := m.Model.(fmt.Stringer); ok {
		return s.String()
	}
	return fmt.Sprintf("%T", m.Model)
}

func (m *impatient) ContextWindow(ctx context.Context) int {
	if sized, ok := m.Model.(interface{ ContextWindow(context.Context) int }); ok {
		return sized.ContextWindow(ctx)
	}
	return 0
}

func (m *impatient) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		for chunk, err := range m.Model.Stream(ctx, req) {
			if e, ok := errors.AsType[*stretto.ModelError](err); !ok || !e.Unreachable {
				m.reached.Store(true)
			} else if !m.reached.Load() {
				final := *e
				final.Retryable = false
				err = &final
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}

// checkReached does the same for a turn that other workers run, by cancelling it.
func (r *run) checkReached(ctx context.Context, e stretto.Event) error {
	if e.Turn != r.turn.Number {
		return nil
	}
	r.answered = r.answered || e.Type == stretto.EventStepFinished
	if r.answered || e.Code != stretto.CodeModelUnreachable {
		return nil
	}
	return errors.Join(errors.New(e.Error), r.turn.Cancel(ctx))
}
