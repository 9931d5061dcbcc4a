package store_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	rare = 200 // how many seeded conversations have each rare value
	day  = 24 * time.Hour
)

// seed copies real rows to make n conversations, s1 to sn, begun months ago. Of
// each n/rare in a row, the first has been idle for 50 days, the second is queued
// and the third has tenant small. Each user has 10, and a request was made each second.
func (f *fixture) seed(n int) {
	f.answer(f.send("settled", "go"), 1, "ok")
	f.send("queued", "go")
	asText, asBytes := "CAST(data AS TEXT)", "CAST(%s AS BLOB)"
	if f.isPostgres() {
		asText, asBytes = "convert_from(data, 'UTF8')", "convert_to(%s, 'UTF8')"
	}
	now := time.Now()
	each := fmt.Sprintf(`WITH RECURSIVE counted (i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM counted WHERE i < %d),
		copies AS (SELECT i, %d + i * 1024000000 AS k, i %% %d AS place FROM counted) `, n, now.Add(-90*day).UnixMicro()<<10, n/rare)
	updated := fmt.Sprintf(`CASE place WHEN 0 THEN %d ELSE %d - i * 7919 %% %d * 1000 END`, now.Add(-50*day).UnixMilli(), now.UnixMilli(), n)
	data := fmt.Sprintf(asBytes, `replace(replace(`+asText+`, CAST(conv AS TEXT), CAST(k AS TEXT)), '"id":"' || id || '"', '"id":"s' || i || '"')`)
	f.exec(
		each+`INSERT INTO stretto_conversations (conv, id, root, queue, state, updated, touched, backlog, data)
			SELECT k, 's' || i, k, queue, state, `+updated+`, `+updated+`, backlog, `+data+`
			FROM copies CROSS JOIN (SELECT * FROM stretto_conversations LIMIT 2) AS real WHERE id = CASE place WHEN 1 THEN 'queued' ELSE 'settled' END`,
		each+`INSERT INTO stretto_scopes SELECT k, 'tenant', CASE place WHEN 2 THEN 'small' ELSE 'large' END FROM copies`,
		each+fmt.Sprintf(`INSERT INTO stretto_scopes SELECT k, 'user', 'u' || (i %% %d) FROM copies`, n/10),
		each+fmt.Sprintf(`INSERT INTO stretto_usage SELECT k, id, k, %d - (%d - i) * 1000, agent, model, failed, input, output, cache_read, cache_write, reasoning, cost
			FROM copies CROSS JOIN (SELECT * FROM stretto_usage LIMIT 1) AS real`, now.Add(-day).UnixMilli(), n))
	for _, id := range []string{"settled", "queued"} {
		require.NoError(f, f.Do(f.ctx, engine.Delete{Ref: f.Ref(id)}))
	}
}

// hearsAll is a Temporal that takes every signal.
type hearsAll struct{ sdkclient.Client }

func (hearsAll) SignalWorkflow(context.Context, string, string, string, any) error { return nil }

func (f *fixture) client(codec converter.PayloadCodec) *client.Client {
	s := must(f.connect(codec))
	f.Cleanup(func() { _ = s.Close() })
	return must(client.New(client.Options{Temporal: hearsAll{}, Store: s}))
}

func TestAFilterSelectsTheSameWhicheverIndexItWalks(t *testing.T) {
	conform(t, func(f *fixture) {
		const n, stride = 2000, 2000 / rare
		f.seed(n)
		monthAgo, large := time.Now().Add(-30*day), stretto.Scope{"tenant": "large"}
		for name, c := range map[string]struct {
			sqlstore.Filter
			has func(i int) bool
		}{
			"rare scope":     {sqlstore.Filter{Scope: stretto.Scope{"tenant": "small"}}, func(i int) bool { return i%stride == 2 }},
			"two pairs":      {sqlstore.Filter{Scope: stretto.Scope{"tenant": "large", "user": "u7"}}, func(i int) bool { return i%(n/10) == 7 }},
			"pairs apart":    {sqlstore.Filter{Scope: stretto.Scope{"tenant": "small", "user": "u7"}}, func(int) bool { return false }},
			"rare state":     {sqlstore.Filter{Scope: large, State: stretto.ConversationQueued}, func(i int) bool { return i%stride == 1 }},
			"rare age":       {sqlstore.Filter{Scope: large, IdleBefore: monthAgo}, func(i int) bool { return i%stride == 0 }},
			"all are common": {sqlstore.Filter{Scope: large, State: stretto.ConversationSettled, IdleBefore: later()}, func(i int) bool { return i%stride != 1 && i%stride != 2 }},
		} {
			var want, got []string
			for i := n; i > 0; i-- {
				if c.has(i) {
					want = append(want, fmt.Sprint("s", i))
				}
			}
			for c.Limit = 150; ; {
				page := must(f.Conversations(f.ctx, c.Filter))
				for _, found := range page {
					got, c.Before = append(got, found.ID), found.Key
				}
				if len(page) < c.Limit {
					break
				}
			}
			assert.Equal(f, want, got, name)

			c.ByUpdate, c.Before, got = true, 0, nil
			for more := true; more; {
				page := must(f.Conversations(f.ctx, c.Filter))
				for _, found := range page {
					assert.True(f, c.Before == 0 || found.At <= c.BeforeAt, name)
					got, c.Before, c.BeforeAt = append(got, found.ID), found.Key, found.At
				}
				more = len(page) == c.Limit
			}
			assert.ElementsMatch(f, want, got, name)
		}

		last := time.UnixMilli(int64(f.number(`SELECT MAX(at) FROM stretto_usage`)))
		for want, filter := range map[int64]sqlstore.UsageFilter{
			n:        {},
			100:      {Since: last.Add(-100 * time.Second), Until: last},
			90:       {Since: last.Add(-100 * time.Second), Until: last, Scope: large},
			50:       {Since: last.Add(-500 * time.Second), Scope: stretto.Scope{"tenant": "small"}},
			10:       {Scope: stretto.Scope{"tenant": "large", "user": "u7"}},
			n - rare: {Since: monthAgo, Scope: large},
			1:        {Root: f.life("s5").Key, Since: monthAgo, Scope: large},
		} {
			assert.Equal(f, want, must(f.Usage(f.ctx, filter))[0].Attempts)
		}
	})
}

func TestAgeIsExactWhileATurnStreams(t *testing.T) {
	conform(t, func(f *fixture) {
		in, _ := f.begin(f.send("c", "go"), 1, 1)
		time.Sleep(2 * time.Millisecond) // times are kept in milliseconds
		between := time.Now()
		require.Len(f, must(f.Conversations(f.ctx, sqlstore.Filter{IdleBefore: between, Limit: 1})), 1)
		require.NoError(f, f.Do(f.ctx, engine.Append{Attempt: in, N: 1, Pieces: []engine.Piece{{Delta: stretto.EventText, Text: "x"}}}))
		assert.Empty(f, must(f.Conversations(f.ctx, sqlstore.Filter{IdleBefore: between, Limit: 1})))
	})
}

func TestDeleteAllGoesThroughEveryPageAndKeepsTheRest(t *testing.T) {
	conform(t, func(f *fixture) {
		for i := range 50 {
			m := f.message(fmt.Sprint("c", i), "go")
			m.Scope = stretto.Scope{"kept": fmt.Sprint(i%5 == 0)}
			must(apply(f, m))
		}
		assert.Equal(f, 40, must(f.client(nil).DeleteAll(f.ctx, client.Filter{Scope: stretto.Scope{"kept": "false"}})))
		assert.Equal(f, 10, f.rows("conversations"))
	})
}

func TestTheBacklogIsCountedWithoutDecodingUnlessTheFirstReleaseWroteLast(t *testing.T) {
	conformUnopened(t, func(f *fixture) {
		var codec counting
		f.Store = f.open(&codec)
		f.answer(f.send("settled", "go"), 1, "ok")
		f.begin(f.send("running", "go"), 1, 1)
		for _, id := range []string{"running", "unread", "unread"} {
			f.send(id, "more")
		}
		want := sqlstore.Backlog{Messages: 3, Conversations: map[stretto.ConversationState]int64{stretto.ConversationRunning: 1, stretto.ConversationQueued: 1}}
		codec.decoded.Store(0)
		assert.Equal(f, want, must(f.Backlog(f.ctx, "q")))
		assert.Zero(f, codec.decoded.Load())

		f.exec(`UPDATE stretto_conversations SET updated = touched + 1, backlog = 9 WHERE id = 'unread'`)
		assert.Equal(f, want, must(f.Backlog(f.ctx, "q")))
	})
}

// downgrade leaves the schema as the first release made it.
func (f *fixture) downgrade() {
	first := strings.Fields(`meta conversations scopes turns calls tasks messages events contents receipts usage slots notes outbox workers schedules queues listeners
		conversations_root conversations_open scopes_pair usage_root notes_owner notes_conv`)
	drop := func(kind string, names []string) {
		for _, name := range names {
			if short, ours := strings.CutPrefix(name, "stretto_"); ours && !slices.Contains(first, short) {
				f.exec(`DROP ` + kind + ` ` + name)
			}
		}
	}
	drop("TABLE", f.tables())
	if f.isPostgres() {
		drop("INDEX", f.query(`SELECT indexname FROM pg_indexes WHERE indexname NOT IN (SELECT conname FROM pg_constraint)`))
	} else {
		drop("INDEX", f.query(`SELECT name FROM sqlite_master WHERE type = 'index'`))
	}
	for column := range strings.FieldsSeq(`conversations.touched conversations.backlog conversations.listed workers.version usage.cost slots.scope`) {
		f.exec(`ALTER TABLE stretto_` + strings.Replace(column, ".", " DROP COLUMN ", 1))
	}
	f.exec(`UPDATE stretto_meta SET value = '1' WHERE name = 'version'`)
}

func TestAnUpgradedStoreHasIndexesThatThePlannerUses(t *testing.T) {
	conform(t, func(f *fixture) {
		f.send("c", "go")
		require.NoError(f, f.Close())
		f.downgrade()
		together(4, func(int) { f.open(nil) })
		assert.EqualValues(f, 1, must(f.open(nil).Backlog(f.ctx, "q")).Messages)

		raw, explain := f.raw(), "EXPLAIN QUERY PLAN "
		defer raw.Close()
		if raw.SetMaxOpenConns(1); f.isPostgres() {
			explain = "EXPLAIN "
			must(raw.Exec(`SET enable_seqscan = off`)) // the tables are tiny
		}
		for index, query := range map[string]string{
			"conversations_state":   `conversations WHERE state = 'settled' AND conv < 9 ORDER BY conv DESC`,
			"conversations_updated": `conversations WHERE updated < 9`,
			"usage_at":              `usage WHERE at >= 9`,
			"slots_line":            `slots WHERE queue = 'q' AND held = 0 ORDER BY ticket LIMIT 64`,
			"outbox_queue":          `outbox WHERE queue = 'q' AND at < 9 ORDER BY n LIMIT 64`,
		} {
			var plan strings.Builder
			for rows := must(raw.Query(explain + `SELECT * FROM stretto_` + query)); rows.Next(); {
				var line string
				into := []any{new(any), new(any), new(any), &line}
				require.NoError(f, rows.Scan(into[len(into)-len(must(rows.Columns())):]...))
				plan.WriteString(line)
			}
			assert.Contains(f, plan.String(), "stretto_"+index)
		}
	})
}

func TestAnUpgradeThatMustWaitLetsOthersWrite(t *testing.T) {
	f := onPostgres(t)
	f.downgrade()
	raw := f.raw()
	defer raw.Close()
	backup := must(raw.Begin())
	must(backup.Exec(`SELECT COUNT(*) FROM stretto_conversations`))
	together(2, func(i int) {
		if i == 0 {
			f.open(nil)
			return
		}
		f.until("the upgrade waits", func() bool {
			return f.number(`SELECT COUNT(*) FROM pg_locks WHERE NOT granted AND relation = 'stretto_conversations'::regclass`) > 0
		})
		f.exec(`UPDATE stretto_conversations SET updated = 1`)
		assert.NoError(t, backup.Commit())
	})
}
