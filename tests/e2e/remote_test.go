package e2e

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

// team runs a worker without the plugin, on a queue of its own, and returns that queue.
func (r *rig) team(fns map[string]any) string {
	queue := r.id + "-team"
	w := sdkworker.New(r.temporal, queue, sdkworker.Options{MaxHeartbeatThrottleInterval: 100 * time.Millisecond})
	for name, fn := range fns {
		if name == "Flow" {
			w.RegisterWorkflowWithOptions(fn, workflow.RegisterOptions{Name: name})
		} else {
			w.RegisterActivityWithOptions(fn, activity.RegisterOptions{Name: name})
		}
	}
	require.NoError(r, w.Start())
	r.Cleanup(w.Stop)
	return queue
}

func TestATeamsOwnActivitiesAndWorkflowsAreTools(t *testing.T) {
	r := newRig(t)
	var failures atomic.Int32
	opts := stretto.ToolOptions{OffloadAfter: stretto.Never, TaskQueue: r.team(map[string]any{
		"Lookup": func(_ context.Context, in args) (args, error) { return args{in.Key + "!"}, nil },
		"Quiet":  func(context.Context, args) error { return nil },
		"Broken": func(context.Context, args) error { failures.Add(1); return errors.New("no stock") },
		"Flow":   func(_ workflow.Context, in args) (string, error) { return "flow " + in.Key, nil },
	})}
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("lookup", args{"a"}), st.Call("quiet", args{}), st.Call("broken", args{}), st.Call("flow", args{"b"})}, say("done")),
		stretto.ActivityTool[args]("lookup", "", "Lookup", opts), stretto.ActivityTool[args]("quiet", "", "Quiet", opts),
		stretto.ActivityTool[args]("broken", "", "Broken", opts), stretto.WorkflowTool[args]("flow", "", "Flow", opts))
	r.start(agent)
	r.ask("go")
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeOK, stretto.OutcomeError, stretto.OutcomeOK}, r.outcomes())
	results := r.results()
	assert.Equal(t, []string{`{"key":"a!"}`, "no stock", "flow b"}, []string{results[0].Text, results[2].Text, results[3].Text})
	assert.EqualValues(t, 1, failures.Load(), "an error goes to the model, not to a retry")
}

func TestATeamsActivityIsOffloadedCancelledAndResetLikeAnyCall(t *testing.T) {
	for action, want := range map[string]stretto.Outcome{"finish": stretto.OutcomeOK, "cancel": stretto.OutcomeCancelled, "reset": stretto.OutcomeUnknown} {
		t.Run(action, func(t *testing.T) {
			r, b := newRig(t), newBlocker()
			opts := offloaded(write)
			opts.TaskQueue = r.team(map[string]any{"Build": func(ctx context.Context, _ args) (string, error) {
				b.runs.Add(1)
				b.started.open()
				for !b.release.isOpen() && ctx.Err() == nil {
					activity.RecordHeartbeat(ctx)
					time.Sleep(20 * time.Millisecond)
				}
				return "RESULT", ctx.Err()
			}})
			agent, _ := r.agent(firstThen(st.Reply{st.Call("build", args{})}, reporter), stretto.ActivityTool[args]("build", "", "Build", opts))
			r.start(agent)
			turn := r.send("go")
			r.await(stretto.EventTurnFinished)
			r.reach(b.started)
			switch action {
			case "finish":
				b.release.open()
			case "cancel":
				require.NoError(t, r.client.CancelTask(r.ctx, r.id, "t1"))
			case "reset":
				r.reset("/call/c1")
			}
			r.settle(turn)
			task, err := r.client.Task(r.ctx, r.id, "t1")
			require.NoError(t, err)
			assert.Equal(t, want, task.Outcome)
			assert.EqualValues(t, 1, b.runs.Load())
		})
	}
}

func TestATeamsActivityThatStopsHeartbeatingRunsAgainOnlyIfItsEffectAllows(t *testing.T) {
	for effect, want := range map[stretto.Effect]stretto.Outcome{stretto.Idempotent: stretto.OutcomeOK, stretto.Write: stretto.OutcomeUnknown} {
		t.Run(string(effect), func(t *testing.T) {
			r := newRig(t)
			keys := make(chan string, 9)
			agent, _ := r.agent(st.Sequence(st.Reply{st.Call("act", args{})}, say("done")), stretto.ActivityTool[args]("act", "", "Act", stretto.ToolOptions{
				Effect: effect, OffloadAfter: stretto.Never, HeartbeatTimeout: 2 * time.Second,
				TaskQueue: r.team(map[string]any{"Act": func(ctx context.Context, _ args) error {
					if keys <- activity.GetInfo(ctx).ActivityID; len(keys) == 1 {
						<-r.ctx.Done() // as if its worker had died
					}
					return nil
				}}),
			}))
			r.start(agent)
			r.ask("go")
			assert.Equal(t, outcomes{want}, r.outcomes())
			if first := <-keys; effect == stretto.Idempotent {
				assert.Equal(t, first, <-keys)
			}
			assert.Empty(t, keys)
		})
	}
}
