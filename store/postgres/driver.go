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

	"github.com/stretto/stretto/internal/db"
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

func (d *driver) Blob() string { return "BYTEA" }

func (d *driver) HasTable(tx db.Tx, name string) (found bool, err error) {
	// Not to_regclass, whose cache may predate the lock that this transaction waited for.
	err = tx.Query(`SELECT 1 FROM pg_catalog.pg_tables WHERE schemaname = current_schema() AND tablename = ?`, []any{name}, func(db.Row) error {
		found = true
		return nil
	})
	return found, err
}

func (d *driver) Write(ctx context.Context, fn func(db.Tx) error) error {
	// Each statement must see what was committed while it waited for the lock.
	return d.transact(ctx, fn, `BEGIN ISOLATION LEVEL READ COMMITTED`, idleLimit)
}

func (d *driver) Read(ctx context.Context, fn func(db.Tx) error) error {
	return d.transact(ctx, fn, `BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY`)
}

func (d *driver) transact(ctx context.Context, fn func(db.Tx) error, begin ...string) error {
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
		err = t.send()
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

// tx sends statements in batches: each Exec travels with the next Query or the commit.
type tx struct {
	ctx    context.Context
	conn   *pgx.Conn
	origin string
	batch  *pgx.Batch
}

func (t *tx) send() error {
	batch := t.batch
	t.batch = &pgx.Batch{}
	return t.conn.SendBatch(t.ctx, batch).Close()
}

func (t *tx) Exec(sql string, args ...any) error {
	t.batch.Queue(rebind(sql), args...)
	if strings.HasPrefix(sql, "CREATE") || strings.HasPrefix(sql, "ALTER") {
		return t.send() // a batch is prepared before it runs, so what follows cannot share it
	}
	return nil
}

func (t *tx) Query(sql string, args []any, each func(db.Row) error) error {
	t.batch.Queue(rebind(sql), args...)
	batch := t.batch
	t.batch = &pgx.Batch{}
	results := t.conn.SendBatch(t.ctx, batch)
	defer results.Close() // also if each panics, so that the connection can roll back
	for range batch.Len() - 1 {
		if _, err := results.Exec(); err != nil {
			return err
		}
	}
	rows, err := results.Query()
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

func (t *tx) Lock(name string) error {
	h := fnv.New64a()
	_, _ = h.Write([]byte("stretto " + name))
	return t.Exec(`SELECT pg_advisory_xact_lock(?)`, int64(h.Sum64()))
}

func (t *tx) Notify(topics []string) error {
	for some := range slices.Chunk(topics, topicsPerNotification) {
		t.batch.Queue(`SELECT pg_notify('`+channel+`', $1)`, t.origin+" "+strings.Join(some, " "))
	}
	return nil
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
