package replay

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/pgtest"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/audit"
	"github.com/stretto/stretto/worker"
)

func TestRecordedStoresOpenWholeAndTheirWorkGoesOn(t *testing.T) {
	for _, fixture := range glob(t, "store.db.gz") {
		for _, kind := range []string{"sqlite", "postgres"} {
			t.Run(filepath.Base(filepath.Dir(fixture))+"/"+kind, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
				defer cancel()
				path := filepath.Join(t.TempDir(), "store.db")
				require.NoError(t, os.WriteFile(path, unzip(t, fixture), 0o600))
				open := func() (*store.Store, error) { return sqlite.Open(ctx, path) }
				if kind == "postgres" {
					open = func() (*store.Store, error) { return postgres.Open(ctx, copyToPostgres(t, path)) }
				}
				db, err := open()
				require.NoError(t, err)
				defer db.Close()
				check(ctx, t, db, unzip(t, strings.Replace(fixture, ".db.", ".json.", 1)))
			})
		}
	}
}

func check(ctx context.Context, t *testing.T, db *store.Store, recorded []byte) {
	server, err := embedded.Start(ctx, embedded.Options{Dir: t.TempDir(), NoUI: true})
	require.NoError(t, err)
	defer server.Close()
	temporal, err := sdkclient.Dial(sdkclient.Options{HostPort: server.Address, Logger: quiet})
	require.NoError(t, err)
	defer temporal.Close()
	agents, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: "recorded"})
	require.NoError(t, err)

	snapshot, err := audit.Snapshot(ctx, agents)
	require.NoError(t, err)
	read, err := json.Marshal(snapshot)
	require.NoError(t, err)
	var want, got any
	require.NoError(t, json.Unmarshal(recorded, &want))
	require.NoError(t, json.Unmarshal(read, &got))
	contains(t, "", want, got)

	inbox, err := agents.Approvals(ctx, client.ApprovalFilter{}, client.Page{})
	require.NoError(t, err)
	require.Len(t, inbox.Approvals, 1)
	assert.Equal(t, "open", inbox.Approvals[0].Conversation)
	assert.NotZero(t, inbox.Approvals[0].Requested)

	// This Temporal has never heard of the conversations, so all that follows comes from the store.
	plugin, err := worker.NewPlugin(worker.Options{
		Temporal: temporal, Store: db, Limits: stretto.Limits{SweepPeriod: 500 * time.Millisecond},
		Agents: []stretto.Agent{{
			Name: "a", Model: st.Model(func(q st.Request) st.Reply { return st.Reply{st.Text(q.Text())} }),
			Tools: []stretto.Tool{stretto.NewTool("pay", "", func(_ context.Context, in map[string]string) (string, error) {
				return "paid " + in["key"], nil
			}, stretto.ToolOptions{})},
		}},
	})
	require.NoError(t, err)
	w := sdkworker.New(temporal, "recorded", sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	require.NoError(t, w.Start())
	defer w.Stop()
	require.NoError(t, agents.Decide(ctx, "open", "c1", client.Decision{Approve: true}))
	queued, err := agents.Turn(ctx, "open", 2)
	require.NoError(t, err)
	next, err := agents.Send(ctx, "recorded", client.Message{Text: "and now?"})
	require.NoError(t, err)
	for turn, text := range map[*client.Turn]string{queued: "paid stored", next: "On it."} {
		answer, err := turn.WaitSettled(ctx)
		require.NoError(t, err)
		assert.Contains(t, answer.Text, text)
		assert.NoError(t, audit.Tree(ctx, agents, turn.Conversation))
	}
	again, err := agents.Send(ctx, "recorded", client.Message{Text: "everything", ID: "m1", Parts: []stretto.Part{stretto.Media("image/png", []byte("\x89PNG"))}})
	require.NoError(t, err)
	assert.Equal(t, 1, again.Number)
}

// contains allows got to have gained fields, and nothing else.
func contains(t *testing.T, path string, want, got any) {
	switch want := want.(type) {
	case map[string]any:
		require.IsType(t, want, got, path)
		for key, value := range want {
			contains(t, path+"/"+key, value, got.(map[string]any)[key])
		}
	case []any:
		require.Len(t, got, len(want), path)
		for i, value := range want {
			contains(t, fmt.Sprint(path, "/", i), value, got.([]any)[i])
		}
	default:
		require.Equal(t, want, got, path)
	}
}

// copyToPostgres rebuilds a recorded store with the schema that its release made,
// which differs between the databases only in the type of its blobs.
func copyToPostgres(t *testing.T, path string) (url string) {
	url, err := pgtest.Require(t).NewDatabase(t.Context())
	require.NoError(t, err)
	from, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	defer from.Close()
	to, err := sql.Open("pgx", url)
	require.NoError(t, err)
	defer to.Close()
	for _, object := range rows(t, from, `SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL AND name <> 'stretto_listeners' ORDER BY type DESC`) {
		_, err := to.Exec(strings.ReplaceAll(object[2].(string), "BLOB", "BYTEA"))
		require.NoError(t, err)
		if object[0] != "table" {
			continue
		}
		for _, row := range rows(t, from, fmt.Sprint("SELECT * FROM ", object[1])) {
			var marks []string
			for i := range row {
				marks = append(marks, fmt.Sprint("$", i+1))
			}
			_, err := to.Exec(fmt.Sprintf("INSERT INTO %s VALUES (%s)", object[1], strings.Join(marks, ", ")), row...)
			require.NoError(t, err)
		}
	}
	return url
}

func rows(t *testing.T, db *sql.DB, query string) (all [][]any) {
	result, err := db.Query(query)
	require.NoError(t, err)
	defer result.Close()
	columns, err := result.Columns()
	require.NoError(t, err)
	for result.Next() {
		row, into := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			into[i] = &row[i]
		}
		require.NoError(t, result.Scan(into...))
		all = append(all, row)
	}
	require.NoError(t, result.Err())
	return all
}
