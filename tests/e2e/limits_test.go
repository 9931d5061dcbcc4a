package e2e

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tools"
)

// endless is a model that never stops.
type endless func(n int) stretto.Chunk

func (e endless) Stream(context.Context, stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		for n := 0; ; n++ {
			if !yield(e(n), nil) {
				return
			}
		}
	}
}

func TestAnEndlessReplyFailsTheTurnAndNamesTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		model endless
		limit string
	}{
		"text": {func(int) stretto.Chunk {
			return stretto.Chunk{Kind: stretto.ChunkDelta, Part: stretto.Part{Type: stretto.PartText, Text: "on and on "}}
		}, "max_message_bytes"},
		"empty parts": {func(n int) stretto.Chunk {
			return stretto.Chunk{Kind: stretto.ChunkPart, Index: n, Part: stretto.Part{Type: stretto.PartOpaque}}
		}, "max_message_bytes"},
		"calls": {func(n int) stretto.Chunk {
			return stretto.Chunk{Kind: stretto.ChunkPart, Index: n, Part: stretto.Part{Type: stretto.PartCall, Tool: "add"}}
		}, "more than 1000 calls"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			add, runs := counter("add", write)
			r.startLimited(stretto.Limits{MaxMessageBytes: 1 << 20}, stretto.Agent{Name: "a", Model: c.model, Tools: []stretto.Tool{add}})
			assert.Contains(t, r.ends(r.send("go"), stretto.StatusFailed).Error, c.limit)
			assert.Zero(t, runs.Load())
			r.awaitSettled()
		})
	}
}

func TestInputPastALimitIsRefusedAndNamesIt(t *testing.T) {
	r := newRig(t)
	deep := `{"key":` + strings.Repeat("[", 20_000) + strings.Repeat("]", 20_000) + "}"
	agent, _ := r.agent(inOrder(
		st.Reply{st.Call("look", args{}), st.Call("look", deep), st.Call("yes", args{})}, say("done"),
		st.Reply{st.PartialCall("look", `{"key":"`+strings.Repeat("x", 200_000)), st.Wait(nil)},
	), sized(2<<20), tools.Command("yes", "", tools.CommandOptions{Command: []string{"yes"}, MaxResultBytes: 1 << 19}))
	r.startLimited(stretto.Limits{MaxMessageBytes: 1 << 20, MaxArgumentBytes: 100_000, MaxResultBytes: 1 << 20}, agent)

	_, err := r.client.Send(r.ctx, r.id, client.Message{Text: strings.Repeat("x", 1<<20+1)})
	assert.ErrorIs(t, err, stretto.ErrTooLarge)
	r.ask("go")
	assert.Equal(t, outcomes{stretto.OutcomeError, stretto.OutcomeError, stretto.OutcomeError}, r.outcomes())
	assert.Contains(t, r.results()[0].Text, "max_result_bytes")
	assert.Contains(t, r.results()[1].Text, "Bad arguments")
	assert.Contains(t, r.ends(r.send("more"), stretto.StatusFailed).Error, "arguments")
}

func TestAnAttachmentThatTheVendorRefusesCostsOnlyItself(t *testing.T) {
	r := newRig(t)
	agent, server := r.agent(func(q st.Request) st.Reply {
		if strings.Contains(string(q.Body), `"YmFk"`) { // "bad"
			return st.Reply{st.Fail(400, "could not process image")}
		}
		return say("ok")
	})
	r.start(agent)
	image := func(data string) client.Message {
		return client.Message{Parts: []stretto.Part{stretto.Media("image/png", []byte(data))}}
	}
	r.settle(r.sendAs(image("good")))
	assert.Equal(t, "ok", r.settle(r.sendAs(image("bad"))))
	assert.Contains(t, r.await(stretto.EventRequestAdjusted).Text, "message 3 was left out, because the request was refused: test/scripted: HTTP 400: could not process image")
	r.settle(r.sendAs(image("next")))
	assert.Equal(t, "next", string(last(server).Messages[4].Parts[0].Data))
	assert.Equal(t, "ok", r.ask("never mind"))
	assert.Contains(t, last(server).Text(), "left out")
	assert.Equal(t, "good", string(last(server).Messages[0].Parts[0].Data))
}

// stepper calls a tool in each of n steps, and summarises when asked to.
func stepper(n int) st.Script {
	var steps atomic.Int32
	return func(q st.Request) st.Reply {
		if len(q.Tools) == 0 {
			return say("SUMMARY")
		}
		if step := int(steps.Add(1)); step <= n {
			return st.Reply{st.Call("look", args{fmt.Sprint(step)})}
		}
		return say("done")
	}
}

func sized(bytes int) stretto.Tool {
	return tool("look", read, func(_ context.Context, in args) (string, error) {
		return strings.Repeat("x", bytes) + "<" + in.Key + ">", nil
	})
}
