package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/results"
	st "github.com/stretto/stretto/strettotest"
)

const (
	loopBare = "bare"
	loopOpen = "open"
	loopNew  = "new"
)

var loopNames = map[string]string{loopBare: "bare Temporal loop", loopOpen: "open conversations", loopNew: "new conversations"}

type throughputBench struct {
	senders, turns int
	loops          string

	*rig
	rates, cpu samples
}

func throughput(flags *flag.FlagSet) measure {
	b := &throughputBench{}
	flags.IntVar(&b.senders, "senders", 16, "turns in flight")
	flags.IntVar(&b.turns, "turns", 4, "turns of each sender in a repeat")
	flags.StringVar(&b.loops, "only", "bare,open,new", "the loops to run; name one to profile it")
	return b.measure
}

func (b *throughputBench) measure(ctx context.Context, r *run) (err error) {
	loops := list(b.loops)
	if len(loops) == 0 || slices.ContainsFunc(loops, func(loop string) bool { return loopNames[loop] == "" }) {
		return fmt.Errorf("-only is %q; choose among bare, open and new", b.loops)
	}
	if b.rig, err = newRig(ctx, r.store); err != nil {
		return err
	}
	defer b.close()
	model := adapter(b.serve(func(r st.Request) st.Reply {
		if r.LastUserText() == openPrompt {
			return st.Reply{st.Text(answer)}
		}
		return lookups(r, 3, 3)
	}))
	// Conversations stay open, or their closing would be charged to whichever loop ran a minute later.
	err = b.work(stretto.Limits{IdleTimeout: time.Hour}, bareLoop{model, lookup}.register,
		stretto.Agent{Name: "throughput", Model: model, Tools: []stretto.Tool{lookup}})
	if err != nil {
		return err
	}
	for _, loop := range loops { // the warm-up
		if err := b.saturate(ctx, loop, 4, 1); err != nil {
			return err
		}
	}
	b.rates.reset()
	b.cpu.reset()
	for _, loop := range slices.Repeat(loops, r.repeat) {
		if err := b.saturate(ctx, loop, b.senders, b.turns); err != nil {
			return fmt.Errorf("%s: %w", loopNames[loop], err)
		}
	}
	for _, loop := range loops {
		r.Add(loopNames[loop], "turns/s", b.rates.of(loop)...)
		r.Add(loopNames[loop]+", CPU", "ms/turn", b.cpu.of(loop)...)
		if ratios := results.Ratios(b.rates.of(loop), b.rates.of(loopBare)); loop != loopBare && len(ratios) > 0 {
			if s := r.Add(loopNames[loop]+" over bare", "×", ratios...); loop == loopOpen {
				r.AtLeast("open conversations over the bare loop, median", s.Median, 0.7)
			}
		}
	}
	r.Note("A turn is 3 steps of 3 reads, then the answer. An open conversation also sends its earlier turns. Closing a conversation is not counted.")
	r.Note("CPU is this process's: client, worker, scripted model and, with -store sqlite, the store and Temporal.")
	return nil
}

func (b *throughputBench) saturate(ctx context.Context, loop string, senders, turns int) error {
	open := make([]string, senders)
	if loop == loopOpen {
		err := each(ctx, senders, senders, func(ctx context.Context, i int) error {
			open[i] = b.newID()
			return b.ask(ctx, open[i], openPrompt)
		})
		if err != nil {
			return err
		}
	}
	quiesce(ctx)
	start, cpu := time.Now(), cpuTime()
	err := each(ctx, senders, senders, func(ctx context.Context, i int) (err error) {
		for turn := 0; turn < turns && err == nil; turn++ {
			switch loop {
			case loopBare:
				err = b.askBare(ctx, workPrompt)
			case loopOpen:
				err = b.ask(ctx, open[i], workPrompt)
			case loopNew:
				err = b.ask(ctx, b.newID(), workPrompt)
			}
		}
		return err
	})
	total := float64(senders * turns)
	b.rates.add(loop, total/time.Since(start).Seconds())
	quiesce(ctx)
	b.cpu.add(loop, ms(cpuTime()-cpu)/total)
	return err
}
