package engine

import (
	"time"

	"github.com/stretto/stretto/internal/order"
)

// span is a call that held up its step.
type span struct {
	order.Call
	free millis // when it could have started, but for the calls before it
	end  millis // when it finished, or moved to the background
}

// overlap estimates what starting at the seal saved the current step.
func (s *state) overlap(c *Conversation) time.Duration {
	var spans []span
	for _, k := range s.stepCalls(c) {
		sp := span{Call: k.Policy.Call, free: k.Sealed, end: k.Finished}
		if k.Task != 0 {
			sp.end = s.task(c, k.Task).Created
		}
		early := k.Started != 0 && k.Started < c.Step.Ended
		if !early && (sp.Held || sp.Class == order.Write || k.Policy.Inline) {
			sp.free = c.Step.Ended
		}
		spans = append(spans, sp)
	}
	return saved(c.Step.Ended, spans)
}

// saved plays the calls again with none free before the message has ended. Each takes as long from
// being free to its end as it did, so dispatch, hooks and a wait for approval count on both sides.
func saved(messageEnd millis, spans []span) time.Duration {
	var actual, actualBefore millis // the end of the calls so far, and of those that this one must follow
	late, lateBefore := messageEnd, messageEnd
	for i, sp := range spans {
		if i > 0 && !sp.Overlaps(spans[i-1].Call) {
			actualBefore, lateBefore = actual, late
		}
		took := max(0, sp.end-max(sp.free, actualBefore))
		actual, late = max(actual, sp.end), max(late, lateBefore+took)
	}
	return max(0, late.sub(max(actual, messageEnd)))
}
