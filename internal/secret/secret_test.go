package secret

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

func TestWhatACallIsCheckedForDoesNotGrowWithAllThatWasEverUsed(t *testing.T) {
	agents := []stretto.Agent{{Name: "a"}}
	k := NewKeeper(agents, []string{"workers-own"})
	before := k.For("a", nil).Values()
	assert.Contains(t, before, "workers-own")
	assert.NotContains(t, NewKeeper(agents, nil).For("a", nil).Values(), "workers-own")
	for i := range 10_000 {
		own := New(fmt.Sprint("closed-client-", i))
		Use(With(t.Context(), k.For("a", nil)), own)
		own.Release()
		k.For("a", stretto.Scope{"user": fmt.Sprint(i)}).Learn("another-users")
	}
	assert.Equal(t, before, k.For("a", nil).Values())
	assert.LessOrEqual(t, len(k.recent)+len(k.older), 2*maxMemories)

	for i := range 1000 {
		k.For("a", nil).Learn(fmt.Sprint("rotated-token-", i))
	}
	assert.Len(t, k.For("a", nil).Values(), len(before)+maxLearnt)
	assert.Equal(t, redacted, k.All().Scrub("rotated-token-999"))
}

func TestTheProcessHoldsACredentialUntilItIsReleased(t *testing.T) {
	release := Register("Bearer stores-password")
	assert.Equal(t, redacted, New().Scrub("stores-password"))
	release()
	assert.Equal(t, "stores-password", Scrub("stores-password"))
}

func FuzzRestore(f *testing.F) {
	const first, second = "sk-first-0123", "BEGIN\nsecond\nEND"
	f.Add("A="+first+"\nPORT=1\n", "PORT=2\nA="+Mark, "PORT=1")
	f.Add(second+" "+Mark+" \r\nB=[redacted]\nB="+first, Mark+" "+Mark+"\nB=[redacted]", "B="+Mark)
	f.Add("[redacted]"+first+"[credential]", Mark, "]")
	f.Fuzz(func(t *testing.T, original, written, from string) {
		vs := Values{second, first}
		seen := vs.Blank(original)
		require.NotContains(t, seen, first)
		require.Equal(t, seen, vs.Blank(seen))
		if same, err := vs.Restore(original, seen); err == nil {
			require.Equal(t, original, same, "what is written back unchanged changes nothing")
		}
		if restored, err := vs.Restore(original, written); err == nil {
			require.LessOrEqual(t, strings.Count(restored, first), strings.Count(original, first)+strings.Count(written, first), "no credential is copied")
		}
		if same, err := vs.Replace(original, from, from); from != "" && err == nil {
			require.Equal(t, original, same)
		}
	})
}
