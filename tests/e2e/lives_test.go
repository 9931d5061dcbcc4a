package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/outbox"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/workflows"
)

func (r *rig) delete() {
	r.Helper()
	require.NoError(r, r.client.Delete(r.ctx, r.id))
}

// withhold applies a command as a client would that dies before it tells Temporal.
func (r *rig) withhold(cmd engine.Command[engine.None]) (entries []protocol.OutboxEntry) {
	r.Helper()
	db := sqlstore.Of(r.store).Relaying(func(posted []protocol.OutboxEntry) { entries = posted })
	require.NoError(r, db.Do(r.ctx, cmd))
	return entries
}

func (r *rig) ref() protocol.Ref { return sqlstore.Of(r.store).Ref(r.id) }

var noSweep = stretto.Limits{SweepPeriod: time.Hour}

func TestAStopThatIsSeenAfterADeleteSparesTheNextConversationOfThatID(t *testing.T) {
	for _, how := range []string{"cancel Conversation", "terminate Conversation"} {
		t.Run(how, func(t *testing.T) {
			r := newRig(t)
			require.NoError(t, cancels[how](r, r.send("old")))
			r.delete()
			turn := r.send("new")
			agent, _ := r.agent(echo)
			r.startLimited(quickSweep, agent)
			assert.Equal(t, "re: new", r.settle(turn))
		})
	}
}

func TestACancelWithNoWorkerUpStopsTheConversationThatWasLastSentTo(t *testing.T) {
	r := newRig(t)
	r.send("old")
	r.delete()
	turn := r.send("new")
	require.NoError(t, r.temporal.CancelWorkflow(r.ctx, r.workflowID(""), ""))
	agent, _ := r.agent(echo)
	r.start(agent)
	r.ends(turn, stretto.StatusCancelled)
}

func TestCancellingARunSparesTheNextConversationOfItsID(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("wait", args{})}, say("done")), b.tool("wait", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never}))
	r.startLimited(noSweep, agent)
	run, err := r.temporal.ExecuteWorkflow(r.ctx, sdkclient.StartWorkflowOptions{TaskQueue: r.id}, workflows.RunType, workflows.Request{Conversation: r.id, Text: "old"})
	require.NoError(t, err)
	r.reach(b.started)
	r.withhold(engine.Delete{Ref: r.ref()})
	turn := r.send("new")
	require.NoError(t, r.temporal.CancelWorkflow(r.ctx, run.GetID(), ""))
	require.Error(t, run.Get(r.ctx, nil))
	b.release.open()
	assert.Equal(t, "done", r.settle(turn))
}

func TestCancelsLeftInTheOutboxSpareTheNextConversationOfThatID(t *testing.T) {
	r, started, release := newRig(t), make(chan struct{}, 2), newBarrier()
	opts := stretto.ToolOptions{OffloadAfter: stretto.Never, TaskQueue: r.team(map[string]any{"Build": func(ctx context.Context, _ args) (string, error) {
		for started <- struct{}{}; !release.isOpen() && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			activity.RecordHeartbeat(ctx)
		}
		return "built", ctx.Err()
	}})}
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("build", args{})}, say("done")), stretto.ActivityTool[args]("build", "", "Build", opts))
	r.startLimited(noSweep, agent)
	deliver := func(entries []protocol.OutboxEntry) {
		require.NoError(t, outbox.Deliver(r.ctx, r.temporal, sqlstore.Of(r.store), entries))
	}
	r.send("old")
	<-started
	late := r.withhold(engine.Cancel{Ref: r.ref()})
	late = append(late, r.withhold(engine.Delete{Ref: r.ref()})...)
	deliver(late)
	r.awaitNothingRunning()

	turn := r.send("new")
	<-started
	deliver(append(late, // and as the first release wrote them
		protocol.OutboxEntry{Workflow: r.workflowID("/turn/1"), Cancel: true}, protocol.OutboxEntry{Workflow: r.workflowID("/call/c1"), Cancel: true}))
	release.open()
	assert.Equal(t, "done", r.settle(turn))
	assert.Equal(t, outcomes{stretto.OutcomeOK}, r.outcomes())
	for _, suffix := range []string{"/turn/1", "/call/c1"} {
		r.awaitStatus(suffix, enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	}
}

func TestADeletedConversationsTurnGivesUpItsWorkflowID(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(echo)
	away := r.subagent("away", echo)
	away.TaskQueue = r.id + "-nobody"
	r.start(agent, away)
	r.sendAs(client.Message{Text: "old", Agent: "away"})
	r.awaitActivityOn("/turn/1", away.TaskQueue)
	r.delete()
	assert.Equal(t, "re: new", r.ask("new"))
}

// awaitActivityOn waits until a workflow has scheduled an activity on a queue.
func (r *rig) awaitActivityOn(suffix, queue string) {
	r.Helper()
	r.awaitStatus(suffix, enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING)
	r.eventually(suffix+" waits for "+queue, func() bool {
		for _, e := range r.history(r.workflowID(suffix), "") {
			if e.GetActivityTaskScheduledEventAttributes().GetTaskQueue().GetName() == queue {
				return true
			}
		}
		return false
	})
}

func TestACallWhoseWorkflowIDADeletedConversationHoldsRunsOnceThatIsTerminated(t *testing.T) {
	r := newRig(t)
	queue := r.id + "-team"
	opts := stretto.ToolOptions{OffloadAfter: stretto.Never, TaskQueue: queue}
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("build", args{})}, say("done")), stretto.ActivityTool[args]("build", "", "Build", opts))
	r.startLimited(quickSweep, agent)
	r.send("old")
	r.awaitActivityOn("/call/c1", queue)
	var lost []int64
	for _, e := range r.withhold(engine.Delete{Ref: r.ref()}) {
		lost = append(lost, e.ID)
	}
	require.NoError(t, sqlstore.Of(r.store).Sent(r.ctx, lost))

	turn := r.send("new")
	r.await(stretto.EventToolStarted)
	require.NoError(t, r.terminate("/call/c1"))
	r.team(map[string]any{"Build": func(context.Context, args) (string, error) { return "built", nil }})
	r.settle(turn)
	assert.Equal(t, outcomes{stretto.OutcomeOK}, r.outcomes())
}

func TestAScheduleStaysWithItsConversationAndItsScope(t *testing.T) {
	ann, bob := stretto.Scope{"tenant": "ann"}, stretto.Scope{"tenant": "bob"}
	type step func(*rig)
	var (
		exists = func(scope stretto.Scope) step {
			return func(r *rig) { r.settle(r.sendAs(client.Message{Text: "hello", Scope: scope})) }
		}
		created = func(scope stretto.Scope) step {
			return func(r *rig) {
				require.NoError(r, r.client.CreateSchedule(r.ctx, client.Schedule{ID: r.id, Conversation: r.id, Text: "tick", Scope: scope, Cron: "0 0 29 2 *"}))
			}
		}
		createdByRelease1 = func(r *rig) {
			db := sqlstore.Of(r.store)
			schedule, err := r.temporal.ScheduleClient().Create(r.ctx, sdkclient.ScheduleOptions{
				ID: "stretto-schedule/" + r.id, Overlap: enumspb.SCHEDULE_OVERLAP_POLICY_BUFFER_ONE,
				Action: &sdkclient.ScheduleWorkflowAction{
					ID: "stretto-schedule/" + r.id, Workflow: "stretto.Send", TaskQueue: r.id, Args: []any{object{"store": db.ID(), "conversation": r.id, "text": "tick"}},
				},
			})
			require.NoError(r, err)
			_, err = schedule.Describe(r.ctx) // Temporal dates a schedule when it first runs it
			require.NoError(r, err)
			require.NoError(r, db.PutSchedule(r.ctx, r.id, object{"id": r.id, "conversation": r.id, "text": "tick"}))
		}
		reaches = func(scope stretto.Scope) step {
			return func(r *rig) {
				require.NoError(r, r.fire())
				r.awaitSettled()
				c, err := r.client.Conversation(r.ctx, r.id)
				require.NoError(r, err)
				assert.Equal(r, scope, c.Scope)
			}
		}
		pauses = func(r *rig) {
			before, _ := r.client.Conversation(r.ctx, r.id)
			require.Error(r, r.fire())
			after, _ := r.client.Conversation(r.ctx, r.id)
			assert.Equal(r, before.Turns, after.Turns)
			all, err := r.client.Schedules(r.ctx)
			require.NoError(r, err)
			assert.True(r, all[0].Paused)
			assert.Contains(r, all[0].Problem, "create it again")
		}
		deleted = (*rig).delete
	)
	for name, steps := range map[string][]step{
		"it keeps the scope after a delete":  {exists(ann), created(nil), reaches(ann), deleted, reaches(ann), reaches(ann)},
		"another tenant takes the id":        {exists(ann), created(nil), deleted, exists(bob), pauses},
		"the same tenant takes the id":       {created(ann), reaches(ann), deleted, exists(ann), pauses},
		"it waits for its scope":             {created(ann), exists(ann), reaches(ann)},
		"another scope comes first":          {created(nil), exists(bob), pauses},
		"release 1, deleted":                 {exists(ann), createdByRelease1, reaches(ann), deleted, pauses},
		"release 1, taken before any firing": {exists(ann), createdByRelease1, deleted, exists(bob), pauses},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			agent, _ := r.agent(echo)
			r.start(agent)
			for _, do := range steps {
				do(r)
			}
		})
	}
}

// fire triggers the rig's schedule, and returns how that firing ended.
func (r *rig) fire() error {
	r.Helper()
	schedule := r.temporal.ScheduleClient().GetHandle(r.ctx, "stretto-schedule/"+r.id)
	firings := func() []sdkclient.ScheduleActionResult {
		d, err := schedule.Describe(r.ctx)
		require.NoError(r, err)
		return d.Info.RecentActions
	}
	before := len(firings())
	require.NoError(r, schedule.Trigger(r.ctx, sdkclient.ScheduleTriggerOptions{}))
	r.eventually("the schedule fires", func() bool { return len(firings()) > before })
	started := firings()[before].StartWorkflowResult
	return r.temporal.GetWorkflow(r.ctx, started.WorkflowID, started.FirstExecutionRunID).Get(r.ctx, nil)
}
