package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// A transaction that takes longer is stuck on a dead network, and is tried again.
	transactionTimeout = time.Minute
	// A payload must stay under 8000 bytes.
	topicsPerNotification = 200
	// A frozen worker must not keep a conversation's lock.
	idleLimit = `SET LOCAL idle_in_transaction_session_timeout = '5s'`
)

type driver struct {
	pool   *pgxpool.Pool
	owned  bool
	origin string // marks this process's own notifications

	closing   context.Context
	close     context.CancelFunc
	listening sync.WaitGroup
}

func newDriver(pool *pgxpool.Pool, owned bool) *driver {
	d := &driver{pool: pool, owned: owned, origin: rand.Text()[:8]}
	d.closing, d.close = context.WithCancel(context.Background())
	return d
}

func (d *driver) Dialect() sqlstore.Dialect {
	// Not to_regclass, whose cache may predate the lock that a transaction waited for.
	return sqlstore.Dialect{Blob: "BYTEA", HasTable: `SELECT TRUE FROM pg_catalog.pg_tables WHERE schemaname = current_schema() AND tablename = ?`}
}

func (d *driver) Write(ctx context.Context, fn func(sqlstore.Tx) error) error {
	// Each statement must see what was committed while it waited for the lock.
	return d.transact(ctx, fn, `BEGIN ISOLATION LEVEL READ COMMITTED`, idleLimit)
}

func (d *driver) Read(ctx context.Context, fn func(sqlstore.Tx) error) error {
	return d.transact(ctx, fn, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
}

func (d *driver) transact(ctx context.Context, fn func(sqlstore.Tx) error, begin ...string) error {
	if err := d.closing.Err(); err != nil {
		return errors.New("it has been closed")
	}
	conn, err := d.pool.Acquire(ctx)
	if err != nil {
		return brief(err)
	}
	defer conn.Release() // which closes a connection that is still in a transaction

	// Cancelling a statement costs its connection, so it is only done for a
	// caller who has given up on a transaction that is slow as well.
	run, cancel := context.WithTimeout(context.WithoutCancel(ctx), transactionTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(250*time.Millisecond, cancel) })()

	t := &tx{ctx: run, conn: conn.Conn(), origin: d.origin, batch: &pgx.Batch{}}
	for _, s := range begin {
		t.batch.Queue(s)
	}
	if err = fn(t); err == nil {
		t.batch.Queue(`COMMIT`)
		err = t.Flush()
	}
	if err != nil && conn.Conn().PgConn().TxStatus() != 'I' {
		_, _ = conn.Exec(run, `ROLLBACK`)
	}
	if conn.Conn().IsClosed() && run.Err() == nil && d.owned {
		d.pool.Reset() // the server has restarted, and the other connections are dead too
	}
	return err
}

// brief keeps the last cause of a failure to connect, which pgx lists for every attempt.
func brief(err error) error {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); !ok {
		return err
	}
	lines := strings.Split(err.Error(), "\n")
	return errors.New(strings.TrimSpace(lines[len(lines)-1]))
}

func (d *driver) Close() error {
	d.close()
	d.listening.Wait()
	if d.owned {
		d.pool.Close()
	}
	return nil
}

// tx sends its statements in batches.
type tx struct {
	ctx    context.Context
	conn   *pgx.Conn
	origin string
	batch  *pgx.Batch
	err    error
}

func (t *tx) Flush() error {
	if t.err == nil && t.batch.Len() > 0 {
		t.err = t.conn.SendBatch(t.ctx, t.batch).Close()
	}
	t.batch = &pgx.Batch{}
	return t.err
}

func (t *tx) Exec(sql string, args ...any) { t.batch.Queue(rebind(sql), args...) }

func (t *tx) Query(each func(sqlstore.Row) error, sql string, args ...any) {
	t.batch.Queue(rebind(sql), args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := each(rows); err != nil {
				return err
			}
		}
		return rows.Err()
	})
}

func (t *tx) Lock(name string) {
	h := fnv.New64a()
	_, _ = h.Write([]byte("stretto " + name))
	t.Exec(`SELECT pg_advisory_xact_lock(?)`, int64(h.Sum64()))
}

func (t *tx) Notify(topics []string) {
	for some := range slices.Chunk(topics, topicsPerNotification) {
		t.Exec(`SELECT pg_notify('`+channel+`', ?)`, t.origin+" "+strings.Join(some, " "))
	}
}

// rebind numbers the parameters. No statement has a question mark in a literal.
func rebind(sql string) string {
	var b strings.Builder
	for n := 1; ; n++ {
		before, after, found := strings.Cut(sql, "?")
		b.WriteString(before)
		if !found {
			return b.String()
		}
		b.WriteString("$" + strconv.Itoa(n))
		sql = after
	}
}
