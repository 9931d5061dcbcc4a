// Package sqlstore loads, saves, locks, notifies and migrates, on SQLite or
// PostgreSQL. What a command does is package engine's business.
//
// A command holds one lock for a whole tree of conversations, so it reads,
// decides and writes without races, and a subagent can report to its parent in
// the same transaction.
package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/protocol"
)

// Driver is a database. Statements use ? for their parameters. Every method
// gives up by itself on a database that does not answer.
type Driver interface {
	// Write runs fn in a durable transaction, which an error from fn rolls back.
	Write(ctx context.Context, fn func(Tx) error) error
	// WriteFirst is Write for a short transaction that must not queue behind others.
	WriteFirst(ctx context.Context, fn func(Tx) error) error
	// Read runs fn on one snapshot.
	Read(ctx context.Context, fn func(Tx) error) error
	// Listen has deliver called with the topics that other processes notify, or
	// with nil when some may have been missed. It tells arriving nil when a
	// notification has been seen to arrive, or why none does. It is called at most once.
	Listen(deliver func(topics []string), arriving func(error))
	// Build makes those of the indexes that are missing, holding up writers as little as it can.
	Build(ctx context.Context, indexes []Index) error
	Dialect() Dialect
	Close() error
}

// Dialect is the little that differs between databases.
type Dialect struct {
	Blob     string // the column type for bytes
	HasTable string // a query that has a row if the table of that name exists
	// ByIndex, if set, has the rest of a transaction planned for its own values, on indexes.
	ByIndex string
	// Impatient, if set, has the rest of a transaction fail rather than wait long for a table.
	Impatient string
}

// Tx is a transaction of a Driver. Statements run in order, but may be put off
// until Flush or the transaction's end, so that they share a round trip. After
// one has failed the rest are skipped, and Flush and the transaction return its error.
type Tx interface {
	Exec(sql string, args ...any)
	// Query calls each for every row. Each must not use the transaction.
	Query(each func(Row) error, sql string, args ...any)
	// Lock excludes other writers that take the same name, until the end.
	Lock(name string)
	// Notify reaches the listeners of other processes if the transaction commits.
	// A topic has no white space.
	Notify(topics []string)
	// Allow says that a statement from here on may rightly take this long.
	Allow(time.Duration)
	Flush() error
}

// Row is one row of a result.
type Row interface{ Scan(dest ...any) error }

// slow is allowed to a statement whose work grows with what is stored.
const slow = time.Minute

// Store is an open store.
type Store struct {
	*shared
	relay  func([]protocol.OutboxEntry)
	within stretto.Scope
}

type shared struct {
	driver Driver
	codec  Codec
	id     string
	hub    hub
	feeds  feeds
	health health
	roster atomic.Pointer[roster]
	// process tells this opening of the store from all others.
	process int64
}

// Options configures Open.
type Options struct {
	Codec Codec
	// NoMigrate refuses a schema that is not current instead of upgrading it.
	NoMigrate bool
	Logger    *slog.Logger
}

// Open checks or migrates the schema. It closes the driver if it fails.
func Open(ctx context.Context, driver Driver, opts Options) (*Handle, error) {
	s := &Store{shared: &shared{driver: driver, codec: opts.Codec, process: newKey()}}
	s.hub.logger, s.hub.tried = opts.Logger, make(chan struct{})
	if err := s.migrate(ctx, !opts.NoMigrate); err != nil {
		_ = driver.Close()
		return nil, err
	}
	return &Handle{s}, nil
}

// Handle is the underlying type of store.Store, which lets this module's
// packages reach the Store while users cannot.
type Handle struct{ store *Store }

// Of unwraps a *store.Store.
func Of[H ~struct{ store *Store }](h *H) *Store { return Handle(*h).store }

// Relaying returns a view of the store that passes each command's outbox entries
// to relay once it has committed. Those that are not acknowledged with Sent are
// left to the sweep.
func (s *Store) Relaying(relay func([]protocol.OutboxEntry)) *Store {
	return &Store{s.shared, relay, s.within}
}

// Within returns a view whose commands and queries find no conversation that lacks one of the pairs.
func (s *Store) Within(pairs stretto.Scope) *Store { return &Store{s.shared, s.relay, pairs} }

// ID is the store's identity, fixed when it was created.
func (s *Store) ID() string { return s.id }

// Ref names a conversation of this store.
func (s *Store) Ref(conversation string) protocol.Ref {
	return protocol.Ref{Store: s.id, Conversation: conversation}
}

// Close closes the driver.
func (s *Store) Close() error { return s.driver.Close() }

func (s *Store) read(ctx context.Context, fn func(Tx) error) error {
	return classify(ctx, s.driver.Read(ctx, fn))
}

// query is read for one statement.
func (s *Store) query(ctx context.Context, each func(Row) error, sql string, args ...any) error {
	return s.read(ctx, func(tx Tx) error { tx.Query(each, sql, args...); return nil })
}

// write runs fn under the named lock.
func (s *Store) write(ctx context.Context, lock string, fn func(Tx) error) error {
	err := classify(ctx, s.driver.Write(ctx, locked(lock, fn)))
	if errors.Is(err, stretto.ErrUnavailable) {
		s.health.doubted.Store(true)
	}
	return err
}

func locked(lock string, fn func(Tx) error) func(Tx) error {
	return func(tx Tx) error {
		tx.Lock(lock)
		return fn(tx)
	}
}

// exec is write for one statement.
func (s *Store) exec(ctx context.Context, lock, sql string, args ...any) error {
	return s.write(ctx, lock, func(tx Tx) error { tx.Exec(sql, args...); return nil })
}

// final marks an error that is not the database's, and that trying again would not cure.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// classify takes any error that is not final for an outage.
func classify(ctx context.Context, err error) error {
	f, isFinal := errors.AsType[final](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case isFinal:
		return f.error
	}
	return fmt.Errorf("the store is %w: %w", stretto.ErrUnavailable, err)
}

func scanInto(dest ...any) func(Row) error { return func(r Row) error { return r.Scan(dest...) } }

// collect decodes each row's one column onto a list.
func collect[T any](s *Store, list *[]T) func(Row) error {
	return func(r Row) error {
		var (
			data []byte
			v    T
		)
		err := r.Scan(&data)
		if err == nil {
			err = s.unpack(data, &v)
		}
		*list = append(*list, v)
		return err
	}
}

// list reads the values that a query selects.
func list[T any](ctx context.Context, s *Store, sql string, args ...any) (all []T, err error) {
	err = s.query(ctx, collect(s, &all), sql, args...)
	return all, err
}

type ownerKey struct{}

// WithOwner makes every command and query under the returned context refuse, with
// [stretto.ErrConflict], a conversation of this id that has another scope.
func WithOwner(ctx context.Context, conversation string, scope stretto.Scope) context.Context {
	return context.WithValue(ctx, ownerKey{}, &engine.Owner{Conversation: conversation, Scope: scope})
}

var lastKey atomic.Int64

// keyAt is the lowest key that is made at a time.
func keyAt(t time.Time) int64 { return t.UnixMicro() << 10 }

// newKey is ordered by time, unique in this process and all but surely across processes.
func newKey() int64 {
	for {
		last := lastKey.Load()
		key := max(keyAt(time.Now())|rand.Int64N(1<<10), last+1)
		if lastKey.CompareAndSwap(last, key) {
			return key
		}
	}
}
