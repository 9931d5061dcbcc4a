package main

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"sync/atomic"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib" // to fill a store quickly

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/results"
	"github.com/stretto/stretto/channel/webhook"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/pgtest"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/sqlstore"
)

// followers saturates turns with and without a webhook, in alternation.
func followers(flags *flag.FlagSet) measure {
	b := &throughputBench{rigs: map[string]*rig{}}
	flags.IntVar(&b.senders, "senders", 16, "turns in flight")
	flags.IntVar(&b.turns, "turns", 6, "turns of each sender in a repeat")
	return func(ctx context.Context, r *run) error {
		g, err := newRig(ctx, r.store)
		if err != nil {
			return err
		}
		defer g.close()
		if b.rigs[modeAhead], err = g.branchIn(ctx, modeAhead, stretto.Limits{IdleTimeout: time.Hour}, adapter(g.serve(lookupScript)), lookup); err != nil {
			return err
		}
		if err := b.saturate(ctx, modeAhead, min(b.senders, 4), 1); err != nil { // the warm-up
			return err
		}
		var found figures
		hooks := []struct {
			name   string
			events []stretto.EventType
		}{{"a webhook of turn_finished", []stretto.EventType{stretto.EventTurnFinished}}, {"a webhook of every event", nil}}
		for range r.repeat {
			alone, _, err := b.timeTurns(ctx)
			if err != nil {
				return err
			}
			found.record("no follower", "turns/s", alone)
			for _, hook := range hooks {
				if err := b.withWebhook(ctx, g, hook.name, hook.events, alone, &found); err != nil {
					return err
				}
			}
		}
		summaries := found.report(r)
		for _, hook := range hooks {
			r.AtMost(hook.name+", lag at p99, median in ms", summaries[hook.name+", lag at p99"].Median, 1000)
		}
		r.Note("A turn is 3 steps of 3 reads, then the answer. Lag is from an event's time to the receiver's answer. The receiver shares this process.")
		return nil
	}
}

// timeTurns returns the turns per second, and when the last had closed.
func (b *throughputBench) timeTurns(ctx context.Context) (rate float64, ended time.Time, err error) {
	quiesce(ctx)
	began := time.Now()
	_, err = b.send(ctx, modeAhead, make([]sender, b.senders), b.turns, workPrompt)
	return float64(b.senders*b.turns) / time.Since(began).Seconds(), time.Now(), err
}

func (b *throughputBench) withWebhook(ctx context.Context, g *rig, name string, events []stretto.EventType, alone float64, found *figures) error {
	var lags samples
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
	defer receiver.Close()
	hook, err := webhook.New(webhook.Options{Name: g.newID(), URL: receiver.URL, Secret: "whsec_dGhlIGtleSBvZiB0aGUgYmVuY2htYXJr", Events: events})
	if err != nil {
		return err
	}
	post := hook.Handle
	hook.Handle = func(ctx context.Context, batch follow.Batch) error {
		err := post(ctx, batch)
		lags.add(name, ms(time.Since(batch.Events[0].Time)))
		return err
	}
	stop, err := follow.Start(ctx, follow.Options{Store: g.store, Followers: []follow.Follower{hook}})
	if err != nil {
		return err
	}
	defer stop()
	rate, ended, err := b.timeTurns(ctx)
	if err == nil {
		err = awaitCaughtUp(ctx, sqlstore.Of(g.store))
	}
	if err != nil {
		return err
	}
	all := lags.of(name)
	lag := results.Summarize(all)
	progress("%s: %.1f turns/s, %d events", name, rate, len(all))
	found.record(name, "turns/s", rate)
	found.record(name+", over no follower", "×", rate/alone)
	found.record(name+", delivered", "events/s", rate*float64(len(all))/float64(b.senders*b.turns))
	found.record(name+", median lag", "ms", lag.Median)
	found.record(name+", lag at p99", "ms", lag.P99)
	found.record(name+", caught up after the last turn", "ms", ms(time.Since(ended)))
	stop()
	return g.client.RemoveFollower(ctx, hook.Name)
}

// awaitCaughtUp is for a store with one follower.
func awaitCaughtUp(ctx context.Context, db *sqlstore.Store) error {
	for {
		all, err := db.Followers(ctx)
		if err != nil || all[0].Pending == 0 {
			return err
		}
		if err := routine.Sleep(ctx, 5*time.Millisecond); err != nil {
			return err
		}
	}
}

// idleFollower compares a follower that has nothing to do in a small store and in a large one. It starts no Temporal.
func idleFollower(flags *flag.FlagSet) measure {
	small := flags.Int("small", 100, "conversations in one store")
	large := flags.Int("large", 100_000, "and in the other")
	window := flags.Duration("window", 10*time.Second, "how long each is watched in a repeat")
	return func(ctx context.Context, r *run) (err error) {
		g := &rig{kind: r.store}
		defer g.close()
		if g.dir, err = os.MkdirTemp("", "stretto-bench-"); err != nil {
			return err
		}
		g.atClose(func() { _ = os.RemoveAll(g.dir) })
		if r.store == onPostgres {
			if g.database, err = pgtest.Start(g.dir); err != nil {
				return err
			}
			g.atClose(func() { _ = g.database.Close() })
		}
		var (
			handled  atomic.Int64
			follower = follow.Follower{Name: "idle", Handle: func(context.Context, follow.Batch) error { handled.Add(1); return nil }}
			stores   [2]follow.Options
			names    [2]string
			found    figures
		)
		for i, n := range []int{*small, *large} {
			if stores[i], err = g.followedStore(ctx, follower, n); err != nil {
				return err
			}
			names[i] = fmt.Sprint(n, " conversations")
		}
		for i := range 2 * r.repeat {
			if err := watchIdle(ctx, stores[i%2], *window, names[i%2], &found); err != nil {
				return err
			}
		}
		if handled.Load() != 2 {
			return fmt.Errorf("the followers were not idle: they handled %d batches", handled.Load())
		}
		summaries := found.report(r)
		for _, what := range []string{", CPU", ", a look for work"} {
			r.AtMost("large over small"+what, summaries[names[1]+what].Median/summaries[names[0]+what].Median, 1.5)
		}
		r.Note("Each conversation has an event and the follower's cursor. CPU is this process's, so with PostgreSQL the look for work shows the server's share.")
		return nil
	}
}

// followedStore makes a store of n conversations that a follower has caught up on. All but one are copies of rows.
func (g *rig) followedStore(ctx context.Context, follower follow.Follower, n int) (opts follow.Options, err error) {
	if g.source, err = g.newSource(ctx); err != nil {
		return opts, err
	}
	if err := g.openStore(ctx); err != nil {
		return opts, err
	}
	db := sqlstore.Of(g.store)
	opts = follow.Options{Store: g.store, Followers: []follow.Follower{follower}}
	stop, err := follow.Start(ctx, opts)
	if err != nil {
		return opts, err
	}
	defer stop()
	if _, err := sqlstore.Apply(ctx, db, engine.Accept{Ref: db.Ref("real"), Queue: "q", Parts: []stretto.Part{{Type: stretto.PartText, Text: "hi"}}}); err != nil {
		return opts, err
	}
	if err := awaitCaughtUp(ctx, db); err != nil {
		return opts, err
	}
	stop()
	raw, err := sql.Open(map[string]string{onSQLite: "sqlite", onPostgres: "pgx"}[g.kind], g.source)
	if err != nil {
		return opts, err
	}
	defer raw.Close()
	copies := fmt.Sprintf(`WITH RECURSIVE copies (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM copies WHERE i < %d) INSERT INTO `, n-1)
	for _, statement := range []string{
		copies + `stretto_conversations (conv, id, root, queue, state, updated, data) SELECT i, 'c' || i, i, queue, state, updated, data FROM copies, stretto_conversations`,
		copies + `stretto_events SELECT i, n, data FROM copies, stretto_events`,
		copies + `stretto_follower_cursors SELECT i, follower, n, attempts, failing, retry FROM copies, stretto_follower_cursors`,
		`ANALYZE`,
	} {
		if _, err := raw.ExecContext(ctx, statement); err != nil {
			return opts, err
		}
	}
	return opts, nil
}

func watchIdle(ctx context.Context, opts follow.Options, window time.Duration, name string, found *figures) error {
	stop, err := follow.Start(ctx, opts)
	if err != nil {
		return err
	}
	defer stop()
	runtime.GC()
	quiesce(ctx)
	cpu := cpuTime()
	if err := routine.Sleep(ctx, window); err != nil {
		return err
	}
	found.record(name+", CPU", "ms/s", ms(cpuTime()-cpu)/window.Seconds())
	stop()

	db, row := sqlstore.Of(opts.Store), sqlstore.Follower{Name: opts.Followers[0].Name}
	tenure, err := db.AddFollower(ctx, row)
	if err == nil {
		row, err = db.TakeFollower(ctx, row, tenure) // for its key; with no owner's name it stays free
	}
	var looks, statuses []float64
	for i := 0; i < 100 && err == nil; i++ {
		began := time.Now()
		err = db.Behind(ctx, row, func(int64, bool) {})
		looks, began = append(looks, ms(time.Since(began))), time.Now()
		if err == nil {
			_, err = db.Followers(ctx)
		}
		statuses = append(statuses, ms(time.Since(began)))
	}
	if err != nil {
		return err
	}
	found.record(name+", a look for work", "ms", results.Summarize(looks).Median)
	found.record(name+", its status", "ms", results.Summarize(statuses).Median)
	return nil
}
