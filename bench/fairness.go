package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/results"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/sqlstore"
	st "github.com/stretto/stretto/strettotest"
)

const (
	fairDefault    = "default"
	fairCapped     = "capped"
	fairThroughput = "throughput"
	floodPrompt    = "flood"
)

type fairnessBench struct {
	queued, probes, turns, pairs int
	hold                         time.Duration
	ahead                        bool
}

func fairness(flags *flag.FlagSet) measure {
	b := &fairnessBench{}
	flags.IntVar(&b.queued, "queued", 1000, "one tenant's first messages, each from another user")
	flags.IntVar(&b.probes, "probes", 15, "the other tenant's instant turns, one at a time")
	flags.DurationVar(&b.hold, "hold", 2*time.Second, "how long a turn of the burst takes under max_running_turns")
	flags.IntVar(&b.turns, "turns", 100, "turns sent at once to measure throughput")
	flags.IntVar(&b.pairs, "pairs", 4, "how many times throughput is measured with and without the line")
	flags.BoolVar(&b.ahead, "run-ahead", true, "turn run_ahead on")
	parts := choose(flags, "only", "the parts to run", fairDefault, fairCapped, fairThroughput)
	return func(ctx context.Context, r *run) error {
		for _, part := range slices.Repeat(parts.chosen, r.repeat) {
			var err error
			if part == fairThroughput {
				err = b.throughput(ctx, r)
			} else {
				err = b.latency(ctx, r, part)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", part, err)
			}
		}
		r.Note("Every turn is one step in a new conversation. With no quota the burst's turns are instant, and saturate the machine.")
		return nil
	}
}

// deploy starts a worker. Its model answers at once, but the burst after hold.
func (b *fairnessBench) deploy(ctx context.Context, kind string, hold time.Duration, quotas ...stretto.Quota) (*rig, error) {
	g, err := newRig(ctx, kind)
	if err != nil {
		return nil, err
	}
	g.quotas = quotas
	model := adapter(g.serve(func(r st.Request) st.Reply {
		if r.LastUserText() == floodPrompt {
			return st.Reply{st.At(hold), st.Text(answer)}
		}
		return st.Reply{st.Text(answer)}
	}))
	if err := g.work(stretto.Limits{IdleTimeout: time.Hour, RunAhead: &b.ahead}, nil, stretto.Agent{Name: "instant", Model: model}); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// flood sends n first messages at once, as one tenant or with no scope.
func (g *rig) flood(ctx context.Context, n int, scoped bool) ([]*client.Turn, error) {
	turns := make([]*client.Turn, n)
	return turns, each(ctx, n, n, func(ctx context.Context, i int) (err error) {
		m := client.Message{Text: floodPrompt}
		if scoped {
			m.Scope = stretto.Scope{"tenant": "a", "user": fmt.Sprint(i)}
		}
		turns[i], err = g.client.Send(ctx, g.newID(), m)
		return err
	})
}

func (b *fairnessBench) probe(ctx context.Context, g *rig) (times []float64, _ error) {
	for range b.probes {
		start := time.Now()
		turn, err := g.client.Send(ctx, g.newID(), client.Message{Text: workPrompt, Scope: stretto.Scope{"tenant": "b", "user": "0"}})
		if err == nil {
			_, err = turn.Wait(ctx)
		}
		if times = append(times, ms(time.Since(start))); err != nil {
			return nil, err
		}
		if err := routine.Sleep(ctx, 200*time.Millisecond); err != nil { // for Temporal to catch up
			return nil, err
		}
	}
	return times, nil
}

func (b *fairnessBench) latency(ctx context.Context, r *run, part string) error {
	name, hold, quotas := "no quota", time.Duration(0), []stretto.Quota(nil)
	if part == fairCapped {
		name, hold, quotas = "max_running_turns 4", b.hold, []stretto.Quota{{Per: []string{"tenant"}, MaxRunningTurns: 4}}
	}
	g, err := b.deploy(ctx, r.store, hold, quotas...)
	if err != nil {
		return err
	}
	defer g.close()
	idle, err := b.probe(ctx, g)
	if err != nil {
		return err
	}
	if _, err := g.flood(ctx, b.queued, true); err != nil {
		return err
	}
	behind, err := b.probe(ctx, g)
	if err != nil {
		return err
	}
	left, err := sqlstore.Of(g.store).Backlog(ctx, g.queue)
	r.Add(name+", the burst's turns still queued at the end", "turns", float64(left.Messages))
	alone, loaded := r.Add(name+", idle", "ms", idle...), r.Add(name+", behind the burst", "ms", behind...)
	if part == fairCapped {
		r.AtMost(name+", behind the burst over idle, medians", loaded.Median/alone.Median, 1.5)
	} else {
		r.AtMost(name+", behind the burst, worst ms", loaded.Max, 2000)
	}
	return err
}

// throughput compares a tenant's burst with one in a store without scopes, which has no line.
func (b *fairnessBench) throughput(ctx context.Context, r *run) error {
	var (
		rigs       [2]*rig
		rates, cpu [2][]float64
	)
	for i := range rigs {
		g, err := b.deploy(ctx, r.store, 0)
		if err != nil {
			return err
		}
		defer g.close()
		if _, err := g.drain(ctx, min(b.turns, 16), i == 1); err != nil { // the warm-up
			return err
		}
		rigs[i] = g
	}
	for n := range 2 * b.pairs {
		i := (n + 1) / 2 % 2 // each goes first in every other pair
		before := cpuTime()
		rate, err := rigs[i].drain(ctx, b.turns, i == 1)
		if err != nil {
			return err
		}
		rates[i], cpu[i] = append(rates[i], rate), append(cpu[i], ms(cpuTime()-before)/float64(b.turns))
	}
	r.Add("saturated, without the line", "turns/s", rates[0]...)
	r.Add("saturated, with the line", "turns/s", rates[1]...)
	r.Add("CPU, without the line", "ms/turn", cpu[0]...)
	r.Add("CPU, with the line", "ms/turn", cpu[1]...)
	r.AtLeast("with the line over without, median", r.Add("with the line over without", "×", results.Ratios(rates[1], rates[0])...).Median, 0.95)
	return nil
}

// drain returns the turns a second of a burst, until its last Turn workflow has closed.
func (g *rig) drain(ctx context.Context, n int, scoped bool) (float64, error) {
	defer quiesce(ctx)
	start := time.Now()
	turns, err := g.flood(ctx, n, scoped)
	for i := 0; i < n && err == nil; i++ {
		if _, err = turns[i].Wait(ctx); err == nil {
			err = g.awaitClosed(ctx, protocol.TurnWorkflow(turns[i].Conversation, 1))
		}
	}
	return float64(n) / time.Since(start).Seconds(), err
}
