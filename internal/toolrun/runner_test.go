package toolrun

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/host/hosttest"
	"github.com/stretto/stretto/internal/modelstep"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	st "github.com/stretto/stretto/strettotest"
)

// scene is one sealed call of a tool that returns once it is released.
type scene struct {
	*testing.T
	store            *sqlstore.Store
	agent            stretto.Agent
	in               protocol.ToolInput
	runs             atomic.Int32
	started, release chan struct{}
}

func newScene(t *testing.T, opts stretto.ToolOptions) *scene {
	s := &scene{T: t, store: hosttest.Store(t), started: make(chan struct{}, 8), release: make(chan struct{})}
	tool := stretto.NewTool("tool", "", func(ctx context.Context, _ struct{}) (string, error) {
		s.runs.Add(1)
		s.started <- struct{}{}
		select {
		case <-s.release:
			return "result", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}, opts)
	s.agent = stretto.Agent{Name: "a", Model: st.Model(st.Sequence(st.Reply{st.Call("tool", struct{}{})})), Tools: []stretto.Tool{tool}}
	stepper, at := modelstep.Stepper{Host: hosttest.Host(t, s.store, "model", s.agent)}, hosttest.Send(t, s.store, "c", "go")
	_, err := stepper.Attempt(t.Context(), at, modelstep.Turn{Seal: func(context.Context, protocol.Seal) error { return nil }})
	require.NoError(t, err)
	s.in.CallRef = protocol.CallRef{Ref: at.Ref, Call: 1}
	return s
}

func (s *scene) worker(name string) *Runner { return New(hosttest.Host(s.T, s.store, name, s.agent)) }

// await gives the call until the deadline, or an hour.
func (s *scene) await(r *Runner, deadline ...time.Time) protocol.CallStatus {
	status, err := r.Await(s.Context(), s.in, append(deadline, time.Now().Add(time.Hour))[0])
	require.NoError(s, err)
	return status
}

func TestASlowCallYieldsAndTheSameExecutionCarriesOnForAnyWorkerThatAsks(t *testing.T) {
	s := newScene(t, stretto.ToolOptions{})
	first, second := s.worker("first"), s.worker("second")
	assert.True(t, s.await(first, time.Now()).Slow)
	assert.True(t, s.await(second, time.Now()).Slow)
	close(s.release)
	assert.Equal(t, stretto.OutcomeOK, s.await(second).Outcome)
	assert.Equal(t, stretto.OutcomeOK, s.await(first).Outcome)
	assert.EqualValues(t, 1, s.runs.Load())
}

func TestACallWhoseWorkerDiedFollowsItsEffect(t *testing.T) {
	for effect, want := range map[stretto.Effect]struct {
		outcome stretto.Outcome
		runs    int32
	}{stretto.Read: {stretto.OutcomeOK, 2}, stretto.Idempotent: {stretto.OutcomeOK, 2}, stretto.Write: {stretto.OutcomeUnknown, 1}} {
		s := newScene(t, stretto.ToolOptions{Effect: effect})
		dead := s.worker("dead")
		s.await(dead, time.Now())
		<-s.started
		dead.Drain(0)
		_, err := s.store.EndLease(t.Context(), sqlstore.Lease{Worker: "dead"})
		require.NoError(t, err)
		close(s.release)
		assert.Equal(t, want.outcome, s.await(s.worker("heir")).Outcome, effect)
		assert.Equal(t, want.runs, s.runs.Load(), effect)
	}
}

func TestOnlyARecordedCancelCancelsACall(t *testing.T) {
	s := newScene(t, stretto.ToolOptions{})
	r := s.worker("w")
	gone, leave := context.WithCancel(t.Context())
	go func() { <-s.started; leave() }()
	_, err := r.Await(gone, s.in, time.Now().Add(time.Hour))
	require.ErrorIs(t, err, context.Canceled)
	assert.True(t, s.await(r, time.Now()).Slow, "it is still running")
	require.NoError(t, s.store.Do(t.Context(), engine.CancelCall(s.in.CallRef)))
	assert.Equal(t, stretto.OutcomeCancelled, s.await(r).Outcome)
}

func TestACallWaitsForItsApprovalWithoutAnExecution(t *testing.T) {
	s := newScene(t, stretto.ToolOptions{Approval: stretto.Always})
	close(s.release)
	r := s.worker("w")
	assert.Equal(t, protocol.WaitApproval, s.await(r).Waiting)
	assert.Empty(t, r.executions)
	require.NoError(t, s.store.Do(t.Context(), engine.Decide{Ref: s.in.Ref, Path: "c1", Approve: true}))
	assert.Equal(t, stretto.OutcomeOK, s.await(r).Outcome)
}

func TestAWorkerThatLacksTheToolOrIsDrainingLeavesTheCallToAnother(t *testing.T) {
	s := newScene(t, stretto.ToolOptions{})
	draining := s.worker("draining")
	draining.Drain(0)
	_, err := draining.Await(t.Context(), s.in, time.Now())
	require.ErrorIs(t, err, host.ErrShutdown)

	s.agent.Tools = nil
	lacking := s.worker("lacking")
	_, err = lacking.Await(t.Context(), s.in, time.Now())
	require.ErrorIs(t, err, host.ErrLacking)
	lacking.Settings.Handover = 0
	assert.Equal(t, stretto.OutcomeError, s.await(lacking).Outcome)
	assert.Zero(t, s.runs.Load())
}

func TestEditsAndBackgroundApprovalsWaitUntilTheFirstReleaseHasGone(t *testing.T) {
	s := newScene(t, stretto.ToolOptions{Approval: stretto.Always, OffloadApprovalAfter: time.Nanosecond})
	r := s.worker("w")
	r.Version = func() protocol.Version { return protocol.Version1 }
	assert.Equal(t, protocol.CallStatus{Waiting: protocol.WaitApproval}, s.await(r))
	decide := engine.Decide{Ref: s.in.Ref, Path: "c1", Approve: true, Arguments: []byte(`{"a":1}`)}
	require.ErrorIs(t, s.store.Do(t.Context(), decide), stretto.ErrConflict)
	decide.Arguments = []byte(`{ }`)
	require.NoError(t, s.store.Do(t.Context(), decide), "the same arguments are no edit")
}
