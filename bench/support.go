package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stretto/stretto/bench/internal/results"
	"github.com/stretto/stretto/internal/routine"
)

func ms(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// receive gives up on what should come within milliseconds.
func receive[T any](ctx context.Context, ch <-chan T, what string) (v T, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	select {
	case v = <-ch:
		return v, nil
	case <-ctx.Done():
		return v, fmt.Errorf("waiting for %s: %w", what, ctx.Err())
	}
}

// each calls fn for 0 to n-1, so many at once, and stops at the first error.
func each(ctx context.Context, n, atOnce int, fn func(ctx context.Context, i int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i := 0; i < n && running.Err() == nil; i++ {
		group.Go(func() error { return fn(running, i) })
	}
	return cmp.Or(group.Wait(), context.Cause(ctx))
}

// stagger keeps lanes from starting together. It is no multiple of the scripts' round figures.
const stagger = 370 * time.Millisecond

// inLanes is each with staggered starts, for work that mostly sleeps.
func inLanes(ctx context.Context, n, lanes int, fn func(ctx context.Context, i int) error) error {
	starts := time.NewTicker(stagger)
	defer starts.Stop()
	return each(ctx, n, lanes, func(ctx context.Context, i int) error {
		// The turn before may still be closing its workflow.
		if err := routine.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
		if _, err := receive(ctx, starts.C, "a lane's start"); err != nil {
			return err
		}
		return fn(ctx, i)
	})
}

// quiesce waits, for up to 5 s, until this process has done the work that it
// put off, such as the server's visibility writes.
func quiesce(ctx context.Context) {
	const window = 100 * time.Millisecond
	for range 50 {
		before := cpuTime()
		if routine.Sleep(ctx, window) != nil || cpuTime()-before < window/10 {
			return
		}
	}
}

// samples collects measurements by name, from any goroutine.
type samples struct {
	mu     sync.Mutex
	values map[string][]float64
}

func (s *samples) add(name string, v float64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values == nil {
		s.values = map[string][]float64{}
	}
	s.values[name] = append(s.values[name], v)
}

func (s *samples) of(name string) []float64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.values[name])
}

func (s *samples) reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.values = nil
}

// figures are samples that are reported in the order in which they first came.
type figures struct {
	samples
	order []results.Measure
}

func (f *figures) record(name, unit string, v float64) {
	if len(f.of(name)) == 0 {
		f.order = append(f.order, results.Measure{Name: name, Unit: unit})
	}
	f.add(name, v)
}

func (f *figures) report(r *run) map[string]results.Summary {
	summaries := map[string]results.Summary{}
	for _, m := range f.order {
		summaries[m.Name] = r.Add(m.Name, m.Unit, f.of(m.Name)...)
	}
	return summaries
}

// stamp passes an instant from one goroutine to another.
type stamp struct{ at atomic.Pointer[time.Time] }

func (s *stamp) set(context.Context) { s.at.Store(new(time.Now())) }
func (s *stamp) since() float64      { return ms(time.Since(*s.at.Load())) }
