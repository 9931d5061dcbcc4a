package main

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/delay"
	"github.com/stretto/stretto/bench/internal/workload"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

// The chained turn is reads that each depend on the one before, then the answer.
const (
	chainPrompt = "Follow the chain."
	chainReads  = 4
	chainSeal   = 200 * time.Millisecond // and the length of the answer
	chainStream = 300 * time.Millisecond
	chainRead   = 300 * time.Millisecond
	chainIdeal  = chainReads*(chainSeal+chainRead) + chainSeal
)

var chained = task{chainPrompt, chainReads, chainReads + 1}

// chain replies in the chained turn. It runs sealing just ahead of each call's write.
func chain(r st.Request, sealing func(context.Context)) st.Reply {
	if failure := checkResults(r, 1); failure != nil {
		return failure
	}
	if r.Step() == chainReads {
		return st.Reply{st.At(chainSeal), st.Text(answer)}
	}
	return st.Reply{st.At(chainSeal), st.Do(sealing), st.Call(workload.Tool, workload.Arguments{MS: int(chainRead.Milliseconds())}), st.At(chainStream)}
}

func chainScript(r st.Request) st.Reply { return chain(r, func(context.Context) {}) }

func (g *rig) delay(target string, roundTrip time.Duration) (*delay.Proxy, error) {
	proxy, err := delay.Start(target, roundTrip)
	if err == nil {
		g.atClose(proxy.Close)
	}
	return proxy, err
}

type distantBench struct {
	distances string
	modes     *choice
	lanes     int
	peers     peers

	rows []distantRow
}

type distantRow struct {
	contender
	judged bool
}

func distant(flags *flag.FlagSet) measure {
	b := &distantBench{modes: choose(flags, "modes", "the modes to play", modeAhead, modeOff)}
	flags.StringVar(&b.distances, "distances", "0ms,30ms,60ms", "the round trips to Temporal")
	flags.IntVar(&b.lanes, "lanes", 2, "how many to play at once, with staggered starts")
	b.peers.declare(flags)
	return b.measure
}

func (b *distantBench) measure(ctx context.Context, r *run) error {
	if err := b.peers.install(ctx); err != nil {
		return err
	}
	g, err := newRig(ctx, r.store)
	if err != nil {
		return err
	}
	defer g.close()
	if err := b.deploy(ctx, g); err != nil {
		return err
	}
	// The warm-up is a whole turn each, and all at once.
	err = each(ctx, len(b.rows), len(b.rows), func(ctx context.Context, i int) error {
		if _, err := b.rows[i].play(ctx, chained); err != nil {
			return fmt.Errorf("warming up %s: %w", b.rows[i].name, err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	quiesce(ctx)
	var ratios samples
	err = inLanes(ctx, r.repeat*len(b.rows), b.lanes, func(ctx context.Context, i int) error {
		row := b.rows[i%len(b.rows)]
		took, err := row.play(ctx, chained)
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		progress("%s: %.0f ms", row.name, took)
		ratios.add(row.name, took/ms(chainIdeal))
		return nil
	})
	for _, row := range b.rows {
		if s := r.Add(row.name, "× ideal", ratios.of(row.name)...); row.judged {
			r.AtMost(row.name+", median over ideal", s.Median, 1.04)
		}
	}
	r.Note("A turn is %d dependent reads and the answer, in a new conversation; the ideal is %s. Client and worker both reach Temporal through the proxy.", chainReads, chainIdeal)
	return err
}

func (b *distantBench) deploy(ctx context.Context, g *rig) error {
	baseURL := g.serve(chainScript)
	for _, distance := range list(b.distances) {
		roundTrip, err := time.ParseDuration(distance)
		if err != nil {
			return fmt.Errorf("-distances: %w", err)
		}
		proxy, err := g.delay(g.address, roundTrip)
		if err != nil {
			return err
		}
		for _, mode := range b.modes.chosen {
			h, err := g.branch(ctx, func(h *rig) error { h.address = proxy.Address; return nil })
			if err != nil {
				return err
			}
			if err := h.workIn(mode, stretto.Limits{IdleTimeout: time.Hour}, adapter(baseURL), work); err != nil {
				return err
			}
			b.rows = append(b.rows, distantRow{h.contender(distance+" away, "+labels[mode], mode), mode == modeAhead})
		}
		if err := b.addPeer(g, durablePeer, distance+" away, ", baseURL, proxy.Address); err != nil {
			return err
		}
	}
	return b.addPeer(g, eagerPeer, "no Temporal, ", baseURL, "")
}

func (b *distantBench) addPeer(g *rig, name, where, baseURL, address string) error {
	started, err := b.peers.start(g, baseURL, address, name)
	for _, c := range started {
		c.name = where + name
		b.rows = append(b.rows, distantRow{contender: c})
	}
	return err
}

// tripsBench plays one chained turn at a time, so that all that crosses the proxy is that turn's, or a lease's.
type tripsBench struct {
	distance time.Duration
	modes    *choice
}

func trips(flags *flag.FlagSet) measure {
	b := &tripsBench{modes: choose(flags, "modes", "the modes to play", modeAhead, modeOff)}
	flags.DurationVar(&b.distance, "distance", 2*time.Millisecond, "the round trip to PostgreSQL")
	return b.measure
}

func (b *tripsBench) measure(ctx context.Context, r *run) error {
	g, err := newRig(ctx, r.onlyPostgres())
	if err != nil {
		return err
	}
	defer g.close()
	for _, mode := range b.modes.chosen {
		var figures samples
		h, err := b.deploy(ctx, g, mode, &figures)
		if err != nil {
			return err
		}
		for round := range r.repeat + 1 {
			took, err := h.contender("", mode).play(ctx, chained)
			if err != nil {
				return err
			}
			if figures.add("turn", took/ms(chainIdeal)); round == 0 { // the warm-up
				figures.reset()
			}
			quiesce(ctx)
		}
		for _, hop := range []string{hopSeal, hopResult} {
			name := labels[mode] + ", " + hop
			if s := r.Add(name, "round trips", figures.of(hop+"trips")...); mode == modeAhead {
				r.AtMost(name+", median round trips", s.Median, 3)
			}
			r.Add(name, "ms", figures.of(hop)...)
		}
		r.Add(labels[mode]+", the turn", "× ideal", figures.of("turn")...)
	}
	r.Note("Round trips are the longest chain of exchanges, one after another, that the proxy saw within a hop. Only the worker's pool goes through it.")
	r.Note("A notification is no exchange. A lease's renewal can lengthen the rare chain that it falls into.")
	return nil
}

func (b *tripsBench) deploy(ctx context.Context, g *rig, mode string, figures *samples) (*rig, error) {
	source, err := url.Parse(g.source)
	if err != nil {
		return nil, err
	}
	proxy, err := g.delay(source.Host, b.distance)
	if err != nil {
		return nil, err
	}
	h, err := g.branch(ctx, func(h *rig) error {
		h.source = strings.Replace(g.source, source.Host, proxy.Address, 1)
		return h.openStore(ctx)
	})
	if err != nil {
		return nil, err
	}
	var sealed, result stamp
	arrive := func(hop string, from *stamp) {
		figures.add(hop, from.since())
		figures.add(hop+"trips", float64(proxy.RoundTrips(*from.at.Load())))
	}
	model := adapter(h.serve(func(r st.Request) st.Reply {
		if r.Step() > 0 {
			arrive(hopResult, &result)
		}
		return chain(r, sealed.set)
	}))
	tool := stretto.NewTool(workload.Tool, workload.Description, func(ctx context.Context, _ workload.Arguments) (string, error) {
		arrive(hopSeal, &sealed)
		defer result.set(ctx)
		return workload.Result, routine.Sleep(ctx, chainRead)
	}, readOnly)
	if err := h.workIn(mode, stretto.Limits{IdleTimeout: time.Hour}, model, tool); err != nil {
		return nil, err
	}
	h.store = g.store // for the client
	return h, h.newClient()
}
