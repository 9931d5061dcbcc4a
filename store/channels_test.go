package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
)

func TestAChannelsInboxKeepsOrderAndKnowsARepeatUntilItForgets(t *testing.T) {
	conform(t, func(f *fixture) {
		c := f.Channel("one")
		drain := func(lane string) (all []string) {
			for {
				var text string
				id := must(c.Next(f.ctx, lane, &text))
				if id == "" {
					return all
				}
				all = append(all, text)
				require.NoError(f, c.Done(f.ctx, lane, id))
			}
		}
		for _, m := range [][3]string{{"a", "9", "first"}, {"b", "5", "other"}, {"a", "1", "second"}, {"a", "9", "repeat"}} {
			require.NoError(f, c.Receive(f.ctx, m[0], m[1], m[2]))
		}
		assert.Empty(f, must(f.Channel("two").Lanes(f.ctx)))
		assert.Equal(f, []string{"first", "second"}, drain("a"))
		require.NoError(f, c.Forget(f.ctx, time.Now().Add(-time.Hour)))
		require.NoError(f, c.Receive(f.ctx, "a", "9", "repeat"))
		assert.Equal(f, []string{"b"}, must(c.Lanes(f.ctx)))

		require.NoError(f, c.Forget(f.ctx, time.Now().Add(time.Hour)))
		require.NoError(f, c.Receive(f.ctx, "a", "9", "forgotten"))
		assert.Equal(f, []string{"forgotten"}, drain("a"))
		assert.Equal(f, []string{"other"}, drain("b"))
	})
}

func TestAChannelsStateIsReplacedByVersionAndGoesWithItsConversation(t *testing.T) {
	conform(t, func(f *fixture) {
		c := f.Channel("one")
		assert.ErrorIs(f, c.Put(f.ctx, "view", 0, "chat", "early"), stretto.ErrNotFound)
		turn := f.send("chat", "hello")
		require.NoError(f, c.Put(f.ctx, "cursor", 0, "", "kept"))
		require.NoError(f, c.Put(f.ctx, "view", 0, "chat", "first"))
		require.NoError(f, c.Put(f.ctx, "view", 1, "chat", "second"))
		assert.ErrorIs(f, c.Put(f.ctx, "view", 1, "chat", "stale"), stretto.ErrConflict)
		var text string
		assert.EqualValues(f, 2, must(c.Get(f.ctx, "view", &text)))
		assert.Equal(f, "second", text)

		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: turn.Ref}))
		assert.Zero(f, must(c.Get(f.ctx, "view", &text)))
		again := f.send("chat", "hello")
		require.NoError(f, c.RequireLog(f.ctx, "chat", f.LogID(again.Key)))
		assert.ErrorIs(f, c.RequireLog(f.ctx, "chat", f.LogID(turn.Key)), stretto.ErrNotFound)
		assert.EqualValues(f, 1, must(c.Get(f.ctx, "cursor", &text)))
	})
}
