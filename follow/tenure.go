package follow

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// A follower that is catching up leaves the rest of the store's connections to turns.
	readers = 2
	// Progress that is made within this time of a save goes with the next.
	saveGap = 10 * time.Millisecond
	// Looking for work that no notification announced takes no more than one part in this many of the time.
	lookShare = 20
)

// tenure is a runner for as long as it is the owner. It decides which logs to
// visit, one visit to a log at a time, and saves what the visits have done.
type tenure struct {
	*runner
	row  sqlstore.Follower
	held context.Context
	lose context.CancelFunc

	reading  chan struct{}
	saves    chan saving
	mixed    chan struct{} // a worker of the first release is about
	changed  chan struct{} // the lines have
	warnings rate.Sometimes

	mu sync.Mutex
	// known has the logs that are in a line or being visited, and whether there has been news since the visit began.
	known map[int64]bool
	// Logs that are failing have a line of their own and half of the places, so that they crowd no others out.
	fresh, failing line
}

type line struct {
	waiting []int64
	running int
}

type saving struct {
	root int64
	sqlstore.Progress
	done chan error
}

func newTenure(held context.Context, lose context.CancelFunc, r *runner, row sqlstore.Follower) *tenure {
	return &tenure{
		runner: r, row: row, held: held, lose: lose, known: map[int64]bool{}, warnings: rate.Sometimes{Interval: 10 * time.Second},
		reading: make(chan struct{}, readers), saves: make(chan saving), mixed: make(chan struct{}, 1), changed: make(chan struct{}, 1),
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// check ends the tenure if an error of the store says that it is over.
func (t *tenure) check(err error) error {
	if errors.Is(err, sqlstore.ErrDeposed) {
		t.lose()
	}
	return err
}

// wake has a log visited. It does not block.
func (t *tenure) wake(conv int64, failing bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_, known := t.known[conv]
	switch t.known[conv] = true; {
	case known:
	case failing:
		t.failing.waiting = append(t.failing.waiting, conv)
	default:
		t.fresh.waiting = append(t.fresh.waiting, conv)
	}
	signal(t.changed)
}

// next takes a log that may be visited now, and returns its line.
func (t *tenure) next() (conv int64, from *line) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch half := (t.Concurrency + 1) / 2; {
	case t.fresh.running+t.failing.running >= t.Concurrency:
		return 0, nil
	case len(t.failing.waiting) > 0 && t.failing.running < half && (len(t.fresh.waiting) == 0 || t.failing.running < t.fresh.running):
		from = &t.failing
	case len(t.fresh.waiting) > 0:
		from = &t.fresh
	default:
		return 0, nil
	}
	conv, from.waiting = from.waiting[0], from.waiting[1:]
	from.running++
	t.known[conv] = false
	return conv, from
}

// left takes note that a visit is over.
func (t *tenure) left(conv int64, from *line, more bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if from.running--; more || t.known[conv] {
		t.fresh.waiting = append(t.fresh.waiting, conv)
	} else {
		delete(t.known, conv)
	}
	signal(t.changed)
}

// dispatch starts visits until ctx ends, and then waits for them.
func (t *tenure) dispatch(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { t.look(ctx) })
	for ctx.Err() == nil {
		if conv, from := t.next(); from != nil {
			running.Go(func() { t.left(conv, from, t.visit(ctx, conv)) })
			continue
		}
		select {
		case <-ctx.Done():
		case <-t.changed:
		case <-t.mixed:
			_ = t.db.MarkUnmarked(ctx, t.row) // the next beat asks again
		}
	}
}

// look hears of new marks, and now and then finds those that it did not hear of.
func (t *tenure) look(ctx context.Context) {
	sub, stop := t.db.WatchFollower(t.row, func(conv int64) { t.wake(conv, false) })
	defer stop()
	for {
		began := time.Now()
		rest := time.Second
		if t.db.Behind(ctx, t.row, t.wake) == nil {
			rest = min(lookShare*time.Since(began), time.Minute)
		}
		if routine.Sleep(ctx, rest) != nil || sub.Wait(ctx) != nil {
			return
		}
	}
}

// report returns once progress in a tree of conversations is in the store.
func (t *tenure) report(root int64, p sqlstore.Progress) error {
	s := saving{root, p, make(chan error, 1)}
	select {
	case t.saves <- s:
		select {
		case err := <-s.done:
			return err
		case <-t.held.Done():
		}
	case <-t.held.Done():
	}
	return t.held.Err()
}

// save writes all the reports that are waiting in one transaction.
func (t *tenure) save(ctx context.Context) {
	var waiting []saving
	for {
		if len(waiting) == 0 {
			select {
			case s := <-t.saves:
				waiting = append(waiting, s)
			case <-ctx.Done():
				return
			}
		}
		for more := true; more; {
			select {
			case s := <-t.saves:
				waiting = append(waiting, s)
			default:
				more = false
			}
		}
		// With one log of a tree at a time, it cannot deadlock with the tree's deletion.
		var (
			now      = map[int64]saving{}
			progress []sqlstore.Progress
			later    []saving
		)
		for _, s := range waiting {
			if _, taken := now[s.root]; taken {
				later = append(later, s)
			} else {
				now[s.root], progress = s, append(progress, s.Progress)
			}
		}
		began := time.Now()
		err := t.check(t.db.Advance(ctx, t.row, progress))
		for _, s := range now {
			s.done <- err
		}
		if waiting = later; routine.Sleep(ctx, saveGap-time.Since(began)) != nil {
			return
		}
	}
}
