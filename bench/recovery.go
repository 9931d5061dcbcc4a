package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

const (
	faultKill   = "kill"
	faultFreeze = "freeze"
	// patience is when a trial is given up, and recorded as having taken that long.
	patience = 90 * time.Second
)

var recoveryTargets = map[string]float64{faultKill: 6, faultFreeze: 15}

// serveSleeper is a worker with the default limits and run_ahead, whose tools
// are named for their effects and only sleep. It starts when it is called.
func serveSleeper(flags *flag.FlagSet) func(context.Context) error {
	g := rigOfParent(flags)
	baseURL := flags.String("model", "", "the scripted model's URL")
	hold := flags.Duration("hold", time.Millisecond, "how long a call takes")
	return func(ctx context.Context) error {
		defer g.close()
		if err := errors.Join(g.openStore(ctx), g.dial(ctx, nil)); err != nil {
			return err
		}
		agent := stretto.Agent{Name: "sleeper", Model: adapter(*baseURL)}
		for _, effect := range []stretto.Effect{stretto.Read, stretto.Write} {
			agent.Tools = append(agent.Tools, stretto.NewTool(string(effect), "Sleeps.", func(ctx context.Context, _ key) (string, error) {
				return "ok", routine.Sleep(ctx, *hold)
			}, stretto.ToolOptions{Effect: effect}))
		}
		return answerParent(func(any) any {
			if err := g.work(stretto.Limits{RunAhead: new(true)}, nil, agent); err != nil {
				return err.Error()
			}
			return ""
		})
	}
}

// newSleeper returns the process, and what starts its worker.
func (g *rig) newSleeper(baseURL string, hold time.Duration) (*child, func(context.Context) error, error) {
	c, err := g.startWorker(childSleeper, "-model", baseURL, "-hold", hold.String())
	return c, func(ctx context.Context) error {
		failure := new(string)
		if err := c.call(ctx, nil, failure); err != nil || *failure == "" {
			return err
		}
		return errors.New(*failure)
	}, err
}

func recovery(flags *flag.FlagSet) measure {
	faults := choose(flags, "faults", "what befalls the worker", faultKill, faultFreeze)
	phases := choose(flags, "during", "what it is doing", "stream", string(stretto.Read), string(stretto.Write))
	lanes := flags.Int("lanes", 18, "trials at once, each with its own task queue, store and two workers")
	return func(ctx context.Context, r *run) error {
		g, err := newRig(ctx, r.store)
		if err != nil {
			return err
		}
		defer g.close()
		row := func(i int) (fault, during string) {
			return faults.chosen[i/len(phases.chosen)%len(faults.chosen)], phases.chosen[i%len(phases.chosen)]
		}
		rows := len(faults.chosen) * len(phases.chosen)
		var times samples
		err = inLanes(ctx, r.repeat*rows, *lanes, func(ctx context.Context, i int) error {
			fault, during := row(i)
			took, offloaded, err := g.trial(ctx, fault, during)
			if err != nil {
				return fmt.Errorf("%s during a %s: %w", fault, during, err)
			}
			progress("%s during a %s: %.1f s", fault, during, took.Seconds())
			times.add(fault+during, took.Seconds())
			if offloaded {
				times.add(fault+during+"offloaded", took.Seconds())
			}
			return nil
		})
		for i := range rows {
			fault, during := row(i)
			name := fmt.Sprintf("%s during a %s → next request", fault, during)
			r.AtMost(name+", median s", r.Add(name, "s", times.of(fault+during)...).Median, recoveryTargets[fault])
			if n := len(times.of(fault + during + "offloaded")); n > 0 {
				r.Note("After a %s during a %s, %d went on only because the call was offloaded.", fault, during, n)
			}
		}
		r.Note("Workers have the default limits and run_ahead. A turn that has not gone on after %s is recorded as that.", patience)
		return err
	}
}

// trial returns the time from the fault to the model's next request, and whether the call had been offloaded.
func (g *rig) trial(ctx context.Context, fault, during string) (time.Duration, bool, error) {
	h, err := g.branch(ctx, func(h *rig) (err error) {
		if h.source, err = g.newSource(ctx); err != nil {
			return err
		}
		return h.openStore(ctx)
	})
	if err != nil {
		return 0, false, err
	}
	defer h.close()
	var requests atomic.Int64
	resumed := make(chan struct{})
	baseURL := h.serve(func(st.Request) st.Reply {
		switch n := requests.Add(1); {
		case n == 2:
			close(resumed)
		case n == 1 && during == "stream":
			return tokens(int(2*patience.Seconds())*10, 10)
		case n == 1:
			return st.Reply{st.Call(during, key{})}
		}
		return st.Reply{st.Text(answer)}
	})
	victim, startVictim, err := h.newSleeper(baseURL, time.Hour)
	if err != nil {
		return 0, false, err
	}
	defer victim.process.Kill() //nolint:errcheck // it may be dead already
	_, startSurvivor, err := h.newSleeper(baseURL, time.Millisecond)
	if err != nil {
		return 0, false, err
	}
	if err := startVictim(ctx); err != nil {
		return 0, false, err
	}
	turn, err := h.client.Send(ctx, h.newID(), client.Message{Text: holdPrompt})
	if err != nil {
		return 0, false, err
	}
	// The pause puts the fault anywhere between two beats.
	if err := errors.Join(awaitWork(ctx, turn), startSurvivor(ctx), routine.Sleep(ctx, time.Second/2+rand.N(2*time.Second))); err != nil {
		return 0, false, err
	}
	if requests.Load() != 1 {
		return 0, false, errors.New("the turn went on before the fault; lower -lanes")
	}
	start := time.Now()
	if fault == faultKill {
		err = victim.process.Kill()
	} else {
		err = freeze(victim.process)
	}
	if err != nil {
		return 0, false, err
	}
	select {
	case <-resumed:
		took := time.Since(start)
		if _, err := turn.Wait(ctx); err != nil {
			return 0, false, err
		}
		tasks, err := h.client.Tasks(ctx, turn.Conversation, client.Page{})
		return took, len(tasks.Tasks) > 0, err
	case <-time.After(patience):
		return patience, false, nil
	case <-ctx.Done():
		return 0, false, ctx.Err()
	}
}

// awaitWork returns once a turn streams text or runs a call.
func awaitWork(ctx context.Context, turn *client.Turn) error {
	for e, err := range turn.Events(ctx) {
		if err != nil || e.Type == stretto.EventText || e.Type == stretto.EventToolStarted {
			return err
		}
	}
	return errors.New("the turn ended with no text and no call")
}
