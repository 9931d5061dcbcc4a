package main

import (
	"context"
	"flag"
	"sync/atomic"
	"time"

	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
)

const (
	burstRefused = "sends refused"
	burstUnknown = "writes that ended unknown"
	burstOther   = "writes that ended neither ok nor unknown"
)

// burstBench saturates two workers, each of which would end the other's lease if its beats fell behind.
type burstBench struct {
	sends   int
	hold    time.Duration
	figures figures
}

func burst(flags *flag.FlagSet) measure {
	b := &burstBench{}
	flags.IntVar(&b.sends, "sends", 1500, "first messages at once; each turn makes one write")
	flags.DurationVar(&b.hold, "hold", time.Second, "how long a write takes")
	return func(ctx context.Context, r *run) error {
		for range r.repeat {
			if err := b.play(ctx, r.store); err != nil {
				return err
			}
		}
		s := b.figures.report(r)
		for _, name := range []string{burstRefused, burstUnknown, burstOther} {
			r.AtMost(name, s[name].Max, 0)
		}
		r.Note("There is no fault. The two workers are processes of their own, with the default limits and run_ahead. Nothing runs the bare workflows.")
		return nil
	}
}

func (b *burstBench) play(ctx context.Context, kind string) error {
	g, err := newRig(ctx, kind)
	if err != nil {
		return err
	}
	defer g.close()
	baseURL := g.serve(func(r st.Request) st.Reply {
		if len(r.Messages) == 1 {
			return st.Reply{st.Call(string(stretto.Write), key{})}
		}
		return st.Reply{st.Text(answer)}
	})
	for range 2 {
		_, start, err := g.newSleeper(baseURL, b.hold)
		if err == nil {
			err = start(ctx)
		}
		if err != nil {
			return err
		}
	}
	b.atOnce(ctx, "bare workflow starts", func(int) error {
		_, err := g.temporal.ExecuteWorkflow(ctx, sdkclient.StartWorkflowOptions{ID: g.newID(), TaskQueue: "nobody"}, "bare.Turn")
		return err
	})
	quiesce(ctx)
	turns, start := make([]*client.Turn, b.sends), time.Now()
	b.atOnce(ctx, "sends", func(i int) (err error) {
		turns[i], err = g.client.Send(ctx, g.newID(), client.Message{Text: workPrompt})
		return err
	})
	var outcomes samples
	err = each(ctx, b.sends, inFlight, func(ctx context.Context, i int) error {
		if turns[i] == nil {
			return nil
		}
		if _, err := turns[i].Wait(ctx); err != nil {
			return err
		}
		outcome, err := g.firstOutcome(ctx, turns[i].Conversation)
		switch outcome {
		case stretto.OutcomeOK:
		case stretto.OutcomeUnknown:
			outcomes.add(burstUnknown, 1)
		default:
			outcomes.add(burstOther, 1)
		}
		return err
	})
	b.figures.record("time to the last answer", "s", time.Since(start).Seconds())
	for _, name := range []string{burstUnknown, burstOther} {
		b.figures.record(name, "calls", float64(len(outcomes.of(name))))
	}
	return err
}

func (b *burstBench) atOnce(ctx context.Context, name string, send func(i int) error) {
	var refused atomic.Int64
	start := time.Now()
	_ = each(ctx, b.sends, b.sends, func(_ context.Context, i int) error { // an interrupt fails what follows
		if err := send(i); err != nil && refused.Add(1) == 1 {
			progress("the first of the %s refused: %v", name, err)
		}
		return nil
	})
	progress("%d %s in %.1f s", b.sends, name, time.Since(start).Seconds())
	b.figures.record(name+" refused", "requests", float64(refused.Load()))
	b.figures.record("time to answer all "+name, "s", time.Since(start).Seconds())
}

// firstOutcome is how a conversation's first call ended, in its turn or in the background.
func (g *rig) firstOutcome(ctx context.Context, conversation string) (stretto.Outcome, error) {
	for e, err := range g.client.Events(ctx, conversation, 0) {
		if err != nil || e.Type == stretto.EventToolFinished && e.Outcome != stretto.OutcomeRunning {
			return e.Outcome, err
		}
	}
	return "", ctx.Err()
}
