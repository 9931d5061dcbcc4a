package strettotest_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

func stream(t *testing.T, reply st.Reply, messages ...stretto.Message) (said []string, err error) {
	for c, err := range st.Model(st.Sequence(reply)).Stream(t.Context(), stretto.ModelRequest{Messages: messages}) {
		switch {
		case err != nil:
			return said, err
		case c.Kind == stretto.ChunkStop:
			said = append(said, string(c.Stop))
		case c.Kind != stretto.ChunkUsage:
			said = append(said, fmt.Sprintf("%d %s %s%s%s", c.Index, c.Part.Type, c.Part.Tool, c.Part.Arguments, c.Part.Text))
		}
	}
	return said, nil
}

func TestTheModelNumbersPartsAndSealsNoCutOffCall(t *testing.T) {
	said, err := stream(t, st.Reply{
		st.Reasoning("r"), st.Text("a"), st.Text("b"), st.Call("bad", "[]"), st.Call("good", map[string]int{"n": 1}),
		st.PartialCall("cut", `{"n`), st.Stop(stretto.StopLength), st.Text("never"),
	})
	require.NoError(t, err)
	require.Equal(t, []string{"0 reasoning r", "1 text a", "1 text b", "2 call bad{}[]", `3 call good{"n":1}`, "length"}, said)
}

func TestTheModelClassifiesFailures(t *testing.T) {
	for _, c := range []struct {
		action st.Action
		want   stretto.ModelError
	}{
		{st.Break(), stretto.ModelError{Retryable: true}},
		{st.StreamError("x"), stretto.ModelError{Retryable: true}},
		{st.RateLimit(time.Second), stretto.ModelError{Status: 429, Retryable: true, RetryAfter: time.Second}},
		{st.Fail(http.StatusUnauthorized, "x"), stretto.ModelError{Status: 401}},
		{st.Fail(http.StatusBadRequest, "prompt is too long"), stretto.ModelError{Status: 400, Overflow: true}},
	} {
		said, err := stream(t, st.Reply{st.Call("t", nil), c.action})
		require.Equal(t, []string{"0 call t{}"}, said)
		var got *stretto.ModelError
		require.ErrorAs(t, err, &got)
		got.Model, got.Message = "", ""
		require.Equal(t, c.want, *got)
	}
}

func TestTheModelRefusesACallWithoutExactlyOneResult(t *testing.T) {
	call := stretto.Message{Role: stretto.RoleAssistant, Parts: []stretto.Part{{Type: stretto.PartCall, Call: "c1", Tool: "t"}}}
	result := stretto.Message{Role: stretto.RoleTool, Parts: []stretto.Part{{Type: stretto.PartResult, Call: "c1"}}}

	_, err := stream(t, nil, call)
	require.ErrorContains(t, err, "has no result")
	_, err = stream(t, nil, call, result, result)
	require.ErrorContains(t, err, "no open call")
	_, err = stream(t, nil, call, result)
	require.ErrorContains(t, err, "reply 2 of a sequence of 1")
	require.Empty(t, result.Parts[0].Tool, "the request's messages are shared")
}

func TestTheModelStopsWaitingWhenItsReaderLeaves(t *testing.T) {
	reached := false
	model := st.Model(st.Sequence(st.Reply{st.Text("a"), st.Wait(nil), st.Do(func(context.Context) { reached = true })}))
	for range model.Stream(t.Context(), stretto.ModelRequest{}) {
		break
	}
	require.False(t, reached)
}

func ExampleModel() {
	model := st.Model(func(r st.Request) st.Reply {
		if r.Step() == 0 {
			return st.Reply{st.Call("weather", map[string]string{"city": "Oslo"})}
		}
		return st.Reply{st.Text("It is " + r.Results()[0].Text)}
	})
	for chunk := range model.Stream(context.Background(), stretto.ModelRequest{}) {
		if chunk.Kind == stretto.ChunkPart {
			fmt.Println(chunk.Part.Tool, string(chunk.Part.Arguments))
		}
	}
	// Output: weather {"city":"Oslo"}
}
