package store_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/store/postgres"
)

// Each of these plays once and reports ratios. Run them with -benchtime 1x.

func onBoth(b *testing.B, run func(b *testing.B, kind string)) {
	for _, kind := range []string{"sqlite", "postgres"} {
		b.Run(kind, func(b *testing.B) {
			b.ReportMetric(0, "ns/op")
			run(b, kind)
		})
	}
}

// BenchmarkGrowth compares each operation's best time among 100,000 conversations with that among 10,000.
func BenchmarkGrowth(b *testing.B) {
	onBoth(b, func(b *testing.B, kind string) {
		var (
			stores  [2]*fixture
			clients [2]*client.Client
		)
		for i, n := range []int{10_000, 100_000} {
			f := newFixture(b, kind)
			f.Store = f.open(nil)
			if f.seed(n); f.isPostgres() {
				f.exec(`VACUUM ANALYZE`) // as autovacuum would have
			}
			stores[i], clients[i] = f, f.client(nil)
		}
		compare := func(name string, run func(*fixture, *client.Client)) {
			best := [2]time.Duration{math.MaxInt64, math.MaxInt64}
			for i := range 2 * 30 {
				began := time.Now()
				run(stores[i%2], clients[i%2])
				best[i%2] = min(best[i%2], time.Since(began))
			}
			b.ReportMetric(float64(best[1])/float64(best[0]), name+"-x")
			b.ReportMetric(best[1].Seconds()*1000, name+"-ms")
		}
		var (
			now, monthAgo = time.Now(), time.Now().Add(-30 * day)
			lately        = now.Add(-day - 500*time.Second)
			large, small  = stretto.Scope{"tenant": "large"}, stretto.Scope{"tenant": "small"}
			user          = stretto.Scope{"tenant": "large", "user": "u7"}
		)
		for name, filter := range map[string]client.Filter{
			"all": {}, "common-scope": {Scope: large}, "rare-scope": {Scope: small}, "two-pairs": {Scope: user},
			"common-state": {State: stretto.ConversationSettled}, "rare-state": {State: stretto.ConversationQueued},
			"common-age": {IdleBefore: now}, "rare-age": {IdleBefore: monthAgo}, "scope-and-state": {Scope: large, State: stretto.ConversationQueued},
		} {
			compare("list-"+name, func(f *fixture, c *client.Client) {
				require.NotEmpty(b, must(c.Conversations(f.ctx, filter, client.Page{})).Conversations)
			})
		}
		for name, filter := range map[string]client.UsageFilter{
			"time": {Since: lately}, "scope": {Scope: small}, "two-pairs": {Scope: user},
			"common-scope-and-time": {Scope: large, Since: lately}, "rare-scope-and-time": {Scope: small, Since: monthAgo},
		} {
			compare("usage-"+name, func(f *fixture, c *client.Client) { require.NotEmpty(b, must(c.Usage(f.ctx, filter)).Models) })
		}
		compare("metrics", func(f *fixture, _ *client.Client) { require.EqualValues(b, rare, must(f.Backlog(f.ctx, "q")).Messages) })

		var took [2]time.Duration
		for i, f := range stores {
			began := time.Now()
			require.Equal(b, rare, must(clients[i].DeleteAll(f.ctx, client.Filter{State: stretto.ConversationSettled, IdleBefore: monthAgo})))
			took[i] = time.Since(began)
		}
		b.ReportMetric(float64(took[1])/float64(took[0]), "prune-x")
		b.ReportMetric(took[1].Seconds()*1000, "prune-ms")
	})
}

// requests counts round trips to PostgreSQL.
type requests struct{ atomic.Int64 }

func (r *requests) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	r.Add(1)
	return ctx
}

func (*requests) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}
func (*requests) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (*requests) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (*requests) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// BenchmarkReaders compares the store's work for 200 readers of a stream of 1,000 tokens with that for 20.
func BenchmarkReaders(b *testing.B) {
	onBoth(b, func(b *testing.B, kind string) {
		var (
			f       = newFixture(b, kind)
			codec   counting
			batches requests
		)
		f.Store = f.open(&counting{})
		agents := f.client(&codec)
		if f.isPostgres() {
			config := must(pgxpool.ParseConfig(f.address))
			config.ConnConfig.Tracer = &batches
			pool := must(pgxpool.NewWithConfig(f.ctx, config))
			defer pool.Close()
			s := must(postgres.New(f.ctx, pool, postgres.Options{Codec: &codec}))
			defer s.Close()
			agents = must(client.New(client.Options{Temporal: hearsAll{}, Store: s}))
		}
		work := func(readers int) (values, trips float64) {
			turn := f.send(fmt.Sprint("c", readers), "go")
			together(readers+1, func(i int) {
				if i == readers {
					f.stream(turn, 1000, 1)
					return
				}
				for e, err := range agents.Events(f.ctx, turn.Conversation, 0) {
					if must(e, err).Type == stretto.EventTurnFinished {
						return
					}
				}
			})
			return float64(codec.decoded.Swap(0)), float64(batches.Swap(0))
		}
		fewValues, fewTrips := work(20)
		values, trips := work(200)
		if b.ReportMetric(values/fewValues, "values-read-x"); f.isPostgres() {
			b.ReportMetric(trips/fewTrips, "requests-x")
		}
	})
}

// BenchmarkStoredText reports the pages of tables and indexes that whole turns take, over the bytes of
// their answers. Each has 2,000 random 4-byte tokens, written one at a time.
func BenchmarkStoredText(b *testing.B) {
	onBoth(b, func(b *testing.B, kind string) {
		f := newFixture(b, kind)
		f.Store = f.open(nil)
		used := func() float64 {
			if !f.isPostgres() {
				return float64(f.number(`SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size`))
			}
			f.exec(`VACUUM FULL ` + strings.Join(f.tables(), ", ")) // leaves out the room that is free to be used again
			return float64(f.number(`SELECT SUM(pg_total_relation_size(relid)) FROM pg_stat_user_tables`))
		}
		f.stream(f.send("first", "go"), 2000, 100) // gives each table its first page
		require.NoError(b, f.Fold(f.ctx, later()))
		var text atomic.Int64
		before := used()
		together(10, func(i int) { text.Add(int64(len(f.stream(f.send(fmt.Sprint("c", i), "go"), 2000, 1)))) })
		b.ReportMetric((used()-before)/float64(text.Load()), "unfolded-x")
		require.NoError(b, f.Fold(f.ctx, later()))
		b.ReportMetric((used()-before)/float64(text.Load()), "stored-x")
	})
}

// BenchmarkStreams times tokens from before their write to a reader that has opened the store
// for itself, with 200 streams of 4 tokens a second, and counts PostgreSQL's notifications.
func BenchmarkStreams(b *testing.B) {
	const streams, tokens, gap = 200, 24, 250 * time.Millisecond
	f := newFixture(b, "postgres")
	f.Store = f.open(nil)
	agents, attempts := f.client(nil), make([]protocol.Attempt, streams)
	together(streams, func(i int) { attempts[i], _ = f.begin(f.send(fmt.Sprint("c", i), "go"), 1, 1) })
	var notifications atomic.Int64
	listener := must(pgx.Connect(f.ctx, f.address))
	defer listener.Close(f.ctx)
	must(listener.Exec(f.ctx, "LISTEN stretto"))
	defer routine.Start(f.ctx, func(ctx context.Context) {
		for listener.PgConn().WaitForNotification(ctx) == nil {
			notifications.Add(1)
		}
	})()

	began, delays := time.Now(), make([]time.Duration, streams*tokens)
	together(2*streams, func(side int) {
		i, n := side/2, 0
		for ; side%2 == 0 && n < tokens; n++ {
			time.Sleep(time.Until(began.Add(time.Second + time.Duration(n)*gap + time.Duration(i)*gap/streams)))
			piece := engine.Piece{Delta: stretto.EventText, Text: time.Since(began).String()}
			require.NoError(b, f.Do(f.ctx, engine.Append{Attempt: attempts[i], N: n + 1, Pieces: []engine.Piece{piece}}))
		}
		if side%2 == 0 {
			return
		}
		for e, err := range agents.Events(f.ctx, attempts[i].Conversation, 0) {
			if must(e, err).Type == stretto.EventText {
				delays[i*tokens+n] = time.Since(began) - must(time.ParseDuration(e.Text))
				if n++; n == tokens {
					return
				}
			}
		}
	})
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
	b.ReportMetric(float64(notifications.Load())/float64(len(delays)), "notifications/write")
}
