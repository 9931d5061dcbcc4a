package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

func TestADesertedQueuesConversationsComeBackWithoutItsSlotsOrPlaces(t *testing.T) {
	conform(t, func(f *fixture) {
		const private = "q" + engine.PrivateQueue + "x"
		guest := sqlstore.Lease{Worker: "guest", Queue: private, Timeout: time.Second, Version: protocol.LatestVersion}
		quota := stretto.Quota{Per: []string{"tenant"}, MaxRunningTurns: 1}
		must(f.Join(f.ctx, guest, engine.Catalog{Limits: stretto.DefaultLimits(), Quotas: []stretto.Quota{quota}}))
		start := func(id string, scope stretto.Scope) protocol.TurnRef {
			return must(apply(f, engine.Accept{Ref: f.Ref(id), Queue: private, Scope: scope, Parts: text("go")})).TurnRef
		}
		limits := stretto.DefaultLimits().Subagents
		limits.MaxConcurrent = 1
		var subagents []protocol.TurnRef
		for _, ref := range f.calls(start("parent", nil), order.Subagent, order.Subagent) {
			call := must(apply(f, engine.Delegate{Checked: engine.Checked{CallRef: ref}, Agent: "b", Text: "task", Background: true, Limits: limits}))
			subagents = append(subagents, protocol.TurnRef{Ref: f.Ref(call.Status.Subagent), Turn: 1})
		}
		require.True(f, must(apply(f, engine.Admit(subagents[0]))))
		require.False(f, must(apply(f, engine.Admit(subagents[1]))))
		held := start("held", tenantA)
		require.Zero(f, must(read(f, engine.Look{Ref: held.Ref})).Turn)

		assert.Equal(f, []string{private}, must(f.PrivateQueues(f.ctx, "q")))
		assert.Empty(f, must(f.PrivateQueues(f.ctx, "other")))
		assert.False(f, must(apply(f, engine.HandBack{Ref: f.Ref("parent")})), "while its command lives")
		assert.Len(f, must(f.OnQueue(f.ctx, private)), 4)

		require.True(f, must(f.EndLease(f.ctx, guest)))
		assert.True(f, must(apply(f, engine.HandBack{Ref: f.Ref("parent")})))
		assert.Equal(f, "q", must(apply(f, f.message("held", "more"))).Opener.Queue, "a message hands it back too")
		assert.Empty(f, must(f.OnQueue(f.ctx, private)))
		assert.Equal(f, 1, must(read(f, engine.Look{Ref: held.Ref})).Turn)
		assert.True(f, must(apply(f, engine.Admit(subagents[1]))), "its sibling's slot was the other queue's")
	})
}
