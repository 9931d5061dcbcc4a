package store_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

func (f *fixture) sendIn(conversation string, scope stretto.Scope) engine.Receipt {
	m := f.message(conversation, "go")
	m.Scope = scope
	return must(apply(f, m))
}

func priced(id string, tokens int64) engine.Spent {
	return engine.Spent{ID: id, Agent: "a", Model: "m", Usage: stretto.Usage{Output: tokens, Cost: float64(tokens) / 10}}
}

func (f *fixture) spend(turn protocol.TurnRef, id string, tokens int64) {
	require.NoError(f, f.Do(f.ctx, engine.Spend{TurnRef: turn, Spent: priced(id, tokens)}))
}

// hasSpent checks that the conversation's account has spent exactly so much, in tokens and in cost.
func (f *fixture) hasSpent(ref protocol.Ref, tokens int64, window time.Duration, per ...string) {
	f.Helper()
	over := func(q stretto.Quota) bool {
		q.Per, q.Window = per, window
		return must(read(f, engine.OverQuota{Ref: ref, Quotas: []stretto.Quota{q}}))
	}
	assert.Equal(f, []bool{true, false, true, false}, []bool{
		over(stretto.Quota{MaxTokens: tokens}), over(stretto.Quota{MaxTokens: tokens + 1}),
		over(stretto.Quota{MaxCost: float64(tokens) / 10}), over(stretto.Quota{MaxCost: float64(tokens)/10 + 1e-6}),
	}, "%d tokens per %v in %v", tokens, per, window)
}

func TestUsageIsGroupedAndOutlivesDeletion(t *testing.T) {
	conform(t, func(f *fixture) {
		ann, bob := stretto.Scope{"tenant": "a", "user": "ann"}, stretto.Scope{"tenant": "a", "user": "bob"}
		for i, scope := range []stretto.Scope{ann, bob, {"tenant": "b"}, nil} {
			f.spend(f.sendIn(fmt.Sprint("c", i), scope).TurnRef, "x", 1<<i)
		}
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref("c1")}))
		f.spend(f.sendIn("c1", stretto.Scope{"tenant": "b"}).TurnRef, "x", 16) // another's, under the same id

		agents := f.client(nil)
		usage := func(filter client.UsageFilter) client.UsageReport { return must(agents.Usage(f.ctx, filter)) }
		group := func(scope stretto.Scope, tokens int64) client.UsageGroup {
			return client.UsageGroup{Scope: scope, Total: priced("", tokens).Usage}
		}
		assert.Equal(f, client.UsageReport{
			Total: priced("", 29).Usage, Models: []client.ModelUsage{{Agent: "a", Model: "m", Attempts: 4, Usage: priced("", 29).Usage}},
		}, usage(client.UsageFilter{}))
		all := usage(client.UsageFilter{GroupBy: []string{"tenant"}, IncludeDeleted: true})
		assert.Equal(f, []client.ModelUsage{{Agent: "a", Model: "m", Attempts: 5, Usage: priced("", 31).Usage}}, all.Models)
		assert.Equal(f, []client.UsageGroup{group(stretto.Scope{}, 8), group(stretto.Scope{"tenant": "a"}, 3), group(stretto.Scope{"tenant": "b"}, 20)}, all.Groups)
		filter := client.UsageFilter{Scope: stretto.Scope{"tenant": "a"}, GroupBy: []string{"user", "tenant"}, IncludeDeleted: true, Since: time.Now().Add(-time.Hour)}
		assert.Equal(f, []client.UsageGroup{group(ann, 1), group(bob, 2)}, usage(filter).Groups)
		filter.Since = time.Now().Add(time.Hour)
		assert.Equal(f, []client.UsageGroup{}, usage(filter).Groups)
		assert.EqualValues(f, 16, usage(client.UsageFilter{Conversation: "c1", IncludeDeleted: true}).Total.Output)
		for _, keys := range [][]string{{""}, {"a", "a"}, {"\x00"}} {
			_, err := agents.Usage(f.ctx, client.UsageFilter{GroupBy: keys})
			assert.ErrorIs(f, err, stretto.ErrInvalid)
		}
	})
}

func TestAMeterTakesInThePastAndItsWindowSlides(t *testing.T) {
	conform(t, func(f *fixture) {
		ann := f.sendIn("ann", stretto.Scope{"tenant": "å'", "üser": "ann"}).TurnRef
		bob := f.sendIn("bob", stretto.Scope{"tenant": "å'", "üser": "bob"}).TurnRef
		f.spend(ann, "old", 1)
		f.exec(fmt.Sprint(`UPDATE stretto_usage SET at = at - `, (2 * time.Hour).Milliseconds()))
		f.spend(ann, "new", 2)
		f.spend(bob, "new", 4)
		f.spend(f.sendIn("other", stretto.Scope{"tenant": "b"}).TurnRef, "new", 8)
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: bob.Ref}))
		meters := [][]string{nil, {"tenant"}, {"üser", "tenant"}, {"tenant", "üser"}, {}}
		together(len(meters), func(i int) { assert.NoError(f, f.Meter(f.ctx, meters[i])) })
		f.hasSpent(ann.Ref, 7, 0, "tenant")

		f.spend(ann, "later", 16)
		f.spend(ann, "later", 16) // a repeat
		f.hasSpent(ann.Ref, 31, 0)
		f.hasSpent(ann.Ref, 23, 3*time.Hour, "tenant")
		f.hasSpent(ann.Ref, 22, time.Hour, "tenant")
		f.hasSpent(ann.Ref, 18, time.Hour, "tenant", "üser")

		f.exec(`UPDATE stretto_readings SET at = at - 100000 WHERE at < 10000000000`)
		assert.False(f, must(read(f, engine.OverQuota{Ref: ann.Ref, Quotas: []stretto.Quota{{MaxTokens: 1, Window: time.Hour}}})))
		f.spend(ann, "next day", 32)
		f.hasSpent(ann.Ref, 32, time.Hour, "tenant")
	})
}

func TestAMeterLosesNothingToSpendersInTwoProcesses(t *testing.T) {
	conform(t, func(f *fixture) {
		require.NoError(f, f.Meter(f.ctx, []string{"tenant"}))
		require.NoError(f, f.Meter(f.ctx, nil))
		other := *f
		other.Store = f.open(nil)
		together(16, func(i int) {
			g := []*fixture{f, &other}[i%2]
			turn := g.sendIn(fmt.Sprint("c", i), stretto.Scope{"tenant": "a"}).TurnRef
			for n := range 4 {
				g.spend(turn, fmt.Sprint(n), 1)
			}
		})
		f.hasSpent(f.Ref("c0"), 64, time.Hour, "tenant")
	})
}

func TestARequestIsChargedThoughItsAttemptIsSupersededOrItsConversationDeleted(t *testing.T) {
	conform(t, func(f *fixture) {
		scope := stretto.Scope{"tenant": "a"}
		require.NoError(f, f.Meter(f.ctx, []string{"tenant"}))
		turn := f.sendIn("c", scope).TurnRef
		finish := func(at protocol.Attempt, tokens int64) error {
			end := engine.FinishStep{Append: engine.Append{Attempt: at, N: 1}, Stop: stretto.StopEnd, Spent: priced(fmt.Sprint(at.Attempt), tokens)}
			end.Spent.Scope = scope
			_, err := apply(f, end)
			return err
		}
		first, _ := f.begin(turn, 1, 1)
		second, _ := f.begin(turn, 1, 2)
		require.ErrorIs(f, finish(first, 1), engine.ErrSuperseded)
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: turn.Ref}))
		for range 2 {
			require.ErrorIs(f, finish(first, 1), stretto.ErrNotFound)
			require.ErrorIs(f, finish(second, 2), stretto.ErrNotFound)
		}
		f.hasSpent(f.sendIn("next", scope).Ref, 3, time.Hour, "tenant")
		assert.Equal(f, priced("", 3).Usage, must(f.client(nil).Usage(f.ctx, client.UsageFilter{Scope: scope, IncludeDeleted: true})).Total)
	})
}

// BenchmarkQuota compares a quota check's best time at 1,000,000 requests with that at
// 1,000. They are one tenant's, one a second, and all within the window.
func BenchmarkQuota(b *testing.B) {
	onBoth(b, func(b *testing.B, kind string) {
		var (
			sizes  = [2]int{1000, 1_000_000}
			stores [2]*fixture
			best   = [2]time.Duration{math.MaxInt64, math.MaxInt64}
		)
		if testing.Short() {
			sizes[1] = 10_000
		}
		for i, n := range sizes {
			f := newFixture(b, kind)
			f.Store, stores[i] = f.open(nil), f
			f.spend(f.sendIn("c", stretto.Scope{"tenant": "a"}).TurnRef, "x", 1)
			f.exec(fmt.Sprintf(`WITH RECURSIVE counted (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM counted WHERE i < %d)
				INSERT INTO stretto_usage SELECT conv, 'r' || i, root, at - i * 1000, agent, model, failed, input, output, cache_read, cache_write, reasoning, cost
				FROM counted CROSS JOIN (SELECT * FROM stretto_usage LIMIT 1) AS real`, n-1))
			began := time.Now()
			require.NoError(b, f.Meter(f.ctx, []string{"tenant"}))
			b.ReportMetric(time.Since(began).Seconds(), "first-start-s")
			f.hasSpent(f.Ref("c"), int64(n), 30*day, "tenant")
		}
		for i := range 2 * 200 {
			f, began := stores[i%2], time.Now()
			must(read(f, engine.OverQuota{Ref: f.Ref("c"), Quotas: []stretto.Quota{{Per: []string{"tenant"}, MaxTokens: 1e9, Window: 30 * day}}}))
			best[i%2] = min(best[i%2], time.Since(began))
		}
		b.ReportMetric(float64(best[1])/float64(best[0]), "check-x")
		b.ReportMetric(best[1].Seconds()*1000, "check-ms")
	})
}
