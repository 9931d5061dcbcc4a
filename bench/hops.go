package main

import (
	"context"
	"flag"
	"time"

	"go.temporal.io/sdk/activity"
	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

const (
	hopSeal   = "seal → tool start"
	hopResult = "last result → next request"
	hopBare   = "bare signal → activity"
)

// hopsBench times one hop at a time. Each starts after the same pause, so none queues behind the one before.
type hopsBench struct {
	steps int
	pause time.Duration

	times                     samples
	sealed, result, signalled stamp
	started, ended, ran       chan struct{}
}

func hops(flags *flag.FlagSet) measure {
	b := &hopsBench{started: make(chan struct{}, 1), ended: make(chan struct{}, 1), ran: make(chan struct{}, 1)}
	flags.IntVar(&b.steps, "steps", 10, "hops of each kind in a repeat")
	flags.DurationVar(&b.pause, "pause", 40*time.Millisecond, "the quiet before each hop")
	return b.measure
}

func (b *hopsBench) measure(ctx context.Context, r *run) error {
	g, err := newRig(ctx, r.store)
	if err != nil {
		return err
	}
	defer g.close()
	agent := stretto.Agent{Name: "hops", Model: adapter(g.serve(b.script)), Tools: []stretto.Tool{stretto.NewTool("hop", "Hops.", b.tool, readOnly)}}
	if err := g.work(stretto.Limits{MaxSteps: b.steps + 1}, b.register, agent); err != nil {
		return err
	}
	for round := range r.repeat + 1 {
		if err := g.ask(ctx, g.newID(), "Hop."); err != nil {
			return err
		}
		if err := b.bare(ctx, g); err != nil {
			return err
		}
		if round == 0 { // the warm-up
			b.times.reset()
		}
	}
	bare := r.Add(hopBare, "ms", b.times.of(hopBare)...)
	for _, name := range []string{hopSeal, hopResult} {
		r.AtMost(name+", median over the bare hop's", r.Add(name, "ms", b.times.of(name)...).Median/bare.Median, 1.5)
	}
	return nil
}

// script keeps each message open until its tool has started.
func (b *hopsBench) script(r st.Request) st.Reply {
	if r.Step() > 0 {
		b.times.add(hopResult, b.result.since())
	}
	if failure := checkResults(r, 1); failure != nil {
		return failure
	}
	if r.Step() == b.steps {
		return st.Reply{st.Text(answer)}
	}
	return st.Reply{
		st.At(b.pause), st.Do(b.sealed.set), st.Call("hop", key{r.Step()}),
		st.Wait(b.started), st.Do(func(context.Context) { b.ended <- struct{}{} }),
	}
}

// tool outlasts its message, so that its result is all that the next request waits for.
func (b *hopsBench) tool(ctx context.Context, _ key) (string, error) {
	b.times.add(hopSeal, b.sealed.since())
	b.started <- struct{}{}
	if _, err := receive(ctx, b.ended, "the message's end"); err != nil {
		return "", err
	}
	err := routine.Sleep(ctx, b.pause)
	b.result.set(ctx)
	return "ok", err
}

func (b *hopsBench) register(r sdkworker.Registry) {
	r.RegisterActivityWithOptions(func(context.Context) error {
		b.times.add(hopBare, b.signalled.since())
		b.ran <- struct{}{}
		return nil
	}, activity.RegisterOptions{Name: "bare.Hop"})
	r.RegisterWorkflowWithOptions(func(ctx workflow.Context, n int) error {
		ctx = workflow.WithStartToCloseTimeout(ctx, 10*time.Second)
		for range n {
			workflow.GetSignalChannel(ctx, "hop").Receive(ctx, nil)
			if err := workflow.ExecuteActivity(ctx, "bare.Hop").Get(ctx, nil); err != nil {
				return err
			}
		}
		return nil
	}, workflow.RegisterOptions{Name: "bare.Hops"})
}

func (b *hopsBench) bare(ctx context.Context, g *rig) error {
	execution, err := g.temporal.ExecuteWorkflow(ctx, sdkclient.StartWorkflowOptions{ID: g.newID(), TaskQueue: g.queue}, "bare.Hops", b.steps)
	if err != nil {
		return err
	}
	for range b.steps {
		if err := routine.Sleep(ctx, b.pause); err != nil {
			return err
		}
		b.signalled.set(ctx)
		if err := g.temporal.SignalWorkflow(ctx, execution.GetID(), execution.GetRunID(), "hop", nil); err != nil {
			return err
		}
		if _, err := receive(ctx, b.ran, "the bare activity"); err != nil {
			return err
		}
	}
	return execution.Get(ctx, nil)
}
