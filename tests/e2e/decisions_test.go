package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

func (r *rig) decide(call string, d client.Decision) {
	r.Helper()
	r.await(stretto.EventApprovalRequested, isCall(call))
	require.NoError(r, r.client.Decide(r.ctx, r.id, call, d))
}

func (r *rig) inbox() []stretto.PendingCall {
	r.Helper()
	list, err := r.client.Approvals(r.ctx, client.ApprovalFilter{}, client.Page{})
	require.NoError(r, err)
	return list.Approvals
}

func TestAnEditIsCheckedHookedRecordedAndToldToTheModel(t *testing.T) {
	type refund struct {
		Amount int    `json:"amount"`
		Tenant string `json:"tenant,omitempty"`
		Note   string `json:"note,omitempty"`
	}
	r, ran := newRig(t), make(chan refund, 9)
	agent, server := r.agent(st.Sequence(st.Reply{st.Call("refund", refund{Amount: 500, Note: "n"}), st.Call("refund", refund{Amount: 1})}, say("done")),
		stretto.NewTool("refund", "", func(_ context.Context, in refund) (string, error) {
			ran <- in
			return "refunded", nil
		}, stretto.ToolOptions{Approval: stretto.Always}))
	agent.Hooks = []stretto.Hook{{Before: func(_ context.Context, call stretto.Call) (v stretto.Verdict, err error) {
		var in refund
		if err = json.Unmarshal(call.Arguments, &in); in.Amount > 1000 || err != nil {
			return stretto.Verdict{Deny: "too much"}, err
		}
		in.Tenant, v.Approval = call.Scope["tenant"], true
		v.Arguments, err = json.Marshal(in)
		return v, err
	}}}
	r.start(agent)
	turn := r.sendAs(client.Message{Text: "go", Scope: stretto.Scope{"tenant": "acme"}})
	r.await(stretto.EventApprovalRequested)
	for _, bad := range []client.Decision{
		{Approve: true, Arguments: `{"amount":"lots"}`}, {Approve: true, Arguments: `{}`}, {Approve: true, Arguments: `[]`}, {Approve: true, Arguments: ` `},
		{Approve: true, Arguments: `{"amount":1,"amount":2}`}, {Approve: true, Arguments: "{\"amount\":1,\"note\":\"\xff\"}"},
		{Arguments: `{"amount":1}`}, {Remember: true},
	} {
		require.ErrorIs(t, r.client.Decide(r.ctx, r.id, "c1", bad), stretto.ErrInvalid, "%+v", bad)
	}
	require.Len(t, r.inbox(), 1, "it stays open")

	r.decide("c1", client.Decision{Approve: true, Arguments: `{"amount": 200, "tenant": "globex"}`, Reason: "one item was fine"})
	r.decide("c2", client.Decision{Approve: true, Arguments: `{"amount":5000}`})
	r.settle(turn)
	assert.Equal(t, refund{Amount: 200, Tenant: "acme"}, <-ran)
	assert.Empty(t, ran)
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeDenied}, r.outcomes())
	decided := r.await(stretto.EventApprovalDecided)
	assert.JSONEq(t, `{"amount":200,"tenant":"globex"}`, string(decided.Arguments))
	assert.JSONEq(t, `{"amount":500,"tenant":"acme","note":"n"}`, string(decided.Original))
	told := last(server).Results()[0].Text
	assert.Regexp(t, `(?s)approver changed.*\{"amount":200\}.*removed: note.*one item was fine.*refunded$`, told)
	assert.NotContains(t, told, "acme", "what a hook added")
}

func TestARememberedToolIsNotAskedAboutAgainInItsConversation(t *testing.T) {
	r := newRig(t)
	pay, paid := counter("pay", stretto.ToolOptions{Approval: stretto.Always})
	ship, _ := counter("ship", stretto.ToolOptions{Approval: stretto.Always})
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if q.Step() > 0 {
			return say("done")
		}
		return st.Reply{st.Call(q.LastUserText(), args{})}
	}, pay, ship)
	r.start(agent)
	turn := r.send("pay")
	r.decide("c1", client.Decision{Approve: true, Remember: true})
	r.settle(turn)
	r.ask("pay")
	assert.EqualValues(t, 2, paid.Load())
	assert.Len(t, r.events(stretto.EventApprovalRequested), 1)
	assert.True(t, r.await(stretto.EventApprovalDecided).Remember)

	turn = r.send("ship")
	r.decide("c3", client.Decision{})
	r.settle(turn)
	other := *r
	other.id += "-other"
	other.send("pay")
	other.await(stretto.EventApprovalRequested)

	require.NoError(t, r.client.Rewind(r.ctx, r.id, client.Rewind{DiscardWrites: true}))
	r.send("pay")
	r.await(stretto.EventApprovalRequested, isCall("c4"))
	assert.EqualValues(t, 2, paid.Load())
}

var inBackground = stretto.ToolOptions{Approval: stretto.Always, OffloadApprovalAfter: time.Millisecond}

// repeater answers with all that it has been told.
func repeater(q st.Request) st.Reply { return say(q.Text()) }

func TestAWaitForApprovalBecomesATaskAndTheCustomerIsAnswered(t *testing.T) {
	for action, want := range map[string]stretto.Outcome{
		"approve": stretto.OutcomeOK, "activity": stretto.OutcomeOK, "external": stretto.OutcomeOK, "reset": stretto.OutcomeOK,
		"deny": stretto.OutcomeDenied, "cancel": stretto.OutcomeCancelled, "cancel in Temporal": stretto.OutcomeCancelled,
	} {
		t.Run(action, func(t *testing.T) {
			r := newRig(t)
			pay, runs := counter("pay", inBackground)
			switch action {
			case "activity":
				pay.Run, pay.Activity = nil, "Pay"
				pay.TaskQueue = r.team(map[string]any{"Pay": func(_ context.Context, in args) (string, error) { runs.Add(1); return in.Key, nil }})
			case "external":
				pay.Run, pay.External = nil, true
			}
			agent, server := r.agent(firstThen(st.Reply{st.Call("pay", args{"much"})}, repeater), pay)
			stop := r.start(agent)
			turn := r.send("go")
			answer, err := turn.Wait(r.ctx)
			require.NoError(t, err)
			assert.Contains(t, answer.Text, "waiting for a person's approval")
			_, err = r.send("any news?").Wait(r.ctx)
			require.NoError(t, err)
			require.Len(t, r.inbox(), 1)
			r.eventually("its workflow waits", func() bool { return r.status("/call/c1")["state"] == "waiting" })
			assert.Zero(t, runs.Load())

			edit := client.Decision{Approve: true, Arguments: `{"key":"little"}`}
			switch action {
			case "approve":
				stop()
				r.decide("c1", edit)
				r.start(agent)
			case "reset":
				r.reset("/call/c1")
				fallthrough
			case "activity":
				r.decide("c1", edit)
			case "external":
				r.decide("c1", edit)
				assert.JSONEq(t, edit.Arguments, string(r.await(stretto.EventResultRequested).Arguments))
				runs.Add(1)
				require.NoError(t, r.client.PostResult(r.ctx, r.id, "c1", stretto.Result{Text: "little"}))
			case "deny":
				r.decide("c1", client.Decision{Reason: "no"})
			case "cancel":
				require.NoError(t, r.client.CancelTask(r.ctx, r.id, "t1"))
			case "cancel in Temporal":
				require.NoError(t, r.temporal.CancelWorkflow(r.ctx, r.workflowID("/call/c1"), ""))
			}
			r.settle(turn)
			task, err := r.client.Task(r.ctx, r.id, "t1")
			require.NoError(t, err)
			assert.Equal(t, want, task.Outcome)
			assert.Empty(t, r.inbox())
			decided := r.await(stretto.EventApprovalDecided)
			assert.Equal(t, want == stretto.OutcomeOK, *decided.Approved)
			assert.Empty(t, decided.Task, "which would name a subagent")
			if assert.Equal(t, want == stretto.OutcomeOK, runs.Load() == 1); want == stretto.OutcomeOK {
				assert.Equal(t, "little", task.Result)
				assert.Contains(t, last(server).LastUserText(), "approver changed")
			}
			r.eventually("its workflow ends", func() bool { return r.describe("/call/c1").GetCloseTime() != nil })
			r.replay("/turn/1", "/call/c1")
		})
	}
}

func (r *rig) replay(suffixes ...string) {
	r.Helper()
	replayer, err := sdkworker.NewWorkflowReplayerWithOptions(sdkworker.WorkflowReplayerOptions{Plugins: []sdkworker.Plugin{&worker.Plugin{}}})
	require.NoError(r, err)
	for _, suffix := range suffixes {
		history := &historypb.History{Events: r.history(r.workflowID(suffix), "")}
		assert.NoError(r, replayer.ReplayWorkflowHistory(sdklog.NewStructuredLogger(r.logger), history), suffix)
	}
}

func TestAnApprovalInTheBackgroundExpiresAndPastMaxActiveTasksOneStaysInTheForeground(t *testing.T) {
	r := newRig(t)
	pay, runs := counter("pay", inBackground)
	brief := pay
	brief.Name, brief.ApprovalExpiry = "brief", 5*time.Second
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if name, ok := strings.CutPrefix(q.LastUserText(), "call "); ok && q.Step() == 0 {
			return st.Reply{st.Call(name, args{})}
		}
		return say("done")
	}, pay, brief)
	r.startLimited(stretto.Limits{MaxActiveTasks: 1}, agent)
	r.ask("call brief")
	assert.Equal(t, "expiry", r.await(stretto.EventApprovalDecided).By)

	_, err := r.send("call pay").Wait(r.ctx)
	require.NoError(t, err)
	turn := r.send("call pay")
	r.await(stretto.EventApprovalRequested, isCall("c3"))
	r.eventually("the Turn has tried to offload it", func() bool {
		return strings.Contains(fmt.Sprint(r.history(r.workflowID(fmt.Sprint("/turn/", turn.Number)), "")), protocol.ActivityOffload)
	})
	r.decide("c3", client.Decision{Approve: true})
	r.await(stretto.EventToolFinished, isCall("c3"), func(e stretto.Event) bool { return assert.Equal(t, stretto.OutcomeOK, e.Outcome) })
	r.decide("c2", client.Decision{})
	r.settle(turn)
	assert.EqualValues(t, 1, runs.Load())
}

func TestAMessageWhoseSignalWasLostIsAnsweredWhileAnApprovalWaits(t *testing.T) {
	r := newRig(t)
	pay, _ := counter("pay", inBackground)
	agent, _ := r.agent(firstThen(st.Reply{st.Call("pay", args{})}, echo), pay)
	r.startLimited(stretto.Limits{SweepPeriod: 500 * time.Millisecond, RunAhead: new(false)}, agent)
	_, err := r.send("go").Wait(r.ctx)
	require.NoError(t, err)
	r.eventually("it has no turn", func() bool { return r.status("")["turn"] == nil })
	db := sqlstore.Of(r.store)
	_, err = sqlstore.Apply(r.ctx, db, engine.Accept{Ref: db.Ref(r.id), Queue: r.id, Parts: []stretto.Part{{Type: stretto.PartText, Text: "lost"}}})
	require.NoError(t, err)
	r.await(stretto.EventTurnFinished, func(e stretto.Event) bool { return e.Text == "re: lost" })
}

func TestASubagentGoesOnWhileItsApprovalWaitsAndCompletesAfterIt(t *testing.T) {
	r := newRig(t)
	pay, runs := counter("pay", inBackground)
	parent, _ := r.parent(firstThen(st.Reply{runAgent("b", "pay", true)}, repeater))
	child := r.subagent("b", firstThen(st.Reply{st.Call("pay", args{"RESULT"})}, func(q st.Request) st.Reply { return say(q.LastUserText()) }))
	child.Tools = []stretto.Tool{pay}
	r.startLimited(stretto.Limits{Subagents: stretto.SubagentLimits{MaxConcurrent: 1}}, parent, child)
	turn := r.send("go")
	r.await(stretto.EventApprovalRequested)
	for e, err := range r.client.TaskEvents(r.ctx, r.id, "t1", 0) {
		if require.NoError(t, err); e.Type == stretto.EventTurnFinished {
			break
		}
	}
	r.decide("t1.c1", client.Decision{Approve: true})
	assert.Contains(t, r.settle(turn), "RESULT")
	assert.EqualValues(t, 1, runs.Load())
	assert.Equal(t, "t1", r.await(stretto.EventApprovalDecided).Task)
}

func TestDeletingAConversationEndsItsApprovalsWorkflow(t *testing.T) {
	r := newRig(t)
	pay, _ := counter("pay", inBackground)
	agent, _ := r.agent(firstThen(st.Reply{st.Call("pay", args{})}, repeater), pay)
	r.start(agent)
	_, err := r.send("go").Wait(r.ctx)
	require.NoError(t, err)
	r.eventually("its workflow waits", func() bool { return r.status("/call/c1")["state"] == "waiting" })
	require.NoError(t, r.client.Delete(r.ctx, r.id))
	assert.Empty(t, r.inbox())
	r.awaitNothingRunning()
}
