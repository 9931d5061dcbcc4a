//go:build !race

package e2e

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	st "github.com/stretto/stretto/strettotest"
)

var long = flag.Bool("long", false, "run the tests of very long conversations, on default server limits")

// longRig is at full size with -long. Otherwise it is a hundredth of
// that, on a server that suggests continuing as new much sooner.
func longRig(t *testing.T, full int) (r *rig, size int) {
	r = newRig(t)
	if *long {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
		t.Cleanup(cancel)
		r.ctx = ctx
		return r, full
	}
	r.useEagerRenewal()
	return r, full / 100
}

func (r *rig) useEagerRenewal() {
	server, err := embedded.Start(r.ctx, embedded.Options{Dir: r.TempDir(), NoUI: true, DynamicConfig: map[string]any{
		"limit.historyCount.suggestContinueAsNew": 40,
	}})
	require.NoError(r, err)
	r.Cleanup(func() { _ = server.Close() })
	r.dial(sdkclient.Options{HostPort: server.Address})
}

func (r *rig) renewals(kind string) (n int) {
	r.eventually("visibility has a continue-as-new", func() bool {
		n = len(r.list(fmt.Sprintf(`WorkflowType = %q AND ExecutionStatus = "ContinuedAsNew"`, kind)))
		return n > 0
	})
	return n
}

func TestLongTurnContinuesAsNewBetweenSteps(t *testing.T) {
	r, steps := longRig(t, 2000)
	look, runs := counter("look", write)
	agent, server := r.agent(stepper(steps), look)
	server.DiscardRequests()
	agent.ContextWindow = 8000
	r.startLimited(stretto.Limits{MaxSteps: steps + 1}, agent)
	assert.Equal(t, "done", r.ask("go"))
	assert.EqualValues(t, steps, runs.Load())
	t.Logf("%d steps, continued as new %d times", steps, r.renewals("stretto.Turn"))
}

func TestLongConversationContinuesAsNewWithItsQueueAndItsTaskIntact(t *testing.T) {
	r, turns := longRig(t, 1000)
	b := newBlocker()
	agent, server := r.agent(func(q st.Request) st.Reply {
		if q.Text() == "start" {
			return st.Reply{st.Call("slow", args{})}
		}
		return reporter(q)
	}, b.tool("slow", offloaded(write)))
	server.DiscardRequests()
	agent.ContextWindow = 4000
	r.start(agent)
	first := r.send("start")
	for range turns / 5 {
		var turn *client.Turn
		for range 5 {
			turn = r.send("next")
		}
		_, err := turn.Wait(r.ctx)
		require.NoError(t, err)
	}
	b.release.open()
	assert.Equal(t, "it is done", r.settle(first))
	assert.EqualValues(t, 1, b.runs.Load())
	assert.Len(t, r.events(stretto.EventTurnFinished), turns+2)
	t.Logf("%d turns, continued as new %d times", turns, r.renewals("stretto.Conversation"))
}

func TestLongSubagentContinuesAsNewBetweenContinuations(t *testing.T) {
	r := newRig(t)
	r.useEagerRenewal()
	var again st.Reply
	for i := range 8 {
		again = append(again, continueAgent("t1", fmt.Sprint(i)))
	}
	agent, _ := r.parent(st.Sequence(st.Reply{runAgent("b", "x", false)}, again, say("done")))
	r.start(agent, r.subagent("b", echo))
	r.ask("go")
	for i, p := range r.results()[1:] {
		assert.Contains(t, p.Text, fmt.Sprint("re: ", i))
	}
	r.renewals("stretto.Subagent")
}

func TestLongHundredStepsOfLargeResultsKeepHistorySmall(t *testing.T) {
	r := newRig(t)
	agent, server := r.agent(stepper(100), sized(8<<10))
	server.DiscardRequests()
	agent.ContextWindow = 1_000_000
	r.start(agent)
	assert.Equal(t, "done", r.ask("go"))
	size := r.describe("/turn/1").HistorySizeBytes + r.describe("").HistorySizeBytes
	t.Logf("%d bytes of history", size)
	assert.Less(t, size, int64(1_000_000))
	assert.Empty(t, r.list(`ExecutionStatus = "ContinuedAsNew"`), "so that is all of it")
}

func TestLongResultIsStoredWholeAndPagedAndALargeImageReachesTheModel(t *testing.T) {
	r := newRig(t)
	const size = 30_000_000
	image := append([]byte("\x89PNG\r\n\x1a\n"), bytes.Repeat([]byte{7}, 10_000_000)...)
	agent, server := r.agent(st.Sequence(
		st.Reply{st.Call("look", args{"end"})}, st.Reply{st.Call("read_result", object{"call": "c1", "offset": size - 3})}, say("done"),
	), tool("look", stretto.ToolOptions{OffloadAfter: stretto.Never}, func(context.Context, args) (string, error) {
		return strings.Repeat("x", size) + "<end>", nil
	}))
	agent.ContextWindow = 1 << 30 // the scripted server counts an image's bytes as tokens
	r.start(agent)
	r.settle(r.sendAs(client.Message{Text: "go", Parts: []stretto.Part{stretto.Media("image/png", image)}}))
	results := r.results()
	assert.Less(t, len(results[0].Text), 33<<10)
	assert.Contains(t, results[0].Text, `read_result with {"call":"c1","offset":32768}`)
	assert.Equal(t, "xxx<end>", results[1].Text)
	assert.True(t, bytes.Equal(image, last(server).Messages[0].Parts[1].Data))
}

func TestOlderMessagesAreSummarisedAndTheTranscriptKeepsThem(t *testing.T) {
	for name, window := range map[string]int{"near the window": 4000, "on overflow": 0} {
		t.Run(name, func(t *testing.T) {
			r, step := newRig(t), stepper(20)
			agent, server := r.agent(func(q st.Request) st.Reply {
				if len(q.Text()) > 16_000 {
					assert.Zero(t, window, "it was told the window")
					return st.Reply{st.Fail(http.StatusBadRequest, "prompt is too long: 5000 tokens > 4000 maximum")}
				}
				return step(q)
			}, sized(2000))
			agent.ContextWindow = window
			r.start(agent)
			assert.Equal(t, "done", r.ask("go")) // the server refuses a call parted from its result
			assert.NotEmpty(t, r.events(stretto.EventCompacted))
			assert.Contains(t, last(server).Messages[0].Text(), "SUMMARY")
			assert.Contains(t, last(server).Text(), "<20>")
			assert.NotContains(t, last(server).Text(), "<1>")
			assert.Len(t, r.results(), 20)
		})
	}
}
