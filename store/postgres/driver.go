package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// How long a transaction waits for a connection.
	acquireTimeout = 15 * time.Second
	// A frozen worker must not keep a conversation's lock. This is less than the
	// patience of those who wait for it.
	idleLimit = `SET LOCAL idle_in_transaction_session_timeout = '4s'`
	// Each statement must see what was committed while it waited for the lock.
	beginWrite = `BEGIN ISOLATION LEVEL READ COMMITTED`
)

var errClosed = errors.New("it has been closed")

type driver struct {
	pool   *pgxpool.Pool
	owned  bool
	leases *pgxpool.Pool
	// Behind a pooler, the next transaction may get a server that lacks this one's prepared statements.
	pooled bool
	direct *pgxpool.Config // to listen with, if not the pool's
	sender sender
	// The passwords are blanked until these are called.
	releases []func()

	closing   context.Context
	close     context.CancelFunc
	listening sync.WaitGroup
}

// newDriver closes a pool that it owns if it fails.
func newDriver(ctx context.Context, pool *pgxpool.Pool, owned bool, listenURL string) (d *driver, err error) {
	d = &driver{pool: pool, owned: owned}
	d.closing, d.close = context.WithCancel(context.Background())
	d.sender.origin = rand.Text()[:8]
	if owned {
		d.blankPassword(pool.Config())
	}
	if d.leases, err = sidePool(pool.Config()); err == nil {
		d.sender.pool, err = sidePool(pool.Config())
	}
	if err == nil && listenURL != "" {
		if d.direct, err = parse("URL for listening", listenURL); err == nil {
			d.blankPassword(d.direct)
		}
	}
	if err == nil {
		if d.pooled, err = isPooled(ctx, pool); err != nil && ctx.Err() == nil {
			err = fmt.Errorf("the store is %w: %w", stretto.ErrUnavailable, brief(err))
		}
	}
	if err != nil {
		_ = d.Close()
	}
	return d, err
}

func (d *driver) blankPassword(config *pgxpool.Config) {
	if c := config.ConnConfig; c.Password != c.User && c.Password != c.Database { // or the scrubber would blank those names
		d.releases = append(d.releases, secret.Register(c.Password))
	}
}

// isPooled rests on this: a pooler greets its client with a process id of its own making.
func isPooled(ctx context.Context, pool *pgxpool.Pool) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, acquireTimeout)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return false, err
	}
	defer conn.Release()
	pid, err := backend(ctx, conn.Conn())
	return pid != conn.Conn().PgConn().PID(), err
}

// backend returns the id of the server's process that answers.
func backend(ctx context.Context, conn *pgx.Conn) (pid uint32, err error) {
	err = conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeExec).Scan(&pid)
	return pid, err
}

func (d *driver) Dialect() sqlstore.Dialect {
	return sqlstore.Dialect{
		Blob: "BYTEA",
		// Not to_regclass, whose cache may predate the lock that a transaction waited for.
		HasTable: `SELECT TRUE FROM pg_catalog.pg_tables WHERE schemaname = current_schema() AND tablename = ?`,
		ByIndex: `SELECT set_config('plan_cache_mode', 'force_custom_plan', TRUE), set_config('jit', 'off', TRUE),
			set_config('enable_seqscan', 'off', TRUE), set_config('enable_bitmapscan', 'off', TRUE),
			set_config('enable_mergejoin', 'off', TRUE), set_config('enable_hashjoin', 'off', TRUE)`,
		Impatient: `SET LOCAL lock_timeout = '1200ms'`, // autovacuum gives way after a second
	}
}

func (d *driver) Write(ctx context.Context, fn func(sqlstore.Tx) error) error {
	return d.transact(ctx, d.pool, fn, beginWrite, idleLimit)
}

func (d *driver) WriteFirst(ctx context.Context, fn func(sqlstore.Tx) error) error {
	return d.transact(ctx, d.leases, fn, beginWrite, idleLimit)
}

func (d *driver) Read(ctx context.Context, fn func(sqlstore.Tx) error) error {
	return d.transact(ctx, d.pool, fn, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
}

func (d *driver) acquire(ctx context.Context, pool *pgxpool.Pool) (*pgxpool.Conn, error) {
	if d.closing.Err() != nil {
		return nil, errClosed
	}
	wait, cancel := context.WithTimeout(ctx, acquireTimeout)
	defer cancel()
	conn, err := pool.Acquire(wait)
	if err == nil || wait.Err() == nil || ctx.Err() != nil {
		return conn, brief(err)
	}
	if !d.owned {
		pool.Reset() // its ping of a dead connection may have no deadline but this
	}
	return nil, fmt.Errorf("no connection was to be had in %v", acquireTimeout)
}

func (d *driver) transact(ctx context.Context, pool *pgxpool.Pool, fn func(sqlstore.Tx) error, begin ...string) error {
	conn, err := d.acquire(ctx, pool)
	if err != nil {
		return err
	}
	defer conn.Release() // which closes a connection that is still in a transaction

	// Cancelling a statement costs its connection, so it is only done for a
	// caller who has given up on a transaction that is slow as well.
	t := newTx(context.WithoutCancel(ctx), conn.Conn(), d.pooled)
	defer t.cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(250*time.Millisecond, func() { t.cancel(nil) }) })()

	for _, s := range begin {
		t.Exec(s)
	}
	if err = fn(t); err == nil {
		t.Exec(`COMMIT`)
		err = t.Flush()
		d.sender.add(t.topics) // it may have committed even if that failed
	}
	if err != nil && conn.Conn().PgConn().TxStatus() != 'I' {
		_ = t.roundTrip(0, func() error { return conn.Conn().PgConn().Exec(t.ctx, `ROLLBACK`).Close() })
	}
	if conn.Conn().IsClosed() && !errors.Is(context.Cause(t.ctx), context.Canceled) {
		pool.Reset() // the server or the way to it has gone, and the other connections with it
	}
	if errors.Is(err, errSilent) && len(t.locks) > 0 {
		go d.evict(t.locks)
	}
	return err
}

// evict ends the sessions that hold these locks and have long been waiting for
// their client. The server's own timeout misses one that was cut off in the
// middle of a request or a reply.
func (d *driver) evict(locks []int64) {
	ctx, cancel := context.WithTimeout(d.closing, 2*connectTimeout)
	defer cancel()
	_, _ = d.pool.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE datname = current_database() AND wait_event_type = 'Client' AND state_change < now() - interval '8s' AND pid IN (
			SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND (classid::bigint << 32 | objid::bigint) = ANY ($1::bigint[]))`,
		pgx.QueryExecModeExec, locks) // the next to wait in vain tries again
}

func (d *driver) Close() error {
	d.close()
	d.listening.Wait()
	d.sender.close()
	if d.leases != nil {
		d.leases.Close()
	}
	if d.owned {
		d.pool.Close()
	}
	for _, release := range d.releases {
		release()
	}
	return nil
}
