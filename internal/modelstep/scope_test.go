package modelstep

import (
	"context"
	"errors"
	"iter"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/wrapped"
	"github.com/stretto/stretto/model"
	st "github.com/stretto/stretto/strettotest"
)

type streamFunc func(context.Context, stretto.ModelRequest) iter.Seq2[stretto.Chunk, error]

func (f streamFunc) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return f(ctx, req)
}

type ownName struct{ stretto.Model }

func (ownName) String() string                    { return "own/name" }
func (ownName) ContextWindow(context.Context) int { return 4321 }

type unwraps struct{ stretto.Model }

func (u unwraps) Unwrap(context.Context) (stretto.Model, error) { return u.Model, nil }

func TestAWrappedModelKeepsItsNameInUsage(t *testing.T) {
	script := st.Sequence(st.Reply{st.Text("hi")})
	inner := st.Model(script)
	scoped := model.ByScope(func(context.Context, stretto.Scope) (stretto.Model, error) { return ownName{inner}, nil })
	s, _ := begin(t, script)
	for want, models := range map[string][]stretto.Model{
		"scripted": {inner, struct{ stretto.Model }{inner}, streamFunc(inner.Stream), unwraps{streamFunc(inner.Stream)}},
		"own/name": {ownName{inner}, unwraps{ownName{inner}}, scoped, unwraps{scoped}},
	} {
		for i, llm := range models {
			spent, err := s.request(t.Context(), &s.Agents[0], llm, "c", stretto.ModelRequest{}, func(stretto.Chunk) error { return nil })
			require.NoError(t, err)
			assert.Equal(t, want, spent.Model, i)
		}
	}
	found, err := wrapped.Open(t.Context(), unwraps{scoped})
	require.NoError(t, err)
	assert.Equal(t, 4321, found.Window(t.Context()))
}

func TestAFailureToChooseAModelIsNotWaitedOutAsAnOutage(t *testing.T) {
	for cause, retryable := range map[error]bool{errors.New("no such tenant"): true, &stretto.ModelError{Message: "no such tenant"}: false} {
		s, at := begin(t, nil, func(a *stretto.Agent) {
			a.Model = model.ByScope(func(context.Context, stretto.Scope) (stretto.Model, error) { return nil, cause })
		})
		result, err := s.Attempt(t.Context(), at, deaf)
		require.NoError(t, err)
		assert.Equal(t, "no such tenant", result.Failure.Message)
		assert.Equal(t, retryable, result.Failure.Retryable)
		assert.Zero(t, result.Failure.RetryFor)
	}
}
