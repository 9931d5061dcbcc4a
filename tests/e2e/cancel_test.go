package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

var cancels = map[string]func(*rig, *client.Turn) error{
	"client turn":         func(r *rig, turn *client.Turn) error { return turn.Cancel(r.ctx) },
	"client conversation": func(r *rig, _ *client.Turn) error { return r.client.Cancel(r.ctx, r.id) },
	"cancel Turn": func(r *rig, _ *client.Turn) error {
		return r.temporal.CancelWorkflow(r.ctx, r.workflowID("/turn/1"), "")
	},
	"cancel Conversation":    func(r *rig, _ *client.Turn) error { return r.temporal.CancelWorkflow(r.ctx, r.workflowID(""), "") },
	"terminate Turn":         func(r *rig, _ *client.Turn) error { return r.terminate("/turn/1") },
	"terminate Conversation": func(r *rig, _ *client.Turn) error { return r.terminate("") },
	"terminate both": func(r *rig, _ *client.Turn) error {
		err := r.terminate("")
		_ = r.terminate("/turn/1") // it may have closed already
		return err
	},
}

func (r *rig) terminate(suffix string) error {
	return r.temporal.TerminateWorkflow(r.ctx, r.workflowID(suffix), "", "test")
}

var quickSweep = stretto.Limits{SweepPeriod: 500 * time.Millisecond}

func TestACancelAtAnyStageLeavesAConversationThatWorks(t *testing.T) {
	stages := map[string]outcomes{
		"streaming": nil,
		"reading":   {stretto.OutcomeCancelled, stretto.OutcomeNotRun},
		"writing":   {stretto.OutcomeUnknown, stretto.OutcomeNotRun},
		"approval":  {stretto.OutcomeCancelled, stretto.OutcomeNotRun},
	}
	for stage, want := range stages {
		for how, cancel := range cancels {
			t.Run(stage+"/"+how, func(t *testing.T) {
				r, b := newRig(t), newBlocker()
				behind, runs := counter("behind", write)
				first := st.Reply{st.Call(stage, args{}), st.Call("behind", args{})}
				if stage == "streaming" {
					first = st.Reply{st.Text("partial"), st.Do(func(ctx context.Context) {
						b.started.open()
						<-ctx.Done()
						b.cancelled.open()
					})}
				}
				asks, _ := counter("approval", stretto.ToolOptions{Approval: stretto.Always})
				agent, _ := r.agent(func(q st.Request) st.Reply {
					if q.LastUserText() == "go" {
						return first
					}
					return echo(q)
				}, b.tool("reading", read), behind, asks, tool("writing", write, func(ctx context.Context, _ args) (string, error) {
					b.started.open()
					<-ctx.Done()
					b.cancelled.open()
					return "", b.release.wait(r.ctx) // it does not return
				}))
				r.startLimited(quickSweep, agent)
				defer b.release.open()

				turn := r.send("go")
				if stage == "approval" {
					r.await(stretto.EventApprovalRequested)
					b.cancelled.open()
				} else {
					r.reach(b.started)
				}
				if stage != "streaming" {
					r.await(stretto.EventStepFinished)
				}
				r.awaitStatus("/turn/1", enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING)
				require.NoError(t, cancel(r, turn))
				r.ends(turn, stretto.StatusCancelled)
				r.reach(b.cancelled)
				assert.Equal(t, want, r.outcomes())
				assert.Zero(t, runs.Load())
				assert.Regexp(t, "^re: .*next$", r.ask("next")) // an unanswered message is merged with it
			})
		}
	}
}

func TestAWriteThatReturnsAfterACancelKeepsItsRealResult(t *testing.T) {
	r, started := newRig(t), newBarrier()
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("pay", args{})}), tool("pay", write, func(ctx context.Context, _ args) (string, error) {
		started.open()
		<-ctx.Done()
		return "paid", nil
	}))
	r.start(agent)
	turn := r.send("go")
	r.reach(started)
	require.NoError(t, turn.Cancel(r.ctx))
	r.ends(turn, stretto.StatusCancelled)
	assert.Equal(t, outcomes{stretto.OutcomeOK}, r.outcomes())
	r.awaitStatus("/turn/1", enumspb.WORKFLOW_EXECUTION_STATUS_CANCELED)
}

func TestCancellingATurnSparesItsTaskWhoseResultWaitsForTheNextMessage(t *testing.T) {
	r, task, streaming := newRig(t), newBlocker(), newBarrier()
	agent, server := r.agent(inOrder(st.Reply{st.Call("slow", args{})}, st.Reply{open(streaming), st.Wait(nil)}, say("done")), task.tool("slow", offloaded(write)))
	r.start(agent)
	turn := r.send("go")
	r.reach(streaming)
	require.NoError(t, turn.Cancel(r.ctx))
	r.ends(turn, stretto.StatusCancelled)
	task.release.open()
	r.awaitSettled()
	assert.False(t, task.cancelled.isOpen())
	assert.Len(t, r.events(stretto.EventTurnStarted), 1)
	r.ask("and?")
	assert.Contains(t, last(server).Text(), "RESULT")
}

func TestStoppingAConversationStopsItsWholeTree(t *testing.T) {
	for _, how := range []string{"client conversation", "cancel Conversation", "terminate Conversation"} {
		t.Run(how, func(t *testing.T) {
			r, task, inner, front := newRig(t), newBlocker(), newBlocker(), newBlocker()
			agent, _ := r.agent(st.Sequence(
				st.Reply{st.Call("slow", args{}), runAgent("b", "x", true)}, st.Reply{st.Call("front", args{})},
			), task.tool("slow", offloaded(read)), front.tool("front", stretto.ToolOptions{OffloadAfter: stretto.Never}))
			agent.Subagents = []string{"b"}
			b := r.subagent("b", st.Sequence(st.Reply{runAgent("c", "y", false)}))
			b.Subagents = []string{"c"}
			r.startLimited(quickSweep, agent, b, r.subagent("c", st.Sequence(st.Reply{st.Call("slow", args{})}, say("waiting")), inner.tool("slow", offloaded(read))))
			turn := r.send("go")
			r.reach(front.started)
			r.reach(inner.started)
			queued := r.send("queued")

			require.NoError(t, cancels[how](r, turn))
			r.ends(turn, stretto.StatusCancelled)
			r.ends(queued, stretto.StatusCancelled)
			for _, b := range []*blocker{task, inner, front} {
				r.reach(b.cancelled)
			}
			r.awaitSettled()
			r.awaitNothingRunning()
		})
	}
}

func TestDeletingAConversationStopsItAndALateResultCannotBringItBack(t *testing.T) {
	r, b, sub := newRig(t), newBlocker(), newBlocker()
	keys := make(chan string, 2)
	agent, _ := r.agent(firstThen(st.Reply{st.Call("slow", args{}), runAgent("b", "x", true)}, echo),
		tool("slow", offloaded(read), func(ctx context.Context, _ args) (string, error) {
			keys <- stretto.CallFrom(ctx).IdempotencyKey
			<-ctx.Done()
			b.cancelled.open()
			return "late", nil
		}))
	agent.Subagents = []string{"b"}
	r.start(agent, r.subagent("b", st.Sequence(st.Reply{st.Call("look", args{})}), sub.tool("look", read)))
	_, err := r.sendAs(client.Message{Text: "go", Scope: stretto.Scope{"user": "u1"}}).Wait(r.ctx)
	require.NoError(t, err)
	r.reach(sub.started)

	deleted, err := r.client.DeleteAll(r.ctx, client.Filter{Scope: stretto.Scope{"user": "u1"}})
	require.NoError(t, err)
	assert.Equal(t, 1, deleted)
	r.reach(b.cancelled)
	r.reach(sub.cancelled)
	r.awaitNothingRunning()
	_, err = r.client.Conversation(r.ctx, r.id)
	require.ErrorIs(t, err, stretto.ErrNotFound)

	// The id is free again, and nothing of the old conversation applies to the new.
	assert.Equal(t, 1, r.send("anew").Number)
	assert.NotEqual(t, <-keys, <-keys)
}

func TestATerminateStandsEvenIfTheConversationIsReopenedBeforeTheSweep(t *testing.T) {
	r, old, young := newRig(t), newBlocker(), newBlocker()
	agent, _ := r.agent(inOrder(st.Reply{st.Call("old", args{})}, say("running"), st.Reply{st.Call("young", args{})}, say("running")),
		old.tool("old", offloaded(read)), young.tool("young", offloaded(read)))
	r.startLimited(stretto.Limits{SweepPeriod: time.Hour}, agent)
	_, err := r.send("go").Wait(r.ctx)
	require.NoError(t, err)
	require.NoError(t, r.terminate(""))
	time.Sleep(2 * time.Millisecond) // the store tells before from after in milliseconds
	later := r.send("later")
	_, err = later.Wait(r.ctx)
	require.NoError(t, err)

	r.startLimited(quickSweep, agent)
	r.reach(old.cancelled)
	young.release.open()
	r.settle(later)
	assert.False(t, young.cancelled.isOpen())
}

func TestResettingAnEarlierRunCancelsNothingButALaterCancelDoes(t *testing.T) {
	for _, status := range []stretto.Status{stretto.StatusCompleted, stretto.StatusCancelled} {
		t.Run(string(status), func(t *testing.T) {
			r, task, front, canaries := newRig(t), newBlocker(), newBlocker(), []*blocker{newBlocker(), newBlocker()}
			agent, _ := r.agent(inOrder(say("hello"),
				st.Reply{st.Call("canary1", args{}), st.Call("canary2", args{}), st.Call("task", args{})}, st.Reply{st.Call("front", args{})}, say("done")),
				canaries[0].tool("canary1", offloaded(read)), canaries[1].tool("canary2", offloaded(read)), task.tool("task", offloaded(read)),
				front.tool("front", stretto.ToolOptions{OffloadAfter: stretto.Never}))
			r.startLimited(stretto.Limits{SweepPeriod: quickSweep.SweepPeriod, IdleTimeout: time.Millisecond}, agent)
			r.ask("hi")
			r.awaitStatus("", enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
			earlier := r.describe("").GetExecution().GetRunId()
			turn := r.send("go")
			r.reach(front.started)
			first := r.describe("/turn/2").GetExecution().GetRunId()

			r.resetRun("", earlier) // Temporal terminates the current run, and so cancels the Turn
			r.eventually("the Turn has a new run", func() bool { return r.describe("/turn/2").GetExecution().GetRunId() != first })
			r.eventually("the terminate is listed", func() bool { return len(r.list(`ExecutionStatus = "Terminated"`)) > 0 })
			for i, canary := range canaries { // only a sweep stops these, so a whole one has passed
				require.NoError(t, r.terminate(fmt.Sprintf("/call/c%d", i+1)))
				r.reach(canary.cancelled)
			}
			require.False(t, front.cancelled.isOpen() || task.cancelled.isOpen())

			if status == stretto.StatusCancelled {
				require.NoError(t, r.temporal.CancelWorkflow(r.ctx, r.workflowID("/turn/2"), ""))
				r.ends(turn, status)
			} else {
				front.release.open()
				_, err := turn.Wait(r.ctx)
				require.NoError(t, err)
			}
			task.release.open()
			r.awaitSettled()
			assert.Equal(t, []int32{1, 1}, []int32{front.runs.Load(), task.runs.Load()})
		})
	}
}

func TestWaitSettledReportsACancelBetweenTurns(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(firstThen(st.Reply{st.Call("slow", args{})}, reporter), b.tool("slow", offloaded(read)))
	r.start(agent)
	turn := r.send("go")
	r.await(stretto.EventTurnFinished)
	require.NoError(t, r.client.Cancel(r.ctx, r.id))
	answer, err := turn.WaitSettled(r.ctx)
	require.Error(t, err)
	assert.Equal(t, stretto.StatusCancelled, answer.Status)
}
