// Package admit serves a task queue's line: it lets turns into Temporal as fast as
// they come through, from the scope that has had the least, within max_running_turns.
//
// One worker of the queue does so at a time. That only spares the others the work:
// each pass counts and admits in one transaction, so a cap holds even while two do.
package admit

import (
	"context"
	"log/slog"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/lease"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// How soon a worker notices that the line has fallen to it.
	period = time.Second
	// The copy of the line is read afresh so often, since a new place is shown to one pass only.
	refresh = 5 * time.Second
)

// Admitter is one worker's. Its store must relay to Temporal.
type Admitter struct {
	Store  *sqlstore.Store
	Lease  *lease.Keeper
	Queue  string
	Quotas []stretto.Quota
	Logger *slog.Logger

	line   *line
	readAt time.Time
	window window
}

// Run admits until ctx ends.
func (a *Admitter) Run(ctx context.Context) {
	changes := a.Store.WatchLine(a.Queue)
	defer changes.Close()
	a.line = newLine(a.Quotas)
	for failing := false; ctx.Err() == nil; {
		if !a.Lease.Picks(a.Queue) {
			a.readAt = time.Time{}
			_ = routine.Sleep(ctx, period/4)
			continue
		}
		again, err := a.pass(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			a.Logger.Warn("Cannot admit turns", "error", secret.From(ctx).Scrub(err.Error()))
		}
		if failing = err != nil; failing {
			a.readAt = time.Time{}
			_ = routine.Sleep(ctx, period)
		} else if !again {
			waiting, cancel := context.WithTimeout(ctx, period)
			_ = changes.Wait(waiting)
			cancel()
		}
	}
}

// pass admits what there is room for. It asks for another if some that it chose had left.
func (a *Admitter) pass(ctx context.Context) (again bool, _ error) {
	if len(a.line.scopes) == 0 {
		if waiting, err := a.Store.AnyWaiting(ctx, a.Queue); err != nil || !waiting {
			return false, err
		}
	}
	all, chosen := time.Since(a.readAt) > refresh, 0
	if all {
		clear(a.line.scopes)
		a.readAt = time.Now()
	}
	admitted, err := a.Store.Admit(ctx, a.Queue, all, func(crowds []*sqlstore.Crowd) []int64 {
		starting := 0
		for _, c := range crowds {
			starting += c.Starting
		}
		convs := a.line.choose(crowds, a.window.room(time.Now(), starting, engine.MinWindow*a.workers()))
		chosen = len(convs)
		return convs
	})
	a.window.starting += admitted
	return admitted < chosen, err
}

func (a *Admitter) workers() (n int) {
	for _, l := range a.Lease.Leases() {
		if l.Queue == a.Queue {
			n++
		}
	}
	return max(n, 1)
}
