// Package routine runs goroutines that are joined when they are stopped, and lets them wait.
package routine

import (
	"context"
	"sync"
	"time"
)

// Start runs fn until ctx ends or stop is called. Stop waits for it, and may be called again.
func Start(ctx context.Context, fn func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { fn(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}

// Sleep waits for d, unless ctx ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
