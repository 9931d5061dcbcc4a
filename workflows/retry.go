package workflows

import (
	"cmp"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

const (
	// How often a step may lose its worker or its store.
	maxOutages = 20
	// A vendor that asks for a longer wait is not coming back soon.
	maxRetryAfter = time.Hour
	// After this many failures, a wait is at least a second and this share of
	// the time so far, so that history grows with the logarithm of retry_for.
	briskRetries, waitShare = 16, 16
)

// retries counts one step's failures by kind.
type retries struct {
	model                    int // the fallback to try next
	failures, waits, outages int
	failedAt                 time.Time // when this model's outage was first seen
	handedOver               time.Time // when a worker first left the step to another
}

// retry says whether to try again after a failure, and after how long.
func (t *turn) retry(r *retries, f *protocol.Failure, now time.Time) (wait time.Duration, again bool) {
	switch {
	case f.Elsewhere:
		if r.handedOver.IsZero() {
			r.handedOver = now
			return 0, true
		}
		return time.Second, now.Sub(r.handedOver) < t.Settings.Handover
	case f.Outage:
		if r.outages++; r.outages == 1 {
			return 0, true
		}
		return backoff(r.outages-2, 5*time.Second), r.outages < maxOutages
	}
	jitter := time.Duration(t.Key%256) * time.Millisecond // so that conversations do not retry in step
	wait = cmp.Or(f.RetryAfter, backoff(r.failures+r.waits, 30*time.Second)+jitter)
	if t.version >= protocol.Version2 && f.RetryFor > 0 {
		wait, again = r.waitOut(f, wait, now)
	} else {
		r.failures++
		again = r.failures < f.Attempts && f.RetryAfter <= maxRetryAfter
	}
	if again && f.Retryable {
		return wait, true
	}
	r.model, r.failures, r.waits = r.model+1, 0, 0
	return 0, r.model < f.Models
}

// waitOut fits a wait into what is left of retry_for.
func (r *retries) waitOut(f *protocol.Failure, wait time.Duration, now time.Time) (_ time.Duration, again bool) {
	if r.waits++; r.waits == 1 {
		r.failedAt = now
	}
	waited := now.Sub(r.failedAt)
	if r.waits > briskRetries {
		wait = max(wait, time.Second, waited/waitShare)
	}
	left := f.RetryFor - waited
	switch {
	case f.Counted && r.failures+r.waits >= f.Attempts, f.Unreachable && r.model+1 < f.Models:
		return 0, false
	case left < time.Millisecond || f.RetryAfter > left:
		return 0, false
	}
	return min(wait, left), true
}

// announce has the store say so if the Turn is about to wait for the model.
func announce(attempt protocol.Attempt, f *protocol.Failure, wait time.Duration, again bool) protocol.Salvage {
	s := protocol.Salvage{Attempt: attempt, Reason: f.Message}
	if again && !f.Outage && !f.Elsewhere {
		s.Wait, s.Code = wait, f.Code
		if f.Unreachable && attempt.Model+1 >= f.Models {
			s.Code = stretto.CodeModelUnreachable
		}
	}
	return s
}
