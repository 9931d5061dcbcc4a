package embedded

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchpb "go.temporal.io/api/batch/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
)

func TestOneServer(t *testing.T) {
	s := mustOpen(t, Options{Dir: filepath.Join(t.TempDir(), "odd #1 100%"), DynamicConfig: map[string]any{"limit.maxIDLength": 200}})
	c := dial(t, s.Address)
	work(t, c)
	count := func(query string) int {
		list, err := c.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: query})
		assert.NoError(t, err)
		return len(list.GetExecutions())
	}

	t.Run("finds workflows by Stretto's attributes and by unindexed ones", func(t *testing.T) {
		keyword := func(name, value string) temporal.SearchAttributeUpdate {
			return temporal.NewSearchAttributeKeyKeyword(name).ValueSet(value)
		}
		run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{
			TaskQueue:             queue,
			TypedSearchAttributes: temporal.NewSearchAttributes(keyword("StrettoAgent", "a"), keyword("StrettoConversation", "c"), keyword("StrettoState", "s")),
		}, greet, "x")
		require.NoError(t, err)
		require.Equal(t, "hello x", result(t, run))
		eventually(t, func() bool {
			return count("StrettoAgent='a' AND StrettoConversation='c' AND StrettoState='s' AND HistoryLength>1") == 1
		})
		require.Zero(t, count("StrettoAgent='b'"))
	})

	t.Run("runs schedules", func(t *testing.T) {
		schedule, err := c.ScheduleClient().Create(t.Context(), client.ScheduleOptions{
			ID:     "tick",
			Spec:   client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: time.Second}}},
			Action: &client.ScheduleWorkflowAction{Workflow: greet, Args: []any{"x"}, TaskQueue: queue},
		})
		require.NoError(t, err)
		eventually(t, func() bool { return count("TemporalScheduledById='tick' AND ExecutionStatus='Completed'") > 0 })
		require.NoError(t, schedule.Delete(t.Context()))
	})

	t.Run("runs batch operations", func(t *testing.T) {
		execute(t, c, "doomed", awaitName)
		eventually(t, func() bool { return count("WorkflowId='doomed'") == 1 })
		_, err := c.WorkflowService().StartBatchOperation(t.Context(), &workflowservice.StartBatchOperationRequest{
			Namespace: Namespace, JobId: "job", Reason: "test", VisibilityQuery: "WorkflowId='doomed'",
			Operation: &workflowservice.StartBatchOperationRequest_TerminationOperation{TerminationOperation: &batchpb.BatchOperationTermination{}},
		})
		require.NoError(t, err)
		eventually(t, func() bool { return count("WorkflowId='doomed' AND ExecutionStatus='Terminated'") == 1 })
	})

	t.Run("applies dynamic configuration", func(t *testing.T) {
		_, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: strings.Repeat("x", 201), TaskQueue: queue}, greet, "x")
		require.ErrorContains(t, err, "201/200")
	})

	t.Run("syncs every commit", func(t *testing.T) {
		for _, d := range []*database{s.instance.main, s.instance.visibility} {
			var mode string
			var synchronous int
			require.NoError(t, d.pool.QueryRow("SELECT * FROM pragma_journal_mode, pragma_synchronous").Scan(&mode, &synchronous))
			require.Equal(t, "wal", mode)
			require.Equal(t, 2, synchronous, "2 is FULL")
		}
	})

	t.Run("serves the UI to loopback names only", func(t *testing.T) {
		get := func(path, hostHeader string) (int, string) {
			req, err := http.NewRequest(http.MethodGet, s.UIURL+path, nil)
			require.NoError(t, err)
			req.Host = hostHeader
			resp, err := http.DefaultClient.Do(req)
			require.NoError(t, err)
			defer resp.Body.Close()
			body, err := io.ReadAll(resp.Body)
			require.NoError(t, err)
			return resp.StatusCode, string(body)
		}
		_, page := get("/", "")
		require.Contains(t, page, "<html")
		_, list := get("/api/v1/namespaces/default/workflows", "localhost")
		require.Contains(t, list, "doomed")
		status, _ := get("/", "elsewhere.example")
		require.Equal(t, http.StatusForbidden, status)
	})
}

func TestAWorkflowSurvivesAKillAndAMoveOfTheFolder(t *testing.T) {
	before, after := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	first := startChild(t, before)
	c := dial(t, first.address)
	execute(t, c, "kept", awaitName)
	require.NoError(t, c.SignalWorkflow(t.Context(), "kept", "", "name", "again"))
	first.kill()
	require.NoError(t, os.Rename(before, after))

	s := mustOpen(t, Options{Dir: after})
	require.False(t, s.Joined)
	c = dial(t, s.Address)
	work(t, c)
	require.Equal(t, "hello again", result(t, c.GetWorkflow(t.Context(), "kept", "")))
}

func TestAJoinerTakesOverAtTheSameAddress(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *child){
		"from an owner that is killed": func(_ *testing.T, c *child) { c.kill() },
		"from an owner that exits, having printed nothing": func(t *testing.T, c *child) {
			require.NoError(t, c.stdin.Close())
			rest, err := io.ReadAll(c.stdout)
			require.NoError(t, err)
			require.NoError(t, c.cmd.Wait())
			require.Empty(t, string(rest)+c.stderr.String())
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			owner := startChild(t, dir)
			s := mustOpen(t, Options{Dir: dir})
			require.True(t, s.Joined)
			require.Equal(t, owner.address, s.Address)
			c := dial(t, s.Address)
			work(t, c)
			run := execute(t, c, "kept", awaitName)
			_, err := c.QueryWorkflow(t.Context(), "kept", "", client.QueryTypeStackTrace) // it is waiting
			require.NoError(t, err)

			end(t, owner)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			require.NoError(t, c.SignalWorkflow(ctx, "kept", "", "name", "heir"))
			require.Equal(t, "hello heir", result(t, run))
		})
	}
}

func TestOfManyThatOpenTogetherOneServesAndJoinersLeaveItRunning(t *testing.T) {
	dir := t.TempDir()
	servers, errs := make([]*Server, 4), make([]error, 4)
	var wg sync.WaitGroup
	for i := range servers {
		wg.Go(func() { servers[i], errs[i] = Open(t.Context(), Options{Dir: dir}) })
	}
	wg.Wait()
	var owners []*Server
	for i, s := range servers {
		require.NoError(t, errs[i])
		require.Equal(t, servers[0].Address, s.Address)
		require.Equal(t, servers[0].UIURL, s.UIURL)
		if s.Joined {
			require.NoError(t, s.Close())
		} else {
			owners = append(owners, s)
		}
	}
	require.Len(t, owners, 1)
	execute(t, dial(t, owners[0].Address), "", greet, "x")

	_, err := Start(t.Context(), Options{Dir: dir})
	require.ErrorIs(t, err, ErrInUse)
	require.NoError(t, owners[0].Close())
}

func TestANewcomerServesWhereJoinersAreWaiting(t *testing.T) {
	dir := t.TempDir()
	owner := mustOpen(t, Options{Dir: dir})
	joiner := mustOpen(t, Options{Dir: dir})
	joiner.stopStandBy() // so that the newcomer wins
	require.NoError(t, owner.Close())

	newcomer := mustOpen(t, Options{Dir: dir})
	require.False(t, newcomer.Joined)
	require.Equal(t, joiner.Address, newcomer.Address)
}

func TestATakenPortIsAnErrorUnlessOnlyPreferred(t *testing.T) {
	taken, err := listen(0, false)
	require.NoError(t, err)
	defer taken.Close()
	dir, port := t.TempDir(), portOf(taken)

	for _, opts := range []Options{{Dir: dir, Port: port}, {Dir: dir, UIPort: port}} {
		_, err = Start(t.Context(), opts)
		require.ErrorContains(t, err, loopback(port))
	}
	s := mustOpen(t, Options{Dir: dir, Port: port, UIPort: port, PreferPorts: true})
	execute(t, dial(t, s.Address), "", greet, "x")
}

func TestAFolderThatCannotBeUsedIsRefusedWithTheReason(t *testing.T) {
	_, err := Start(t.Context(), Options{})
	require.ErrorContains(t, err, "no data folder")

	dir := t.TempDir()
	path := filepath.Join(dir, "temporal.db")
	db := sql.OpenDB(connector{path})
	_, err = db.Exec("PRAGMA user_version = 9001")
	require.NoError(t, err)
	require.NoError(t, db.Close())
	_, err = Start(t.Context(), Options{Dir: dir})
	require.ErrorContains(t, err, "schema 9.1")

	require.NoError(t, os.WriteFile(path, []byte("something else altogether"), 0o600))
	_, err = Start(t.Context(), Options{Dir: dir})
	require.ErrorContains(t, err, "temporal.db: file is not a database")
}
