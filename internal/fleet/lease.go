// Package fleet is what a worker does for the others: it keeps its own lease,
// notices when theirs lapse, and sweeps up after closed workflows.
package fleet

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/secret"
)

const beatsPerLease = 8

// KeepLease beats until ctx ends.
func KeepLease(ctx context.Context, store *db.DB, own db.Beat, logger *slog.Logger) {
	period := own.Lease / beatsPerLease
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	var (
		w      watch
		lapsed []db.Beat
		down   bool
	)
	for last := time.Now(); ; {
		own.Count++
		beat, cancel := context.WithTimeout(ctx, own.Lease/2)
		all, err := store.Beat(beat, own, lapsed)
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !down:
			logger.Error("The store is unavailable; nothing starts until it is back", "error", secret.Scrub(err.Error()))
		case err == nil && down:
			logger.Info("The store is back")
		}
		if err == nil {
			for _, b := range lapsed {
				// The list was read before the removal, which spares a worker that has beaten since.
				if i := slices.Index(all, b); i >= 0 {
					all = slices.Delete(all, i, i+1)
					logger.Warn("A worker's lease has lapsed", "worker", b.Worker)
				}
			}
		}
		now := time.Now()
		down, lapsed, last = err != nil, w.observe(all, err == nil, min(now.Sub(last), 2*period)), now
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// watch measures how long each worker's count has stood still. Only time in
// which this worker could itself beat is counted, so neither an outage of the
// store nor a pause of this process can make a lease lapse.
type watch map[string]stillness

type stillness struct {
	count int64
	time  time.Duration
}

func (w *watch) observe(all []db.Beat, reached bool, elapsed time.Duration) (lapsed []db.Beat) {
	before := *w
	*w = watch{}
	if !reached {
		return nil
	}
	for _, b := range all {
		s := stillness{count: b.Count}
		if old, seen := before[b.Worker]; seen && old.count == b.Count {
			s.time = old.time + elapsed
		}
		if (*w)[b.Worker] = s; s.time >= b.Lease {
			lapsed = append(lapsed, b)
		}
	}
	return lapsed
}
