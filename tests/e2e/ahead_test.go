package e2e

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

var ahead = stretto.Limits{RunAhead: new(true)}

// withholdTasks keeps Temporal's tasks from the rig's workers until the barrier is opened.
func (r *rig) withholdTasks() *barrier {
	served := newBarrier()
	r.Cleanup(served.open)
	hold := func(ctx context.Context, method string, in, out any, conn *grpc.ClientConn, call grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if strings.Contains(method, "/Poll") && strings.HasSuffix(method, "TaskQueue") {
			if err := served.wait(ctx); err != nil {
				return err
			}
		}
		return call(ctx, method, in, out, conn, opts...)
	}
	r.dial(sdkclient.Options{ConnectionOptions: sdkclient.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(hold)}}})
	return served
}

// activities are those that a turn's workflow scheduled, once it has completed.
func (r *rig) activities(turn int) (scheduled []string) {
	r.Helper()
	suffix := fmt.Sprint("/turn/", turn)
	r.awaitStatus(suffix, enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	for _, e := range r.history(r.workflowID(suffix), "") {
		if a := e.GetActivityTaskScheduledEventAttributes(); a != nil {
			scheduled = append(scheduled, strings.TrimPrefix(a.GetActivityType().GetName(), "stretto."))
		}
	}
	slices.Sort(scheduled)
	return scheduled
}

func TestAWorkerRunsOnlyAFewStepsAheadOfTemporal(t *testing.T) {
	const lead, steps = 5, 8
	r := newRig(t)
	served := r.withholdTasks()
	look, runs := counter("look", read)
	agent, server := r.agent(func(q st.Request) st.Reply {
		assert.True(t, q.Step() < lead || served.isOpen(), "step %d began without Temporal", q.Step()+1)
		if q.Step() == steps {
			return say("done")
		}
		return st.Reply{st.Call("look", args{fmt.Sprint(q.Step())})}
	}, look)
	r.startLimited(ahead, agent)

	turn := r.send("go")
	r.await(stretto.EventToolFinished, isCall(fmt.Sprint("c", lead)))
	served.open()
	assert.Equal(t, "done", r.settle(turn))
	assert.EqualValues(t, steps, runs.Load())
	assert.Len(t, server.Requests(), steps+1)
	assert.Equal(t, append(slices.Repeat([]string{"Model"}, steps+1), slices.Repeat([]string{"Tool"}, steps)...), r.activities(1))
}

func TestOnlyTheWorkflowStartsWhatIsNotARead(t *testing.T) {
	for name, opts := range map[string]stretto.ToolOptions{"write": write, "idempotent": idempotent} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			served := r.withholdTasks()
			held := func(context.Context, args) (string, error) {
				assert.True(t, served.isOpen(), "it started without Temporal")
				return "ok", nil
			}
			look, _ := counter("look", read)
			agent, _ := r.agent(st.Sequence(st.Reply{st.Call("look", args{}), st.Call("change", args{}), st.Call("check", args{})}, say("done")),
				look, tool("change", opts, held), tool("check", read, held))
			r.startLimited(ahead, agent)

			turn := r.send("go")
			r.await(stretto.EventToolFinished, isCall("c1"))
			r.await(stretto.EventStepFinished)
			served.open()
			assert.Equal(t, "done", r.settle(turn))
		})
	}
}

func TestWorkThatRunsAheadTakesTheWorkersSlots(t *testing.T) {
	const slots = 3
	r := newRig(t)
	served, release := r.withholdTasks(), newBarrier()
	var running atomic.Int32
	look := tool("look", read, func(ctx context.Context, _ args) (string, error) {
		defer running.Add(-1)
		assert.LessOrEqual(t, running.Add(1), int32(slots))
		return "", release.wait(ctx)
	})
	agent, _ := r.agent(st.Sequence(slices.Repeat(st.Reply{st.Call("look", args{})}, 4*slots), say("done")), look)
	r.startWith(worker.Options{Agents: []stretto.Agent{agent}, Limits: ahead}, sdkworker.Options{MaxConcurrentActivityExecutionSize: slots}, nil)

	turn := r.send("go")
	served.open()
	r.await(stretto.EventStepFinished)
	r.await(stretto.EventToolStarted)
	release.open()
	assert.Equal(t, "done", r.settle(turn))
}

func TestAnInlineReadGetsAnActivityOnlyIfItOutlastsItsStep(t *testing.T) {
	for _, on := range []bool{false, true} {
		t.Run(fmt.Sprint("run_ahead ", on), func(t *testing.T) {
			r, slow, finished := newRig(t), newBlocker(), newBarrier()
			inline := stretto.ToolOptions{Effect: stretto.Read, Inline: true}
			quick, runs := counter("quick", inline)
			agent, _ := r.agent(st.Sequence(
				st.Reply{st.Call("quick", args{"a"}), st.Wait(finished.ch)}, st.Reply{st.Call("slow", args{})}, say("done"),
			), quick, slow.tool("slow", inline))
			r.startLimited(stretto.Limits{RunAhead: &on}, agent)

			turn := r.send("go")
			r.await(stretto.EventToolFinished, isCall("c1"))
			finished.open()
			r.eventually("the slow read has an activity", func() bool {
				described, _ := r.temporal.DescribeWorkflowExecution(r.ctx, r.workflowID("/turn/1"), "")
				pending := described.GetPendingActivities()
				return len(pending) == 1 && pending[0].GetActivityType().GetName() == "stretto.Tool"
			})
			slow.release.open()
			assert.Equal(t, "done", r.settle(turn))
			assert.Equal(t, []string{"Model", "Model", "Model", "Tool"}, r.activities(1))
			assert.Equal(t, []int32{1, 1}, []int32{runs.Load(), slow.runs.Load()})
		})
	}
}

// play is all that running ahead must leave as it was.
type play struct {
	Messages   []stretto.Message
	Events     map[string][]string // by what they are about; only the order within each is fixed
	Ran        []string
	Requests   int
	Activities [][]string
}

// randomReply is the same for the same seed and place in a conversation.
func randomReply(seed uint64, q st.Request) (reply st.Reply) {
	dice := rand.New(rand.NewPCG(seed, uint64(len(q.Messages))))
	reply = say(fmt.Sprint("text ", len(q.Messages)))
	if dice.IntN(7) == 0 || q.Step() > 8 {
		return reply
	}
	for i := range 1 + dice.IntN(4) {
		var in any = args{fmt.Sprint(len(q.Messages), ".", i)}
		if dice.IntN(12) == 0 {
			in = object{"key": i}
		}
		names := []string{"read", "read", "read", "read", "read", "gated", "failing", "idempotent", "write", "broken", "absent"}
		reply = append(reply, st.Call(names[dice.IntN(len(names))], in))
	}
	if dice.IntN(10) == 0 {
		reply = append(reply, runAgent("b", "help", false))
	}
	return reply
}

func (r *rig) play(seed uint64, on bool) (p play) {
	var mu sync.Mutex
	logged := func(name string, opts stretto.ToolOptions, err error) stretto.Tool {
		return tool(name, opts, func(_ context.Context, in args) (string, error) {
			mu.Lock()
			defer mu.Unlock()
			p.Ran = append(p.Ran, name+" "+in.Key)
			return in.Key, err
		})
	}
	agent, server := r.parent(func(q st.Request) st.Reply { return randomReply(seed, q) },
		logged("read", read, nil), logged("gated", stretto.ToolOptions{Effect: stretto.Read, Gate: stretto.Always}, nil),
		logged("failing", read, errors.New("no")), logged("idempotent", idempotent, nil), logged("write", write, nil), logged("broken", write, errors.New("no")))
	helper := r.subagent("b", st.Sequence(st.Reply{st.Call("read", args{"helped"})}, say("helped")), logged("read", read, nil))
	r.startLimited(stretto.Limits{RunAhead: &on, MaxSteps: 8, OffloadAfter: stretto.Never}, agent, helper)
	for turn := 1; turn <= 2; turn++ {
		_, err := r.send("go").WaitSettled(r.ctx)
		if _, ended := errors.AsType[*stretto.TurnError](err); !ended {
			require.NoError(r, err)
		}
		// How often a call that waits for a subagent is asked about depends on when that ends.
		if scheduled := r.activities(turn); len(r.events(stretto.EventTaskUpdated)) == 0 {
			p.Activities = append(p.Activities, scheduled)
		}
	}
	r.audit()

	log := r.log()
	p.Requests, p.Events = len(server.Requests()), map[string][]string{}
	for _, m := range log.Messages {
		for i := range m.Parts {
			m.Parts[i].Vendor = nil // which has the vendor's random id
		}
		p.Messages = append(p.Messages, stretto.Message{Role: m.Role, Parts: m.Parts})
	}
	for _, e := range log.Events {
		if about := e.Task + e.Call; e.Type != stretto.EventText { // whose pieces are joined by time
			p.Events[about] = append(p.Events[about], fmt.Sprint(e.Type, e.Turn, e.Step, e.Tool, e.Outcome, e.Stop, e.Status, e.State))
		}
	}
	slices.Sort(p.Ran)
	return p
}

func TestRunningAheadChangesTimesAndNothingElse(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			var plays [2]play
			t.Run("run_ahead", func(t *testing.T) {
				for i := range plays {
					t.Run(fmt.Sprint(i == 1), func(t *testing.T) { plays[i] = newRig(t).play(seed, i == 1) })
				}
			})
			assert.Equal(t, plays[0], plays[1])
		})
	}
}
