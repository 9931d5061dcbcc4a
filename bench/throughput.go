package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/results"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

const (
	loopBare = "bare"
	loopDBOS = "dbos"
	// dbosTurns times as many turns keep DBOS busy for long enough to be timed.
	dbosTurns = 8
)

var overBare = map[string]float64{modeAhead: 0.8, modeInline: 1.5}

type throughputBench struct {
	senders, turns int
	loops          *choice
	fresh          bool
	dbosDir        string

	rigs       map[string]*rig // by loop
	dbos       *child
	rates, cpu samples
	tails      samples
}

func throughput(flags *flag.FlagSet) measure {
	b := &throughputBench{rigs: map[string]*rig{}}
	flags.IntVar(&b.senders, "senders", 16, "turns in flight")
	flags.IntVar(&b.turns, "turns", 6, "turns of each sender in a repeat")
	flags.BoolVar(&b.fresh, "new", false, "begin a new conversation for each turn")
	flags.StringVar(&b.dbosDir, "dbos-dir", filepath.Join("bench", "dbos"), "the `folder` of the DBOS program's module")
	b.loops = choose(flags, "only", "the loops to run, dbos only with -store postgres; name one to profile it", loopBare, modeOff, modeAhead, modeInline, loopDBOS)
	return b.measure
}

// lookupScript is a turn of 3 steps of 3 reads, unless it only opens a conversation.
func lookupScript(r st.Request) st.Reply {
	if r.LastUserText() == openPrompt {
		return st.Reply{st.Text(answer)}
	}
	return lookups(r, 3, 3)
}

func (b *throughputBench) measure(ctx context.Context, r *run) error {
	loops := slices.DeleteFunc(slices.Clone(b.loops.chosen), func(loop string) bool { return loop == loopDBOS && r.store != onPostgres })
	if len(loops) == 0 {
		return errors.New("dbos needs -store postgres")
	}
	g, err := newRig(ctx, r.store)
	if err != nil {
		return err
	}
	defer g.close()
	baseURL := g.serve(lookupScript)
	for _, loop := range loops {
		if loop == loopDBOS {
			err = b.startDBOS(ctx, g, baseURL)
		} else { // Conversations stay open, or their closing would be charged to whichever loop ran a minute later.
			b.rigs[loop], err = g.branchIn(ctx, loop, stretto.Limits{IdleTimeout: time.Hour}, adapter(baseURL), lookup)
		}
		if err == nil {
			err = b.saturate(ctx, loop, min(b.senders, 4), 1) // the warm-up
		}
		if err != nil {
			return fmt.Errorf("%s: %w", labels[loop], err)
		}
	}
	b.rates.reset()
	b.cpu.reset()
	b.tails.reset()
	for _, loop := range slices.Repeat(loops, r.repeat) {
		if err := b.saturate(ctx, loop, b.senders, b.turns); err != nil {
			return fmt.Errorf("%s: %w", labels[loop], err)
		}
	}
	b.report(r, loops)
	return nil
}

func (b *throughputBench) report(r *run, loops []string) {
	for _, loop := range loops {
		name := labels[loop]
		if r.Add(name, "turns/s", b.rates.of(loop)...); loop != loopDBOS {
			r.Add(name+", CPU", "ms/turn", b.cpu.of(loop)...)
		}
		if tails := b.tails.of(loop); len(tails) > 0 {
			r.Add(name+", Temporal catching up", "% of the time", tails...)
		}
		if ratios := results.Ratios(b.rates.of(loop), b.rates.of(loopBare)); loop != loopBare && len(ratios) > 0 {
			if s := r.Add(name+", over bare", "×", ratios...); overBare[loop] > 0 {
				r.AtLeast(name+", over the bare loop, median", s.Median, overBare[loop])
			}
		}
	}
	r.Note("A turn is 3 steps of 3 reads, then the answer. The clock runs until every Turn workflow has closed.")
	r.Note("Without -new, each sender keeps a conversation open, whose requests also hold its earlier turns. Closing a conversation is not counted.")
	r.Note("CPU is this process's: client, worker, scripted model and, with -store sqlite, the store and Temporal.")
}

func (b *throughputBench) startDBOS(ctx context.Context, g *rig, baseURL string) error {
	program := filepath.Join(g.dir, "dbos.exe")
	build := exec.CommandContext(ctx, "go", "build", "-o", program, ".")
	build.Dir, build.Stderr = b.dbosDir, os.Stderr
	if err := build.Run(); err != nil {
		return fmt.Errorf("building it; run from the repository's root, or set -dbos-dir: %w", err)
	}
	source, err := g.newSource(ctx)
	if err == nil {
		b.dbos, err = g.startChild(labels[loopDBOS], exec.Command(program, baseURL, source))
	}
	return err
}

// sender plays turns one after another, and keeps the ids of their workflows, which may lag behind the answers.
type sender struct {
	conversation string
	turn         int
	workflows    []string
}

func (b *throughputBench) ask(ctx context.Context, loop string, s *sender, text string) error {
	g := b.rigs[loop]
	switch loop {
	case loopBare:
		return g.askBare(ctx, g.newID(), text)
	case loopDBOS:
		_, err := b.dbos.ask(ctx, text)
		return err
	}
	if b.fresh || s.turn == 0 {
		s.conversation, s.turn = g.newID(), 0
	}
	s.turn++
	s.workflows = append(s.workflows, protocol.TurnWorkflow(s.conversation, s.turn))
	return g.ask(ctx, s.conversation, text)
}

// send has each sender play its turns, and returns how long after the last answer Temporal had caught up.
func (b *throughputBench) send(ctx context.Context, loop string, senders []sender, turns int, text string) (tail time.Duration, _ error) {
	var answered stamp
	err := each(ctx, len(senders), len(senders), func(ctx context.Context, i int) (err error) {
		s := &senders[i]
		for turn := 0; turn < turns && err == nil; turn++ {
			err = b.ask(ctx, loop, s, text)
		}
		for answered.set(ctx); len(s.workflows) > 0 && err == nil; s.workflows = s.workflows[1:] {
			err = b.rigs[loop].awaitClosed(ctx, s.workflows[0])
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return time.Since(*answered.at.Load()), nil
}

func (b *throughputBench) saturate(ctx context.Context, loop string, n, turns int) error {
	senders, ours := make([]sender, n), loop != loopBare && loop != loopDBOS
	if loop == loopDBOS {
		turns *= dbosTurns
	}
	if ours && !b.fresh {
		if _, err := b.send(ctx, loop, senders, 1, openPrompt); err != nil {
			return err
		}
	}
	quiesce(ctx)
	start, cpu := time.Now(), cpuTime()
	tail, err := b.send(ctx, loop, senders, turns, workPrompt)
	if err != nil {
		return err
	}
	took, total := time.Since(start), float64(n*turns)
	progress("%s: %.1f turns/s", labels[loop], total/took.Seconds())
	if b.rates.add(loop, total/took.Seconds()); ours {
		b.tails.add(loop, 100*tail.Seconds()/took.Seconds())
	}
	quiesce(ctx)
	b.cpu.add(loop, ms(cpuTime()-cpu)/total)
	return nil
}

// awaitClosed waits for a workflow that may not have begun yet.
func (g *rig) awaitClosed(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for {
		err := g.temporal.GetWorkflow(ctx, id, "").Get(ctx, nil)
		if err == nil {
			return nil
		}
		if _, missing := errors.AsType[*serviceerror.NotFound](err); !missing || routine.Sleep(ctx, 50*time.Millisecond) != nil {
			return fmt.Errorf("waiting for workflow %s to close: %w", id, err)
		}
	}
}
