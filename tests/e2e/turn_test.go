package e2e

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

func TestAToolStartsBeforeItsStreamEnds(t *testing.T) {
	for _, opts := range []stretto.ToolOptions{read, idempotent} {
		t.Run(string(opts.Effect), func(t *testing.T) {
			r, started := newRig(t), newBarrier()
			model, _ := r.script(st.Sequence(
				st.Reply{st.Text("Looking. "), st.Call("look", args{"a"}), st.Wait(started.ch), st.Text("Still writing.")},
				say("done"),
			))
			r.start(stretto.Agent{Name: "a", Model: model, Tools: []stretto.Tool{tool("look", opts, func(_ context.Context, in args) (string, error) {
				started.open()
				return "saw " + in.Key, nil
			})}})

			assert.Equal(t, "done", r.ask("go"))
			assert.Equal(t, "saw a", r.results()[0].Text)
		})
	}
}

func TestReadsOverlapAndResultsKeepTheOrderAsked(t *testing.T) {
	r := newRig(t)
	// Each can finish only after the next has, so all three must run at once.
	finished := map[string]*barrier{"a": newBarrier(), "b": newBarrier(), "c": newBarrier()}
	next := map[string]string{"a": "b", "b": "c"}
	model, server := r.script(st.Sequence(st.Reply{st.Call("look", args{"a"}), st.Call("look", args{"b"}), st.Call("look", args{"c"})}, say("done")))
	r.start(stretto.Agent{Name: "a", Model: model, Tools: []stretto.Tool{tool("look", read, func(ctx context.Context, in args) (string, error) {
		defer finished[in.Key].open()
		if after := finished[next[in.Key]]; after != nil {
			return in.Key, after.wait(ctx)
		}
		return in.Key, nil
	})}})

	r.ask("go")
	var got []string
	for _, p := range server.Requests()[1].Results() {
		got = append(got, p.Text)
	}
	assert.Equal(t, []string{"a", "b", "c"}, got)
}

func TestWritesWaitForTheMessageAndRunAloneAndAReadAfterOneSeesIt(t *testing.T) {
	r, looked := newRig(t), newBarrier()
	var (
		mu    sync.Mutex
		state string
	)
	model, _ := r.script(st.Sequence(st.Reply{
		st.Call("look", args{"1"}), st.Call("add", args{"x"}), st.Call("add", args{"y"}), st.Call("look", args{"2"}), st.Wait(looked.ch),
	}, say("done")))
	r.start(stretto.Agent{Name: "a", Model: model, Tools: []stretto.Tool{
		tool("look", read, func(context.Context, args) (string, error) {
			defer looked.open()
			mu.Lock()
			defer mu.Unlock()
			return "[" + state + "]", nil
		}),
		tool("add", stretto.ToolOptions{}, func(_ context.Context, in args) (string, error) {
			mu.Lock()
			defer mu.Unlock()
			state += in.Key
			return "", nil
		}),
	}})

	r.ask("go")
	results := r.results()
	assert.Equal(t, "[]", results[0].Text)
	assert.Equal(t, "[xy]", results[3].Text)

	var order []string
	for _, e := range r.log().Events {
		if e.Step == 1 && e.Call != "c1" && (e.Type == stretto.EventToolStarted || e.Type == stretto.EventToolFinished || e.Type == stretto.EventStepFinished) {
			order = append(order, string(e.Type)+" "+e.Call)
		}
	}
	assert.Equal(t, []string{
		"step_finished ", "tool_started c2", "tool_finished c2", "tool_started c3", "tool_finished c3", "tool_started c4", "tool_finished c4",
	}, order)
}

func TestAStreamThatBreaksAfterACallStartedNeitherRepeatsNorForgetsIt(t *testing.T) {
	r, started := newRig(t), newBarrier()
	var runs, writes atomic.Int32
	model, server := r.script(st.Sequence(st.Reply{
		st.Text("kept"), st.Call("look", args{"a"}), st.Wait(started.ch), st.Text("dropped"), st.Call("add", args{"x"}), st.Break(),
	}, say("done")))
	r.start(stretto.Agent{Name: "a", Model: model, Tools: []stretto.Tool{
		tool("look", read, func(context.Context, args) (string, error) {
			runs.Add(1)
			started.open()
			return "seen", nil
		}),
		tool("add", write, func(context.Context, args) (string, error) {
			writes.Add(1)
			return "", nil
		}),
	}})

	assert.Equal(t, "done", r.ask("go"))
	assert.EqualValues(t, 1, runs.Load())
	assert.Zero(t, writes.Load())
	require.Len(t, server.Requests(), 2)
	next := server.Requests()[1]
	assert.Equal(t, "kept", next.Messages[1].Text())
	require.Len(t, next.Results(), 1)
	assert.Equal(t, "seen", next.Results()[0].Text)
}

func TestBadCallsBecomeErrorResultsAndTheOthersGoOn(t *testing.T) {
	r := newRig(t)
	model, _ := r.script(st.Sequence(st.Reply{
		st.Call("lok", args{}), st.Call("look", `{"key":7}`), st.Call("look", `{"key":"a",}`), st.Call("look", `{"key":"a","key":"b"}`),
		st.Call("look", args{"error"}), st.Call("look", args{"panic"}), st.Call("look", args{"fine"}),
	}, say("done")))
	r.start(stretto.Agent{Name: "a", Model: model, Tools: []stretto.Tool{tool("look", read, func(_ context.Context, in args) (string, error) {
		switch in.Key {
		case "error":
			return "", errors.New("no such thing")
		case "panic":
			panic("boom")
		}
		return in.Key, nil
	})}})

	r.ask("go")
	results := r.results()
	require.Len(t, results, 7)
	for i, want := range []string{`Did you mean "look"`, "Bad arguments", "valid JSON object", "appears twice", "no such thing", "panicked: boom"} {
		assert.Equal(t, stretto.OutcomeError, results[i].Outcome)
		assert.Contains(t, results[i].Text, want)
	}
	assert.Equal(t, stretto.OutcomeOK, results[6].Outcome)
}

func TestAConversationRemembersItsTurnsAndItsScope(t *testing.T) {
	r := newRig(t)
	model, server := r.script(st.Sequence(say("one"), st.Reply{st.Call("who", args{})}, say("two")))
	r.start(stretto.Agent{Name: "a", Model: model, Tools: []stretto.Tool{tool("who", read, func(ctx context.Context, _ args) (string, error) {
		return stretto.CallFrom(ctx).Scope["tenant"], nil
	})}})

	turn, err := r.client.Send(r.ctx, r.id, client.Message{Text: "first", Scope: stretto.Scope{"tenant": "acme"}})
	require.NoError(t, err)
	assert.Equal(t, "one", r.settle(turn))
	assert.Equal(t, "two", r.ask("second"))
	assert.Equal(t, "first\none\nsecond\nacme", server.Requests()[2].Text())
}
