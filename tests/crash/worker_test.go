//go:build unix

package crash

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	historypb "go.temporal.io/api/history/v1"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	st "github.com/stretto/stretto/strettotest"
)

// hang keeps a stream open until its worker goes.
var hang = st.Wait(nil)

func TestWorkerKilledMidStreamIsReplacedAndTheTurnCompletes(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		c := newCluster(t, s.with(st.Reply{st.Text("kept"), held("read"), st.Text("withdrawn"), plain("write"), hang}))
		first := c.startWorker()
		turn := c.send("one")
		c.awaitRun("read", 1)
		c.awaitEvent(stretto.EventToolSealed, func(e stretto.Event) bool { return e.Tool == "write" })
		first.kill()
		c.release("read")
		c.startWorker()

		answer, err := turn.Wait(c.ctx)
		require.NoError(t, err)
		assert.Equal(t, "done", answer.Text)
		r := c.settle()
		assert.Equal(t, "kept", r.Messages[1].Text())
		assert.Equal(t, []stretto.Outcome{ok}, r.outcomes())
		assert.Len(t, c.runs("read"), 2)
		assert.Empty(t, c.runs("write"), "its message never ended")
	})
}

func TestASurvivorFailsADeadWorkersActivityWithoutWaitingForItsHeartbeat(t *testing.T) {
	t.Parallel()
	limits := quick
	limits.RunAhead = nil
	c := newCluster(t, setup{sqlite: true, limits: limits}.with(st.Reply{held("read"), hang}))
	first := c.startWorker()
	c.send("one")
	c.awaitRun("read", 1)
	first.kill()
	c.release("read")
	c.startWorker()
	c.settle()

	history, err := c.history(c.ctx, &commonpb.WorkflowExecution{WorkflowId: protocol.TurnWorkflow(scene, 1)})
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(history, func(e *historypb.HistoryEvent) bool {
		return e.GetActivityTaskFailedEventAttributes().GetFailure().GetMessage() == protocol.WorkerLost
	}))
}

func TestCallsBehindAWriteWhoseWorkerDiedDoNotRun(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		c := newCluster(t, s.with(st.Reply{plain("put"), held("write"), plain("read"), plain("slow_write")}))
		c.startWorker()
		c.startWorker()
		c.send("one")
		c.worker(c.awaitRun("write", 1)).kill()

		r := c.settle()
		require.Equal(t, []stretto.Outcome{ok, unknown, notRun, notRun}, r.outcomes())
		assert.Contains(t, r.calls()[2].result, "unknown")
		assert.Len(t, c.runs("put"), 1, "its result was stored")
		assert.Len(t, c.runs("write"), 1)
	})
}

func TestKilledWorkersTasksRunAgainElsewhereUnlessTheyAreWrites(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		c := newCluster(t, s.with(st.Reply{held("slow_read"), held("slow_put")}, st.Reply{held("slow_write")}))
		first := c.startWorker()
		_, err := c.send("one").Wait(c.ctx)
		require.NoError(t, err)
		c.awaitRun("slow_write", 1)
		second := c.startWorker()
		first.kill()

		for _, marker := range []string{"slow_read", "slow_put"} {
			again := c.awaitRun(marker, 2)
			assert.Equal(t, second.pid(), again.PID)
			assert.NotEmpty(t, again.Key)
			assert.Equal(t, c.runs(marker)[0].Key, again.Key)
			c.release(marker)
		}
		r := c.settle()
		assert.Equal(t, []stretto.Outcome{ok, ok, unknown}, r.outcomes())
		assert.Equal(t, tally{"t1": 1, "t2": 1, "t3": 1}, r.reports())
		assert.Len(t, c.runs("slow_write"), 1)
	})
}

func TestResultStoredBeforeAKillIsDeliveredAfterIt(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		// The second step streams until the kill, so nothing can deliver the result before it.
		var killed atomic.Bool
		s.script = func(r st.Request) st.Reply {
			switch {
			case len(r.Messages) == 1:
				return st.Reply{held("slow_write")}
			case !killed.Load():
				return st.Reply{st.Text("waiting"), hang}
			}
			return done
		}
		c := newCluster(t, s)
		first := c.startWorker()
		c.send("one")
		c.awaitEvent(stretto.EventText)
		c.release("slow_write")
		c.awaitEvent(stretto.EventTaskUpdated, taskCompleted)
		first.kill()
		killed.Store(true)
		c.startWorker()

		r := c.settle()
		assert.Equal(t, []stretto.Outcome{ok}, r.outcomes())
		requests := c.model.Requests()
		assert.Contains(t, requests[len(requests)-1].Text(), resultOf("slow_write"))
		assert.Len(t, c.runs("slow_write"), 1)
	})
}

func TestWorkerFrozenPastItsLeaseCannotChangeTheOutcome(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{limits: quick}.with(st.Reply{held("write")}))
	first := c.startWorker()
	turn := c.send("one")
	c.awaitRun("write", 1)
	first.signal(syscall.SIGSTOP)
	second := c.startWorker()
	_, err := turn.Wait(c.ctx)
	require.NoError(t, err)
	second.kill()
	assert.Equal(t, 1, strings.Count(second.logged(), "lease has lapsed"))
	c.release("write")
	first.signal(syscall.SIGCONT)

	c.send("two") // which only the thawed worker can answer
	assert.Equal(t, []stretto.Outcome{unknown}, c.settle().outcomes())
	assert.Len(t, c.runs("write"), 1)
}

func TestWorkerKilledWhileTenSubagentsRunLosesNone(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		var (
			markers []string
			fanOut  st.Reply
		)
		for i := range 10 {
			markers = append(markers, fmt.Sprint("s", i))
			fanOut = append(fanOut, runAgent(scout, markers[i], i%2 == 0))
		}
		s = s.with(fanOut)
		lead := s.script
		s.script = func(r st.Request) st.Reply {
			switch at := locate(r); {
			case r.Instructions != scout:
				return lead(r)
			case at.step == 0:
				return st.Reply{st.Call("read", work{Marker: at.job, Held: true})}
			default:
				return st.Reply{st.Text("[answer " + at.job + "]")}
			}
		}
		c := newCluster(t, s)
		first := c.startWorker()
		c.send("one")
		for _, marker := range markers {
			c.awaitRun(marker, 1)
		}
		c.startWorker()
		first.kill()
		c.release(markers...)

		r := c.settle()
		require.Len(t, r.tasks, 10)
		for i, marker := range markers {
			assert.Equal(t, stretto.TaskCompleted, r.tasks[i].State)
			assert.Equal(t, 1, r.mentions("[answer "+marker+"]"))
		}
	})
}

func TestShutdownDrainsRunningCallsOffloadedOnesToo(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		s.limits.DrainTimeout = patience
		c := newCluster(t, s.with(st.Reply{held("slow_write")}, st.Reply{held("write"), plain("put")}))
		first := c.startWorker()
		c.send("one")
		c.awaitRun("write", 1)
		second := c.startWorker()
		first.terminate()
		c.outlastLease()
		c.release("write")

		assert.Equal(t, second.pid(), c.awaitRun("put", 1).PID, "a draining worker claims nothing")
		require.False(t, first.hasExited(), "its offloaded call is still running")
		c.release("slow_write")
		c.awaitExit(first)
		assert.Equal(t, []stretto.Outcome{ok, ok, ok}, c.settle().outcomes())
	})
}

func TestShutdownThatOutrunsItsDrainCancelsNothing(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		s.limits.DrainTimeout = 100 * time.Millisecond
		c := newCluster(t, s.with(st.Reply{held("slow_write")}, st.Reply{held("slow_read"), held("read"), hang}))
		first := c.startWorker()
		c.send("one")
		c.awaitRun("slow_read", 1)
		c.awaitRun("read", 1)
		c.send("two")
		first.terminate()
		c.awaitExit(first)
		c.release("slow_read", "read")
		c.startWorker()

		assert.Equal(t, []stretto.Outcome{unknown, ok, ok}, c.settle().outcomes())
	})
}

// outlastLease lets the time pass in which a worker that did not beat would lose its claims.
func (c *cluster) outlastLease() { sleep(c.ctx, 3*c.limits.DeadWorkerTimeout/2) }
