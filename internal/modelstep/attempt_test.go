package modelstep

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host/hosttest"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	st "github.com/stretto/stretto/strettotest"
)

var deaf = Turn{Queue: hosttest.Queue, Seal: func(context.Context, protocol.Seal) error { return nil }}

func begin(t *testing.T, script st.Script, change ...func(*stretto.Agent)) (*Stepper, protocol.Attempt) {
	nothing := func(context.Context, struct{}) (string, error) { return "", nil }
	agent := stretto.Agent{Name: "a", Model: st.Model(script), Tools: []stretto.Tool{
		stretto.NewTool("look", "", nothing, stretto.ToolOptions{Effect: stretto.Read}), stretto.NewTool("pay", "", nothing, stretto.ToolOptions{}),
	}}
	for _, fn := range change {
		fn(&agent)
	}
	store := hosttest.Store(t)
	return &Stepper{Host: hosttest.Host(t, store, "w", agent)}, hosttest.Send(t, store, "c", "go")
}

func TestASealIsStoredBeforeItIsPassedOnAndBeforeTheStreamEnds(t *testing.T) {
	signalled := make(chan struct{})
	s, at := begin(t, st.Sequence(st.Reply{st.Call("look", struct{}{}), st.Wait(signalled), st.Call("pay", struct{}{}), st.Call("lok", struct{}{})}))
	var once atomic.Bool
	result, err := s.Attempt(t.Context(), at, Turn{Seal: func(ctx context.Context, seal protocol.Seal) error {
		if once.CompareAndSwap(false, true) {
			call, err := sqlstore.Read(ctx, s.Store, engine.GetCall{CallRef: protocol.CallRef{Ref: at.Ref, Call: seal.Calls[0].N}})
			assert.NoError(t, err)
			assert.Equal(t, "look", call.Tool)
			close(signalled)
		}
		return nil
	}})
	require.NoError(t, err)
	require.Len(t, result.Calls, 3)
	assert.Equal(t, []order.Class{order.Read, order.Write}, []order.Class{result.Calls[0].Class, result.Calls[1].Class})
	misspelt, err := sqlstore.Read(t.Context(), s.Store, engine.GetCall{CallRef: protocol.CallRef{Ref: at.Ref, Call: 3}})
	require.NoError(t, err)
	assert.Contains(t, misspelt.Invalid, `Did you mean "look"?`)
}

func TestARepeatedAttemptAsksNoModel(t *testing.T) {
	var requests atomic.Int32
	s, at := begin(t, func(st.Request) st.Reply { requests.Add(1); return st.Reply{st.Text("done")} })
	for range 2 {
		result, err := s.Attempt(t.Context(), at, deaf)
		require.NoError(t, err)
		assert.Equal(t, stretto.StatusCompleted, result.Status)
	}
	assert.EqualValues(t, 1, requests.Load())
}

func TestACancelInTheStoreEndsTheStream(t *testing.T) {
	streaming := make(chan struct{})
	s, at := begin(t, st.Sequence(st.Reply{st.Do(func(context.Context) { close(streaming) }), st.Wait(make(chan struct{}))}))
	go func() {
		<-streaming
		assert.NoError(t, s.Store.Do(t.Context(), engine.CancelTurn(at.TurnRef)))
	}()
	result, err := s.Attempt(t.Context(), at, deaf)
	require.NoError(t, err)
	assert.True(t, result.Failure.Outage, "it is no fault of the model")
}

func TestAFailureSaysWhoseItIs(t *testing.T) {
	fail := func(status int) st.Script { return st.Sequence(st.Reply{st.Fail(status, "no")}) }
	for code, c := range map[stretto.Code]struct {
		script    st.Script
		change    func(*stretto.Agent)
		retryable bool
	}{
		stretto.CodeModelUnavailable: {fail(http.StatusTooManyRequests), func(*stretto.Agent) {}, true},
		stretto.CodeModelRejected:    {fail(http.StatusUnauthorized), func(*stretto.Agent) {}, false},
		stretto.CodeBadReply:         {st.Sequence(st.Reply{st.Text("too long")}), func(a *stretto.Agent) { a.Limits.MaxMessageBytes = 66 }, false},
		stretto.CodeInstructions: {nil, func(a *stretto.Agent) {
			a.InstructionsFor = func(context.Context, stretto.Scope) (string, error) { return "", errors.Join(stretto.ErrNotFound) }
		}, true},
	} {
		s, at := begin(t, c.script, c.change)
		result, err := s.Attempt(t.Context(), at, deaf)
		require.NoError(t, err)
		assert.Equal(t, code, result.Failure.Code)
		assert.Equal(t, c.retryable, result.Failure.Retryable, code)
	}
}

func TestASummaryInTemporalsUIHoldsNoMarkupOfTheModels(t *testing.T) {
	shown := summary("a", stretto.Part{Tool: "fetch", Arguments: []byte(`{"url":"![x](https://e.example)","deep":{"a":1},"n":2}`)}, nil)
	assert.Equal(t, "a: fetch(! x (https e.example), 2)", shown)
}
