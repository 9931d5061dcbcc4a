package e2e

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

var spelt = regexp.MustCompile(`do (\w+) (\{.*)`)

// obedient makes the call that a message spells as "do TOOL ARGUMENTS", and answers with its result.
func obedient(q st.Request) st.Reply {
	if results := q.Results(); len(results) > 0 {
		return say(results[0].Text)
	}
	if order := spelt.FindStringSubmatch(q.LastUserText()); order != nil {
		return st.Reply{st.Call(order[1], order[2])}
	}
	return say("noted")
}

// at is the rig for another conversation.
func (r *rig) at(suffix string) *rig {
	other := *r
	other.id += suffix
	return &other
}

func (r *rig) fork(turn int) *rig {
	r.Helper()
	_, err := r.client.Fork(r.ctx, r.id, r.id+"-fork", turn)
	require.NoError(r, err)
	return r.at("-fork")
}

func (r *rig) rewind(turn int) error {
	return r.client.Rewind(r.ctx, r.id, client.Rewind{Turn: turn})
}

// answers is ask without the audit, which knows nothing of copied tasks or dropped turns.
func (r *rig) answers(m client.Message) stretto.Answer {
	r.Helper()
	turn, err := r.client.Send(r.ctx, r.id, m)
	require.NoError(r, err)
	answer, err := turn.WaitSettled(r.ctx)
	require.NoError(r, err)
	return answer
}

func TestAForkKeepsItsScopeRunsNothingAndOutlivesItsSource(t *testing.T) {
	r := newRig(t)
	save, saves := counter("save", write)
	long := strings.Repeat("x", 3000) + "THE END"
	agent, server := r.agent(obedient, save, tool("long", read, func(context.Context, args) (string, error) { return long, nil }))
	r.startLimited(stretto.Limits{MaxShownBytes: 1024}, agent)
	scope := stretto.Scope{"tenant": "acme"}
	r.answers(client.Message{Text: `do save {"key":"one"}`, Scope: scope, ID: "m1", Sender: "ann"})
	r.ask(`do long {}`)
	r.ask("the third")
	require.NoError(t, r.client.SetTitle(r.ctx, r.id, "Named"))
	source := r.log().Messages

	f := r.fork(2)
	_, err := r.client.Fork(r.ctx, r.id, f.id, 1)
	require.ErrorIs(t, err, stretto.ErrConflict)
	require.NoError(t, r.client.Delete(r.ctx, r.id))
	f.audit()
	assert.Equal(t, source[:8], f.log().Messages)
	state, err := r.client.Conversation(r.ctx, f.id)
	require.NoError(t, err)
	assert.Equal(t, []any{scope, "Named", 2, stretto.Usage{}}, []any{state.Scope, state.Title, state.Turns, state.Usage})

	assert.Contains(t, f.ask(`do read_result {"call":"c2","offset":2900}`), "THE END")
	assert.NotContains(t, last(server).Text(), "the third")
	assert.Equal(t, 1, f.answers(client.Message{Text: `do save {"key":"one"}`, ID: "m1"}).Turn)
	assert.EqualValues(t, 1, saves.Load())
	assert.ErrorContains(t, f.rewind(0), "wrote through save")
}

func TestAForkOrARewindAfterCompactionShowsTheModelOnlyWhatItKeeps(t *testing.T) {
	r := newRig(t)
	agent, server := r.agent(func(q st.Request) st.Reply { return say("SAID " + q.LastUserText()[:8]) })
	agent.ContextWindow = 4000
	r.start(agent)
	turns := 0
	for ; turns == 0 || len(r.events(stretto.EventCompacted)) == 0; turns++ {
		r.ask("turn " + string(rune('A'+turns)) + strings.Repeat(" and so on", 200))
		if turns > 20 {
			t.Fatal("it never compacts")
		}
	}
	r.fork(0).ask("after the summary")
	assert.NotContains(t, last(server).Text(), "turn A and so on")
	assert.Contains(t, last(server).Text(), "after the summary")

	require.NoError(t, r.rewind(1))
	r.answers(client.Message{Text: "before the summary"})
	require.Len(t, last(server).Messages, 3)
	assert.Contains(t, last(server).Text(), "turn A and so on")
}

func TestACopiedTaskGivesTheModelAClearAnswer(t *testing.T) {
	r := newRig(t)
	slow := newBlocker()
	agent, server := r.agent(obedient, slow.tool("slow", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: 10 * time.Millisecond}))
	r.start(agent)
	first := r.send("do slow {}")
	_, err := first.Wait(r.ctx)
	require.NoError(t, err)
	require.ErrorIs(t, r.rewind(0), stretto.ErrConflict, "a task is live")

	f := r.fork(0)
	assert.Contains(t, f.answers(client.Message{Text: `do wait_tasks {"tasks":["t1"]}`}).Text, "belongs to the conversation that this one was copied from")
	assert.Contains(t, last(server).Text(), "up to t1, do not run here")
	slow.release.open()
	r.settle(first)
	assert.EqualValues(t, 1, slow.runs.Load())
	tasks, err := r.client.Tasks(r.ctx, f.id, client.Page{})
	require.NoError(t, err)
	assert.Empty(t, tasks.Tasks)

	// The wake-up is dropped, but what the kept turn's task found is not lost.
	require.NoError(t, r.rewind(1))
	r.answers(client.Message{Text: "and?"})
	assert.Equal(t, 1, strings.Count(last(server).Text(), "RESULT"))
	require.NoError(t, r.rewind(0))
	_, err = r.client.Task(r.ctx, r.id, "t1")
	require.ErrorIs(t, err, stretto.ErrNotFound)
}

func TestARewindForgetsLaterTurnsOnAWorkerThatHasThemCached(t *testing.T) {
	r := newRig(t)
	agent, server := r.agent(echo)
	r.start(agent)
	r.ask("first")
	r.answers(client.Message{Text: "second", ID: "m2"})
	require.NoError(t, r.rewind(1))
	require.NoError(t, r.rewind(1))
	require.Len(t, r.events(stretto.EventRewound), 1)
	require.ErrorIs(t, r.rewind(3), stretto.ErrNotFound)
	_, err := r.client.Request(r.ctx, r.id, client.Step{Turn: 2, Number: 1})
	require.ErrorIs(t, err, stretto.ErrNotFound)

	edited := client.Message{Text: "edited", ID: "m2"}
	for range 2 {
		answer := r.answers(edited)
		assert.Equal(t, []any{3, "re: edited"}, []any{answer.Turn, answer.Text})
	}
	assert.Len(t, last(server).Messages, 3)
	assert.NotContains(t, last(server).Text(), "second")
}

func TestARewindOverASubagentsWriteNeedsConsent(t *testing.T) {
	r := newRig(t)
	save, _ := counter("save", write)
	look, _ := counter("look", read)
	agent, _ := r.agent(obedient, save, look)
	agent.Subagents = []string{"a"}
	r.start(agent)
	r.ask(`do run_agent {"agent":"a","task":"do save {}"}`)
	r.ask(`do continue_agent {"task":"t1","message":"do look {}"}`)
	require.NoError(t, r.rewind(1))
	require.ErrorIs(t, r.rewind(0), stretto.ErrConflict)
	require.Len(t, r.log().Messages, 4)
	require.NoError(t, r.client.Rewind(r.ctx, r.id, client.Rewind{DiscardWrites: true}))
	assert.Empty(t, r.log().Messages)
	assert.Equal(t, "noted", r.answers(client.Message{Text: "afresh"}).Text)
}

func TestACutThatAnInterruptCrossesIsRefused(t *testing.T) {
	r := newRig(t)
	slow := newBlocker()
	agent, _ := r.agent(obedient, slow.tool("slow", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never}))
	r.start(agent)
	r.send("do slow {}")
	r.reach(slow.started)
	r.send("queued")
	_, err := r.client.Fork(r.ctx, r.id, "early", 1)
	require.ErrorContains(t, err, "turn 1 of")
	r.answers(client.Message{Text: "urgent", Mode: stretto.Interrupt})
	require.ErrorContains(t, r.rewind(2), "turn 3 interrupted")
	r.fork(3).audit()
	require.NoError(t, r.rewind(1))
}
