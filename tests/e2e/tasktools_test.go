package e2e

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

func TestTheModelInspectsWaitsForAndCancelsItsTasks(t *testing.T) {
	r, doomed, release, reported := newRig(t), newBlocker(), newBarrier(), newBarrier()
	t1 := object{"task": "t1"}
	agent, server := r.agent(inOrder(
		st.Reply{st.Call("build", args{})},
		st.Reply{st.Call("doomed", args{})},
		st.Reply{st.Wait(reported.ch), st.Call("list_tasks", object{}), st.Call("task_log", t1), st.Call("get_task", t1),
			st.Call("wait_tasks", object{"tasks": []string{"t1"}, "timeout_seconds": 0.05}), st.Call("get_task", object{"task": "t9"})},
		st.Reply{st.Call("cancel_task", object{"task": "t2"}), st.Call("wait_tasks", object{"tasks": []string{"t1", "t2"}})},
		st.Reply{st.Call("wait_tasks", object{"tasks": []string{"t1"}})},
		say("done"),
	), doomed.tool("doomed", offloaded(read)), tool("build", offloaded(read), func(ctx context.Context, _ args) (string, error) {
		stretto.CallFrom(ctx).Progress("compiling")
		return "RESULT", release.wait(ctx)
	}))
	r.start(agent)
	turn := r.send("go")
	r.await(stretto.EventToolProgress)
	reported.open()
	r.await(stretto.EventToolStarted, isCall("c9"))
	release.open()
	assert.Equal(t, "done", r.settle(turn))

	results := r.results()
	for i, want := range map[int]string{
		2: `"task":"t2","state":"running","tool":"doomed"`, 3: "compiling", 4: `"state":"running"`, 5: `"timed_out":true`,
		6: `no task "t9"`, 8: `"task":"t2","state":"cancelled"`, 9: "already",
	} {
		assert.Contains(t, results[i].Text, want)
	}
	assert.Equal(t, 1, strings.Count(last(server).Text(), "RESULT"), "wait_tasks delivered it, and nothing did again")
	assert.Len(t, r.events(stretto.EventTurnStarted), 1)

	var log []stretto.EventType
	for e, err := range r.client.TaskEvents(r.ctx, r.id, "t1", 0) {
		require.NoError(t, err)
		log = append(log, e.Type)
	}
	assert.Contains(t, log, stretto.EventToolProgress)
}

func TestAResultIsDeliveredAtTheNextStepOfARunningTurn(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, _ := r.agent(func(q st.Request) st.Reply {
		switch len(q.Messages) {
		case 1:
			return st.Reply{st.Call("slow", args{})}
		case 3:
			return st.Reply{st.Call("finish", args{})}
		}
		return reporter(q)
	}, b.tool("slow", offloaded(read)), tool("finish", stretto.ToolOptions{OffloadAfter: time.Hour}, func(ctx context.Context, _ args) (string, error) {
		b.release.open()
		_, err := r.client.WaitTasks(ctx, r.id, "t1")
		return "", err
	}))
	r.start(agent)
	assert.Equal(t, "it is done", r.ask("go"))
	assert.Len(t, r.events(stretto.EventTurnStarted), 1)
}

func TestTaskToolsAreOfferedOnlyWhereTheyCanBeUsed(t *testing.T) {
	r := newRig(t)
	agent, server := r.agent(echo)
	quick, _ := counter("quick", stretto.ToolOptions{OffloadAfter: stretto.Never})
	stop := r.start(agent)
	r.ask("none")
	assert.Empty(t, last(server).Tools)
	stop()
	agent.Tools = []stretto.Tool{quick}
	r.start(agent)
	r.ask("one")
	assert.Equal(t, []string{"quick", "read_result"}, last(server).Tools)
}

func TestAResultThatAHookWithholdsFromWaitTasksIsStillDelivered(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, server := r.agent(inOrder(st.Reply{st.Call("slow", args{})}, st.Reply{open(b.release), st.Call("wait_tasks", object{"tasks": []string{"t1"}})}, say("done")),
		b.tool("slow", offloaded(read)))
	agent.Hooks = []stretto.Hook{{After: func(_ context.Context, call stretto.Call, result stretto.Result) (stretto.Result, error) {
		if call.Tool == "wait_tasks" {
			panic("oops")
		}
		return result, nil
	}}}
	r.start(agent)
	r.ask("go")
	assert.Equal(t, 1, strings.Count(last(server).Text(), "RESULT"))
}

func TestALongAnswerOfASubagentCanBePagedAfterALaterOne(t *testing.T) {
	r := newRig(t)
	agent, _ := r.parent(st.Sequence(st.Reply{runAgent("b", strings.Repeat("x", 100)+"tail", false), continueAgent("t1", "short")},
		st.Reply{st.Call("read_result", object{"call": "c1", "offset": 104})}, say("done")))
	agent.Limits.MaxShownBytes = 64
	r.start(agent, r.subagent("b", echo))
	r.ask("go")
	assert.Contains(t, r.results()[0].Text, `call\":\"c1`)
	assert.Equal(t, "tail", r.results()[2].Text)
}
