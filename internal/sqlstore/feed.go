package sqlstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

const (
	eventBatch = 256
	// Beside its latest batch, a feed that is shared keeps this much for readers who are a little behind.
	keptEvents, keptBytes = 256, 1 << 20
)

// feeds lets the readers of a log share their queries. A feed is a window on the
// log, which moves on when any reader asks for what lies past it. One who falls
// out of it gets another, and comes back on catching up: nobody waits for anybody.
type feeds struct {
	mu    sync.Mutex // for every feed too; never held during a query
	byKey map[int64][]*feed
}

type feed struct {
	sub     *Subscription
	life    context.Context
	end     context.CancelFunc
	readers int

	events   []stretto.Event // each is left as it is once it is here
	last     int64           // the number that the window ends at
	caughtUp bool            // so the next query waits for news
	fetch    *fetch          // under way
}

type fetch struct {
	done  chan struct{}
	found bool
	err   error
}

func (f *feed) start() int64 { return f.last - int64(len(f.events)) }

// Reader follows one conversation's events. It is for one goroutine.
type Reader struct {
	store *Store
	ref   protocol.Ref
	after int64
	feed  *feed
}

// Follow returns a reader of the events after a number. The reference must have its key.
func (s *Store) Follow(ref protocol.Ref, after int64) *Reader {
	return &Reader{store: s, ref: ref, after: max(after, 0)}
}

// Next waits for the next events. It returns none when a query has found none.
func (r *Reader) Next(ctx context.Context) ([]stretto.Event, error) {
	for ctx.Err() == nil {
		shared, fetch := r.take()
		if fetch == nil {
			events := make([]stretto.Event, len(shared))
			for i, e := range shared {
				events[i], r.after = unshared(e), e.Seq
			}
			return events, nil
		}
		select {
		case <-ctx.Done():
		case <-fetch.done:
			if !fetch.found {
				return nil, fetch.err
			}
		}
	}
	return nil, ctx.Err()
}

// take returns the events that are at hand, or else the fetch that will bring them.
func (r *Reader) take() ([]stretto.Event, *fetch) {
	r.store.feeds.mu.Lock()
	defer r.store.feeds.mu.Unlock()
	f := r.join()
	if r.after < f.last {
		return f.events[r.after-f.start():], nil
	}
	if f.fetch == nil {
		f.fetch = &fetch{done: make(chan struct{})}
		go r.store.fill(f, r.ref)
	}
	return nil, f.fetch
}

// join moves to the feed that reaches furthest from the reader's place, and of equals the oldest.
func (r *Reader) join() (best *feed) {
	all := &r.store.feeds
	for _, f := range all.byKey[r.ref.Key] {
		if f.start() <= r.after && r.after <= f.last && (best == nil || f.last > best.last) {
			best = f
		}
	}
	if best == nil {
		best = &feed{sub: r.store.WatchEvents(r.ref.Key), last: r.after}
		best.life, best.end = context.WithCancel(context.Background())
		if all.byKey == nil {
			all.byKey = map[int64][]*feed{}
		}
		all.byKey[r.ref.Key] = append(all.byKey[r.ref.Key], best)
	}
	best.readers++
	r.leave()
	r.feed = best
	return best
}

func (r *Reader) leave() {
	f, all := r.feed, r.store.feeds.byKey
	if r.feed = nil; f == nil {
		return
	}
	if f.readers--; f.readers > 0 {
		return
	}
	f.end()
	f.sub.Close()
	if all[r.ref.Key] = slices.DeleteFunc(all[r.ref.Key], func(other *feed) bool { return other == f }); len(all[r.ref.Key]) == 0 {
		delete(all, r.ref.Key)
	}
}

// Close ends the reader.
func (r *Reader) Close() {
	r.store.feeds.mu.Lock()
	defer r.store.feeds.mu.Unlock()
	r.leave()
}

// fill is alone in changing the window, so it may read it without the lock.
func (s *Store) fill(f *feed, ref protocol.Ref) {
	if f.caughtUp {
		_ = f.sub.Wait(f.life) // the query returns the same error
	}
	events, err := s.Events(f.life, ref, f.last, eventBatch)
	s.feeds.mu.Lock()
	defer s.feeds.mu.Unlock()
	if err == nil && len(events) > 0 {
		keep := len(f.events)
		for size := 0; f.readers > 1 && keep > 0 && len(f.events)-keep < keptEvents && size < keptBytes; keep-- {
			size += len(f.events[keep-1].Text) + len(f.events[keep-1].Arguments)
		}
		f.events, f.last = append(f.events[keep:], events...), f.last+int64(len(events))
		f.fetch.found, f.sub.since = true, time.Now()
	}
	f.caughtUp = err == nil && len(events) < eventBatch || errors.Is(err, stretto.ErrUnavailable)
	f.fetch.err = err
	close(f.fetch.done)
	f.fetch = nil
}
