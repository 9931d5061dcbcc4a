package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/request/picky"
	st "github.com/stretto/stretto/strettotest"
)

// pickyModel signs its replies, answers a message with a call and a result with text, and keeps what it accepted.
type pickyModel struct {
	picky.Rules
	mu       sync.Mutex
	accepted map[string]stretto.ModelRequest // by the text of the reply
}

func (m *pickyModel) Stream(_ context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		if err := m.Check(req); err != nil {
			yield(stretto.Chunk{}, err)
			return
		}
		m.mu.Lock()
		text := fmt.Sprint("reply ", len(m.accepted))
		m.accepted[text] = req
		m.mu.Unlock()
		parts := []stretto.Part{picky.Sign(req), {Type: stretto.PartText, Text: text}}
		if len(req.Tools) > 0 && req.Messages[len(req.Messages)-1].Role == stretto.RoleUser {
			parts = append(parts, stretto.Part{Type: stretto.PartCall, Tool: "look", Arguments: json.RawMessage("{}")})
		}
		for i, p := range parts {
			if !yield(stretto.Chunk{Kind: stretto.ChunkPart, Index: i, Part: p}, nil) {
				return
			}
		}
		yield(stretto.Chunk{Kind: stretto.ChunkStop, Stop: stretto.StopEnd}, nil)
	}
}

func TestEveryTurnCompletesUnderRandomHiddenRulesAndEachRequestCanBeReadBack(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r, rng := newRig(t), rand.New(rand.NewPCG(seed, 12))
			model := &pickyModel{Rules: picky.Random(rng), accepted: map[string]stretto.ModelRequest{}}
			var turns, looks atomic.Int32
			look := tool("look", read, func(context.Context, args) (string, error) {
				return []string{"fine", picky.Poison, strings.Repeat("data ", 3000)}[looks.Add(1)%3], nil
			})
			pick, cursed := look, look
			pick.Name, pick.Schema, cursed.Name = "pick", json.RawMessage(`{"type":"object","oneOf":[{"required":["key"]}]}`), picky.BadTool
			r.start(stretto.Agent{
				Name: "a", Model: model, Tools: []stretto.Tool{look, pick, cursed},
				InstructionsFor: func(context.Context, stretto.Scope) (string, error) {
					return fmt.Sprint("Edition ", turns.Load()/2), nil
				},
			})
			for range 5 {
				turns.Add(1)
				image := stretto.Media("image/png", []byte([]string{"good", picky.BadImage}[rng.IntN(2)]))
				r.settle(r.sendAs(client.Message{Text: "go" + strings.Repeat(" on", rng.IntN(3000)), Parts: []stretto.Part{image}}))
			}
			for _, m := range r.log().Messages {
				if m.Role != stretto.RoleAssistant {
					continue
				}
				got, err := r.client.Request(r.ctx, r.id, client.Step{Turn: m.Turn, Number: m.Step})
				require.NoError(t, err)
				sent := model.accepted[m.Text()]
				assert.Equal(t, sent.Instructions, got.Instructions)
				assert.Equal(t, sent.Messages, got.Messages)
				require.Len(t, got.Tools, len(sent.Tools))
				for i, tool := range sent.Tools {
					assert.JSONEq(t, string(tool.Schema), string(got.Tools[i].Schema))
				}
			}
			latest, err := r.client.Request(r.ctx, r.id, client.Step{Number: 2})
			require.NoError(t, err)
			assert.Equal(t, 5, latest.Turn)
			_, err = r.client.Request(r.ctx, r.id, client.Step{Number: 3})
			assert.ErrorIs(t, err, stretto.ErrNotFound)
		})
	}
}

func TestAnOutageIsWaitedOutPastFiveAttemptsWithAnEventForEachWait(t *testing.T) {
	r := newRig(t)
	var requests atomic.Int32
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if requests.Add(1) <= 7 {
			return st.Reply{st.RateLimit(time.Second)}
		}
		return echo(q)
	})
	r.start(agent)
	assert.Equal(t, "re: go", r.ask("go"))
	waits := r.events(stretto.EventStepRetrying)
	require.Len(t, waits, 7)
	assert.EqualValues(t, 1000, waits[6].WaitMS)
	assert.Contains(t, waits[6].Error, "429")
}

func TestAWaitEndsWithRetryForOrACancel(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if q.LastUserText() == "cancel" {
			return st.Reply{st.RateLimit(4 * time.Minute)}
		}
		return st.Reply{st.Fail(529, "busy")}
	})
	hasty := agent
	hasty.Name, hasty.Limits.RetryFor = "hasty", time.Second
	r.start(agent, hasty)
	turn := r.send("cancel")
	r.await(stretto.EventStepRetrying)
	require.NoError(t, turn.Cancel(r.ctx))
	assert.Equal(t, stretto.CodeCancelled, r.ends(turn, stretto.StatusCancelled).Code)
	assert.Equal(t, stretto.CodeModelUnavailable, r.ends(r.sendAs(client.Message{Text: "go", Agent: "hasty"}), stretto.StatusFailed).Code)
}

func TestARepeatedWriteIsWarnedOfAndThenEndsTheTurn(t *testing.T) {
	r := newRig(t)
	add, runs := counter("add", write)
	agent, server := r.agent(inOrder(st.Reply{st.Call("add", args{"x"})}), add)
	r.start(agent)
	assert.Equal(t, stretto.CodeLoop, r.ends(r.send("go"), stretto.StatusLimitReached).Code)
	assert.Less(t, runs.Load(), int32(31)) // five, unless the machine is so slow that the write seems to wait
	assert.Contains(t, last(server).Text(), "same calls")
	r.awaitSettled()
}

func TestAnEmptyReplyIsAskedForAgain(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(inOrder(st.Reply{}, say("here"), st.Reply{}))
	r.startLimited(stretto.Limits{MaxAttempts: 2}, agent)
	assert.Equal(t, "here", r.ask("go"))
	assert.Equal(t, stretto.CodeBadReply, r.ends(r.send("more"), stretto.StatusFailed).Code)
}

func TestAnUnfinishedSummaryReplacesNothing(t *testing.T) {
	r, step := newRig(t), stepper(10)
	agent, server := r.agent(func(q st.Request) st.Reply {
		if len(q.Tools) == 0 {
			return st.Reply{st.Text("The user wan"), st.Stop(stretto.StopLength)}
		}
		return step(q)
	}, sized(2000))
	agent.ContextWindow = 4000
	r.start(agent)
	r.ask("go")
	assert.Empty(t, r.events(stretto.EventCompacted))
	assert.Contains(t, last(server).Text(), "<1>")
}

func TestAMessageCanAskForATypedAnswer(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(inOrder(say("prose"), say("more prose"), say(`{"key":"v"}`)))
	r.start(agent)
	r.ask("go")
	output := stretto.SchemaFor[args]()
	assert.JSONEq(t, `{"key":"v"}`, r.settle(r.sendAs(client.Message{Text: "typed", Output: output})))
	sent, err := r.client.Request(r.ctx, r.id, client.Step{Number: 1})
	require.NoError(t, err)
	assert.JSONEq(t, string(output), string(sent.Output))
	assert.Empty(t, sent.Instructions, "as in the first turn")
	assert.Contains(t, sent.Messages[3].Text(), string(output))
}
