package main

import (
	"context"
	"errors"
	"flag"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

const (
	tokenToReader  = "token → reader of the events"
	tokenToAdapter = "token → reader of the bare adapter"
	cancelToTool   = "cancel → tool's context done"
	cancelToStream = "cancel → model's server sees the stream close"
	cancelBare     = "cancel of the bare adapter → the same"
)

type latencyBench struct {
	tokens, rate, cancels int

	*rig
	model     stretto.Model
	times     samples
	stream    *timedStream
	cancelled stamp
	holding   chan struct{}
	// When each context ended.
	toolDone, streamDone chan time.Time
}

func latency(flags *flag.FlagSet) measure {
	b := &latencyBench{holding: make(chan struct{}, 1), toolDone: make(chan time.Time, 1), streamDone: make(chan time.Time, 1)}
	flags.IntVar(&b.tokens, "tokens", 200, "tokens in a repeat")
	flags.IntVar(&b.rate, "rate", 80, "tokens per second")
	flags.IntVar(&b.cancels, "cancels", 30, "cancels in a repeat")
	return b.measure
}

func (b *latencyBench) measure(ctx context.Context, r *run) (err error) {
	if b.rig, err = newRig(ctx, r.store); err != nil {
		return err
	}
	defer b.close()
	b.stream = newTimedStream(streamPrompt, b.tokens, &b.times)
	b.model = adapter(b.serve(b.script))
	hold := stretto.NewTool("hold", "Waits to be cancelled.", func(ctx context.Context, _ key) (string, error) {
		b.holding <- struct{}{}
		<-ctx.Done()
		b.toolDone <- time.Now()
		return "", ctx.Err()
	}, readOnly)
	if err := b.work(stretto.Limits{}, nil, stretto.Agent{Name: "latency", Model: b.model, Tools: []stretto.Tool{hold}}); err != nil {
		return err
	}
	if err := b.cancelTurn(ctx); err != nil { // the warm-up
		return err
	}
	b.times.reset()
	for range r.repeat {
		parts := []func(context.Context) error{
			func(ctx context.Context) error { return b.stream.readEvents(ctx, b.rig) },
			func(ctx context.Context) error { return b.stream.readAdapter(ctx, b.model) },
		}
		for range b.cancels {
			parts = append(parts, b.cancelTurn, b.cancelAdapter)
		}
		for _, part := range parts {
			if err := part(ctx); err != nil {
				return err
			}
		}
	}
	r.Add(tokenToAdapter, "ms", b.times.of(tokenToAdapter)...)
	reader := r.Add(tokenToReader, "ms", b.times.of(tokenToReader)...)
	r.AtMost(tokenToReader+", median ms", reader.Median, 10)
	r.AtMost(tokenToReader+", p99 ms", reader.P99, 50)
	for _, name := range []string{cancelToTool, cancelToStream} {
		r.AtMost(name+", p99 ms", r.Add(name, "ms", b.times.of(name)...).P99, 250)
	}
	r.Add(cancelBare, "ms", b.times.of(cancelBare)...)
	r.Note("The reader and the canceller use the Go client, in the worker's process.")
	return nil
}

func (b *latencyBench) script(r st.Request) st.Reply {
	if r.LastUserText() != holdPrompt {
		return b.stream.reply(b.rate, func(context.Context) {})
	}
	return st.Reply{st.Call("hold", key{}), st.Do(func(ctx context.Context) {
		<-ctx.Done()
		b.streamDone <- time.Now()
	})}
}

// cancelTurn cancels a turn whose stream is open and whose tool is running.
func (b *latencyBench) cancelTurn(ctx context.Context) error {
	turn, err := b.client.Send(ctx, b.newID(), client.Message{Text: holdPrompt})
	if err != nil {
		return err
	}
	if _, err := receive(ctx, b.holding, "the tool to start"); err != nil {
		return err
	}
	b.cancelled.set(ctx)
	if err := turn.Cancel(ctx); err != nil {
		return err
	}
	if err := errors.Join(b.done(ctx, cancelToTool, b.toolDone), b.done(ctx, cancelToStream, b.streamDone)); err != nil {
		return err
	}
	if ended, err := turn.Wait(ctx); ended.Status != stretto.StatusCancelled {
		return errors.Join(errors.New("a cancelled turn did not end as cancelled"), err)
	}
	return routine.Sleep(ctx, 30*time.Millisecond) // for its workflow to close
}

func (b *latencyBench) cancelAdapter(ctx context.Context) error {
	streaming, cancel := context.WithCancel(ctx)
	defer cancel()
	for chunk, err := range b.model.Stream(streaming, stretto.ModelRequest{Messages: prompt(holdPrompt)}) {
		if err != nil && streaming.Err() == nil {
			return err
		}
		if chunk.Kind == stretto.ChunkPart {
			b.cancelled.set(ctx)
			cancel()
		}
	}
	return b.done(ctx, cancelBare, b.streamDone)
}

func (b *latencyBench) done(ctx context.Context, name string, ch <-chan time.Time) error {
	at, err := receive(ctx, ch, name)
	b.times.add(name, ms(at.Sub(*b.cancelled.at.Load())))
	return err
}
