package lease

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
)

func TestALeaseLapsesOnlyAfterStandingStillWhileTheStoreWasReachable(t *testing.T) {
	still := []sqlstore.Lease{{Worker: "w", Beats: 7, Timeout: 3 * time.Second}}
	var w watch
	for range 3 {
		assert.Empty(t, w.observe(still, true, time.Second))
	}
	assert.Empty(t, w.observe(nil, false, time.Hour), "an outage")
	for range 3 {
		assert.Empty(t, w.observe(still, true, time.Second), "the count starts again")
	}
	assert.Equal(t, still, w.observe(still, true, time.Second))

	still[0].Beats++
	assert.Empty(t, w.observe(still, true, time.Second), "it has beaten")
}

func TestTheFirstOfThoseLeftSeesOffAWorkerThatHasGone(t *testing.T) {
	all := []sqlstore.Lease{{Worker: "a"}, {Worker: "b"}, {Worker: "c"}}
	assert.Equal(t, all[:1], seenOff("b", all, all[1:]))
	assert.Empty(t, seenOff("c", all, all[1:]))
	assert.Empty(t, seenOff("a", all, all))
	assert.Empty(t, seenOff("a", all, nil), "an outage")
}

// One whose lease had lapsed may come back while turns wait in the line.
func TestNothingFallsToAWorkerOfTheFirstRelease(t *testing.T) {
	for _, old := range []string{"a", "z"} {
		k := Keeper{Own: sqlstore.Lease{Worker: "m", Queue: "q", Version: protocol.Version2}}
		k.Saw([]sqlstore.Lease{k.Own, {Worker: old, Queue: "q", Version: protocol.Version2 - 1}})
		assert.True(t, k.Picks("q"), old)
	}
}
