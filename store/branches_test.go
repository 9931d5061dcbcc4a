package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

func exchanges(n int) (messages []stretto.Message) {
	for i := range n {
		messages = append(messages,
			stretto.Message{Role: stretto.RoleUser, Parts: text(fmt.Sprint("question ", i))},
			stretto.Message{Role: stretto.RoleAssistant, Parts: []stretto.Part{{Type: stretto.PartCall, Call: "call_0", Tool: "look"}}},
			stretto.Message{Role: stretto.RoleTool, Parts: []stretto.Part{{Type: stretto.PartResult, Call: "call_0", Text: fmt.Sprint("found ", i)}}},
			stretto.Message{Role: stretto.RoleAssistant, Parts: text(fmt.Sprint("answer ", i))})
	}
	return messages
}

func TestALongImportForksRewindsAndPagesBackward(t *testing.T) {
	conform(t, func(f *fixture) {
		c := f.client(nil)
		assert.Equal(f, 300, must(c.Import(f.ctx, "a", client.Import{Messages: exchanges(300)})).Turns)
		assert.Equal(f, 200, must(c.Fork(f.ctx, "a", "b", 200)).Turns)
		require.NoError(f, c.Delete(f.ctx, "a"))
		require.NoError(f, c.Rewind(f.ctx, "b", client.Rewind{Turn: 70}))
		assert.Equal(f, "found 69", must(c.Call(f.ctx, "b", "c70")).Result)

		var backward []stretto.Message
		for page := (client.Page{Backward: true}); len(backward) == 0 || page.Cursor != ""; {
			got := must(c.Transcript(f.ctx, "b", page))
			backward, page.Cursor = append(got.Messages, backward...), got.Next
		}
		assert.Equal(f, f.transcript(f.life("b")), backward)
		assert.Equal(f, "answer 69", backward[279].Text())
		assert.Equal(f, 280, f.rows("messages"))
	})
}

func TestARewindWaitsForWorkersOfTheFirstRelease(t *testing.T) {
	conform(t, func(f *fixture) {
		must(f.client(nil).Import(f.ctx, "a", client.Import{Messages: exchanges(2)}))
		old := sqlstore.Lease{Worker: "old", Queue: "q", Version: protocol.Version1}
		must(f.Renew(f.ctx, old))
		rewind := engine.Rewind{TurnRef: protocol.TurnRef{Ref: f.Ref("a"), Turn: 1}}
		require.ErrorIs(f, f.Do(f.ctx, rewind), stretto.ErrConflict)
		must(f.EndLease(f.ctx, old))
		require.NoError(f, f.Do(f.ctx, rewind))
	})
}

func TestASearchFindsIdsAndEncodedTitlesOnEveryPage(t *testing.T) {
	conform(t, func(f *fixture) {
		f.seed(2000)
		c := f.client(&counting{})
		for id, title := range map[string]string{"s3": "Überweisung 100% fertig", "s1999": "eine ÜBERWEISUNG", "s500": `a\b`} {
			require.NoError(f, c.SetTitle(f.ctx, id, title))
		}
		for query, want := range map[string][]string{
			"überweisung": {"s1999", "s3"}, "%": {"s3"}, `\`: {"s500"}, "s_": nil, "S2000": {"s2000"}, "s1234": {"s1234"},
		} {
			var got []string
			for page := (client.Page{Limit: 1}); ; {
				list := must(c.Conversations(f.ctx, client.Filter{Query: query, ByUpdate: true}, page))
				for _, found := range list.Conversations {
					got = append(got, found.ID)
				}
				if page.Cursor = list.Next; list.Next == "" {
					break
				}
			}
			assert.ElementsMatch(f, want, got, query)
		}
		assert.Equal(f, `a\b`, must(c.Conversations(f.ctx, client.Filter{Query: "s500"}, client.Page{})).Conversations[0].Title)
	})
}
