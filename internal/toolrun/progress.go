package toolrun

import (
	"context"
	"sync"
	"time"

	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

// Progress is a courtesy, so a tool that reports without end is thinned out, not stored.
const (
	progressInterval = 100 * time.Millisecond
	maxProgressBatch = 50
	maxProgressBytes = 2 << 10
	maxProgressTotal = 10_000
)

// progress batches what one call says of itself.
type progress struct {
	write   func([]string)
	secrets *secret.Set

	mu      sync.Mutex
	pending []string
	total   int
	writing bool
	closed  chan struct{}
	writer  sync.WaitGroup
}

func (e *execution) newProgress(ctx context.Context) *progress {
	return &progress{secrets: e.secrets(), closed: make(chan struct{}), write: func(lines []string) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_ = e.Store.Do(ctx, engine.Progress{CallRef: e.in.CallRef, Token: e.token, Lines: lines}) // lost in an outage, unlike a result
	}}
}

func (p *progress) add(s string) {
	s = text.Clip(p.secrets.Values().Blank(s), maxProgressBytes)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.total >= maxProgressTotal {
		return
	}
	if p.pending = append(p.pending, s); len(p.pending) > maxProgressBatch {
		p.pending = p.pending[1:]
	}
	if !p.writing {
		p.writing = true
		p.writer.Go(p.drain)
	}
}

func (p *progress) drain() {
	for {
		p.mu.Lock()
		batch := p.pending
		p.pending, p.total, p.writing = nil, p.total+len(batch), len(batch) > 0
		p.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		p.write(batch)
		select {
		case <-p.closed:
		case <-time.After(progressInterval):
		}
	}
}

// close writes what is pending, so that progress comes before the result.
func (p *progress) close() {
	p.mu.Lock()
	p.total = maxProgressTotal
	p.mu.Unlock()
	close(p.closed)
	p.writer.Wait()
}
