package store_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/order"
	"github.com/stretto/stretto/internal/protocol"
)

// waitFor begins a conversation whose calls wait for these things.
func (f *fixture) waitFor(conversation, tenant string, waits ...protocol.Waiting) {
	m := f.message(conversation, "go")
	m.Scope, m.Sender = stretto.Scope{"tenant": tenant}, "user of "+tenant
	for i, ref := range f.calls(must(apply(f, m)).TurnRef, slices.Repeat([]order.Class{order.Read}, len(waits))...) {
		must(apply(f, engine.AwaitOutside{Checked: engine.Checked{CallRef: ref}, For: waits[i]}))
	}
}

// inbox reads every page, of two each.
func (f *fixture) inbox(c *client.Client, scope stretto.Scope) (calls []string) {
	for page := (client.Page{Limit: 2}); ; {
		list := must(c.Approvals(f.ctx, client.ApprovalFilter{Scope: scope}, page))
		for _, p := range list.Approvals {
			calls = append(calls, p.Conversation+" "+p.Call)
		}
		if page.Cursor = list.Next; list.Next == "" {
			return calls
		}
	}
}

const approval, result = protocol.WaitApproval, protocol.WaitResult

func TestTheInboxListsWhatWaitsForADecisionOldestFirst(t *testing.T) {
	conform(t, func(f *fixture) {
		f.seed(2000) // so that tenant large has too many conversations to walk
		c := f.client(nil)
		f.waitFor("a", "large", approval, result, approval)
		f.waitFor("b", "small", approval)
		f.waitFor("c", "large", approval)
		child := f.delegate("d", 1)
		must(apply(f, engine.AwaitOutside{Checked: engine.Checked{CallRef: f.calls(child, order.Write)[0]}, For: approval}))

		assert.Equal(f, []string{"a c1", "a c3", "b c1", "c c1", "d t1.c1"}, f.inbox(c, nil))
		assert.Equal(f, []string{"a c1", "a c3", "c c1"}, f.inbox(c, stretto.Scope{"tenant": "large"}))
		assert.Equal(f, []string{"b c1"}, f.inbox(c, stretto.Scope{"tenant": "small"}))
		assert.Empty(f, f.inbox(c, stretto.Scope{"tenant": "small", "user": "u2"}))
		assert.Zero(f, f.number(`SELECT COUNT(*) FROM stretto_conversations WHERE state = 'waiting' AND listed <> updated`), "none needs reading whole")

		first := must(c.Approvals(f.ctx, client.ApprovalFilter{}, client.Page{Limit: 1})).Approvals[0]
		assert.NotZero(f, first.Requested)
		assert.Equal(f, stretto.PendingCall{
			Conversation: "a", Scope: stretto.Scope{"tenant": "large"}, Sender: "user of large", Call: "c1", Tool: "tool", Arguments: []byte(`{}`), Requested: first.Requested,
		}, first)
		waiting := must(c.Conversations(f.ctx, client.Filter{State: stretto.ConversationWaiting}, client.Page{})).Conversations
		require.Len(f, waiting, 4)
		for _, listed := range waiting {
			assert.Equal(f, must(c.Conversation(f.ctx, listed.ID)), listed)
		}
		assert.Equal(f, first, waiting[3].Approvals[0])
		assert.Len(f, waiting[3].Results, 1)

		require.NoError(f, f.Do(f.ctx, engine.Decide{Ref: f.Ref("a"), Path: "c1"}))
		require.NoError(f, f.Do(f.ctx, engine.Cancel{Ref: f.Ref("b")}))
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref("d")}))
		assert.Equal(f, []string{"a c3", "c c1"}, f.inbox(c, nil))
		assert.Equal(f, 2, f.rows("approvals"))

		for _, cursor := range []string{"x", "1", "1.2.3.4", "1.2.x"} {
			_, err := c.Approvals(f.ctx, client.ApprovalFilter{}, client.Page{Cursor: cursor})
			assert.ErrorIs(f, err, stretto.ErrInvalid, cursor)
		}
	})
}

func TestTheInboxAllowsForWhatTheFirstReleaseWrote(t *testing.T) {
	conform(t, func(f *fixture) {
		c := f.client(nil)
		f.waitFor("asked", "a", approval, result, approval)
		f.waitFor("decided", "a", approval, approval)
		f.waitFor("deleted", "a", approval)
		f.waitFor("other", "b", approval)
		asked, decided := f.life("asked").Key, must(c.Approvals(f.ctx, client.ApprovalFilter{}, client.Page{})).Approvals[2]
		require.NoError(f, f.Do(f.ctx, engine.Decide{Ref: f.Ref("decided"), Path: "c1", Approve: true}))
		f.exec( // it moves updated alone, and neither adds a row nor removes one
			fmt.Sprintf(`DELETE FROM stretto_approvals WHERE conv = %d AND n = 1`, asked),
			fmt.Sprintf(`DELETE FROM stretto_contents WHERE conv = %d AND kind = 'asked' AND n = 1`, asked),
			fmt.Sprintf(`INSERT INTO stretto_approvals VALUES (%d, 1, %[1]d, %d)`, f.life("decided").Key, decided.Requested.UnixMilli()),
			`UPDATE stretto_conversations SET updated = updated + 1 WHERE id IN ('asked', 'decided')`,
			`DELETE FROM stretto_conversations WHERE id = 'deleted'`)
		want := []string{"asked c1", "asked c3", "decided c2", "other c1"}
		assert.Equal(f, want, f.inbox(c, nil))
		assert.Equal(f, want[3:], f.inbox(c, stretto.Scope{"tenant": "b"}))

		before := f.number(`SELECT updated FROM stretto_conversations WHERE id = 'asked'`)
		f.until("this release sets updated", func() bool {
			require.NoError(f, f.Do(f.ctx, engine.CancelTurn(f.send("asked", "more"))))
			return f.number(`SELECT updated FROM stretto_conversations WHERE id = 'asked'`) != before
		})
		assert.Equal(f, want, f.inbox(c, nil))
	})
}

// BenchmarkInbox reads the first page of approvals as more of them wait.
func BenchmarkInbox(b *testing.B) {
	onBoth(b, func(b *testing.B, kind string) {
		for _, n := range []int{2000, 100_000} {
			f := newFixture(b, kind)
			f.Store = f.open(nil)
			f.seed(n)
			f.exec(`UPDATE stretto_conversations SET state = 'waiting', listed = updated`,
				`INSERT INTO stretto_approvals SELECT conv, 1, conv, updated * 2 FROM stretto_conversations`) // after the real ones
			for i := range 101 {
				f.waitFor(fmt.Sprint("c", i), "large", approval)
			}
			f.waitFor("lone", "lone", approval)
			c := f.client(nil)
			for name, scope := range map[string]stretto.Scope{"all": nil, "large": {"tenant": "large"}, "lone": {"tenant": "lone"}} {
				b.Run(fmt.Sprint(n, "/", name), func(b *testing.B) {
					for b.Loop() {
						require.NotEmpty(b, must(c.Approvals(f.ctx, client.ApprovalFilter{Scope: scope}, client.Page{})).Approvals)
					}
				})
			}
		}
	})
}
