package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

func offloaded(opts stretto.ToolOptions) stretto.ToolOptions {
	opts.OffloadAfter = 10 * time.Millisecond
	return opts
}

// reporter says whether it has been given a task's result.
func reporter(q st.Request) st.Reply {
	if strings.Contains(q.Text(), "RESULT") {
		return say("it is done")
	}
	return say("it is running")
}

// toolTimeouts are the start-to-close timeouts of a Turn's tool activities.
func (r *rig) toolTimeouts() (timeouts []time.Duration, timedOut int) {
	for _, e := range r.history(r.workflowID("/turn/1"), "") {
		if a := e.GetActivityTaskScheduledEventAttributes(); a.GetActivityType().GetName() == "stretto.Tool" {
			timeouts = append(timeouts, a.StartToCloseTimeout.AsDuration())
		}
		if e.GetActivityTaskTimedOutEventAttributes() != nil {
			timedOut++
		}
	}
	return timeouts, timedOut
}

func TestASlowCallCarriesOnInTheBackgroundAndWakesTheConversation(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, server := r.agent(firstThen(st.Reply{st.Call("build", args{})}, reporter), b.tool("build", write))
	r.startLimited(stretto.Limits{OffloadAfter: 1500 * time.Millisecond}, agent)
	turn := r.send("go")
	answer, err := turn.Wait(r.ctx)
	require.NoError(t, err)
	assert.Equal(t, "it is running", answer.Text)
	var placeholder struct{ Task, State, Tool, Note string }
	require.NoError(t, json.Unmarshal([]byte(r.results()[0].Text), &placeholder))
	assert.Equal(t, []string{"t1", "running", "build"}, []string{placeholder.Task, placeholder.State, placeholder.Tool})
	assert.Contains(t, placeholder.Note, "Do not poll")
	timeouts, _ := r.toolTimeouts()
	assert.Equal(t, []time.Duration{1500 * time.Millisecond}, timeouts)
	r.awaitStatus("/call/c1", enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING)

	_, err = r.send("meanwhile").Wait(r.ctx)
	require.NoError(t, err, "the user is answered while the task runs")
	b.release.open()
	assert.Equal(t, "it is done", r.settle(turn))

	assert.EqualValues(t, 1, b.runs.Load())
	assert.False(t, b.cancelled.isOpen())
	woken := r.events(stretto.EventTurnStarted)[2]
	assert.Equal(t, []string{"task", "t1"}, []string{string(woken.Cause), woken.Task})
	assert.Contains(t, last(server).LastUserText(), "not from the user")
	assert.Equal(t, 1, strings.Count(last(server).Text(), "RESULT"))
	task, err := r.client.Task(r.ctx, r.id, "t1")
	require.NoError(t, err)
	assert.Equal(t, []string{"completed", "RESULT"}, []string{string(task.State), task.Result})
}

// lateYield holds a tool activity's first answer back until the server has timed it out.
type lateYield struct {
	interceptor.WorkerInterceptorBase
	held atomic.Bool
}

type lateYieldActivity struct {
	interceptor.ActivityInboundInterceptorBase
	*lateYield
}

func (l *lateYield) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &lateYieldActivity{interceptor.ActivityInboundInterceptorBase{Next: next}, l}
}

func (a *lateYieldActivity) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	out, err := a.Next.ExecuteActivity(ctx, in)
	if activity.GetInfo(ctx).ActivityType.Name == "stretto.Tool" && !a.held.Swap(true) {
		<-ctx.Done()
	}
	return out, err
}

func TestTheServersTimeoutOffloadsJustAsTheEarlyYieldDoes(t *testing.T) {
	for name, late := range map[string]int{"early yield": 0, "server timeout": 1} {
		t.Run(name, func(t *testing.T) {
			r, b := newRig(t), newBlocker()
			agent, _ := r.agent(firstThen(st.Reply{st.Call("build", args{})}, reporter), b.tool("build", offloaded(write)))
			hold := &lateYield{}
			hold.held.Store(late == 0)
			r.startWith(worker.Options{Agents: []stretto.Agent{agent}}, sdkworker.Options{Interceptors: []interceptor.WorkerInterceptor{hold}}, nil)
			turn := r.send("go")
			r.await(stretto.EventTurnFinished)
			b.release.open()
			assert.Equal(t, "it is done", r.settle(turn))
			assert.EqualValues(t, 1, b.runs.Load())
			timeouts, timedOut := r.toolTimeouts()
			assert.Equal(t, time.Second, timeouts[0], "the least that the server's timers can do")
			assert.GreaterOrEqual(t, timedOut, late)
		})
	}
}

func TestACallCanBeKeptInTheForeground(t *testing.T) {
	for name, c := range map[string]struct{ deployment, tool time.Duration }{
		"the tool opts out":         {10 * time.Millisecond, stretto.Never},
		"its threshold is higher":   {10 * time.Millisecond, time.Hour},
		"offloading is turned off ": {stretto.Never, 10 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			agent, _ := r.agent(firstThen(st.Reply{st.Call("build", args{})}, reporter),
				tool("build", stretto.ToolOptions{OffloadAfter: c.tool}, func(context.Context, args) (string, error) {
					time.Sleep(1300 * time.Millisecond) // past the threshold, and the least activity timeout
					return "RESULT", nil
				}))
			r.startLimited(stretto.Limits{OffloadAfter: c.deployment}, agent)
			r.ask("go")
			assert.Equal(t, outcomes{stretto.OutcomeOK}, r.outcomes())
			assert.Empty(t, r.events(stretto.EventTaskUpdated))
		})
	}
}

func TestCallsThatFinishAtTheirThresholdRunOnceAndReportOnce(t *testing.T) {
	r := newRig(t)
	const calls, perMessage, threshold = 200, 4, 40 * time.Millisecond
	var (
		runs sync.Map
		next atomic.Int32
	)
	agent, server := r.agent(func(st.Request) (reply st.Reply) {
		if next.Load() == calls {
			return say("done")
		}
		for range perMessage {
			reply = append(reply, st.Call("near", args{fmt.Sprint(next.Add(1))}))
		}
		return reply
	}, tool("near", stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: threshold}, func(_ context.Context, in args) (string, error) {
		_, again := runs.LoadOrStore(in.Key, true)
		assert.False(t, again, "call %s ran twice", in.Key)
		var n int
		_, _ = fmt.Sscan(in.Key, &n)
		// Half end around the threshold, and half around the hand-off that follows it.
		time.Sleep(threshold + time.Duration(n%11-5+n%2*(n%37))*time.Millisecond)
		return "<" + in.Key + ">", nil
	}))
	r.start(agent)
	r.ask("go")
	seen := last(server).Text()
	for n := 1; n <= calls; n++ {
		require.Equal(t, 1, strings.Count(seen, fmt.Sprintf("<%d>", n)), "result %d", n)
	}
	t.Logf("%d of %d calls were offloaded", len(r.events(stretto.EventTaskUpdated))/2, calls)
}

func TestCallsBehindAnOffloadedWriteDoNotRunButAReadHoldsNothingBack(t *testing.T) {
	for _, opts := range []stretto.ToolOptions{read, idempotent, write} {
		t.Run(string(opts.Effect), func(t *testing.T) {
			r, b := newRig(t), newBlocker()
			add, _ := counter("add", write)
			agent, _ := r.agent(firstThen(st.Reply{st.Call("slow", args{}), st.Call("add", args{})}, reporter), b.tool("slow", offloaded(opts)), add)
			r.start(agent)
			_, err := r.send("go").Wait(r.ctx)
			require.NoError(t, err)
			if opts.Effect == stretto.Read {
				assert.Equal(t, outcomes{stretto.OutcomeRunning, stretto.OutcomeOK}, r.outcomes())
				return
			}
			assert.Equal(t, outcomes{stretto.OutcomeRunning, stretto.OutcomeNotRun}, r.outcomes())
			assert.Contains(t, r.results()[1].Text, "t1")
		})
	}
}

func TestTenResultsThatArriveAsTheTurnEndsMakeOneWakeUp(t *testing.T) {
	r, b, ending, end := newRig(t), newBlocker(), newBarrier(), newBarrier()
	var first st.Reply
	for i := range 10 {
		first = append(first, st.Call("slow", args{fmt.Sprint(i)}))
	}
	agent, server := r.agent(st.Sequence(first, st.Reply{st.Text("running"), open(ending), st.Wait(end.ch)}, say("done")), b.tool("slow", offloaded(read)))
	r.start(agent)
	turn := r.send("go")
	r.reach(ending)
	b.release.open()
	_, err := r.client.WaitTasks(r.ctx, r.id, "t1", "t2", "t3", "t4", "t5", "t6", "t7", "t8", "t9", "t10")
	require.NoError(t, err)
	end.open()
	assert.Equal(t, "done", r.settle(turn))
	assert.Len(t, r.events(stretto.EventTurnStarted), 2)
	assert.Equal(t, 10, strings.Count(last(server).Text(), "RESULT"))
}

func TestABackgroundCallReportsHowItReallyEnded(t *testing.T) {
	for name, c := range map[string]struct {
		state stretto.TaskState
		text  string
	}{
		"error": {stretto.TaskFailed, "it broke"}, "panic": {stretto.TaskFailed, "panicked"}, "hang": {stretto.TaskTimedOut, "Timed out"},
		"client": {stretto.TaskCancelled, "Cancelled"}, "cancel": {stretto.TaskCancelled, "Cancelled"}, "terminate": {stretto.TaskCancelled, "Cancelled"},
	} {
		t.Run(name, func(t *testing.T) {
			r, b := newRig(t), newBlocker()
			opts := offloaded(read)
			if name == "hang" {
				opts.Timeout = 3 * time.Second
			}
			agent, server := r.agent(firstThen(st.Reply{st.Call("slow", args{})}, echo), tool("slow", opts, func(ctx context.Context, _ args) (string, error) {
				if name == "hang" {
					ctx = r.ctx
				}
				if err := b.release.wait(ctx); err != nil {
					return "", err
				}
				if name == "panic" {
					panic("boom")
				}
				return "", errors.New("it broke")
			}))
			r.startLimited(quickSweep, agent)
			turn := r.send("go")
			r.await(stretto.EventTurnFinished)
			switch name {
			case "error", "panic":
				b.release.open()
			case "client":
				require.NoError(t, r.client.CancelTask(r.ctx, r.id, "t1"))
			case "cancel":
				require.NoError(t, r.temporal.CancelWorkflow(r.ctx, r.workflowID("/call/c1"), ""))
			case "terminate":
				require.NoError(t, r.terminate("/call/c1"))
			}
			r.settle(turn)
			task, err := r.client.Task(r.ctx, r.id, "t1")
			require.NoError(t, err)
			assert.Equal(t, c.state, task.State)
			assert.Contains(t, task.Error, c.text)
			assert.Contains(t, last(server).LastUserText(), c.text)
		})
	}
}

func TestPastMaxActiveTasksASlowCallStaysInTheForeground(t *testing.T) {
	r, one, two := newRig(t), newBlocker(), newBlocker()
	agent, _ := r.agent(inOrder(st.Reply{st.Call("one", args{})}, st.Reply{st.Call("two", args{"2"})}, say("done")),
		one.tool("one", offloaded(read)), two.tool("two", offloaded(read)))
	r.startLimited(stretto.Limits{MaxActiveTasks: 1}, agent)
	turn := r.send("go")
	r.reach(two.started)
	r.eventually("it has been refused a task", func() bool { timeouts, _ := r.toolTimeouts(); return timeouts[len(timeouts)-1] > time.Minute })
	two.release.open()
	r.await(stretto.EventTurnFinished)
	one.release.open()
	r.settle(turn)
	assert.Equal(t, outcomes{stretto.OutcomeRunning, stretto.OutcomeOK}, r.outcomes())
	assert.EqualValues(t, 1, two.runs.Load())
}

func TestResultsWaitForTheNextMessageWithWakingOffOrPastMaxWakeups(t *testing.T) {
	for name, turns := range map[string]int{"waking off": 1, "max_wakeups": 3} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			agent, server := r.agent(func(q st.Request) st.Reply {
				if q.Step() == 0 && !strings.HasSuffix(q.LastUserText(), "stop") {
					return st.Reply{st.Call("slow", args{})}
				}
				return say("ok")
			}, tool("slow", offloaded(read), func(ctx context.Context, _ args) (string, error) {
				call := stretto.CallFrom(ctx)
				r.await(stretto.EventTurnFinished, func(e stretto.Event) bool { return e.Turn == call.Turn })
				return "RESULT for " + call.Scope["user"], nil
			}))
			agent.NoWake, agent.Limits.MaxWakeups = turns == 1, 2
			r.start(agent)
			r.settle(r.sendAs(client.Message{Text: "go", Scope: stretto.Scope{"user": "u1"}}))
			assert.Len(t, r.events(stretto.EventTurnStarted), turns)
			r.ask("stop")
			assert.Equal(t, turns, strings.Count(last(server).Text(), "RESULT for u1"))
		})
	}
}
