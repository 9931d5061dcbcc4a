package e2e

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

var (
	perTenant  = []string{"tenant"}
	centAToken = map[string]stretto.Price{"test/scripted": {Output: 1e4}}
	tenTokens  = st.Usage(stretto.Usage{Output: 10})
)

// sendForTenant sends to the conversation whose id is the rig's with a suffix.
func (r *rig) sendForTenant(tenant, suffix, text string) *client.Turn {
	r.Helper()
	turn, err := r.client.Send(r.ctx, r.id+suffix, client.Message{Text: text, Scope: stretto.Scope{"tenant": tenant}})
	require.NoError(r, err)
	return turn
}

func (r *rig) allComplete(turns ...*client.Turn) {
	r.Helper()
	for _, turn := range turns {
		_, err := turn.Wait(r.ctx)
		require.NoError(r, err)
	}
}

func (r *rig) ledgerOf(tenant string) stretto.Usage {
	report, err := r.client.Usage(r.ctx, client.UsageFilter{Scope: stretto.Scope{"tenant": tenant}, IncludeDeleted: true})
	require.NoError(r, err)
	return report.Total
}

// aheadAndNot runs a test with run_ahead off and on. Start starts a worker.
func aheadAndNot(t *testing.T, test func(r *rig, start func(worker.Options) (stop func()))) {
	t.Parallel()
	for _, ahead := range []bool{false, true} {
		t.Run(fmt.Sprint("ahead=", ahead), func(t *testing.T) {
			r := newRig(t)
			test(r, func(opts worker.Options) func() {
				opts.Limits.RunAhead = &ahead
				return r.startWith(opts, sdkworker.Options{}, nil)
			})
		})
	}
}

func TestASpentQuotaEndsTurnsCleanlyAndDeletingRefundsNothing(t *testing.T) {
	aheadAndNot(t, func(r *rig, start func(worker.Options) func()) {
		look, _ := counter("look", read)
		agent, server := r.agent(func(q st.Request) st.Reply {
			if q.LastUserText() == "short" {
				return st.Reply{tenTokens, st.Text("ok")}
			}
			return st.Reply{tenTokens, st.Call("look", args{fmt.Sprint(len(q.Messages))})}
		}, look)
		for range 2 {
			start(worker.Options{Agents: []stretto.Agent{agent}, Prices: centAToken, Quotas: []stretto.Quota{{Per: perTenant, MaxCost: 0.3, Window: time.Hour}}})
		}
		answer := r.ends(r.sendForTenant("a", "", "go on"), stretto.StatusLimitReached)
		assert.Equal(r, stretto.CodeQuota, answer.Code)
		assert.Equal(r, "the quota per tenant has reached max_cost (0.3) within 1h", answer.Error)
		assert.Equal(r, stretto.Usage{Output: 30, Cost: 0.3}, answer.Usage)
		r.awaitSettled()

		require.NoError(r, r.client.Delete(r.ctx, r.id))
		assert.Equal(r, stretto.CodeQuota, r.ends(r.sendForTenant("a", "-again", "short"), stretto.StatusLimitReached).Code)
		assert.Len(r, server.Requests(), 3)
		assert.Equal(r, answer.Usage, r.ledgerOf("a"))
		r.allComplete(r.sendForTenant("b", "-other", "short"))
	})
}

func TestAStreamIsChargedThoughItsConversationIsDeletedUnderIt(t *testing.T) {
	r := newRig(t)
	agent, _ := r.agent(always(st.Usage(stretto.Usage{Input: 50}), st.Text("nearly all"), st.Wait(nil)))
	r.start(agent)
	r.sendForTenant("a", "", "go")
	r.await(stretto.EventText)
	require.NoError(t, r.client.Delete(r.ctx, r.id))
	r.eventually("the ledger has it", func() bool { return r.ledgerOf("a").Input == 50 })
}

func TestSubagentsSpendTheirScopesQuotaAndNoReflectionFollows(t *testing.T) {
	r := newRig(t)
	agent, server := r.parent(always(tenTokens, runAgent("b", "x", false)))
	agent.Reflect = true
	r.startWith(worker.Options{
		Agents: []stretto.Agent{agent, r.subagent("b", always(tenTokens, st.Text("ok")))}, Quotas: []stretto.Quota{{Per: perTenant, MaxTokens: 20}},
		Limits: stretto.Limits{IdleTimeout: time.Second},
	}, sdkworker.Options{}, nil)
	assert.Equal(t, stretto.CodeQuota, r.ends(r.sendForTenant("a", "", "go"), stretto.StatusLimitReached).Code)
	r.awaitStatus("", enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED)
	reflection := protocol.ReflectionWorkflow(r.id, len(r.log().Messages))
	require.NoError(t, r.temporal.GetWorkflow(r.ctx, reflection, "").Get(r.ctx, nil))
	assert.Len(t, server.Requests(), 1)
}

func TestATeamsOwnQuotaEndsATurnAndOneThatBreaksSpendsNothing(t *testing.T) {
	aheadAndNot(t, func(r *rig, start func(worker.Options) func()) {
		agent, server := r.agent(echo)
		agent.Limits.MaxAttempts = 2
		start(worker.Options{Agents: []stretto.Agent{agent}, CheckQuota: func(_ context.Context, scope stretto.Scope) error {
			return map[string]error{"broke": fmt.Errorf("%w: top up", stretto.ErrQuota), "unknown": errors.New("billing is down")}[scope["tenant"]]
		}})
		answer := r.ends(r.sendForTenant("broke", "", "go"), stretto.StatusLimitReached)
		assert.Equal(r, []any{stretto.CodeQuota, "the quota is spent: top up"}, []any{answer.Code, answer.Error})
		r.awaitSettled()
		assert.Equal(r, stretto.CodeInternal, r.ends(r.sendForTenant("unknown", "-2", "go"), stretto.StatusFailed).Code)
		assert.Empty(r, server.Requests())
		r.allComplete(r.sendForTenant("paid", "-3", "go"))
	})
}

func TestMaxRunningTurnsHoldsAcrossWorkersAndOutlastsThem(t *testing.T) {
	aheadAndNot(t, func(r *rig, start func(worker.Options) func()) {
		var (
			now     atomic.Int32
			release = newBarrier()
			turns   []*client.Turn
		)
		agent, _ := r.agent(func(q st.Request) st.Reply {
			if q.LastUserText() != "hold" {
				return say("ok")
			}
			return st.Reply{st.Do(func(ctx context.Context) {
				defer now.Add(-1)
				assert.LessOrEqual(r, now.Add(1), int32(2))
				_ = release.wait(ctx)
			}), st.Text("ok")}
		})
		opts := worker.Options{Agents: []stretto.Agent{agent}, Quotas: []stretto.Quota{{Per: perTenant, MaxRunningTurns: 2}}}
		for i := range 4 { // before the quota is known
			turns = append(turns, r.sendForTenant("a", fmt.Sprint("-", i), "hold"))
		}
		stops := []func(){start(opts), start(opts)}
		r.eventually("two run", func() bool { return now.Load() == 2 })
		turns = append(turns, r.sendForTenant("a", "", "hold"), r.sendForTenant("a", "", "hold"), r.sendForTenant("a", "-0", "hold"))
		r.allComplete(r.sendForTenant("b", "-other", "now"))
		assert.Nil(r, r.describe(""), "a turn that waits has no workflow")

		for _, stop := range stops {
			stop()
		}
		r.eventually("their streams have gone", func() bool { return now.Load() == 0 })
		start(opts)
		release.open()
		r.allComplete(turns...)
		r.awaitSettled()
	})
}

func TestATurnThatWaitsForApprovalGivesUpItsPlaceAndQueuesForAnother(t *testing.T) {
	aheadAndNot(t, func(r *rig, start func(worker.Options) func()) {
		holding, release := newBarrier(), newBarrier()
		refund, _ := counter("refund", stretto.ToolOptions{Approval: stretto.Always})
		agent, _ := r.agent(func(q st.Request) st.Reply {
			switch {
			case len(q.Results()) > 0:
				assert.True(r, release.isOpen(), "it went on beside the other")
				return say("refunded")
			case q.LastUserText() == "refund":
				return st.Reply{st.Call("refund", args{})}
			}
			return st.Reply{open(holding), st.Wait(release.ch), st.Text("ok")}
		}, refund)
		start(worker.Options{Agents: []stretto.Agent{agent}, Quotas: []stretto.Quota{{Per: perTenant, MaxRunningTurns: 1}}})
		first := r.sendForTenant("a", "", "refund")
		r.await(stretto.EventApprovalRequested)
		second := r.sendForTenant("a", "-2", "hold")
		r.reach(holding)
		require.NoError(r, r.client.Decide(r.ctx, r.id, "c1", client.Decision{Approve: true}))
		r.eventually("it is back in the line", func() bool {
			waiting, err := sqlstore.Of(r.store).AnyWaiting(r.ctx, r.id)
			return err == nil && waiting
		})
		release.open()
		r.allComplete(second)
		assert.Equal(r, "refunded", r.settle(first))
	})
}

func TestWithNoSettingATenantIsNotKeptBehindAnothersBurst(t *testing.T) {
	r := newRig(t)
	var burst []*client.Turn
	for i := range 4 * engine.MinWindow {
		burst = append(burst, r.sendForTenant("a", fmt.Sprint("-", i), "burst"))
	}
	late := r.sendForTenant("b", "", "late")
	assert.Nil(t, r.describe(fmt.Sprint("-", engine.MinWindow)), "Temporal has heard only of the first few")

	var running atomic.Int32
	all := newBarrier()
	agent, _ := r.agent(func(q st.Request) st.Reply {
		if q.LastUserText() == "late" {
			assert.Less(t, int(running.Load()), len(burst)-engine.MinWindow)
			return say("ok")
		}
		if int(running.Add(1)) == len(burst) { // fairness is no cap on what runs at once
			all.open()
		}
		return st.Reply{st.Wait(all.ch), st.Text("ok")}
	})
	r.start(agent)
	r.allComplete(append(burst, late)...)
}
