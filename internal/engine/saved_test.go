package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/stretto/stretto/internal/order"
)

func TestTimeSavedIsMeasuredAgainstParallelDispatch(t *testing.T) {
	const messageEnd = 3000
	read, write := order.Call{Class: order.Read}, order.Call{Class: order.Write}
	for name, c := range map[string]struct {
		spans []span
		want  int64
	}{
		"no calls":                         {nil, 0},
		"the longest read, not the sum":    {[]span{{read, 500, 2500}, {read, 1000, 2000}}, 2000},
		"a head start":                     {[]span{{read, 2000, 6000}}, 1000},
		"a last read hides the gain":       {[]span{{read, 500, 2500}, {read, 3000, 8000}}, 0},
		"writes gain nothing":              {[]span{{write, 3000, 4000}, {write, 3000, 5000}}, 0},
		"a write as the last block":        {[]span{{read, 200, 2000}, {write, 3000, 5000}}, 1800},
		"a write that waits for approval":  {[]span{{read, 200, 2000}, {write, 3000, 90_000}}, 1800},
		"a write behind a slow read":       {[]span{{read, 1000, 4000}, {write, 3000, 5000}}, 2000},
		"a read behind a write":            {[]span{{write, 3000, 4000}, {read, 1000, 6000}}, 0},
		"parallel dispatch saves nothing":  {[]span{{read, 3000, 4000}, {read, 3000, 4500}, {write, 3000, 5000}}, 0},
		"a call that never ended is empty": {[]span{{read, 500, 2500}, {write, 3000, 0}}, 2000},
	} {
		assert.Equal(t, c.want, saved(messageEnd, c.spans).Milliseconds(), name)
	}
}
