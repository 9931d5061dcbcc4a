package modelstep

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

type modelFunc func(stretto.ModelRequest, func(stretto.Chunk, error) bool)

func (m modelFunc) Stream(_ context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) { m(req, yield) }
}

func look(arguments string) stretto.Part {
	return stretto.Part{Type: stretto.PartCall, Tool: "look", Arguments: []byte(arguments)}
}

func TestAModelIsToldOfTheLimitThatCutItsReplyAfterCallsHadStarted(t *testing.T) {
	for told, c := range map[string]struct {
		rest []stretto.Part
		err  error
	}{
		"more than 1000 calls": {rest: slices.Repeat([]stretto.Part{look("{}")}, 1099)},
		"max_argument_bytes":   {rest: []stretto.Part{look(`{"a":"` + strings.Repeat("x", 2000) + `"}`)}},
		"max_message_bytes":    {rest: []stretto.Part{{Type: stretto.PartText, Text: strings.Repeat("x", 1<<20)}}},
		"the adapter's limit":  {err: &stretto.ModelError{Message: "the reply is past the adapter's limit"}},
		"":                     {err: errors.New("connection reset")},
	} {
		sealed := make(chan struct{}, protocol.MaxCalls)
		var last stretto.Message
		s, at := begin(t, nil, func(a *stretto.Agent) {
			a.Limits = stretto.Limits{MaxArgumentBytes: 1000, MaxMessageBytes: 1 << 20}
			a.Model = modelFunc(func(req stretto.ModelRequest, yield func(stretto.Chunk, error) bool) {
				if last = req.Messages[len(req.Messages)-1]; len(req.Messages) > 1 {
					return
				}
				yield(stretto.Chunk{Kind: stretto.ChunkPart, Part: look("{}")}, nil)
				<-sealed
				for i, part := range c.rest {
					if !yield(stretto.Chunk{Kind: stretto.ChunkPart, Index: i + 1, Part: part}, nil) {
						return
					}
				}
				yield(stretto.Chunk{}, c.err)
			})
		})
		result, err := s.Attempt(t.Context(), at, Turn{Seal: func(context.Context, protocol.Seal) error { sealed <- struct{}{}; return nil }})
		require.NoError(t, err)
		kept, err := sqlstore.Apply(t.Context(), s.Store, engine.Salvage{Attempt: at, Keep: 1, Reason: result.Failure.Message})
		require.NoError(t, err)
		require.Len(t, kept.Calls, 1)

		at.Step++
		_, err = s.Attempt(t.Context(), at, deaf)
		require.NoError(t, err)
		assert.Equal(t, told != "", strings.Contains(last.Text(), "was cut short"), told)
		assert.Contains(t, last.Text(), told)
	}
}

func TestAGateIsNotAskedOfArgumentsThatWillBeRefused(t *testing.T) {
	tool := stretto.Tool{Name: "look", Schema: []byte(`{"type":"object","properties":{"amount":{}}}`), ToolOptions: stretto.ToolOptions{
		Effect: stretto.Read, Gate: func(context.Context, stretto.Call) bool { return false },
	}}
	s, _ := begin(t, nil)
	m := &attempt{Stepper: s, agent: &s.Agents[0], tools: toolbox{byName: map[string]stretto.Tool{"look": tool}}}
	for arguments, held := range map[string]bool{`{"amount":1}`: false, `{"Amount":1}`: true, `{"amount":5000,"amount":1}`: true} {
		_, gate := m.policy(t.Context(), 1, new(look(arguments)))
		assert.Equal(t, held, gate(t.Context()), arguments)
	}
}
