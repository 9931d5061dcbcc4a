package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
	"github.com/stretto/stretto/workflows"
)

type verdict struct {
	Severity int `json:"severity"`
}

func TestAWrongTypedAnswerIsSentBackABoundedNumberOfTimes(t *testing.T) {
	r := newRig(t)
	agent, server := r.parent(inOrder(st.Reply{runAgent("b", "x", false)}, say("prose"), say(`{"severity":"high"}`), say("```json\n{\"severity\":2}\n```"), say("never")))
	b := r.subagent("b", inOrder(say("prose"), say(`{"severity":1}`)))
	agent.Output, b.Output = stretto.SchemaFor[verdict](), stretto.SchemaFor[verdict]()
	r.start(agent, b)
	assert.JSONEq(t, `{"severity":2}`, r.ask("go"))
	assert.JSONEq(t, `{"task":"t1","state":"completed","result":{"severity":1}}`, r.results()[0].Text)
	assert.Contains(t, last(server).LastUserText(), "does not match")
	assert.Contains(t, r.ends(r.send("again"), stretto.StatusFailed).Error, "after 3 attempts")
}

// triage is a team's own workflow. It returns what it made of the agent's answer or error.
func triage(ctx workflow.Context, req workflows.Request) (string, error) {
	v, err := workflows.Run[verdict](ctx, req)
	if ended, ok := errors.AsType[*stretto.TurnError](err); ok {
		return "ended " + string(ended.Answer.Status), nil
	}
	if errors.Is(err, stretto.ErrInvalid) {
		return "invalid", nil
	}
	return fmt.Sprint("severity ", v.Severity), err
}

func (r *rig) startTriage(agents ...stretto.Agent) func(workflows.Request) sdkclient.WorkflowRun {
	r.startWith(worker.Options{Agents: agents}, sdkworker.Options{}, func(w sdkworker.Registry) { w.RegisterWorkflow(triage) })
	return func(req workflows.Request) sdkclient.WorkflowRun {
		run, err := r.temporal.ExecuteWorkflow(r.ctx, sdkclient.StartWorkflowOptions{TaskQueue: r.id}, triage, req)
		require.NoError(r, err)
		return run
	}
}

func TestATeamsWorkflowGetsATypedAnswerOnceTasksHaveSettledOrATypedError(t *testing.T) {
	r, b, interim := newRig(t), newBlocker(), newBarrier()
	agent, _ := r.agent(func(q st.Request) st.Reply {
		switch {
		case q.LastUserText() == "refuse":
			return st.Reply{st.Stop(stretto.StopRefusal)}
		case len(q.Messages) == 1:
			return st.Reply{st.Call("slow", args{})}
		case strings.Contains(q.Text(), "RESULT") && strings.Contains(q.Instructions, "severity"):
			return say(`{"severity":3}`)
		}
		return st.Reply{st.Text("still looking"), open(interim)}
	}, b.tool("slow", offloaded(read)))
	start := r.startTriage(agent)
	for want, req := range map[string]workflows.Request{
		"severity 3": {Text: "alert"}, "ended refused": {Text: "refuse"}, "invalid": {Text: "alert", Agent: "nobody"},
	} {
		run := start(req)
		if want == "severity 3" {
			r.reach(interim)
			b.release.open()
		}
		var got string
		require.NoError(t, run.Get(r.ctx, &got))
		assert.Equal(t, want, got)
	}
}

func TestCancellingATeamsWorkflowCancelsItsAgent(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(firstThen(st.Reply{st.Call("slow", args{})}, reporter), b.tool("slow", offloaded(read)))
	run := r.startTriage(agent)(workflows.Request{Text: "alert", Conversation: r.id})
	r.reach(b.started)
	r.await(stretto.EventTurnFinished)
	require.NoError(t, r.temporal.CancelWorkflow(r.ctx, run.GetID(), ""))
	assert.True(t, temporal.IsCanceledError(run.Get(r.ctx, nil)))
	r.reach(b.cancelled)
	r.awaitNothingRunning()
}

func TestASchedulesFiringsEachSendOneMessage(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(echo)
	r.start(agent)
	r.ask("first")
	every, once, cron := r.id+"-every", r.id+"-once", r.id+"-cron"
	for _, s := range []client.Schedule{
		{ID: every, Text: "tick", Every: time.Second},
		{ID: once, Text: "once", At: time.Now().Add(5 * time.Second)},
		{ID: cron, Text: "report", Cron: "30 9 * * 1-5", TimeZone: "Asia/Tokyo", Paused: true},
	} {
		s.Conversation = r.id
		require.NoError(t, r.client.CreateSchedule(r.ctx, s))
		assert.ErrorIs(t, r.client.CreateSchedule(r.ctx, s), stretto.ErrConflict)
	}
	r.await(stretto.EventTurnFinished, func(e stretto.Event) bool { return e.Text == "re: once" })
	r.await(stretto.EventTurnFinished, func(e stretto.Event) bool { return e.Text == "re: tick" && e.Turn > 3 })
	require.NoError(t, r.client.PauseSchedule(r.ctx, every))
	require.NoError(t, r.client.ResumeSchedule(r.ctx, cron))

	r.eventually("each firing is one message", func() bool {
		all, err := r.client.Schedules(r.ctx)
		require.NoError(t, err)
		require.Len(t, all, 3)
		return all[1].Paused && 1+all[1].Fired+all[2].Fired == len(r.events(stretto.EventMessageAccepted))
	})
	all, err := r.client.Schedules(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, "00:30", all[0].Next.UTC().Format("15:04"))
	assert.Equal(t, 1, all[2].Fired)
	for _, s := range all {
		require.NoError(t, r.client.DeleteSchedule(r.ctx, s.ID))
	}
	assert.ErrorIs(t, r.client.DeleteSchedule(r.ctx, cron), stretto.ErrNotFound)
}

func TestABadScheduleIsAClearError(t *testing.T) {
	r := newRig(t)
	for want, s := range map[string]client.Schedule{
		"bad cron expression": {Cron: "every day"},
		"above maximum":       {Cron: "61 * * * *"},
		"never fires":         {Cron: "0 0 30 2 *"},
		"unknown time zone":   {Cron: "@daily", TimeZone: "Mars/Olympus"},
		"exactly one":         {Cron: "@daily", Every: time.Hour},
		"has passed":          {At: time.Unix(1, 0)},
	} {
		s.ID, s.Conversation, s.Text = "s", r.id, "x"
		err := r.client.CreateSchedule(r.ctx, s)
		assert.ErrorIs(t, err, stretto.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

func TestReflectionKeepsBoundedNotesWithinAScopeAndDelaysNoTurn(t *testing.T) {
	r, reflecting, release := newRig(t), newBarrier(), newBarrier()
	agent, _ := r.agent(func(q st.Request) st.Reply {
		switch {
		case !strings.Contains(q.Instructions, "memory notes"):
			return say("notes: " + q.Instructions)
		case strings.Contains(q.Text(), `user: "I like tea"`):
			return st.Reply{open(reflecting), st.Wait(release.ch), st.Text(`{"add":["Likes tea.","Is polite.","Is one too many."]}`)}
		}
		return say(`{"add":[]}`)
	})
	agent.Reflect, agent.Limits.MaxNotes = true, 2
	r.start(agent)
	ask := func(id, text string, scope stretto.Scope) string {
		turn, err := r.client.Send(r.ctx, r.id+id, client.Message{Text: text, Scope: scope})
		require.NoError(t, err)
		answer, err := turn.WaitSettled(r.ctx)
		require.NoError(t, err)
		return answer.Text
	}
	u1 := stretto.Scope{"tenant": "acme", "user": "u1"}
	ask("", "I like tea", u1)
	r.reach(reflecting)
	ask("", "meanwhile", nil)
	release.open()
	var notes []stretto.Note
	r.eventually("there are notes", func() bool {
		notes, _ = r.client.Notes(r.ctx, client.NoteFilter{Scope: stretto.Scope{"tenant": "acme"}})
		return len(notes) > 0
	})
	require.Len(t, notes, 2)

	assert.Contains(t, ask("-same", "hi", u1), "Likes tea.")
	assert.NotContains(t, ask("-other", "hi", stretto.Scope{"tenant": "acme", "user": "u2"}), "tea")
	assert.NotContains(t, ask("-wider", "hi", stretto.Scope{"tenant": "acme"}), "tea")
	require.NoError(t, r.client.DeleteNote(r.ctx, notes[0].ID))
	assert.NotContains(t, ask("-later", "hi", u1), "tea")
}
