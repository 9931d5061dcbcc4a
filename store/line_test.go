package store_test

import (
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/admit"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/lease"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/sqlstore"
)

var tenantA, tenantB = stretto.Scope{"tenant": "a"}, stretto.Scope{"tenant": "b"}

// admitter runs one in another process, which takes the line to be its own. It reports the conversations that it opens.
func (f *fixture) admitter(opened chan<- string, quotas ...stretto.Quota) {
	keeper := &lease.Keeper{Own: sqlstore.Lease{Worker: "w", Queue: "q"}}
	keeper.Saw(nil)
	store := f.open(nil).Relaying(func(entries []protocol.OutboxEntry) {
		for _, e := range entries {
			opened <- e.Input.Conversation
		}
	})
	f.Cleanup(routine.Start(f.ctx, (&admit.Admitter{Store: store, Lease: keeper, Queue: "q", Quotas: quotas, Logger: slog.Default()}).Run))
}

func (f *fixture) next(opened <-chan string) (id string) {
	select {
	case id = <-opened:
	case <-f.ctx.Done():
		f.Fatal("nothing was admitted")
	}
	return id
}

func (f *fixture) firstTurn(id string) protocol.TurnRef {
	return protocol.TurnRef{Ref: f.life(id), Turn: 1}
}

func TestABurstWaitsInTheStoreAndAnotherScopeGoesAheadOfIt(t *testing.T) {
	conform(t, func(f *fixture) {
		for i := range engine.MinWindow + 4 {
			r := f.sendIn(fmt.Sprint("a", i), tenantA)
			assert.Equal(f, i < engine.MinWindow, r.Opener.Workflow != "")
			assert.Equal(f, i < engine.MinWindow, must(read(f, engine.Look{Ref: r.Ref})).Turn == 1)
		}
		assert.Zero(f, f.sendIn("b", tenantB).Opener)
		assert.Zero(f, f.sendIn("b", tenantB).Opener, "nor for a message behind it")
		assert.Len(f, must(f.Unsettled(f.ctx, sqlstore.UnsettledFilter{Queue: "q", Limit: 100, Admitted: later()})), engine.MinWindow, "the sweep leaves them")
		held := func(i int) string { return fmt.Sprint("a", engine.MinWindow+i) }
		require.NoError(f, f.Do(f.ctx, engine.CancelTurn(f.firstTurn(held(0)))))
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref(held(1))}))

		opened := make(chan string, 100)
		f.admitter(opened)
		for i, want := range []string{held(2), "b", held(3)} {
			f.begin(f.firstTurn(fmt.Sprint("a", i)), 1, 1)
			assert.Equal(f, want, f.next(opened))
			assert.Equal(f, 1, must(read(f, engine.Look{Ref: f.Ref(want)})).Turn)
		}
	})
}

func TestNothingWaitsInAStoreWithoutScopesOrBesideTheFirstRelease(t *testing.T) {
	conform(t, func(f *fixture) {
		for i := range 2 * engine.MinWindow {
			assert.NotZero(f, f.sendIn(fmt.Sprint("none", i), nil).Opener)
		}
		must(f.Renew(f.ctx, sqlstore.Lease{Worker: "old", Queue: "q", Version: protocol.Version1}))
		for i := range 2 * engine.MinWindow {
			assert.NotZero(f, f.sendIn(fmt.Sprint("a", i), tenantA).Opener)
		}
		assert.Zero(f, f.number(`SELECT COUNT(*) FROM stretto_line`))
	})
}

func (f *fixture) capTurns(n int) stretto.Quota {
	quota := stretto.Quota{Per: []string{"tenant"}, MaxRunningTurns: n}
	must(f.Join(f.ctx, sqlstore.Lease{Worker: "w", Queue: "q", Version: protocol.LatestVersion}, engine.Catalog{Limits: stretto.DefaultLimits(), Quotas: []stretto.Quota{quota}}))
	return quota
}

func TestACapHoldsWhileTwoWorkersAdmit(t *testing.T) {
	conform(t, func(f *fixture) {
		const turns = 24
		quota, opened := f.capTurns(3), make(chan string, turns)
		f.admitter(opened, quota)
		f.admitter(opened, quota)
		together(turns, func(i int) { assert.Zero(f, f.sendIn(fmt.Sprint("a", i), tenantA).Opener) })
		var (
			running atomic.Int32
			wg      sync.WaitGroup
		)
		for range turns {
			turn := f.firstTurn(f.next(opened))
			assert.LessOrEqual(f, running.Add(1), int32(3))
			wg.Go(func() {
				f.begin(turn, 1, 1)
				running.Add(-1)
				in := protocol.Attempt{TurnRef: turn, Step: 1, Attempt: 1}
				must(apply(f, engine.FinishStep{Append: engine.Append{Attempt: in, N: 1}, Stop: stretto.StopEnd, Ending: engine.Ending{Status: stretto.StatusCompleted}}))
			})
		}
		wg.Wait()
		assert.Zero(f, f.number(`SELECT COUNT(*) FROM stretto_line`))
	})
}

func TestAPlaceThatNoCommandGivesUpIsTidiedAway(t *testing.T) {
	conform(t, func(f *fixture) {
		quota, opened := f.capTurns(1), make(chan string, 1)
		f.sendIn("ended", tenantA)
		f.exec(`UPDATE stretto_conversations SET state = 'settled'`, // as the first release would end it
			fmt.Sprint(`UPDATE stretto_line SET stage = 3, since = since - `, time.Minute.Milliseconds()))
		f.sendIn("next", tenantA)
		f.admitter(opened, quota)
		assert.Equal(f, "next", f.next(opened))
	})
}

func TestAFreeSubagentSlotGoesToTheScopeThatHoldsFewest(t *testing.T) {
	conform(t, func(f *fixture) {
		limits := stretto.SubagentLimits{MaxConcurrent: 2, MaxActivePerConversation: 100, MaxDepth: 1, RunTimeout: time.Hour}
		admitted := func(id string) bool { return must(apply(f, engine.Admit(f.firstTurn(id)))) }
		delegate := func(id string, scope stretto.Scope, n int) {
			classes := make([]order.Class, n)
			for i := range classes {
				classes[i] = order.Subagent
			}
			for i, call := range f.calls(f.sendIn(id, scope).TurnRef, classes...) {
				must(apply(f, engine.Delegate{Checked: engine.Checked{CallRef: call}, Agent: "a", Text: "go", Limits: limits}))
				assert.Equal(f, id == "a" && i < 2, admitted(protocol.Child(id, i+1)))
			}
		}
		delegate("a", tenantA, 70) // more than the head of the line
		delegate("b", tenantB, 2)
		f.answer(f.firstTurn("a/t1"), 1, "ok")
		assert.Equal(f, []bool{true, false}, []bool{admitted("b/t1"), admitted("a/t3")})
		f.answer(f.firstTurn("a/t2"), 1, "ok")
		assert.Equal(f, []bool{false, true}, []bool{admitted("b/t2"), admitted("a/t3")})
	})
}
