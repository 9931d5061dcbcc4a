//go:build unix

package crash

import (
	"iter"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

func TestApprovalGivenAfterEveryProcessHasRestartedRunsTheCallOnce(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		asked := work{Marker: "refund", Millis: 7}
		c := newCluster(t, s.with(st.Reply{st.Call("guarded_write", asked)}))
		c.startWorker()
		c.send("one")
		c.awaitEvent(stretto.EventApprovalRequested)
		c.restartAll()

		state, err := c.client.Conversation(c.ctx, scene)
		require.NoError(t, err)
		require.Len(t, state.Approvals, 1)
		assert.JSONEq(t, `{"marker":"refund","millis":7}`, string(state.Approvals[0].Arguments))
		assert.Empty(t, c.runs("refund"))
		require.NoError(t, c.client.Decide(c.ctx, scene, state.Approvals[0].Call, client.Decision{Approve: true, By: "reviewer"}))

		assert.Equal(t, []stretto.Outcome{ok}, c.settle().outcomes())
		require.Len(t, c.runs("refund"), 1)
		assert.Equal(t, asked, c.runs("refund")[0].Work)
	})
}

// With no worker up, the stop is still on its way when the id is used again.
func TestStopInTemporalOfADeletedConversationDoesNotReachTheNextOfItsID(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*cluster) error{
		"cancel":    func(c *cluster) error { return c.temporal.CancelWorkflow(c.ctx, "stretto/"+scene, "") },
		"terminate": func(c *cluster) error { return c.temporal.TerminateWorkflow(c.ctx, "stretto/"+scene, "", "crash test") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, setup{sqlite: true, limits: quick, handoff: time.Second, script: func(r st.Request) st.Reply {
				if locate(r).job == "old" {
					return st.Reply{st.Text("so"), hang}
				}
				return done
			}})
			first := c.startWorker()
			_, err := c.client.Send(c.ctx, scene, client.Message{Text: job("old")})
			require.NoError(t, err)
			c.awaitEvent(stretto.EventText)
			first.kill()
			require.NoError(t, stop(c))
			require.NoError(t, c.client.Delete(c.ctx, scene))
			c.send("new")
			c.startWorker()

			assert.Len(t, c.settle().Messages, 2)
		})
	}
}

func TestSubagentIsContinuedAfterEveryProcessHasRestarted(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		s = s.with(st.Reply{runAgent(scout, "first", false)}, done,
			st.Reply{st.Call("continue_agent", map[string]any{"task": "t1", "message": job("second")})})
		lead := s.script
		s.script = func(r st.Request) st.Reply {
			if r.Instructions != scout {
				return lead(r)
			}
			return st.Reply{st.Text("I was first told " + r.Messages[0].Text() + " and now " + r.LastUserText())}
		}
		c := newCluster(t, s)
		c.startWorker()
		_, err := c.send("one").Wait(c.ctx)
		require.NoError(t, err)
		c.restartAll()
		c.send("two")

		r := c.settle()
		require.Equal(t, []stretto.Outcome{ok, ok}, r.outcomes())
		assert.Contains(t, r.calls()[1].result, "I was first told [job first] and now [job second]")
	})
}

func TestReadersMissNothingWhenTemporalRestartsMidStream(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		restarted := make(chan struct{})
		c := newCluster(t, s.with(st.Reply{st.Text("before "), st.Wait(restarted), st.Text("after"), plain("read")}))
		c.startWorker()
		c.send("one")
		next, stop := iter.Pull2(c.client.Events(c.ctx, scene, 0))
		defer stop()
		stayed := readUntil(t, next, stretto.EventText)
		cut := len(stayed)
		c.server.kill()
		c.startTemporal()
		close(restarted)
		stayed = append(stayed, readUntil(t, next, stretto.EventSettled)...)

		stored := c.settle().Events // by now the workflows have closed
		assert.Equal(t, stored, stayed)
		c.connect()
		next, stopResumed := iter.Pull2(c.client.Events(c.ctx, scene, stayed[cut-1].Seq))
		defer stopResumed()
		assert.Equal(t, stored[cut:], readUntil(t, next, stretto.EventSettled))
	})
}

func readUntil(t *testing.T, next func() (stretto.Event, error, bool), last stretto.EventType) (events []stretto.Event) {
	t.Helper()
	for {
		e, err, _ := next()
		require.NoError(t, err)
		if events = append(events, e); e.Type == last {
			return events
		}
	}
}

func TestWithTemporalDownRunningToolsFinishAndStoreTheirResults(t *testing.T) {
	onEachStore(t, func(t *testing.T, s setup) {
		c := newCluster(t, s.with(st.Reply{held("slow_write")}, st.Reply{held("write")}))
		c.startWorker()
		c.send("one")
		c.awaitRun("write", 1)
		c.server.kill()

		// The send fails only after the activities' heartbeats have been failing for a while.
		_, err := c.submit(c.ctx, scene, "two", client.Message{})
		require.ErrorIs(t, err, stretto.ErrUnavailable)
		assert.ErrorContains(t, err, "Temporal")
		c.release("write", "slow_write")
		c.awaitEvent(stretto.EventTaskUpdated, taskCompleted)
		c.awaitEvent(stretto.EventToolFinished, func(e stretto.Event) bool { return e.Tool == "write" && e.Outcome == ok })
		c.startTemporal()

		r := c.settle()
		assert.Equal(t, []stretto.Outcome{ok, ok}, r.outcomes())
		assert.Equal(t, []int{2}, r.turnsWith(job("two")), "the error said that it was stored and would run")
	})
}

func TestWithTheStoreDownSendsFailResultsWaitAndNoLeaseLapses(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{limits: quick}.with(st.Reply{held("slow_write")}, st.Reply{held("write"), plain("read")}))
	c.startWorker()
	c.startWorker()
	c.send("one")
	c.awaitRun("write", 1)
	require.NoError(t, c.postgres.Stop())

	_, err := c.submit(c.ctx, scene, "two", client.Message{})
	require.ErrorIs(t, err, stretto.ErrUnavailable)
	assert.ErrorContains(t, err, "the store is unavailable")
	c.release("write")
	c.awaitEnd("write")
	c.outlastLease()
	assert.Empty(t, c.runs("read"), "nothing starts")
	c.startPostgres()
	c.awaitEnd("read")
	c.release("slow_write") // whose claim has had to last through the outage

	r := c.settle()
	assert.Equal(t, []stretto.Outcome{ok, ok, ok}, r.outcomes())
	assert.Empty(t, r.turnsWith(job("two")))
	for _, p := range c.workers {
		assert.NotContains(t, p.logged(), "lease has lapsed")
	}
}

func TestNotificationsSurviveALostConnection(t *testing.T) {
	t.Parallel()
	c := newCluster(t, setup{limits: quick})
	c.send("one")
	listening := c.db()
	record, err := listening.Record(c.ctx, listening.Ref(scene))
	require.NoError(t, err)
	sub := listening.WatchEvents(record.Key)
	defer sub.Close()
	const listeners = `FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'LISTEN %' AND state = 'idle'`
	var lost, found int
	c.retry(func() error { return c.sql(`SELECT pid `+listeners, &lost) })
	require.NoError(t, c.sql(`SELECT pg_terminate_backend(pid) `+listeners))
	c.until("a new listener", func() bool { return c.sql(`SELECT pid `+listeners, &found) == nil && found != lost })

	// Notified never polls. Each of the two connections also woke the subscriber once,
	// so only the third message proves that a notification came.
	c.connect()
	for _, name := range []string{"two", "three", "four"} {
		c.send(name)
		require.NoError(t, sub.Notified(c.ctx))
	}
}
