package admit

import (
	"slices"
	"time"
)

// backlog is how long a turn that has been admitted should wait in Temporal, at most.
const backlog = 500 * time.Millisecond

// window is how many turns may be starting at once: as many as have come through
// within the last backlog. So it grows while starts are quicker than that, as when
// Temporal is distant but idle, and shrinks when workers are saturated.
type window struct {
	starting int         // as the last pass left it
	through  []time.Time // when each was seen to have come through
}

// room is how many more may start, given how many are starting now.
func (w *window) room(now time.Time, starting, least int) int {
	for range w.starting - starting {
		w.through = append(w.through, now)
	}
	recent, _ := slices.BinarySearchFunc(w.through, now.Add(-backlog), time.Time.Compare)
	w.starting, w.through = starting, w.through[recent:]
	return max(least, len(w.through)) - starting
}
