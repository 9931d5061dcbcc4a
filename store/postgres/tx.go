package postgres

import (
	"cmp"
	"context"
	"errors"
	"hash/fnv"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/stretto/stretto/internal/sqlstore"
)

const (
	// A connection that is silent for this long while it owes an answer is dead.
	patience = 5 * time.Second
	// Sending shows no life, so it is given a second for so many bytes.
	slowestLink = 256 << 10
)

var errSilent = errors.New("it has stopped answering")

// tx sends its statements in batches.
type tx struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	conn     *pgx.Conn
	pooled   bool
	pulse    *pulse
	patience time.Duration

	batch  *pgx.Batch
	locks  []int64
	topics []string
	err    error
}

func newTx(ctx context.Context, conn *pgx.Conn, pooled bool) *tx {
	t := &tx{conn: conn, pooled: pooled, pulse: pulseOf(conn), patience: patience, batch: &pgx.Batch{}}
	if t.pulse == nil { // only a whole row shows life
		t.pulse, t.patience = &pulse{}, 2*patience
	}
	t.ctx, t.cancel = context.WithCancelCause(ctx)
	return t
}

func (t *tx) Flush() error {
	batch, size := t.batch, 0
	if t.batch = (&pgx.Batch{}); t.err != nil || batch.Len() == 0 {
		return t.err
	}
	for _, q := range batch.QueuedQueries {
		for _, arg := range q.Arguments {
			data, _ := arg.([]byte)
			size += len(data)
		}
	}
	if size > slowestLink { // the server takes a transaction for idle until one whole message has come
		batch.QueuedQueries = append([]*pgx.QueuedQuery{{SQL: `SELECT 1`}}, batch.QueuedQueries...)
	}
	t.err = t.roundTrip(size, func() error {
		if t.pooled {
			return t.sendUnprepared(batch)
		}
		return t.conn.SendBatch(t.ctx, batch).Close()
	})
	return t.err
}

// roundTrip runs an exchange that sends size bytes, and cancels it if the connection falls silent.
func (t *tx) roundTrip(size int, exchange func() error) error {
	var (
		limit = t.patience + time.Duration(size/slowestLink)*time.Second
		over  atomic.Bool
		check func()
	)
	check = func() {
		switch quiet := t.pulse.quiet(); {
		case over.Load():
		case quiet >= limit:
			t.cancel(errSilent)
		default:
			time.AfterFunc(limit-quiet, check)
		}
	}
	t.pulse.beat()
	defer time.AfterFunc(limit, check).Stop()
	defer over.Store(true)
	err := exchange()
	if err != nil && errors.Is(context.Cause(t.ctx), errSilent) {
		return errSilent
	}
	return err
}

// sendUnprepared leaves nothing in the session. Unlike pgx's mode for that, it
// works on any pool, and does not double the size of values by spelling them in hex.
func (t *tx) sendUnprepared(batch *pgx.Batch) error {
	var (
		wire   pgconn.Batch
		params pgx.ExtendedQueryBuilder
	)
	for _, q := range batch.QueuedQueries {
		types := make([]uint32, len(q.Arguments)) // the server infers those left at zero
		for i, arg := range q.Arguments {
			if _, ok := arg.([]byte); ok {
				types[i] = pgtype.ByteaOID
			}
		}
		if err := params.Build(t.conn.TypeMap(), &pgconn.StatementDescription{ParamOIDs: types}, q.Arguments); err != nil {
			return err
		}
		wire.ExecParams(q.SQL, params.ParamValues, types, params.ParamFormats, []int16{pgtype.BinaryFormatCode})
	}
	results := t.conn.PgConn().ExecBatch(t.ctx, &wire)
	var err error
	for _, q := range batch.QueuedQueries {
		if err != nil || !results.NextResult() {
			break
		}
		rows := pgx.RowsFromResultReader(t.conn.TypeMap(), results.ResultReader())
		if q.Fn != nil {
			err = q.Fn(oneResult{rows: rows})
		}
		rows.Close()
	}
	return cmp.Or(err, results.Close())
}

// oneResult hands a queued query its rows.
type oneResult struct {
	pgx.BatchResults
	rows pgx.Rows
}

func (r oneResult) Query() (pgx.Rows, error) { return r.rows, nil }

func (t *tx) Exec(sql string, args ...any) { t.batch.Queue(rebind(sql), args...) }

func (t *tx) Query(each func(sqlstore.Row) error, sql string, args ...any) {
	t.batch.Queue(rebind(sql), args...).Query(func(rows pgx.Rows) error {
		for rows.Next() {
			if err := each(rows); err != nil {
				return err
			}
			t.pulse.beat()
		}
		return rows.Err()
	})
}

func lockKey(name string) int64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte("stretto " + name))
	return int64(h.Sum64())
}

func (t *tx) Lock(name string) {
	t.locks = append(t.locks, lockKey(name))
	t.Exec(`SELECT pg_advisory_xact_lock(?)`, lockKey(name))
}

func (t *tx) Notify(topics []string) { t.topics = append(t.topics, topics...) }
func (t *tx) Allow(d time.Duration)  { t.patience = max(t.patience, d) }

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
