package main

import (
	"context"
	"flag"
	"fmt"
	"time"

	"github.com/stretto/stretto"
)

func fork(flags *flag.FlagSet) measure {
	turns := flags.Int("turns", 1000, "the turns of the larger fork; the smaller has a tenth")
	return func(ctx context.Context, r *run) error {
		g, err := newRig(ctx, r.store)
		if err != nil {
			return err
		}
		defer g.close()
		agent := stretto.Agent{Name: "fork", Model: adapter(g.serve(shapeScript)), Tools: []stretto.Tool{lookup}}
		if err := g.work(stretto.Limits{RunAhead: new(true)}, nil, agent); err != nil {
			return err
		}
		progress("taking %d turns of one call each", *turns)
		source := g.newID()
		for range *turns {
			if err := g.ask(ctx, source, fmt.Sprintf(shapePrompt, 1, 1)); err != nil {
				return err
			}
		}
		sizes := [2]int{max(*turns/10, 1), *turns}
		var took [2][]float64
		for i := range 2 * r.repeat {
			start := time.Now()
			made, err := g.client.Fork(ctx, source, g.newID(), sizes[i%2])
			if err != nil || made.Turns != sizes[i%2] {
				return fmt.Errorf("a fork at turn %d has %d turns: %w", sizes[i%2], made.Turns, err)
			}
			took[i%2] = append(took[i%2], ms(time.Since(start)))
		}
		perTurn := func(i int) float64 {
			return r.Add(fmt.Sprintf("a fork of %d turns", sizes[i]), "ms", took[i]...).Median / float64(sizes[i])
		}
		small, large := perTurn(0), perTurn(1)
		r.AtMost("time per turn, 10× over 1×", large/small, 1.25)
		return nil
	}
}
