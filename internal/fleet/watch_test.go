package fleet

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto/internal/db"
)

func TestALeaseLapsesOnlyAfterStandingStillWhileTheStoreWasReachable(t *testing.T) {
	still := []db.Beat{{Worker: "w", Count: 7, Lease: 3 * time.Second}}
	var w watch
	for range 3 {
		assert.Empty(t, w.observe(still, true, time.Second))
	}
	assert.Empty(t, w.observe(nil, false, time.Hour), "an outage")
	for range 3 {
		assert.Empty(t, w.observe(still, true, time.Second), "the count starts again")
	}
	assert.Equal(t, still, w.observe(still, true, time.Second))

	still[0].Count++
	assert.Empty(t, w.observe(still, true, time.Second), "it has beaten")
}
