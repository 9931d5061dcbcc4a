package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/results"
	"github.com/stretto/stretto/internal/routine"
	st "github.com/stretto/stretto/strettotest"
)

// streamsBench reads many streams through another pool than the worker's, so that each token needs a notification.
type streamsBench struct {
	streams, rate int
	length        time.Duration

	round   atomic.Pointer[round]
	heard   atomic.Int64
	figures samples
}

// round is streams that all open first, and then all begin: what starting a turn costs is not the subject.
type round struct {
	streams []*timedStream
	opened  chan struct{}
	begin   chan struct{}
}

func streams(flags *flag.FlagSet) measure {
	b := &streamsBench{}
	flags.IntVar(&b.streams, "streams", 200, "turns streaming at once")
	flags.IntVar(&b.rate, "rate", 30, "tokens per second in each stream")
	flags.DurationVar(&b.length, "length", 4*time.Second, "of each stream")
	return b.measure
}

func (b *streamsBench) measure(ctx context.Context, r *run) error {
	g, err := newRig(ctx, r.onlyPostgres())
	if err != nil {
		return err
	}
	defer g.close()
	model := adapter(g.serve(b.script))
	if err := g.workIn(modeAhead, stretto.Limits{IdleTimeout: time.Hour}, model, lookup); err != nil {
		return err
	}
	if err := errors.Join(g.openStore(ctx), g.newClient(), b.listen(ctx, g)); err != nil {
		return err
	}
	db, err := pgx.Connect(ctx, g.source)
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	for range r.repeat {
		err := b.play(ctx, func(ctx context.Context, s *timedStream) error { return s.readAdapter(ctx, model) }, func() error { return nil })
		if err == nil {
			err = b.play(ctx, func(ctx context.Context, s *timedStream) error { return s.readEvents(ctx, g) }, func() error { return b.count(ctx, db) })
		}
		if err != nil {
			return err
		}
	}
	r.Add(tokenToAdapter, "ms", b.figures.of(tokenToAdapter)...)
	r.AtMost(tokenToReader+", median ms", r.Add(tokenToReader, "ms", b.figures.of(tokenToReader)...).Median, 10)
	notifications, commits := b.figures.of("notifications"), b.figures.of("commits")
	r.Add("notifications", "per s", notifications...)
	r.Add("commits", "per s", commits...)
	r.Below("notifications for each commit, median", r.Add("notifications over commits", "×", results.Ratios(notifications, commits)...).Median, 0.5)
	r.Note("Commits are the transaction ids that PostgreSQL gave out, so they include any that only notify. Merged is taken to mean under one notification for two.")
	return nil
}

func (b *streamsBench) script(r st.Request) st.Reply {
	round := b.round.Load()
	i, _ := strconv.Atoi(r.LastUserText()) // the prompts are this benchmark's own
	phase := time.Second * time.Duration(i) / time.Duration(b.rate*b.streams)
	return round.streams[i].reply(b.rate, func(ctx context.Context) {
		select {
		case round.opened <- struct{}{}:
			_, _ = receive(ctx, round.begin, "the other streams")
		case <-round.begin:
		}
		_ = routine.Sleep(ctx, phase)
	})
}

// play runs meanwhile as the tokens begin.
func (b *streamsBench) play(ctx context.Context, read func(context.Context, *timedStream) error, meanwhile func() error) error {
	round := &round{opened: make(chan struct{}), begin: make(chan struct{})}
	for i := range b.streams {
		round.streams = append(round.streams, newTimedStream(strconv.Itoa(i), max(1, int(b.length.Seconds()*float64(b.rate))), &b.figures))
	}
	b.round.Store(round)
	defer quiesce(ctx)
	return each(ctx, b.streams+1, b.streams+1, func(ctx context.Context, i int) error {
		if i < b.streams {
			return read(ctx, round.streams[i])
		}
		for range b.streams {
			if _, err := receive(ctx, round.opened, "a stream to open"); err != nil {
				return err
			}
		}
		quiesce(ctx)
		close(round.begin)
		return meanwhile()
	})
}

// listen counts the store's notifications as any other process would hear them.
func (b *streamsBench) listen(ctx context.Context, g *rig) error {
	conn, err := pgx.Connect(ctx, g.source)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, "LISTEN stretto")
	go func() { // until the server stops
		defer conn.Close(ctx)
		for {
			if _, err := conn.WaitForNotification(ctx); err != nil {
				return
			}
			b.heard.Add(1)
		}
	}()
	return err
}

// count watches for as long as all the streams run.
func (b *streamsBench) count(ctx context.Context, db *pgx.Conn) error {
	const nextID = `SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint`
	var first, last int64
	heard, start := b.heard.Load(), time.Now()
	if err := errors.Join(db.QueryRow(ctx, nextID).Scan(&first), routine.Sleep(ctx, b.length), db.QueryRow(ctx, nextID).Scan(&last)); err != nil {
		return err
	}
	if heard = b.heard.Load() - heard; heard == 0 || last == first {
		return fmt.Errorf("saw %d notifications and %d commits; raise -length", heard, last-first)
	}
	b.figures.add("notifications", float64(heard)/time.Since(start).Seconds())
	b.figures.add("commits", float64(last-first)/time.Since(start).Seconds())
	return nil
}
