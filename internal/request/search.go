package request

import "slices"

// next replays the search over the answers so far. It returns the first set of
// options that has no answer, or, once it is done, the set to keep: nil if none helps.
func (r *recovery) next() (set []option, done bool) {
	var open []option
	// After the first open question the answers mean nothing, and only have to end the search.
	accepted := func(set []option) bool {
		if open != nil {
			return true
		}
		ok, known := r.answers[r.key(set)]
		if !known {
			open = set
		}
		return ok || !known
	}
	if set = r.climb(accepted); set != nil {
		set = r.narrow(set, nil, accepted)
	}
	if open != nil {
		return open, false
	}
	return set, true
}

// climb leaves out more and more until a request is accepted.
func (r *recovery) climb(accepted func([]option) bool) (set []option) {
	for _, guess := range r.guesses {
		if accepted([]option{guess}) {
			return []option{guess}
		}
	}
	// If the barest request fails too, the fault is in none of this.
	barest := slices.DeleteFunc(slices.Concat(r.rungs...), summarises)
	triedTools := false
	for i, rung := range r.rungs {
		if (i == r.named || forTool(rung[0])) && !accepted(barest) && !r.mayBeLong() {
			return nil
		}
		if forTool(rung[0]) {
			if triedTools || !accepted(barest) {
				continue
			}
			// Tools are judged in the barest request. That takes few tokens, and
			// none is blamed for the few bytes by which the messages are too long.
			triedTools = true
			tools := slices.DeleteFunc(slices.Clone(barest), func(o option) bool { return !forTool(o) })
			rung = r.narrow(tools, slices.DeleteFunc(slices.Clone(barest), forTool), accepted)
		}
		if set = slices.Concat(set, rung); len(set) > 0 && accepted(set) {
			return set
		}
	}
	return nil
}

func forTool(o option) bool { return o.kind == mend || o.kind == drop }

// mayBeLong reports whether the turn's own steps, which the barest request keeps, might be too many.
func (r *recovery) mayBeLong() bool {
	own := 0
	for _, m := range r.step.Messages {
		if m.Turn == r.step.Turn {
			own++
		}
	}
	return own > longTurn && r.refusal.Status != 0 && !r.refusal.Retryable
}

// A turn of more messages than this can fill a small window with its calls alone.
const longTurn = 20

// narrow finds the options of an accepted set that are needed besides those given, preferring early
// ones to late. At each round, rest, needed and given together are known to be accepted.
func (r *recovery) narrow(rest, given []option, accepted func([]option) bool) (needed []option) {
	spent := r.trials >= maxTrials || r.spent >= maxTrialTokens
	for len(rest) > 0 {
		// None may be needed. If any is, the last is likeliest: it is the newest, or what the climb ended with.
		low, high := -1, len(rest)
		for mid := 0; high-low > 1; {
			set := slices.Concat(rest[:mid], needed, given)
			if _, known := r.answers[r.key(set)]; spent && !known {
				return slices.Concat(rest[:high], needed)
			}
			if accepted(set) {
				high = mid
			} else {
				low = mid
			}
			if mid == 0 {
				mid = high - 1
			} else {
				mid = (low + high) / 2
			}
		}
		if high == 0 {
			break
		}
		rest, needed = rest[:high-1], slices.Concat(rest[high-1:high], needed)
	}
	return needed
}
