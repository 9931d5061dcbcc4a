// Package postgres keeps Stretto's store in PostgreSQL, for workers on several
// hosts. Its tables are named stretto_… and go in the first schema of the
// connection's search path. It works behind a pooler such as PgBouncer.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
)

// Options configures [Open] and [New].
type Options struct {
	// Codec, if set, encodes every stored value, for example to encrypt it.
	// Ids, scopes, states and usage figures stay readable.
	Codec converter.PayloadCodec
	// NoMigrate refuses a schema that is not current instead of upgrading it,
	// for a role that may not change tables.
	NoMigrate bool
	// ListenURL reaches the same database directly, for the one connection that
	// listens for notifications. They do not pass a pooler in transaction mode,
	// and without them the store polls.
	ListenURL string
	// Logger is told when notifications do not arrive. The default is slog's.
	Logger *slog.Logger
}

const (
	defaultConns   = 16
	connectTimeout = 5 * time.Second
)

// Open connects to a postgres:// URL and migrates the schema, which is safe
// when several processes do so at once. It takes at most one Options.
func Open(ctx context.Context, url string, opts ...Options) (*store.Store, error) {
	config, err := parse("URL", url)
	if err != nil {
		return nil, err
	}
	if !strings.Contains(url, "pool_max_conns") {
		config.MaxConns = max(config.MaxConns, defaultConns)
	}
	pool, err := newPool(config, true)
	if err != nil {
		return nil, fmt.Errorf("opening the store: %w", err)
	}
	return open(ctx, pool, true, opts)
}

func parse(what, url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // pgx's message quotes the URL, and cannot always find the password in it
		return nil, errors.New("the store's " + what + " is malformed; write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters escaped")
	}
	return config, nil
}

// New is [Open] on a pool that the caller owns and closes. The store opens up to
// three more connections with the pool's settings: to listen, to notify and to
// renew leases. It resets the pool when it finds a connection dead.
func New(ctx context.Context, pool *pgxpool.Pool, opts ...Options) (*store.Store, error) {
	return open(ctx, pool, false, opts)
}

func open(ctx context.Context, pool *pgxpool.Pool, owned bool, opts []Options) (*store.Store, error) {
	var (
		o      Options
		handle *sqlstore.Handle
	)
	if len(opts) > 0 {
		o = opts[0]
	}
	driver, err := newDriver(ctx, pool, owned, o.ListenURL)
	if err == nil {
		handle, err = sqlstore.Open(ctx, driver, sqlstore.Options{Codec: o.Codec, NoMigrate: o.NoMigrate, Logger: o.Logger})
	}
	if err != nil {
		c := pool.Config().ConnConfig
		return nil, fmt.Errorf("opening the store in database %q at %s:%d: %w", c.Database, c.Host, c.Port, err)
	}
	return (*store.Store)(handle), nil
}
