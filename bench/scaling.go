package main

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	st "github.com/stretto/stretto/strettotest"
)

const shapePrompt = "Take %d steps of %d calls."

// shape is a conversation: turns of so many steps of so many calls, each turn ending in an answer.
type shape struct{ turns, steps, calls int }

var dimensions = []struct {
	name, unit string
	shape      func(n int) shape
}{
	{"steps per turn", "step", func(n int) shape { return shape{1, n, 1} }},
	{"turns per conversation", "turn", func(n int) shape { return shape{n, 1, 1} }},
	{"calls per message", "call", func(n int) shape { return shape{1, 1, n} }},
}

// Growth is linear if the cost of a unit stays level. The slack is for noise, and for numbers gaining a digit.
var costs = [...]struct {
	name, unit string
	slack      float64
}{{"time", "ms", 1.25}, {"history", "bytes", 1.1}, {"stored", "bytes", 1.1}}

func scaling(flags *flag.FlagSet) measure {
	base := flags.Int("base", 10, "the steps, turns or calls at 1×")
	return func(ctx context.Context, r *run) error {
		g, err := newRig(ctx, r.store)
		if err != nil {
			return err
		}
		defer g.close()
		model := &timedModel{Model: adapter(g.serve(shapeScript))}
		limits := stretto.Limits{MaxSteps: *base*10 + 1, IdleTimeout: time.Hour}
		if err := g.work(limits, nil, stretto.Agent{Name: "scaling", Model: model, Tools: []stretto.Tool{lookup}}); err != nil {
			return err
		}
		if _, err := g.cost(ctx, model, shape{2, 3, 3}); err != nil { // the warm-up
			return err
		}
		for _, d := range dimensions {
			progress("%s", d.name)
			var perUnit [2][len(costs)][]float64
			sizes := [2]int{*base, *base * 10}
			for i := range 2 * r.repeat {
				totals, err := g.cost(ctx, model, d.shape(sizes[i%2]))
				if err != nil {
					return fmt.Errorf("%d %s: %w", sizes[i%2], d.name, err)
				}
				for c, total := range totals {
					perUnit[i%2][c] = append(perUnit[i%2][c], total/float64(sizes[i%2]))
				}
			}
			for c, cost := range costs {
				median := func(size int) float64 {
					return r.Add(fmt.Sprintf("%d %s: %s", sizes[size], d.name, cost.name), cost.unit+"/"+d.unit, perUnit[size][c]...).Median
				}
				small, large := median(0), median(1)
				r.AtMost(fmt.Sprintf("%s: %s per %s, 10× over 1×", d.name, cost.name, d.unit), large/small, cost.slack)
			}
		}
		r.Note("Time leaves out each request up to its first chunk. Stored bytes are the values in the store's rows, without indexes.")
		return nil
	}
}

func shapeScript(r st.Request) st.Reply {
	var s shape
	if _, err := fmt.Sscanf(r.LastUserText(), shapePrompt, &s.steps, &s.calls); err != nil {
		return st.Reply{st.Fail(http.StatusBadRequest, "the prompt names no shape")}
	}
	return lookups(r, s.steps, s.calls)
}

// cost plays a new conversation, and returns its totals in the order of costs.
func (g *rig) cost(ctx context.Context, model *timedModel, s shape) (totals [len(costs)]float64, _ error) {
	before, err := g.storedBytes(ctx)
	if err != nil {
		return totals, err
	}
	quiesce(ctx)
	model.sending.Store(0)
	id, start := g.newID(), time.Now()
	for range s.turns {
		if err := g.ask(ctx, id, fmt.Sprintf(shapePrompt, s.steps, s.calls)); err != nil {
			return totals, err
		}
	}
	took := time.Since(start) - time.Duration(model.sending.Load())
	history, err := g.historyBytes(ctx, id, s.turns)
	if err != nil {
		return totals, err
	}
	after, err := g.storedBytes(ctx)
	return [...]float64{ms(took), float64(history), float64(after - before)}, err
}

// timedModel sums the time from each request to its first chunk. A request
// holds the whole transcript, so that time grows under any runtime.
type timedModel struct {
	stretto.Model
	sending atomic.Int64
}

func (m *timedModel) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return func(yield func(stretto.Chunk, error) bool) {
		start, first := time.Now(), true
		for chunk, err := range m.Model.Stream(ctx, req) {
			if first {
				m.sending.Add(int64(time.Since(start)))
				first = false
			}
			if !yield(chunk, err) {
				return
			}
		}
	}
}
