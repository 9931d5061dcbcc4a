package live

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

func TestACallThatTheModelWroteRunsAndItsResultGoesBack(t *testing.T) {
	eachTarget(t, func(t *testing.T, on target) {
		var (
			wire tap
			ran  atomic.Value
		)
		r := newRig(t).start(reader(on.model(wire.client()), func(path string) stretto.Result {
			ran.Store(path)
			return stretto.Result{Text: toolResult}
		}))
		r.ask(question)

		calls, results := r.stored(stretto.PartCall), r.stored(stretto.PartResult)
		require.NotEmpty(t, calls)
		require.Len(t, results, len(calls))
		assert.JSONEq(t, fmt.Sprintf(`{"path":%q}`, ran.Load()), string(calls[len(calls)-1].Arguments))
		assert.Equal(t, stretto.OutcomeOK, results[0].Outcome)
		accepted, refusals := wire.read()
		assert.Contains(t, accepted, toolResult)
		if on.local { // a vendor may be busy, or refuse an extra to some accounts
			assert.Zero(t, refusals)
		}
		for _, step := range r.seen(stretto.EventStepFinished) {
			assert.Positive(t, step.Usage.Output)
			assert.Greater(t, step.Usage.Total(), step.Usage.Output)
		}
	})
}

func TestATypedAnswerParses(t *testing.T) {
	const schema = `{"type":"object","properties":{"colour":{"type":"string","enum":["red","green"]},"ripe":{"type":"boolean"}},` +
		`"required":["colour","ripe"],"additionalProperties":false}`
	eachTarget(t, func(t *testing.T, on target) {
		agent := talker(on.model(nil))
		agent.Limits.MaxOutputAttempts = 2
		r := newRig(t).start(agent)
		end := r.finish(r.send(client.Message{Text: "The tomato is red and ripe. Describe it.", Output: json.RawMessage(schema)}))
		if on.ignoresSchema && end.Status != stretto.StatusCompleted {
			assert.Equal(t, stretto.CodeOutputMismatch, end.Code, end.Error)
			return
		}
		require.Equal(t, stretto.StatusCompleted, end.Status, end.Error)
		var tomato struct {
			Colour string
			Ripe   *bool
		}
		require.NoError(t, json.Unmarshal([]byte(end.Text), &tomato))
		assert.Contains(t, []string{"red", "green"}, tomato.Colour)
		assert.NotNil(t, tomato.Ripe)
	})
}

func TestAReplyThatIsCutOffIsNotTakenForAWholeOne(t *testing.T) {
	eachTarget(t, func(t *testing.T, on target) {
		limit := 16 // the least that OpenAI takes
		if on.local {
			limit = 2
		}
		r := newRig(t).start(stretto.Agent{Name: "teller", Model: on.adapter(settings{maxTokens: limit})})
		end := r.finish(r.send(client.Message{Text: "Tell a long story about a lighthouse."}))
		assert.Equal(t, stretto.CodeLength, end.Code, end.Error)
	})
}

// overfill sends half as much again as the window holds, and requires that the
// first message has given way to a summary.
func overfill(r *rig, wire *tap) {
	const turns, sentence, sentenceTokens = 6, "The ferry left the harbour at dawn and came back with the tide. ", 14
	for i := range turns {
		r.ask(fmt.Sprintf("Log %d. %sWhen did the ferry leave?", i, strings.Repeat(sentence, window*3/2/turns/sentenceTokens)))
	}
	require.NotEmpty(r.t, r.seen(stretto.EventCompacted))
	accepted, _ := wire.read()
	assert.Less(r.t, strings.Count(accepted, sentence)*sentenceTokens, window)
	assert.Contains(r.t, accepted, fmt.Sprintf("Log %d.", turns-1))
}

func TestAFullWindowIsSummarised(t *testing.T) {
	eachTarget(t, func(t *testing.T, on target) {
		var wire tap
		agent := talker(on.model(wire.client()))
		if on.local {
			require.Eventually(t, func() bool { return agent.Model.(sized).ContextWindow(t.Context()) == window },
				patience, 100*time.Millisecond, "the server tells its window")
		} else {
			agent.ContextWindow = window
		}
		overfill(newRig(t).start(agent), &wire)
	})
}

func TestAWindowThatOnlyARefusalRevealsIsSummarised(t *testing.T) {
	eachTarget(t, func(t *testing.T, on target) {
		if !on.local || on.truncates {
			t.Skip("it takes a server that refuses a request over a small window")
		}
		var wire tap
		windowHidden := struct{ stretto.Model }{on.model(wire.client())}
		overfill(newRig(t).start(talker(windowHidden)), &wire)
		_, refusals := wire.read()
		assert.Positive(t, refusals)
	})
}

func picture(t *testing.T) stretto.Part {
	var b bytes.Buffer
	require.NoError(t, png.Encode(&b, image.NewGray(image.Rect(0, 0, 64, 64))))
	return stretto.Media("image/png", b.Bytes())
}

// goOnAfterAnImage requires the next turn to complete, with the image still in
// the transcript and no further refusal.
func goOnAfterAnImage(r *rig, on target, wire *tap) {
	_, before := wire.read()
	r.ask("Thank you. Say goodbye.")
	assert.NotEmpty(r.t, r.stored(stretto.PartMedia))
	if _, after := wire.read(); on.local {
		assert.Equal(r.t, before, after, "refusals")
		assert.Equal(r.t, before > 0, len(r.seen(stretto.EventRequestAdjusted)) > 0, "an event says what was left out")
	}
}

func TestAnImageInAMessageCostsNoTurn(t *testing.T) {
	eachTarget(t, func(t *testing.T, on target) {
		var wire tap
		r := newRig(t).start(talker(on.model(wire.client())))
		r.ask("What colour is this?", picture(t))
		goOnAfterAnImage(r, on, &wire)
	})
}

func TestAnImageInAResultCostsNoTurn(t *testing.T) {
	eachTarget(t, func(t *testing.T, on target) {
		var wire tap
		result := stretto.Result{Text: toolResult, Media: []stretto.Part{picture(t)}}
		r := newRig(t).start(reader(on.model(wire.client()), func(string) stretto.Result { return result }))
		r.ask(question)
		goOnAfterAnImage(r, on, &wire)
	})
}
