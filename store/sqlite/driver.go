package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	sqlite "modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	readers  = 4
	maxBatch = 64
	busyWait = 10 * time.Second
	// A process that waits for the file tries again within this time.
	busyPoll = 110 * time.Millisecond
	// A batch takes on no more work after this long, so that a lease is never far from the front.
	maxBatchTime = 100 * time.Millisecond
	// How long a transaction waits for those of this process that are ahead of it.
	queueWait = 30 * time.Second
)

var (
	errClosed = errors.New("it has been closed")
	errQueued = fmt.Errorf("it has been busy for %v", queueWait)
)

// driver has one writer, which commits all the transactions that are waiting
// with one sync, and a few readers.
type driver struct {
	pool    *sql.DB
	writer  *conn
	writes  chan *write
	firsts  chan *write // taken before any of writes
	readers chan *conn
	opened  int // readers
	peers   peers

	once    sync.Once
	closed  chan struct{}
	stopped chan struct{}
}

type write struct {
	fn    func(sqlstore.Tx) error
	first bool
	err   error
	done  chan struct{}
}

func newDriver(ctx context.Context, path string) (*driver, error) {
	dsn := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: url.Values{
		"_pragma": {fmt.Sprintf("busy_timeout(%d)", busyWait.Milliseconds()), "synchronous(full)", "temp_store(memory)"},
	}.Encode()}
	pool, err := sql.Open("sqlite", dsn.String())
	if err != nil {
		return nil, err
	}
	d := &driver{
		pool: pool, writes: make(chan *write), firsts: make(chan *write), readers: make(chan *conn, readers),
		closed: make(chan struct{}), stopped: make(chan struct{}),
	}
	if d.writer, err = d.connect(ctx); err != nil {
		_ = pool.Close()
		return nil, err
	}
	go d.commitLoop()
	err = d.useWAL(ctx)
	for ; err == nil && d.opened < readers; d.opened++ {
		var c *conn
		if c, err = d.connect(ctx); err != nil {
			break
		}
		d.readers <- c
	}
	if err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

func (d *driver) connect(ctx context.Context) (*conn, error) {
	c, err := d.pool.Conn(ctx)
	return &conn{conn: c, statements: map[string]*sql.Stmt{}}, err
}

// useWAL retries by itself: changing the journal mode ignores the busy timeout.
func (d *driver) useWAL(ctx context.Context) error {
	for deadline := time.Now().Add(busyWait); ; time.Sleep(5 * time.Millisecond) {
		_, err := d.writer.conn.ExecContext(ctx, `PRAGMA journal_mode = wal`)
		if e, ok := errors.AsType[*sqlite.Error](err); !ok || e.Code()&0xff != sqlite3.SQLITE_BUSY || time.Now().After(deadline) {
			return err
		}
	}
}

func (d *driver) Dialect() sqlstore.Dialect {
	return sqlstore.Dialect{Blob: "BLOB", HasTable: `SELECT TRUE FROM sqlite_master WHERE type = 'table' AND name = ?`}
}

func (d *driver) Read(ctx context.Context, fn func(sqlstore.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-d.closed:
		return errClosed
	case <-time.After(queueWait):
		return errQueued
	case c := <-d.readers:
		defer func() { d.readers <- c }()
		if err := c.exec(`BEGIN`); err != nil {
			return err
		}
		defer func() { _ = c.exec(`ROLLBACK`) }()
		return c.run(fn)
	}
}

func (d *driver) Write(ctx context.Context, fn func(sqlstore.Tx) error) error {
	return d.enqueue(ctx, d.writes, fn)
}

func (d *driver) WriteFirst(ctx context.Context, fn func(sqlstore.Tx) error) error {
	return d.enqueue(ctx, d.firsts, fn)
}

// Build lets other writers in between one index and the next.
func (d *driver) Build(ctx context.Context, indexes []sqlstore.Index) error {
	for _, index := range indexes {
		exists := false
		err := d.Read(ctx, func(tx sqlstore.Tx) error {
			tx.Query(func(r sqlstore.Row) error { return r.Scan(&exists) }, `SELECT TRUE FROM sqlite_master WHERE type = 'index' AND name = ?`, index.Name)
			return nil
		})
		if err == nil && !exists {
			err = d.Write(ctx, func(tx sqlstore.Tx) error { tx.Exec(index.Create()); return nil })
			time.Sleep(busyPoll)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *driver) enqueue(ctx context.Context, line chan<- *write, fn func(sqlstore.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &write{fn: fn, first: line == d.firsts, done: make(chan struct{})}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-d.closed:
		return errClosed
	case <-time.After(queueWait):
		return errQueued
	case line <- w:
		<-w.done
		return w.err
	}
}

func (d *driver) commitLoop() {
	defer close(d.stopped)
	for {
		w := d.waiting()
		if w == nil {
			select {
			case <-d.closed:
				return
			case w = <-d.firsts:
			case w = <-d.writes:
			}
		}
		batch, err := d.commit(w)
		for _, w := range batch {
			if err != nil {
				w.err = err // even a refusal may rest on a write that is now undone
			}
			close(w.done)
		}
	}
}

// waiting returns the write that is next in line, if there is one.
func (d *driver) waiting() *write {
	for _, line := range [...]chan *write{d.firsts, d.writes} {
		select {
		case w := <-line:
			return w
		default:
		}
	}
	return nil
}

// commit runs w and whatever else is waiting, each in a savepoint.
func (d *driver) commit(w *write) (batch []*write, err error) {
	c := d.writer
	c.topics = c.topics[:0]
	batch = append(batch, w)
	if err := c.exec(`BEGIN IMMEDIATE`); err != nil {
		return batch, err
	}
	for began := time.Now(); ; batch = append(batch, w) {
		if err = d.apply(w, len(batch) == 1); err != nil || w.first || len(batch) == maxBatch || time.Since(began) > maxBatchTime {
			break
		}
		if w = d.waiting(); w == nil {
			break
		}
	}
	var ports []int
	if err == nil {
		ports = d.peers.ports(c)
		err = c.exec(`COMMIT`)
	}
	if err != nil {
		_ = c.exec(`ROLLBACK`)
		return batch, err
	}
	d.peers.tell(ports, c.topics)
	return batch, nil
}

// apply returns an error only if the whole batch is lost. The first write needs
// no savepoint, since its failure can end the transaction.
func (d *driver) apply(w *write, first bool) error {
	c := d.writer
	if first {
		return c.run(w.fn)
	}
	if err := c.exec(`SAVEPOINT one`); err != nil {
		return err
	}
	if w.err = c.run(w.fn); w.err != nil && c.exec(`ROLLBACK TO one`) != nil {
		return w.err // SQLite has rolled everything back, as it does on a full disk
	}
	return c.exec(`RELEASE one`)
}

func (d *driver) Close() (err error) {
	d.once.Do(func() {
		d.stopListening()
		close(d.closed)
		<-d.stopped
		d.peers.close()
		for range d.opened {
			(<-d.readers).close()
		}
		d.writer.close()
		err = d.pool.Close()
	})
	return err
}
