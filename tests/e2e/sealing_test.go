package e2e

import (
	"context"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	st "github.com/stretto/stretto/strettotest"
)

// inOrder gives each request the next reply, and then repeats the last.
func inOrder(replies ...st.Reply) st.Script {
	var n atomic.Int32
	return func(st.Request) st.Reply { return replies[min(int(n.Add(1)), len(replies))-1] }
}

func TestAStreamThatBreaksBeforeAnyCallStartedIsRetriedAndItsTextWithdrawn(t *testing.T) {
	r, sealed := newRig(t), newBarrier()
	add, runs := counter("add", write)
	agent, server := r.agent(inOrder(
		st.Reply{st.Usage(stretto.Usage{Input: 11}), st.Text("wrong"), st.Call("add", args{"x"}), st.Wait(sealed.ch), st.PartialCall("add", `{"key":"y`), st.Break()},
		st.Reply{st.Usage(stretto.Usage{Input: 5, Output: 2}), st.Text("right")},
	), add)
	r.start(agent)

	turn := r.send("go")
	r.await(stretto.EventToolSealed)
	sealed.open()
	assert.Equal(t, "right", r.settle(turn)) // which checks that a reader assembles the same
	assert.Zero(t, runs.Load())
	assert.Len(t, last(server).Messages, 1)
	assert.Len(t, r.events(stretto.EventTextDiscarded), 1)

	usage, err := r.client.Usage(r.ctx, client.UsageFilter{Conversation: r.id})
	require.NoError(t, err)
	require.Len(t, usage.Models, 1)
	assert.Equal(t, []int64{2, 1, 16}, []int64{usage.Models[0].Attempts, usage.Models[0].Failed, usage.Total.Input})
}

func TestNoCallStartsAfterALengthCutOrARefusal(t *testing.T) {
	for stop, status := range map[stretto.StopReason]stretto.Status{stretto.StopLength: stretto.StatusCompleted, stretto.StopRefusal: stretto.StatusRefused} {
		t.Run(string(stop), func(t *testing.T) {
			r, b := newRig(t), newBlocker()
			b.release.open()
			add, writes := counter("add", write)
			agent, _ := r.agent(st.Sequence(st.Reply{
				st.Call("look", args{"a"}), st.Wait(b.started.ch), st.Call("add", args{"x"}), st.PartialCall("look", `{"key":"cu`), st.Stop(stop),
			}, say("done")), b.tool("look", read), add)
			r.start(agent)

			answer, _ := r.send("go").Wait(r.ctx)
			assert.Equal(t, status, answer.Status)
			assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeNotRun}, r.outcomes())
			assert.Zero(t, writes.Load())
			assert.EqualValues(t, 1, b.runs.Load())
			r.awaitSettled()
		})
	}
}

func TestABufferingServerWorksWithoutTheGain(t *testing.T) {
	r := newRig(t)
	look, _ := counter("look", read)
	agent, _ := r.agent(st.Sequence(st.Reply{st.Buffered(), st.Call("look", args{"a"}), st.Call("look", args{"b"})}, say("done")), look)
	r.start(agent)
	assert.Equal(t, "done", r.ask("go"))
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeOK}, r.outcomes())
}

func TestRepeatedForeignAndLateSealsStartNothingTwice(t *testing.T) {
	r, b, end := newRig(t), newBlocker(), newBarrier()
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("look", args{"a"}), st.Wait(end.ch)}, say("done")), b.tool("look", read))
	r.start(agent)
	turn := r.send("go")
	r.reach(b.started)
	r.awaitWorkflow("/turn/1")
	seal := func(attempt, n int) {
		require.NoError(t, r.temporal.SignalWorkflow(r.ctx, r.workflowID("/turn/1"), "", protocol.SignalSeal, protocol.Seal{
			Step: 1, Attempt: attempt, First: 1, Width: 8, Calls: []protocol.Call{{Call: order.Call{Class: order.Read}, N: n}},
		}))
	}
	seal(1, 1)
	seal(7, 2)
	end.open()
	r.await(stretto.EventStepFinished)
	seal(1, 1)
	b.release.open()

	assert.Equal(t, "done", r.settle(turn))
	assert.EqualValues(t, 1, b.runs.Load())
	assert.Len(t, r.results(), 1)
}

func TestParallelAndSequentialDispatchWaitForTheMessage(t *testing.T) {
	for mode, want := range map[stretto.Dispatch][]stretto.EventType{
		stretto.Parallel:   {"step_finished", "tool_started", "tool_started", "tool_finished", "tool_finished"},
		stretto.Sequential: {"step_finished", "tool_started", "tool_finished", "tool_started", "tool_finished"},
	} {
		t.Run(string(mode), func(t *testing.T) {
			r, b, end := newRig(t), newBlocker(), newBarrier()
			agent, _ := r.agent(st.Sequence(st.Reply{st.Call("look", args{"a"}), st.Call("look", args{"b"}), st.Wait(end.ch)}, say("done")), b.tool("look", read))
			agent.Dispatch = mode
			r.start(agent)
			turn := r.send("go")
			r.await(stretto.EventToolSealed, isCall("c2"))
			end.open()
			if mode == stretto.Parallel {
				r.await(stretto.EventToolStarted, isCall("c2"))
			}
			r.await(stretto.EventToolStarted, isCall("c1"))
			b.release.open()
			r.settle(turn)
			assert.Equal(t, want, r.firstStep())
		})
	}
}

func isCall(id string) func(stretto.Event) bool {
	return func(e stretto.Event) bool { return e.Call == id }
}

// firstStep is the order in which the first message ended and its calls ran.
func (r *rig) firstStep() (kinds []stretto.EventType) {
	for _, e := range r.log().Events {
		if e.Turn == 1 && e.Step == 1 && (e.Type == stretto.EventStepFinished || e.Type == stretto.EventToolStarted || e.Type == stretto.EventToolFinished) {
			kinds = append(kinds, e.Type)
		}
	}
	return kinds
}

func TestWritesMarkedParallelOverlapAndCallsBehindAnUnknownDoNotRun(t *testing.T) {
	r, b := newRig(t), newBlocker()
	look, reads := counter("look", read)
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("add", args{"x"}), st.Call("add", args{"y"}), st.Call("pay", args{}), st.Call("look", args{})}, say("done")),
		b.tool("add", stretto.ToolOptions{Parallel: true}), look,
		tool("pay", write, func(context.Context, args) (string, error) { return "", stretto.ErrOutcomeUnknown }))
	r.start(agent)
	turn := r.send("go")
	r.eventually("both writes run", func() bool { return b.runs.Load() == 2 })
	b.release.open()
	r.settle(turn)
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeOK, stretto.OutcomeUnknown, stretto.OutcomeNotRun}, r.outcomes())
	assert.Zero(t, reads.Load())
}

func TestARateLimitWaitsAsToldAndRunsNoToolAgain(t *testing.T) {
	r := newRig(t)
	add, runs := counter("add", write)
	agent, _ := r.agent(inOrder(st.Reply{st.Call("add", args{})}, st.Reply{st.RateLimit(2 * time.Second)}, say("done")), add)
	r.start(agent)
	assert.Equal(t, "done", r.ask("go"))
	assert.EqualValues(t, 1, runs.Load())

	var timers []time.Duration
	for _, e := range r.history(r.workflowID("/turn/1"), "") {
		if timer := e.GetTimerStartedEventAttributes(); timer != nil {
			timers = append(timers, timer.StartToFireTimeout.AsDuration())
		}
	}
	assert.Equal(t, []time.Duration{2 * time.Second}, timers)
}

func TestAClientErrorFailsTheTurnAtOnceWithTheVendorsMessage(t *testing.T) {
	// A 400 may be about anything, so the barest request is tried once.
	for status, requests := range map[int]int{http.StatusBadRequest: 3, http.StatusUnauthorized: 2} {
		t.Run(http.StatusText(status), func(t *testing.T) {
			r := newRig(t)
			add, runs := counter("add", write)
			agent, server := r.agent(firstThen(st.Reply{st.Call("add", args{})}, func(q st.Request) st.Reply {
				if q.LastUserText() == "again" {
					return say("fine")
				}
				return st.Reply{st.Fail(status, "the vendor's own words")}
			}), add)
			r.start(agent)
			answer := r.ends(r.send("go"), stretto.StatusFailed)
			assert.Contains(t, answer.Error, "the vendor's own words")
			assert.Equal(t, stretto.CodeModelRejected, answer.Code)
			assert.Len(t, server.Requests(), requests)
			assert.Equal(t, "fine", r.ask("again"))
			assert.EqualValues(t, 1, runs.Load())
			assert.Empty(t, r.events(stretto.EventRequestAdjusted))
		})
	}
}

func TestRetriesAreBoundedAndThenAFallbackAnswers(t *testing.T) {
	r := newRig(t)
	agent, server := r.agent(inOrder(st.Reply{st.Fail(http.StatusServiceUnavailable, "busy")}))
	fallback, _ := r.script(echo)
	agent.Fallbacks, agent.Limits.MaxAttempts = []stretto.Model{fallback}, 2
	r.start(agent)
	assert.Equal(t, "re: go", r.ask("go"))
	assert.Len(t, server.Requests(), 2)
}

func TestATurnStopsAtMaxSteps(t *testing.T) {
	r := newRig(t)
	look, runs := counter("look", read)
	agent, _ := r.agent(inOrder(st.Reply{st.Call("look", args{})}), look)
	r.startLimited(stretto.Limits{MaxSteps: 3}, agent)
	assert.Contains(t, r.ends(r.send("go"), stretto.StatusLimitReached).Error, "max_steps (3)")
	assert.EqualValues(t, 3, runs.Load())
	r.awaitSettled()
}

func TestAResetRepeatsNeitherAStepNorACall(t *testing.T) {
	for name, suffix := range map[string]string{"turn": "/turn/1", "conversation": ""} {
		t.Run(name, func(t *testing.T) {
			r, b := newRig(t), newBlocker()
			add, runs := counter("add", write)
			agent, server := r.agent(st.Sequence(st.Reply{st.Call("add", args{})}, st.Reply{st.Call("add", args{}), st.Call("slow", args{})}, say("done")),
				add, b.tool("slow", stretto.ToolOptions{OffloadAfter: stretto.Never}))
			r.start(agent)
			turn := r.send("go")
			r.reach(b.started)
			r.reset(suffix)
			b.release.open()
			assert.Equal(t, "done", r.settle(turn))
			assert.Equal(t, []int{2, 1, 3}, []int{int(runs.Load()), int(b.runs.Load()), len(server.Requests())})
		})
	}
}

func TestAUsersErrorFailsTheTurnWhicheverSentinelItWraps(t *testing.T) {
	for _, sentinel := range []error{stretto.ErrNotFound, stretto.ErrUnavailable, context.Canceled} {
		t.Run(sentinel.Error(), func(t *testing.T) {
			r := newRig(t)
			agent, _ := r.agent(echo)
			agent.InstructionsFor = func(context.Context, stretto.Scope) (string, error) { return "", fmt.Errorf("tenant: %w", sentinel) }
			r.startLimited(stretto.Limits{MaxAttempts: 2}, agent)
			assert.Contains(t, r.ends(r.send("go"), stretto.StatusFailed).Error, "instructions: tenant")
			assert.Len(t, r.events(stretto.EventStepStarted), 2)
		})
	}
}
