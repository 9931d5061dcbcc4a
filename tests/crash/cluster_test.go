//go:build unix

package crash

import (
	"cmp"
	"context"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/pgtest"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/crew"
)

// patience only turns a hang into a failure. No test asserts on speed.
const patience = 2 * time.Minute

// quick are limits under which the fleet recovers in seconds, and only the slow tools are offloaded.
var quick = stretto.Limits{
	DeadWorkerTimeout: 3 * time.Second, SweepPeriod: time.Second, IdleTimeout: time.Second, OffloadAfter: patience,
	Subagents: stretto.SubagentLimits{MaxActivePerConversation: 16}, RunAhead: aheadFlag,
}

// setup describes a cluster.
type setup struct {
	sqlite  bool
	limits  stretto.Limits
	script  st.Script
	timeout time.Duration // for the whole test; patience by default
	handoff time.Duration // see [crew.Role]
	proxied bool          // PostgreSQL is reached through a proxy
	release string        // a worker of the last release, to start before anything else opens the store
}

// cluster is one test's Temporal, store and workers, each a process of its own.
// The model's server and the client live in the test, and outlast every fault.
type cluster struct {
	testing.TB
	ctx     context.Context
	dir     string
	limits  stretto.Limits
	handoff time.Duration
	ledger  crew.Ledger
	model   *st.Server

	postgres *pgtest.Server // nil with SQLite
	storeURL string
	proxy    *proxy // nil unless proxied
	server   *process
	address  netip.AddrPort
	workers  []*process // all that there have been
	team     *process   // nil unless the workload has a team's activities
	old      *process   // the last release's worker, if there is one
	oldLease string
	// refusedOld is how many requests had been refused when it went: it sends a schema that OpenAI does not take.
	refusedOld int

	temporal sdkclient.Client
	store    *store.Store
	client   *client.Client

	mu      sync.Mutex
	acked   []receipt
	stops   map[string][]window // by conversation, for its latest life
	deleted map[string]bool     // lives
}

// newCluster starts all but the workers.
func newCluster(t testing.TB, s setup) *cluster {
	t.Helper()
	c := &cluster{TB: t, limits: s.limits, handoff: s.handoff, stops: map[string][]window{}, deleted: map[string]bool{}}
	var err error
	if !s.sqlite {
		c.postgres = pgtest.Require(t)
	}
	c.dir, err = os.MkdirTemp("", "stretto-crash-")
	require.NoError(t, err)
	c.ledger, c.storeURL = crew.Ledger(c.dir), filepath.Join(c.dir, "stretto.db")
	ctx, cancel := context.WithTimeout(context.Background(), cmp.Or(s.timeout, patience))
	c.ctx, c.model = ctx, st.NewServer(s.script)
	t.Cleanup(func() {
		cancel()
		c.close()
	})
	if !s.sqlite {
		c.storeURL, err = c.postgres.NewDatabase(ctx)
		require.NoError(t, err)
	}
	if s.proxied {
		c.proxy = newProxy(t, c.storeURL)
	}
	c.startTemporal()
	if s.release != "" {
		c.old, err = spawnProgram(s.release, c.dir, c.role("worker"))
		require.NoError(t, err)
		c.workers = append(c.workers, c.old)
		require.NoError(t, c.sql(`SELECT id FROM stretto_workers`, &c.oldLease))
	}
	c.connect()
	return c
}

func (c *cluster) role(name string) role {
	r := role{
		Name: name, Dir: c.dir, Temporal: c.address.String(), Queue: taskQueue, Store: c.storeURL, Model: c.model.URL,
		Limits: c.limits, Handoff: c.handoff,
	}
	if c.proxy != nil {
		r.Store = c.proxy.url
	}
	return r
}

// connect makes a new client, which remembers nothing of the one before.
func (c *cluster) connect() {
	c.Helper()
	temporal, err := crew.Dial(c.address.String(), slog.New(slog.DiscardHandler))
	require.NoError(c, err)
	c.Cleanup(temporal.Close)
	opened, err := crew.OpenStore(c.ctx, c.role("client").Store)
	require.NoError(c, err)
	c.Cleanup(func() {
		if c.proxy != nil {
			c.proxy.close() // or closing would wait for the connections that it has silenced
		}
		_ = opened.Close()
	})
	c.temporal, c.store = temporal, opened
	c.client, err = client.New(client.Options{Temporal: temporal, Store: opened, TaskQueue: taskQueue})
	require.NoError(c, err)
}

func (c *cluster) close() {
	for _, p := range append(c.workers, c.team, c.server) {
		if p != nil {
			p.kill()
		}
	}
	c.model.Close()
	if c.Failed() {
		c.Logf("The logs and the ledger are in %s", c.dir)
	} else {
		_ = os.RemoveAll(c.dir)
	}
}

func (c *cluster) db() *sqlstore.Store { return sqlstore.Of(c.store) }

// startTemporal starts it at the address that it had before, if it had one. Another
// socket may hold that port for a moment.
func (c *cluster) startTemporal() {
	c.Helper()
	c.retry(func() error {
		p, err := spawn(c.dir, role{Name: "temporal", Dir: filepath.Join(c.dir, "temporal"), Port: int(c.address.Port()), Handoff: c.handoff})
		if err == nil {
			c.server = p
			c.address, err = netip.ParseAddrPort(p.greeting)
		}
		return err
	})
}

func (c *cluster) startPostgres() {
	c.Helper()
	c.retry(c.postgres.Start)
}

func (c *cluster) startWorker() *process {
	c.Helper()
	p, err := spawn(c.dir, c.role("worker"))
	require.NoError(c, err)
	c.workers = append(c.workers, p)
	return p
}

func (c *cluster) startTeam() {
	c.Helper()
	p, err := spawn(c.dir, c.role("team"))
	require.NoError(c, err)
	c.team = p
}

// serving are the workers that have not been told to end.
func (c *cluster) serving() []*process {
	return slices.DeleteFunc(slices.Clone(c.workers), func(p *process) bool { return p.doomed.Load() })
}

// worker returns the one that wrote a ledger entry.
func (c *cluster) worker(e entry) *process {
	for _, p := range slices.Backward(c.workers) {
		if p.pid() == e.PID {
			return p
		}
	}
	c.Fatalf("no worker wrote %+v", e)
	return nil
}

// restartAll kills every process, and then starts Temporal, the store, one worker and a client.
func (c *cluster) restartAll() {
	c.Helper()
	for _, p := range c.serving() {
		p.kill()
	}
	c.server.kill()
	if c.postgres != nil {
		require.NoError(c, c.postgres.Stop())
		c.startPostgres()
	}
	c.startTemporal()
	c.startWorker()
	c.connect()
}

// sql runs a statement on PostgreSQL, and scans its one row into dest if that is given.
func (c *cluster) sql(statement string, dest ...any) error {
	conn, err := pgx.Connect(c.ctx, c.storeURL)
	if err != nil {
		return err
	}
	defer conn.Close(c.ctx)
	if len(dest) > 0 {
		return conn.QueryRow(c.ctx, statement).Scan(dest...)
	}
	_, err = conn.Exec(c.ctx, statement)
	return err
}

// retry repeats try until it succeeds, and fails the test with its last error if it never does.
func (c *cluster) retry(try func() error) {
	c.Helper()
	require.NoError(c, poll(c.ctx, 20*time.Millisecond, try))
}

// poll returns the last error that was not the context's own doing.
func poll(ctx context.Context, period time.Duration, try func() error) error {
	err := try()
	for err != nil && sleep(ctx, period) {
		if next := try(); next == nil || ctx.Err() == nil {
			err = next
		}
	}
	return err
}
