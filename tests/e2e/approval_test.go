package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

func TestAGateHoldsOneCallAndASlowGateStallsNothing(t *testing.T) {
	r, end := newRig(t), newBarrier()
	look, _ := counter("look", stretto.ToolOptions{Effect: stretto.Read, Gate: stretto.When(func(ctx context.Context, in args) bool {
		if in.Key == "slow" {
			<-ctx.Done()
		}
		return in.Key != "free"
	})})
	agent, _ := r.agent(st.Sequence(st.Reply{
		st.Call("look", args{"held"}), st.Call("look", args{"slow"}), st.Call("look", args{"free"}), st.Wait(end.ch),
	}, say("done")), look)
	r.start(agent)
	turn := r.send("go")
	r.await(stretto.EventToolFinished, isCall("c3"))
	assert.Len(t, r.events(stretto.EventToolStarted), 1)
	end.open()
	r.settle(turn)
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeOK, stretto.OutcomeOK}, r.outcomes())
}

func TestHooksAmendDenyAndRedactOneCallAtATime(t *testing.T) {
	r := newRig(t)
	look, _ := counter("look", read)
	agent, _ := r.agent(st.Sequence(st.Reply{
		st.Call("look", args{"amend"}), st.Call("look", args{"deny"}), st.Call("look", args{"fail"}), st.Call("look", args{"hide"}),
	}, say("done")), look)
	var order []string // unguarded on purpose: calls run one at a time
	agent.Hooks = []stretto.Hook{{
		Before: func(_ context.Context, call stretto.Call) (stretto.Verdict, error) {
			order = append(order, "before "+call.ID)
			switch string(call.Arguments) {
			case `{"key":"amend"}`:
				return stretto.Verdict{Arguments: json.RawMessage(`{"key":"` + call.Scope["user"] + `"}`)}, nil
			case `{"key":"deny"}`:
				return stretto.Verdict{Deny: "not today"}, nil
			case `{"key":"fail"}`:
				panic("oops")
			}
			return stretto.Verdict{}, nil
		},
		After: func(_ context.Context, call stretto.Call, result stretto.Result) (stretto.Result, error) {
			order = append(order, "after "+call.ID)
			if result.Text == "hide" {
				return result, errors.New("cannot redact")
			}
			return stretto.Result{Text: "<" + result.Text + ">"}, nil
		},
	}}
	r.start(agent)
	r.settle(r.sendAs(client.Message{Text: "go", Scope: stretto.Scope{"user": "u1"}}))

	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeDenied, stretto.OutcomeNotRun, stretto.OutcomeOK}, r.outcomes())
	results := r.results()
	assert.Equal(t, "<u1>", results[0].Text)
	assert.Equal(t, "Denied: not today", results[1].Text)
	assert.NotContains(t, results[3].Text, "hide")
	assert.Equal(t, []string{"before c1", "after c1", "before c2", "before c3", "before c4", "after c4"}, order)
}

func TestHooksThatDoNotCareForOrderLetReadsOverlap(t *testing.T) {
	r, b := newRig(t), newBlocker()
	agent, server := r.agent(st.Sequence(st.Reply{st.Call("look", args{"a"}), st.Call("look", args{"b"})}, say("done")), b.tool("look", read))
	agent.Hooks = []stretto.Hook{{Unordered: true}}
	agent.InstructionsFor = func(_ context.Context, s stretto.Scope) (string, error) { return "For " + s["user"], nil }
	r.start(agent)
	turn := r.sendAs(client.Message{Text: "go", Scope: stretto.Scope{"user": "u1"}})
	r.eventually("both run", func() bool { return b.runs.Load() == 2 })
	b.release.open()
	r.settle(turn)
	assert.Equal(t, "For u1", last(server).Instructions)
}

func TestAnApprovalIsForTheArgumentsThatRunAndOutlivesItsWorkerAndItsTimeouts(t *testing.T) {
	r := newRig(t)
	pay, runs := counter("pay", stretto.ToolOptions{
		Timeout: time.Second, OffloadAfter: time.Second,
		Approval: stretto.When(func(_ context.Context, in args) bool { return in.Key != "small" }),
	})
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("pay", args{"small"}), st.Call("pay", args{"big"})}, say("done")), pay)
	amend := func(to string) []stretto.Hook {
		return []stretto.Hook{{Before: func(_ context.Context, call stretto.Call) (v stretto.Verdict, _ error) {
			if call.ID == "c2" {
				v.Arguments = json.RawMessage(`{"key":"` + to + `"}`)
			}
			return v, nil
		}}}
	}
	agent.Hooks = amend("approved")
	stop := r.start(agent)
	turn := r.send("go")
	asked := r.await(stretto.EventApprovalRequested)
	assert.JSONEq(t, `{"key":"approved"}`, string(asked.Arguments))
	r.eventually("the Turn waits", func() bool { return r.status("/turn/1")["state"] == "waiting" })
	described, err := r.temporal.DescribeWorkflowExecution(r.ctx, r.workflowID("/turn/1"), "")
	require.NoError(t, err)
	assert.Empty(t, described.PendingActivities, "it holds no slot")
	stop()
	time.Sleep(time.Until(asked.Time.Add(1500 * time.Millisecond))) // past the tool's timeout and threshold

	state, err := r.client.Conversation(r.ctx, r.id)
	require.NoError(t, err)
	require.Len(t, state.Approvals, 1)
	require.NoError(t, r.client.Decide(r.ctx, r.id, state.Approvals[0].Call, client.Decision{Approve: true, By: "ops"}))
	require.ErrorIs(t, r.client.Decide(r.ctx, r.id, "c2", client.Decision{}), stretto.ErrConflict)
	agent.Hooks = amend("something else")
	r.start(agent)

	r.settle(turn)
	assert.Equal(t, "approved", r.results()[1].Text)
	assert.EqualValues(t, 2, runs.Load())
	assert.Equal(t, "ops", r.await(stretto.EventApprovalDecided).By)
}

func TestADenialReachesTheModelWithItsReasonAndAnApprovalCanExpire(t *testing.T) {
	r := newRig(t)
	pay, paid := counter("pay", stretto.ToolOptions{Approval: stretto.Always})
	ship, shipped := counter("ship", stretto.ToolOptions{Approval: stretto.Always, ApprovalExpiry: 200 * time.Millisecond})
	agent, server := r.agent(st.Sequence(st.Reply{st.Call("pay", args{}), st.Call("ship", args{})}, say("done")), pay, ship)
	r.start(agent)
	turn := r.send("go")
	r.await(stretto.EventApprovalRequested)
	require.NoError(t, r.client.Decide(r.ctx, r.id, "c1", client.Decision{Reason: "over budget"}))
	r.settle(turn)

	assert.Equal(t, outcomes{stretto.OutcomeDenied, stretto.OutcomeDenied}, r.outcomes())
	assert.Contains(t, last(server).Results()[0].Text, "over budget")
	assert.Contains(t, last(server).Results()[1].Text, "expired")
	assert.Zero(t, paid.Load()+shipped.Load())
	assert.ErrorIs(t, r.client.Decide(r.ctx, r.id, "c2", client.Decision{Approve: true}), stretto.ErrConflict)
}

func TestAnExternalToolWaitsForItsResultAndIsNeverOffloaded(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(st.Sequence(st.Reply{st.Call("human", args{}), st.Call("brief", args{})}, say("done")),
		stretto.ExternalTool[args]("human", "", stretto.ToolOptions{Approval: stretto.Always, OffloadAfter: time.Millisecond}),
		stretto.ExternalTool[args]("brief", "", stretto.ToolOptions{Timeout: 100 * time.Millisecond}))
	r.start(agent)
	turn := r.send("go")
	r.await(stretto.EventApprovalRequested)
	require.ErrorIs(t, r.client.PostResult(r.ctx, r.id, "c1", stretto.Result{Text: "too soon"}), stretto.ErrNotFound)
	require.NoError(t, r.client.Decide(r.ctx, r.id, "c1", client.Decision{Approve: true}))
	r.await(stretto.EventResultRequested)
	require.NoError(t, r.client.PostResult(r.ctx, r.id, "c1", stretto.Result{Text: "42"}))
	require.ErrorIs(t, r.client.PostResult(r.ctx, r.id, "c1", stretto.Result{Text: "43"}), stretto.ErrConflict)
	r.settle(turn)
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeTimedOut}, r.outcomes())
	assert.Equal(t, "42", r.results()[0].Text)
}
