// Package db is the store's logic, shared by SQLite and PostgreSQL.
//
// Every write holds one lock for a whole tree of conversations, so a
// transaction reads, decides and writes without races, and a subagent can
// report to its parent in the same transaction. Every operation may be
// repeated: it finds its work done, or its token superseded.
package db

import (
	"context"
	"errors"
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
)

// Driver is a database. Statements use ? for their parameters.
type Driver interface {
	// Write runs fn in a durable transaction, which an error from fn rolls back.
	Write(ctx context.Context, fn func(Tx) error) error
	// Read runs fn on one snapshot.
	Read(ctx context.Context, fn func(Tx) error) error
	// Listen has deliver called with the topics that other processes notify, or
	// with nil when some may have been missed. It is called at most once.
	Listen(deliver func(topics []string))
	// HasTable reports whether a table exists.
	HasTable(tx Tx, name string) (bool, error)
	// Blob is the column type for bytes.
	Blob() string
	Close() error
}

// Tx is a transaction of a Driver.
type Tx interface {
	// Exec may put the statement off until the next Query or the commit.
	Exec(sql string, args ...any) error
	// Query calls each for every row. Each must not use the transaction.
	Query(sql string, args []any, each func(Row) error) error
	// Lock excludes other writers that take the same name, until the end.
	Lock(name string) error
	// Notify reaches the listeners of other processes if the transaction commits.
	Notify(topics []string) error
}

// Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

var (
	// ErrWrongStore means that a workflow belongs to another store.
	ErrWrongStore = errors.New("wrong store")
	// ErrSuperseded means that a write's token is no longer the current one.
	ErrSuperseded = errors.New("superseded")
)

// DB is an open store.
type DB struct {
	*shared
	nudge func([]protocol.Nudge)
}

type shared struct {
	driver Driver
	codec  Codec
	id     string
	hub    hub
}

// Options configures Open.
type Options struct {
	Codec Codec
	// NoMigrate refuses a schema that is not current instead of upgrading it.
	NoMigrate bool
}

// Open checks or migrates the schema. It closes the driver if it fails.
func Open(ctx context.Context, driver Driver, opts Options) (*DB, error) {
	d := &DB{shared: &shared{driver: driver, codec: opts.Codec}}
	if err := d.migrate(ctx, !opts.NoMigrate); err != nil {
		_ = driver.Close()
		return nil, err
	}
	return d, nil
}

// Nudging returns a view of the store that passes each transaction's nudges to
// send once it has committed. Those that are not acknowledged with Sent are
// left to the sweep.
func (d *DB) Nudging(send func([]protocol.Nudge)) *DB { return &DB{d.shared, send} }

// ID is the store's identity, fixed when it was created.
func (d *DB) ID() string { return d.id }

// Ref names a conversation of this store.
func (d *DB) Ref(conversation string) protocol.Ref {
	return protocol.Ref{Store: d.id, Conversation: conversation}
}

// Close closes the driver.
func (d *DB) Close() error { return d.driver.Close() }

// Ping reports whether the store can be read.
func (d *DB) Ping(ctx context.Context) error {
	return d.read(ctx, func(t *tx) { t.meta("id") })
}

// kindError is a message that reads well alone and matches a sentinel.
type kindError struct {
	kind error
	text string
}

func (e *kindError) Error() string { return e.text }
func (e *kindError) Unwrap() error { return e.kind }

// Errorf returns an error that matches kind without repeating its words.
func Errorf(kind error, format string, args ...any) error {
	return &kindError{kind, fmt.Sprintf(format, args...)}
}

func unavailable(err error) error {
	return fmt.Errorf("the store is %w: %w", stretto.ErrUnavailable, err)
}

// Handle is the underlying type of store.Store, which lets this module's
// packages reach the DB while users cannot.
type Handle struct{ db *DB }

// NewHandle wraps d.
func NewHandle(d *DB) *Handle { return &Handle{d} }

// DB unwraps the handle.
func (h *Handle) DB() *DB { return h.db }
