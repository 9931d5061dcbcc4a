package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

const (
	megabyte = 1e6
	inFlight = 16 // while sending and approving
)

// capacityBench keeps the worker in a process of its own, so that its memory
// and requests are not mixed with those of the server, the model or the readers.
type capacityBench struct {
	only                   string
	streams, rate, waiting int
	length, window         time.Duration

	*rig
	worker *child
	open   atomic.Int64 // streams
	figures
}

func capacity(flags *flag.FlagSet) measure {
	b := &capacityBench{}
	flags.StringVar(&b.only, "only", "", "streaming or waiting, to run one half")
	flags.IntVar(&b.streams, "streams", 200, "turns streaming at once")
	flags.IntVar(&b.rate, "rate", 30, "tokens per second in each stream")
	flags.DurationVar(&b.length, "length", 30*time.Second, "of each stream; keep it well above the heartbeat timeout of 8s")
	flags.IntVar(&b.waiting, "waiting", 2000, "turns waiting on approval")
	flags.DurationVar(&b.window, "window", 10*time.Second, "how long requests are counted; keep it a multiple of the sweep's 10s")
	return b.measure
}

func (b *capacityBench) measure(ctx context.Context, r *run) error {
	if b.only != "" && b.only != "streaming" && b.only != "waiting" {
		return fmt.Errorf("-only is %q, not streaming or waiting", b.only)
	}
	for range r.repeat {
		if b.only != "waiting" {
			if err := b.deploy(ctx, r.store, b.stream); err != nil {
				return fmt.Errorf("streaming: %w", err)
			}
		}
		if b.only != "streaming" {
			if err := b.deploy(ctx, r.store, b.wait); err != nil {
				return fmt.Errorf("waiting: %w", err)
			}
		}
	}
	s := b.report(r)
	if b.only != "waiting" {
		r.AtLeast("turns streaming at once", s[streamsOpen].Min, float64(b.streams))
		r.AtMost("streaming turns that failed", s[streamsFailed].Max, 0)
		r.AtMost("second attempts, as after a missed heartbeat", s[streamsRetried].Max, 0)
		r.AtMost("MB per streaming turn, the greater of resident and live", max(s[streamResident].Median, s[streamLive].Median), 1)
	}
	if b.only != "streaming" {
		r.AtMost("activity slots in use while they wait", s[waitingSlots].Max, 0)
		for _, name := range counted(r.store) {
			r.AtMost(name+" per second, above idle", s[name+", waiting"].Median-s[name+", idle"].Median, 1)
		}
		r.AtLeast("turns completed after approval", s[waitingFinished].Min, float64(b.waiting))
		r.Note("No polling is taken to mean at most one more a second, for all the waiting turns together. Requests are the worker's, its sweep's included.")
	}
	return nil
}

// deploy runs one half on a new deployment with a warm worker.
func (b *capacityBench) deploy(ctx context.Context, kind string, half func(context.Context) error) (err error) {
	// The worker counts with a codec, so its clients need one too.
	if b.rig, err = newRigWithCodec(ctx, kind, newProbe()); err != nil {
		return err
	}
	defer b.close()
	text := tokens(b.tokenCount(), b.rate)
	baseURL := b.serve(func(r st.Request) st.Reply {
		switch r.LastUserText() {
		case openPrompt:
			return st.Reply{st.Text(answer)}
		case streamPrompt:
			return append(st.Reply{st.Do(func(ctx context.Context) {
				b.open.Add(1)
				context.AfterFunc(ctx, func() { b.open.Add(-1) })
			})}, text...)
		}
		return lookups(r, 1, 1)
	})
	if b.worker, err = b.startWorker(childWorker, "-model", baseURL); err != nil {
		return err
	}
	if _, err := b.read(ctx, false); err != nil {
		return err
	}
	for range warmUps {
		if err := b.ask(ctx, b.newID(), openPrompt); err != nil {
			return err
		}
	}
	quiesce(ctx)
	return half(ctx)
}

func (b *capacityBench) tokenCount() int { return max(1, int(b.length.Seconds()*float64(b.rate))) }

func (b *capacityBench) read(ctx context.Context, memory bool) (*reading, error) {
	r := new(reading) // a cancelled call may still fill it
	return r, b.worker.call(ctx, memory, r)
}

const (
	streamsOpen    = "streaming at once"
	streamsFailed  = "streaming turns failed"
	streamsRetried = "second attempts"
	streamResident = "worker's resident memory per stream"
	streamLive     = "worker's live heap and stacks per stream"
)

func (b *capacityBench) stream(ctx context.Context) error {
	idle, err := b.read(ctx, true)
	if err != nil {
		return err
	}
	progress("streaming %d turns for %s", b.streams, b.length)
	var failed, attempts, open atomic.Int64
	var busy *reading
	err = each(ctx, b.streams+1, b.streams+1, func(ctx context.Context, i int) (err error) {
		if i < b.streams {
			return b.follow(ctx, &attempts, &failed)
		}
		// Memory is read as late as it can be while the first stream is still open.
		if err := routine.Sleep(ctx, b.length*9/10); err != nil {
			return err
		}
		open.Store(b.open.Load())
		busy, err = b.read(ctx, true)
		return err
	})
	if err != nil {
		return err
	}
	if open.Load() == 0 || busy.PeakSlots == 0 {
		return errors.New("no stream or activity slot was seen in use; raise -length")
	}
	b.record(streamsOpen, "turns", float64(open.Load()))
	b.record(streamsFailed, "turns", float64(failed.Load()))
	b.record(streamsRetried, "requests", float64(attempts.Load()-int64(b.streams)))
	b.record(countLostBeats, "requests", float64(busy.Counts[countLostBeats]))
	b.record("activity slots while streaming, peak", "slots", busy.PeakSlots)
	b.record("worker's resident memory, idle", "MB", idle.Resident/megabyte)
	b.record(streamResident, "MB", (busy.Resident-idle.Resident)/megabyte/float64(open.Load()))
	b.record(streamLive, "MB", (busy.Live-idle.Live)/megabyte/float64(open.Load()))
	return nil
}

// follow streams one turn to a reader.
func (b *capacityBench) follow(ctx context.Context, attempts, failed *atomic.Int64) error {
	turn, err := b.client.Send(ctx, b.newID(), client.Message{Text: streamPrompt})
	if err != nil {
		return err
	}
	for e, err := range turn.Events(ctx) {
		switch {
		case err != nil:
			return err
		case e.Type == stretto.EventStepStarted:
			attempts.Add(1)
		case e.Type == stretto.EventTurnFinished && (e.Status != stretto.StatusCompleted || len(e.Text) != b.tokenCount()*len(token)):
			progress("%s ended as %s with %d bytes: %s", turn.Conversation, e.Status, len(e.Text), e.Error)
			failed.Add(1)
		}
	}
	return nil
}

const (
	waitingSlots    = "activity slots, waiting"
	waitingFinished = "completed after approval"
)

func counted(kind string) []string {
	if kind == onPostgres {
		return []string{countTemporal, countValues, countStatements}
	}
	return []string{countTemporal, countValues}
}

func (b *capacityBench) wait(ctx context.Context) error {
	if err := b.watch(ctx, "idle"); err != nil {
		return err
	}
	progress("bringing %d turns to their approval", b.waiting)
	turns, calls := make([]*client.Turn, b.waiting), make([]string, b.waiting)
	start := time.Now()
	err := each(ctx, b.waiting, inFlight, func(ctx context.Context, i int) (err error) {
		if turns[i], err = b.client.Send(ctx, b.newID(), client.Message{Text: workPrompt}); err != nil {
			return err
		}
		for e, err := range turns[i].Events(ctx) {
			if calls[i] = e.Call; err != nil || e.Type == stretto.EventApprovalRequested {
				return err
			}
		}
		return errors.New("a turn ended without asking for approval")
	})
	if err != nil {
		return err
	}
	b.record("time to bring all to their approval", "s", time.Since(start).Seconds())
	if err := b.watch(ctx, "waiting"); err != nil {
		return err
	}

	progress("approving them")
	var completed atomic.Int64
	start = time.Now()
	err = each(ctx, b.waiting, inFlight, func(ctx context.Context, i int) error {
		if err := b.client.Decide(ctx, turns[i].Conversation, calls[i], client.Decision{Approve: true, By: "bench"}); err != nil {
			return err
		}
		_, err := turns[i].Wait(ctx)
		if _, failed := errors.AsType[*stretto.TurnError](err); failed {
			progress("%s: %v", turns[i].Conversation, err)
			return nil
		}
		completed.Add(1)
		return err
	})
	b.record("time to approve and finish all", "s", time.Since(start).Seconds())
	b.record(waitingFinished, "turns", float64(completed.Load()))
	return err
}

// watch records what the worker does in a window in which nobody asks anything of it.
func (b *capacityBench) watch(ctx context.Context, state string) error {
	if err := routine.Sleep(ctx, 2*time.Second); err != nil { // for the last turns' workflow tasks
		return err
	}
	quiesce(ctx)
	before, err := b.read(ctx, false)
	if err != nil {
		return err
	}
	if err := routine.Sleep(ctx, b.window); err != nil {
		return err
	}
	after, err := b.read(ctx, true)
	if err != nil {
		return err
	}
	b.record("activity slots, "+state, "slots", after.PeakSlots)
	b.record("worker's live heap and stacks, "+state, "MB", after.Live/megabyte)
	for _, name := range counted(b.kind) {
		if after.Counts[name] == 0 {
			return fmt.Errorf("the probe has counted no %s since the worker started", name)
		}
		b.record(name+", "+state, "per s", float64(after.Counts[name]-before.Counts[name])/b.window.Seconds())
	}
	return nil
}
