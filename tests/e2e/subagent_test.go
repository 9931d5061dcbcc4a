package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

func runAgent(agent, task string, background bool) st.Action {
	return st.Call("run_agent", object{"agent": agent, "task": task, "background": background})
}

func continueAgent(task, message string) st.Action {
	return st.Call("continue_agent", object{"task": task, "message": message})
}

func (r *rig) subagent(name string, s st.Script, tools ...stretto.Tool) stretto.Agent {
	agent, _ := r.agent(s, tools...)
	agent.Name = name
	return agent
}

// parent is agent "a", which may start agent "b".
func (r *rig) parent(s st.Script, tools ...stretto.Tool) (stretto.Agent, *st.Server) {
	agent, server := r.agent(s, tools...)
	agent.Subagents = []string{"b"}
	return agent, server
}

func (r *rig) states(task string) (states []stretto.TaskState) {
	for _, e := range r.events(stretto.EventTaskUpdated) {
		if e.Task == task {
			states = append(states, e.State)
		}
	}
	return states
}

func always(reply ...st.Action) st.Script { return func(st.Request) st.Reply { return reply } }

func TestReadOnlySubagentsStartMidStreamAndOverlapEachOtherButNoRead(t *testing.T) {
	r, look, sub, end := newRig(t), newBlocker(), newBlocker(), newBarrier()
	agent, _ := r.parent(st.Sequence(st.Reply{
		st.Call("look", args{}), st.Call("list_tasks", object{}), st.Call("list_agents", object{}),
		runAgent("b", "one", false), runAgent("b", "two", false), st.Call("look", args{"after"}), st.Wait(end.ch),
	}, say("done")), look.tool("look", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never}))
	r.start(agent, r.subagent("b", func(q st.Request) st.Reply {
		if q.Step() == 0 {
			return st.Reply{st.Call("dig", args{})}
		}
		return echo(q)
	}, sub.tool("dig", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never})))
	turn := r.sendAs(client.Message{Text: "go", Scope: stretto.Scope{"user": "u1"}})

	assert.Contains(t, r.await(stretto.EventToolFinished, isCall("c3")).Text, `"name":"b"`, "listing overlaps the read")
	assert.Empty(t, r.events(stretto.EventTaskUpdated), "no subagent does")
	look.release.open()
	r.eventually("both subagents work", func() bool { return sub.runs.Load() == 2 })
	assert.EqualValues(t, 1, look.runs.Load(), "and the next read waits for them")
	assert.Equal(t, r.workflowID("/turn/1"), r.describe("/t1").GetParentExecution().GetWorkflowId())
	assert.Equal(t, "running", r.status("/t1")["state"])
	end.open()
	sub.release.open()
	r.settle(turn)
	assert.JSONEq(t, `{"task":"t1","state":"completed","result":"re: one"}`, r.results()[3].Text)
	assert.JSONEq(t, `{"task":"t2","state":"completed","result":"re: two"}`, r.results()[4].Text)
}

func TestASubagentThatCanReachAWriteWaitsForTheMessage(t *testing.T) {
	r, end := newRig(t), newBarrier()
	look, _ := counter("look", read)
	add, _ := counter("add", write)
	agent, _ := r.parent(st.Sequence(st.Reply{st.Call("look", args{"x"}), runAgent("b", "one", false), st.Wait(end.ch)}, say("done")), look)
	b := r.subagent("b", echo)
	b.Subagents = []string{"c"}
	r.start(agent, b, r.subagent("c", echo, add))
	turn := r.send("go")
	r.await(stretto.EventToolSealed, isCall("c2"))
	r.await(stretto.EventToolFinished, isCall("c1"))
	end.open()
	r.settle(turn)
	assert.Equal(t, []stretto.EventType{"tool_started", "tool_finished", "step_finished", "tool_started", "tool_finished"}, r.firstStep())
}

func TestABackgroundStartIsAcceptedAtOnceAndALimitQueuesIt(t *testing.T) {
	r, answer := newRig(t), newBarrier()
	agent, server := r.parent(inOrder(st.Reply{runAgent("b", "one", true)}, st.Reply{st.Do(func(context.Context) { r.awaitTask("t1", stretto.TaskRunning) }), runAgent("b", "two", true)}, say("ok")))
	r.startLimited(stretto.Limits{Subagents: stretto.SubagentLimits{MaxConcurrent: 1}}, agent,
		r.subagent("b", func(q st.Request) st.Reply { return append(st.Reply{st.Wait(answer.ch)}, echo(q)...) }))
	turn := r.send("go")
	r.await(stretto.EventTurnFinished)
	assert.JSONEq(t, `{"task":"t1","state":"accepted"}`, r.results()[0].Text)
	r.awaitTask("t2", stretto.TaskQueued)
	r.eventually("the query says so", func() bool { return r.status("/t2")["state"] == "queued" })
	answer.open()
	r.settle(turn)
	assert.Equal(t, []stretto.TaskState{"accepted", "running", "completed"}, r.states("t1"))
	assert.Equal(t, []stretto.TaskState{"accepted", "queued", "running", "completed"}, r.states("t2"))
	assert.Equal(t, 1, strings.Count(last(server).Text(), "re: two"))
}

func TestASubagentReachesEachEndAndItsParentIsToldWhich(t *testing.T) {
	look, _ := counter("look", read)
	for name, c := range map[string]struct {
		reply  st.Reply
		limits stretto.Limits
		state  stretto.TaskState
		text   string
	}{
		"failure":   {st.Reply{st.Fail(400, "bad model")}, stretto.Limits{}, stretto.TaskFailed, "bad model"},
		"timeout":   {st.Reply{st.Wait(nil)}, stretto.Limits{Subagents: stretto.SubagentLimits{RunTimeout: 300 * time.Millisecond}}, stretto.TaskTimedOut, "run_timeout"},
		"kill":      {st.Reply{st.Wait(nil)}, stretto.Limits{}, stretto.TaskCancelled, "cancelled"},
		"cancel":    {st.Reply{st.Wait(nil)}, stretto.Limits{}, stretto.TaskCancelled, "cancelled"},
		"terminate": {st.Reply{st.Wait(nil)}, stretto.Limits{}, stretto.TaskCancelled, "cancelled"},
		"steps":     {st.Reply{st.Text("so far"), st.Call("look", args{})}, stretto.Limits{MaxSteps: 3}, stretto.TaskBudgetExceeded, `"result":"so far"`},
		"tokens": {st.Reply{st.Usage(stretto.Usage{Output: 60}), st.Call("look", args{})},
			stretto.Limits{Subagents: stretto.SubagentLimits{MaxTokens: 100}}, stretto.TaskBudgetExceeded, "max_tokens (100)"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			agent, _ := r.parent(st.Sequence(st.Reply{runAgent("b", "x", false)}, st.Reply{runAgent("c", "y", false)}, say("done")))
			agent.Subagents, agent.Limits = []string{"b", "c"}, c.limits
			b := r.subagent("b", always(c.reply...), look)
			b.Limits = c.limits
			r.startLimited(stretto.Limits{SweepPeriod: 500 * time.Millisecond, Subagents: stretto.SubagentLimits{MaxConcurrent: 1}}, agent, b, r.subagent("c", echo))
			turn := r.send("go")
			r.awaitTask("t1", stretto.TaskRunning)
			switch name {
			case "kill":
				require.NoError(t, r.client.CancelTask(r.ctx, r.id, "t1"))
			case "cancel":
				require.NoError(t, r.temporal.CancelWorkflow(r.ctx, r.workflowID("/t1"), ""))
			case "terminate":
				require.NoError(t, r.terminate("/t1"))
			}
			assert.Equal(t, "done", r.settle(turn))
			assert.Equal(t, []stretto.TaskState{"accepted", "running", c.state}, r.states("t1"))
			assert.Contains(t, r.results()[0].Text, c.text)
			assert.Contains(t, r.states("t2"), stretto.TaskRunning, "its slot is free")
		})
	}
}

func TestContinuationsOfOneTaskRunInOrderAndThoseOfTwoOverlap(t *testing.T) {
	r, hold, other := newRig(t), newBarrier(), newBarrier()
	agent, _ := r.parent(inOrder(
		st.Reply{runAgent("b", "start1", false), runAgent("b", "start2", false)},
		st.Reply{continueAgent("t1", "m1"), continueAgent("t1", "m2"), continueAgent("t2", "other")}, say("done")))
	r.start(agent, r.subagent("b", func(q st.Request) st.Reply {
		var seen []string
		for _, m := range q.Messages {
			if m.Role == stretto.RoleUser {
				seen = append(seen, m.Text())
			}
		}
		reply := say(strings.Join(seen, " "))
		switch q.LastUserText() {
		case "m1":
			return append(st.Reply{st.Wait(hold.ch)}, reply...)
		case "other":
			other.open()
		}
		return reply
	}))
	turn := r.send("go")
	r.reach(other)

	var wg sync.WaitGroup
	answers, sent := make([]string, 8), make([]string, 8) // by the subagent's turn
	var accepted sync.WaitGroup
	for i := range 4 {
		accepted.Add(1)
		wg.Go(func() {
			text := fmt.Sprint("client", i)
			turn, err := r.client.SendToTask(r.ctx, r.id, "t1", client.Message{Text: text})
			accepted.Done()
			if assert.NoError(t, err) {
				answer, err := turn.WaitSettled(r.ctx)
				assert.NoError(t, err)
				answers[turn.Number], sent[turn.Number] = answer.Text, text
			}
		})
	}
	accepted.Wait()
	hold.open()
	wg.Wait()
	r.settle(turn)

	results := r.results()
	assert.Contains(t, results[2].Text, `"result":"start1 m1"`)
	assert.Contains(t, results[3].Text, `"result":"start1 m1 m2"`)
	assert.Contains(t, results[4].Text, `"result":"start2 other"`)
	for n, want := 4, "start1 m1 m2"; n < 8; n++ {
		want += " " + sent[n]
		assert.Equal(t, want, answers[n])
	}
}

func TestAFinishedTaskCanBeContinuedAsItClosesAndAfter(t *testing.T) {
	r := newRig(t)
	agent, server := r.parent(firstThen(st.Reply{runAgent("b", "start", false)}, echo))
	r.startLimited(stretto.Limits{SweepPeriod: time.Hour}, agent, r.subagent("b", echo))
	r.ask("go")
	require.NoError(t, r.client.Focus(r.ctx, r.id, "t1"))
	for i := range 15 {
		turn := r.send(fmt.Sprint(i))
		assert.Equal(t, "t1", turn.Task)
		answer, err := turn.Wait(r.ctx)
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("re: ", i), answer.Text)
		time.Sleep(time.Duration(i) * 5 * time.Millisecond) // to land at each point of the closing
	}
	r.awaitStatus("/t1", enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	assert.Equal(t, "re: last", r.ask("last"))
	assert.Len(t, server.Requests(), 2, "focus wakes no parent")

	require.NoError(t, r.client.Focus(r.ctx, r.id, ""))
	r.ask("back")
	assert.Contains(t, last(server).Text(), "re: last")
}

func TestASubagentCompletesOnlyAfterItsOwnTasksAndItsWakeUpComesFirst(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.parent(firstThen(st.Reply{runAgent("b", "start", false)}, echo))
	r.start(agent, r.subagent("b", firstThen(st.Reply{st.Call("slow", args{})}, func(q st.Request) st.Reply {
		if q.LastUserText() == "next" {
			return echo(q)
		}
		return reporter(q)
	}), b.tool("slow", offloaded(read))))
	turn := r.send("go")
	r.reach(b.started)
	for e, err := range r.client.TaskEvents(r.ctx, r.id, "t1", 0) {
		require.NoError(t, err)
		if e.Type == stretto.EventTurnFinished {
			break
		}
	}
	next, err := r.client.SendToTask(r.ctx, r.id, "t1", client.Message{Text: "next"})
	require.NoError(t, err)
	b.release.open()
	answer, err := next.WaitSettled(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, "re: next", answer.Text)
	r.settle(turn)
	assert.Contains(t, r.results()[0].Text, "it is done")
}

func TestANestedFanOutFinishesWithOneSlot(t *testing.T) {
	r := newRig(t)
	fan := func(q st.Request) st.Reply {
		switch q.Step() {
		case 0:
			return st.Reply{runAgent("b", "x", false), runAgent("b", "y", true)}
		case 1:
			return st.Reply{st.Call("wait_tasks", object{"tasks": []string{"t2"}})}
		}
		return say("done")
	}
	agent, _ := r.parent(firstThen(fan(st.Request{}), always(st.Text("done"))))
	b := r.subagent("b", func(q st.Request) st.Reply {
		if len(q.Messages) > 3 {
			return say("done")
		}
		return fan(q)
	})
	b.Subagents = []string{"b"}
	r.startLimited(stretto.Limits{Subagents: stretto.SubagentLimits{MaxConcurrent: 1}}, agent, b)
	r.ask("go")

	tasks, err := r.client.Tasks(r.ctx, r.id, client.Page{})
	require.NoError(t, err)
	var got []string
	for _, task := range tasks.Tasks {
		got = append(got, task.ID+" "+string(task.State))
	}
	assert.Equal(t, []string{"t1 completed", "t1.t1 completed", "t1.t2 completed", "t2 completed", "t2.t1 completed", "t2.t2 completed"}, got)
	deepest, err := r.client.TaskTranscript(r.ctx, r.id, "t1.t1", client.Page{})
	require.NoError(t, err)
	assert.Contains(t, deepest.Messages[2].Parts[0].Text, "max_depth (2)")
}

func TestTheConcurrencyLimitHoldsAcrossWorkers(t *testing.T) {
	r, full := newRig(t), newBarrier()
	var (
		fan        st.Reply
		now, worst atomic.Int32
	)
	for i := range 9 {
		fan = append(fan, runAgent("b", fmt.Sprint(i), false))
	}
	agent, _ := r.parent(st.Sequence(fan, say("done")))
	b := r.subagent("b", always(st.Do(func(ctx context.Context) {
		if n := now.Add(1); n > worst.Load() {
			worst.Store(n)
		}
		_ = full.wait(ctx)
		now.Add(-1)
	}), st.Text("ok")))
	for range 2 {
		r.startLimited(stretto.Limits{Subagents: stretto.SubagentLimits{MaxConcurrent: 3}}, agent, b)
	}
	turn := r.send("go")
	r.await(stretto.EventToolFinished, isCall("c9"))
	r.eventually("three run and five are queued", func() bool {
		queued := 0
		for _, e := range r.events(stretto.EventTaskUpdated) {
			if e.State == stretto.TaskQueued {
				queued++
			}
		}
		return queued == 5 && now.Load() == 3
	})
	full.open()
	r.settle(turn)
	assert.EqualValues(t, 3, worst.Load())
	assert.Contains(t, r.results()[8].Text, "max_active_per_conversation (8)")
}

func TestASubagentsApprovalSurfacesAtTheRootAndCostsItNeitherSlotNorTime(t *testing.T) {
	r := newRig(t)
	agent, _ := r.parent(inOrder(st.Reply{runAgent("b", "pay", true)},
		st.Reply{st.Do(func(context.Context) { r.await(stretto.EventApprovalRequested) }), runAgent("b", "chat", false)}, say("ok")))
	r.startLimited(stretto.Limits{Subagents: stretto.SubagentLimits{MaxConcurrent: 1, RunTimeout: 5 * time.Second}}, agent,
		r.subagent("b", func(q st.Request) st.Reply {
			if q.LastUserText() == "pay" && q.Step() == 0 {
				return st.Reply{st.Call("pay", args{})}
			}
			return say(q.Text())
		}, tool("pay", stretto.ToolOptions{Approval: stretto.Always}, func(ctx context.Context, _ args) (string, error) {
			return "paid by " + stretto.CallFrom(ctx).Scope["user"], nil
		})))
	turn := r.sendAs(client.Message{Text: "go", Scope: stretto.Scope{"user": "u1"}})
	asked := r.await(stretto.EventApprovalRequested)
	assert.Equal(t, []string{"t1.c1", "t1"}, []string{asked.Call, asked.Task})
	r.awaitTask("t2", stretto.TaskCompleted)
	time.Sleep(time.Until(asked.Time.Add(6 * time.Second))) // past run_timeout
	require.NoError(t, r.client.Decide(r.ctx, r.id, asked.Call, client.Decision{Approve: true}))
	r.settle(turn)
	task, err := r.client.Task(r.ctx, r.id, "t1")
	require.NoError(t, err)
	assert.Equal(t, stretto.TaskCompleted, task.State)
	assert.Contains(t, task.Result, "paid by u1")
}

func TestAChildsTokensStopItsParentAtTheParentsBudget(t *testing.T) {
	r := newRig(t)
	agent, server := r.parent(always(st.Usage(stretto.Usage{Input: 10}), runAgent("b", "x", false)))
	agent.Limits.MaxTokens = 500
	r.start(agent, r.subagent("b", always(st.Usage(stretto.Usage{Input: 300}), st.Text("ok"))))
	answer := r.ends(r.send("go"), stretto.StatusLimitReached)
	assert.Contains(t, answer.Error, "max_tokens (500)")
	assert.EqualValues(t, 620, answer.Usage.Input)
	assert.Len(t, server.Requests(), 2)
}

func TestAnUnknownAgentOrTaskIsAClearError(t *testing.T) {
	r := newRig(t)
	agent, _ := r.parent(st.Sequence(st.Reply{
		runAgent("a", "x", false), runAgent("b", "x", false), continueAgent("t7", "x"), continueAgent("t1.t1", "x"),
		st.Call("get_task", object{"task": "../other/t1"}), st.Call("cancel_task", object{"task": "t1.t1"}),
	}, say("done")))
	b := r.subagent("b", firstThen(st.Reply{runAgent("c", "x", false)}, echo))
	b.Subagents = []string{"c"}
	r.start(agent, b, r.subagent("c", echo))
	r.ask("go")
	for i, want := range map[int]string{0: `unknown agent "a"; you can start: b`, 2: `no task "t7"`, 3: "no task", 4: "no task", 5: "no task"} {
		assert.Equal(t, stretto.OutcomeError, r.results()[i].Outcome)
		assert.Contains(t, r.results()[i].Text, want)
	}
	_, err := r.client.SendToTask(r.ctx, r.id+"-other", "t1", client.Message{Text: "x"})
	assert.ErrorIs(t, err, stretto.ErrNotFound)
	_, err = r.client.SendToTask(r.ctx, r.id, "t1.t1", client.Message{Text: "x"})
	assert.ErrorIs(t, err, stretto.ErrConflict, "its parent has finished")
	_, err = r.client.Send(r.ctx, r.id, client.Message{Text: "x", Agent: "bb"})
	assert.ErrorContains(t, err, `unknown agent "bb"; did you mean "b"?`)
}
