// Package routine runs goroutines that are joined when they are stopped.
package routine

import (
	"context"
	"sync"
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
