package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/results"
	"github.com/stretto/stretto/bench/internal/workload"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/routine"
)

const warmUps = 5

// errStrayed is a turn that made other calls than its workload's, which a live model may.
var errStrayed = errors.New("the model did not make the workload's calls in one message")

// contender is a runtime in one mode. It returns the milliseconds from send to answer.
type contender struct {
	name string
	play func(context.Context, task) (float64, error)
}

// task is a prompt, and the calls and requests that it must lead to.
type task struct {
	prompt          string
	calls, requests int
}

func taskOf(w workload.Workload) task { return task{w.Prompt(), len(w.Calls), 2} }

var work = stretto.NewTool(workload.Tool, workload.Description, func(ctx context.Context, in workload.Arguments) (string, error) {
	return workload.Result, routine.Sleep(ctx, time.Duration(in.MS)*time.Millisecond)
}, stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: time.Minute}) // the slowest call takes 12 s

func modeName(mode stretto.Dispatch) string { return "Stretto " + string(mode) }

type workloadsBench struct {
	*run
	modes, only    string
	lanes          int
	ahead, gapless bool
	live, baseURL  string
	peers          peers
}

func workloads(flags *flag.FlagSet) measure {
	b := &workloadsBench{}
	flags.StringVar(&b.modes, "modes", "eager,parallel,sequential", "the dispatch modes to play")
	flags.StringVar(&b.only, "only", "", "play only these workloads, as in analytics,search")
	flags.IntVar(&b.lanes, "lanes", 10, "how many to play at once, with staggered starts")
	flags.BoolVar(&b.ahead, "run-ahead", true, "turn run_ahead on")
	flags.BoolVar(&b.gapless, "no-gap", false, "close each call as the next opens, and play only eager and the eager peer")
	flags.StringVar(&b.live, "live", "", "use this vendor's `PROVIDER/MODEL` instead of the scripted model; it spends tokens")
	flags.StringVar(&b.baseURL, "base-url", "", "the `url` of -live's provider, if not its usual one")
	b.peers.declare(flags)
	return func(ctx context.Context, r *run) error {
		b.run = r
		return b.measure(ctx)
	}
}

func list(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || r == ' ' })
}

func (b *workloadsBench) measure(ctx context.Context) error {
	selected, err := workload.Load(list(b.only)...)
	if err != nil {
		return err
	}
	peers := []string{eagerPeer, durablePeer}
	if b.gapless {
		b.modes, b.peers.enabled, peers = string(stretto.Eager), true, peers[:1]
		b.Flags["modes"], b.Flags["peers"] = b.modes, "true"
		for i, w := range selected {
			selected[i] = w.Gapless()
		}
	}
	model, err := b.prepare(ctx)
	if err != nil {
		return err
	}
	g, err := newRig(ctx, b.store)
	if err != nil {
		return err
	}
	defer g.close()
	baseURL := g.serve(workload.Script(selected))
	if model == nil {
		model = adapter(baseURL)
	}
	contenders, err := g.startModes(model, list(b.modes), b.ahead)
	if err != nil {
		return err
	}
	others, err := b.peers.start(g, baseURL, g.address, peers...)
	if err != nil {
		return err
	}
	contenders = append(contenders, others...)
	if err := b.warmUp(ctx, contenders); err != nil {
		return err
	}
	if err := b.play(ctx, selected, contenders); err != nil {
		return err
	}
	b.judge()
	return nil
}

// prepare checks the flags before anything starts, and returns the live model, if there is one.
func (b *workloadsBench) prepare(ctx context.Context) (stretto.Model, error) {
	switch {
	case b.live != "" && b.peers.enabled:
		return nil, errors.New("-peers and -no-gap need the scripted model; leave out -live")
	case b.live != "":
		return liveModel(b.live, b.baseURL)
	case b.baseURL != "":
		return nil, errors.New("-base-url goes with -live")
	}
	return nil, b.peers.install(ctx)
}

func (g *rig) startModes(model stretto.Model, modes []string, ahead bool) (contenders []contender, _ error) {
	var agents []stretto.Agent
	for _, name := range modes {
		mode := stretto.Dispatch(name)
		agents = append(agents, stretto.Agent{Name: name, Model: model, Tools: []stretto.Tool{work}, Dispatch: mode})
		contenders = append(contenders, g.contender(modeName(mode), name))
	}
	if err := g.work(stretto.Limits{RunAhead: &ahead}, nil, agents...); err != nil {
		return nil, fmt.Errorf("starting an agent for each of -modes: %w", err)
	}
	return contenders, nil
}

func (g *rig) contender(name, agent string) contender {
	return contender{name, func(ctx context.Context, t task) (float64, error) { return g.play(ctx, agent, t) }}
}

func (g *rig) play(ctx context.Context, agent string, t task) (float64, error) {
	id, message := g.newID(), client.Message{Text: t.prompt, Agent: agent}
	start := time.Now()
	turn, err := g.client.Send(ctx, id, message)
	if err != nil {
		return 0, err
	}
	if _, err := turn.Wait(ctx); err != nil {
		return 0, err
	}
	took := ms(time.Since(start))

	calls, attempts := 0, 0
	for e, err := range turn.Events(ctx) {
		switch {
		case err != nil:
			return 0, err
		case e.Type == stretto.EventStepStarted:
			attempts++
		case e.Type == stretto.EventToolFinished && e.Outcome == stretto.OutcomeOK:
			calls++
		}
	}
	if calls != t.calls || attempts != t.requests {
		return 0, fmt.Errorf("%w: %d of %d calls, %d requests", errStrayed, calls, t.calls, attempts)
	}
	return took, nil
}

func (b *workloadsBench) warmUp(ctx context.Context, contenders []contender) error {
	rounds := warmUps
	if b.live != "" {
		rounds = 1
	}
	for _, c := range slices.Repeat(contenders, rounds) {
		if _, err := c.play(ctx, taskOf(workload.WarmUp)); err != nil && !errors.Is(err, errStrayed) {
			return fmt.Errorf("warming up %s: %w", c.name, err)
		}
	}
	quiesce(ctx)
	return nil
}

// play interleaves the contenders, so that a slow spell of the machine falls on all of them.
func (b *workloadsBench) play(ctx context.Context, selected []workload.Workload, contenders []contender) error {
	var times samples
	total := b.repeat * len(selected) * len(contenders)
	err := inLanes(ctx, total, b.lanes, func(ctx context.Context, i int) error {
		c, w := contenders[i%len(contenders)], selected[i/len(contenders)%len(selected)]
		took, err := c.play(ctx, taskOf(w))
		switch {
		case b.live != "" && errors.Is(err, errStrayed):
			progress("%d/%d %s, %s: left out: %v", i+1, total, w.Name, c.name, err)
		case err != nil:
			return fmt.Errorf("%s, %s: %w", w.Name, c.name, err)
		default:
			progress("%d/%d %s, %s: %.0f ms", i+1, total, w.Name, c.name, took)
			times.add(w.Name+c.name, took)
		}
		return nil
	})
	for _, w := range selected {
		for _, c := range contenders {
			p := results.Play{Workload: w.Name, Runtime: c.name, Times: times.of(w.Name + c.name)}
			if b.live == "" {
				p.Ideal = float64(w.Ideal)
			}
			b.Plays, total = append(b.Plays, p), total-len(p.Times)
		}
	}
	if total > 0 {
		b.Note("%d turns are left out because %v.", total, errStrayed)
	}
	return err
}

// judge summarises over the workloads, each counted once by its median.
func (b *workloadsBench) judge() {
	eager := modeName(stretto.Eager)
	_, runtimes := b.Axes()
	var overIdeal, overEager, excess samples
	for _, p := range b.Plays {
		if p.Ideal > 0 {
			overIdeal.add(p.Runtime, p.Ratio())
			excess.add(p.Runtime, p.Median()-p.Ideal)
		}
		if ours, ok := b.Play(p.Workload, eager); ok && p.Runtime != eager && len(p.Times) > 0 {
			overEager.add(p.Runtime, p.Median()/ours.Median())
		}
	}
	for _, table := range []struct {
		format, unit string
		values       *samples
	}{{"%s over ideal", "×", &overIdeal}, {"%s less ideal", "ms", &excess}, {"speed-up of eager over %s", "×", &overEager}} {
		for _, name := range runtimes {
			if values := table.values.of(name); len(values) > 0 {
				b.Add(fmt.Sprintf(table.format, name), table.unit, values...)
			}
		}
	}
	if b.live != "" {
		b.Note("A live model keeps its own time, so there is no ideal and no target.")
		return
	}
	if b.only != "" {
		b.Note("The targets are meant for all 16 workloads.")
	}
	if b.lanes > 1 {
		b.Note("%d were played at once, so they competed for the machine.", b.lanes)
	}
	ours := results.Summarize(overIdeal.of(eager))
	switch {
	case ours.N == 0:
		return
	case b.gapless:
		b.AtMost("eager over the eager peer, median", 1/results.Summarize(overEager.of(eagerPeer)).Median, 1.005)
		return
	case b.store == onPostgres:
		b.AtMost("eager over ideal, median", ours.Median, 1.03)
		return
	}
	b.AtMost("eager over ideal, median", ours.Median, 1.005)
	b.AtMost("eager over ideal, worst", ours.Max, 1.015)
	if s := results.Summarize(overEager.of(modeName(stretto.Parallel))); s.N > 0 {
		b.AtLeast("speed-up over parallel, median", s.Median, 1.28)
	}
	if s := results.Summarize(overIdeal.of(eagerPeer)); s.N > 0 {
		b.Below("eager's median over ideal, against the eager peer's", ours.Median, s.Median)
	}
}
