// Package lease keeps a worker's lease, which its claims rest on, and ends the
// leases of workers that have died. No clocks are compared: a worker counts its
// beats, and another removes it after watching that count stand still.
package lease

import (
	"context"
	"hash/crc32"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

const beatsPerLease = 8

// Keeper keeps one lease.
type Keeper struct {
	Store  *sqlstore.Store
	Own    sqlstore.Lease
	Logger *slog.Logger
	// Gone is run, until Keep returns, for each lease that this keeper ends or is to see off.
	Gone func(context.Context, sqlstore.Lease)

	all    atomic.Pointer[[]sqlstore.Lease]
	common atomic.Int64
	peers  atomic.Pointer[[]string] // on its queue, itself included, in order
}

// Version is the highest that every worker with a lease can honour.
func (k *Keeper) Version() protocol.Version { return protocol.Version(k.common.Load()) }

// Saw takes note of everybody's leases.
func (k *Keeper) Saw(all []sqlstore.Lease) {
	common, peers := k.Own.Version, []string{k.Own.Worker}
	for _, l := range all {
		if common = min(common, l.Version); l.Queue == k.Own.Queue && l.Worker != k.Own.Worker && l.Version >= protocol.Version2 {
			peers = append(peers, l.Worker)
		}
	}
	slices.Sort(peers)
	k.common.Store(int64(common))
	k.peers.Store(&peers)
	k.all.Store(&all)
}

// Leases are those that it last saw.
func (k *Keeper) Leases() []sqlstore.Lease { return *k.all.Load() }

// Picks reports whether a name falls to this worker, of those on its queue. They
// agree but for a beat after one has come or gone. None falls to one of the first
// release, which would leave it undone.
func (k *Keeper) Picks(name string) bool {
	peers := *k.peers.Load()
	return peers[crc32.ChecksumIEEE([]byte(name))%uint32(len(peers))] == k.Own.Worker
}

func (k *Keeper) renew(ctx context.Context) ([]sqlstore.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, k.Own.Timeout/2)
	defer cancel()
	k.Own.Beats++
	all, err := k.Store.Renew(ctx, k.Own)
	if err == nil {
		k.Saw(all)
	}
	return all, err
}

// Keep beats until ctx ends.
func (k *Keeper) Keep(ctx context.Context) {
	period := k.Own.Timeout / beatsPerLease
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	var (
		w       watch
		rescues sync.WaitGroup
	)
	defer rescues.Wait()
	for last, down := time.Now(), false; ; {
		before := k.Leases()
		all, err := k.renew(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !down:
			k.Logger.Error("The store is unavailable; nothing starts until it is back", "error", secret.From(ctx).Scrub(err.Error()))
		case err == nil && down:
			k.Logger.Info("The store is back")
		}
		now, gone := time.Now(), seenOff(k.Own.Worker, before, all)
		for _, l := range w.observe(all, err == nil, min(now.Sub(last), 2*period)) {
			if k.end(ctx, l) {
				gone = append(gone, l)
			}
		}
		for _, l := range gone {
			rescues.Go(func() { k.Gone(ctx, l) })
		}
		last, down = now, err != nil
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// seenOff returns the leases that have gone, to the first of the workers that are
// left. One that stopped in good order may still have been handed a task as it did.
func seenOff(own string, before, now []sqlstore.Lease) []sqlstore.Lease {
	if len(now) == 0 || slices.ContainsFunc(now, func(l sqlstore.Lease) bool { return l.Worker < own }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(before), func(old sqlstore.Lease) bool {
		return slices.ContainsFunc(now, func(l sqlstore.Lease) bool { return l.Worker == old.Worker })
	})
}

// end leaves a failure to the next beat, which finds the lease as still as before.
func (k *Keeper) end(ctx context.Context, l sqlstore.Lease) bool {
	ctx, cancel := context.WithTimeout(ctx, k.Own.Timeout/4)
	defer cancel()
	if ended, err := k.Store.EndLease(ctx, l); !ended || err != nil {
		return false
	}
	k.Logger.Warn("A worker's lease has lapsed", "worker", l.Worker)
	return true
}

// watch measures how long each worker's count has stood still. Only time in
// which this worker could itself beat is counted, so neither an outage of the
// store nor a pause of this process can make a lease lapse.
type watch map[string]stillness

type stillness struct {
	count int64
	time  time.Duration
}

func (w *watch) observe(all []sqlstore.Lease, reached bool, elapsed time.Duration) (lapsed []sqlstore.Lease) {
	before := *w
	*w = watch{}
	if !reached {
		return nil
	}
	for _, b := range all {
		s := stillness{count: b.Beats}
		if old, seen := before[b.Worker]; seen && old.count == b.Beats {
			s.time = old.time + elapsed
		}
		if (*w)[b.Worker] = s; s.time >= b.Timeout {
			lapsed = append(lapsed, b)
		}
	}
	return lapsed
}
