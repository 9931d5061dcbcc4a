package engine

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

// serveLine checks that no more turns work than may, and then plays the worker that admits them.
func (w *world) serveLine() {
	if w.quotas == nil {
		return
	}
	all, working := w.conversations(), 0
	for _, c := range all {
		if !c.isSubagent() && c.Step.Streaming {
			working++
		}
	}
	require.LessOrEqual(w, working, w.quotas[0].MaxRunningTurns)

	var waiting []*Place
	room := w.quotas[0].MaxRunningTurns
	for _, p := range every[Place](w.memory, KindPlace) {
		c := all[slices.IndexFunc(all, func(c *Conversation) bool { return c.Key == p.Conv })]
		require.Equal(w, p.Turn, c.Place.Turn)
		switch {
		case p.Stage < PlaceStarting:
			require.Equal(w, c.Active, p.Turn, "only a turn that is to run waits")
			waiting = append(waiting, p)
		case p.Turn != c.Active:
			require.True(w, w.ahead && p.Stage == PlaceStarting, "only a turn that ran ahead outlives its place")
		default:
			room--
		}
	}
	if room > 0 && len(waiting) > 0 && w.IntN(2) == 0 {
		p := pick(w, waiting...)
		p.Stage = PlaceStarting
		w.set(Key{Kind: KindPlace, Conv: p.Conv}, p)
		w.admitted++
	}
}

func TestTheRulesHoldWhileTurnsWaitInTheLine(t *testing.T) {
	admitted := 0
	for seed := range *seeds / 2 {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, key := newWorld(t, seed), Key{Kind: KindCatalog, Name: "q"}
			w.ahead, w.quotas = seed%2 == 0, []stretto.Quota{{MaxRunningTurns: 1}}
			if catalog := stored[Catalog](w.memory, key); seed%3 > 0 { // otherwise senders do not know of the quota
				catalog.Quotas = w.quotas
				w.set(key, catalog)
			}
			play(w, map[string]bool{})
			admitted += w.admitted
		})
	}
	assert.Positive(t, admitted)
}

func TestAnAccountIsOfExactlyItsKeysAndValues(t *testing.T) {
	account := func(scope stretto.Scope, per ...string) string {
		a, bound := Account(per, scope)
		require.True(t, bound)
		return a
	}
	assert.Equal(t, account(stretto.Scope{"a": "1", "b": "2"}, "a", "b"), account(stretto.Scope{"a": "1", "b": "2", "c": "3"}, "b", "a"))
	assert.NotEqual(t, account(stretto.Scope{"a": "1", "b": "2"}, "a", "b"), account(stretto.Scope{"a": "11:b1:2"}, "a"))
	_, bound := Account([]string{"a"}, stretto.Scope{"b": "1"})
	assert.False(t, bound)
}

func TestATurnThatIsHandedBackDoesNotStayInAPrivateQueuesLine(t *testing.T) {
	w, m := newWorld(t, 0), saying("hello")
	m.Queue = "q" + PrivateQueue + "gone"
	w.set(Key{Kind: KindCatalog, Name: m.Queue}, Catalog{Limits: w.limits, Quotas: []stretto.Quota{{MaxRunningTurns: 1}}})
	require.Zero(t, must(w, m).Opener, "it waits")

	require.True(t, must(w, HandBack{m.Ref}))
	assert.Empty(t, every[Place](w.memory, KindPlace))
	view, err := Read(w.env(), Look{Ref: m.Ref})
	require.NoError(t, err)
	assert.Equal(t, 1, view.Turn)
}
