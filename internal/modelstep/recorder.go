package modelstep

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/protocol"
)

const (
	// Deltas are written at most this often. The first, and any seal, go at once.
	deltaInterval = 12 * time.Millisecond
	// Under load the interval grows with the time that a write takes, up to this.
	maxDeltaInterval = 250 * time.Millisecond
)

// recorder stores a streaming message and then signals its seals, in goroutines
// of its own, so that neither the store nor Temporal nor a gate stalls the stream.
type recorder struct {
	*attempt
	sent *engine.Request // for the first write

	mu      sync.Mutex
	pending []engine.Piece
	text    strings.Builder // of the last pending piece, if that is a delta
	gates   map[int]func(context.Context) bool
	unsent  []protocol.Call

	writes              int
	more, urgent, ready chan struct{}
	ended               context.Context // done once the stream is
	end                 context.CancelFunc
	stopped             chan error
}

// record starts a recorder. If a write is refused, it calls abort.
func (m *attempt) record(ctx context.Context, abort context.CancelCauseFunc, sent *engine.Request) *recorder {
	r := &recorder{
		attempt: m, sent: sent, gates: map[int]func(context.Context) bool{},
		more: make(chan struct{}, 1), urgent: make(chan struct{}, 1), ready: make(chan struct{}, 1), stopped: make(chan error, 1),
	}
	r.ended, r.end = context.WithCancel(ctx)
	go func() {
		err := r.writeLoop(ctx)
		if err != nil {
			abort(err)
		}
		r.stopped <- err
	}()
	if m.turn.Seal != nil { // or else it runs ahead, and whoever follows it reads the store
		go r.signalLoop()
	}
	return r
}

func poke(ch chan struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}

func (r *recorder) delta(kind stretto.EventType, s string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if n := len(r.pending); n == 0 || r.pending[n-1].Delta != kind {
		r.pending = append(r.pending, engine.Piece{Delta: kind})
		r.text.Reset()
	}
	r.text.WriteString(s)
	r.pending[len(r.pending)-1].Text = r.text.String()
	poke(r.more)
}

// seal queues a call. If it has a gate, the call is held until that returns false.
func (r *recorder) seal(p engine.Piece, gate func(context.Context) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, p)
	if gate != nil {
		r.gates[p.Policy.N] = gate
	}
	poke(r.more)
	poke(r.urgent)
}

func (r *recorder) take() engine.Append {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := engine.Append{Attempt: r.in, N: r.writes + 1, Pieces: r.pending}
	if len(w.Pieces) > 0 {
		r.writes++
	}
	if w.N == 1 {
		w.Request = r.sent
	}
	r.pending = nil
	select {
	case <-r.urgent:
	default:
	}
	return w
}

// close returns what is yet to be stored. Seals that are yet to be signalled
// need not be: the step's result lists every call.
func (r *recorder) close() (engine.Append, error) {
	r.end()
	err := <-r.stopped
	return r.take(), err
}

func (r *recorder) writeLoop(ctx context.Context) error {
	for {
		select {
		case <-r.ended.Done():
		case <-r.more:
		}
		if r.ended.Err() != nil {
			return nil
		}
		w, began := r.take(), time.Now()
		if len(w.Pieces) == 0 {
			continue
		}
		if err := r.store(ctx, w); err != nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}
		r.stored(w.Pieces)
		took := time.Since(began)
		pause := time.NewTimer(min(max(deltaInterval-took, 3*took), maxDeltaInterval))
		select {
		case <-r.ended.Done():
		case <-r.urgent:
		case <-pause.C:
		}
		pause.Stop()
	}
}

func (r *recorder) store(ctx context.Context, w engine.Append) (err error) {
	if slices.ContainsFunc(w.Pieces, func(p engine.Piece) bool { return p.Checked || p.Release }) {
		_, err = host.ApplyAhead(ctx, r.Host, r.from(), w)
	} else {
		_, err = host.Apply(ctx, r.Host, w)
	}
	return err
}

// stored passes on the seals of a write that has committed.
func (r *recorder) stored(pieces []engine.Piece) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range pieces {
		if p.Delta != "" {
			continue
		}
		// One that cannot start before the end only matters to those behind it.
		if r.unsent = append(r.unsent, p.Policy); startsMidStream(p.Policy) {
			poke(r.ready)
		}
		if gate := r.gates[p.Policy.N]; gate != nil && !p.Release {
			go r.release(p.Policy, gate)
		}
	}
}

func (r *recorder) release(call protocol.Call, gate func(context.Context) bool) {
	if call.Held = gate(r.ended); !call.Held {
		r.seal(engine.Piece{Policy: call, Release: true}, nil)
	}
}

func (r *recorder) signalLoop() {
	seal := protocol.Seal{Step: r.in.Step, Attempt: r.in.Attempt, First: r.begun.FirstCall, Width: r.width}
	var retry <-chan time.Time
	for {
		select {
		case <-r.ended.Done():
		case <-r.ready:
		case <-retry:
		}
		if r.ended.Err() != nil {
			return
		}
		r.mu.Lock()
		seal.Calls, r.unsent = append(seal.Calls, r.unsent...), nil
		r.mu.Unlock()
		if len(seal.Calls) == 0 {
			continue
		}
		// Not under ended: giving up on a request in flight costs the server more than finishing it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.ended), 5*time.Second)
		err := r.turn.Seal(ctx, seal)
		cancel()
		if retry = nil; err != nil {
			retry = time.After(250 * time.Millisecond)
		} else {
			seal.Calls = nil
		}
	}
}
