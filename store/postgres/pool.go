package postgres

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	pingTimeout = 2 * time.Second
	// A connection that is being closed keeps its place for a while, so one is not enough.
	sideConns = 4
)

// newPool makes a pool whose connections have a pulse. If it pings, one that has
// lain idle is tried before use, and its failure condemns all: trying each in
// turn would take as many timeouts.
func newPool(config *pgxpool.Config, pings bool) (pool *pgxpool.Pool, err error) {
	c, dial := config.ConnConfig, config.ConnConfig.DialFunc
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, connectTimeout)
	c.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {} // a pooler may pass on another's, which pgx would keep
	c.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &pulsing{Conn: conn}, nil
	}
	config.ShouldPing = func(ctx context.Context, p pgxpool.ShouldPingParams) bool {
		if !pings || p.IdleDuration <= time.Second {
			return false
		}
		ping, cancel := context.WithTimeout(ctx, pingTimeout)
		defer cancel()
		if p.Conn.Ping(ping) != nil && ctx.Err() == nil {
			pool.Reset()
		}
		return p.Conn.IsClosed() // the pool's own ping then fails at once, and it takes another
	}
	pool, err = pgxpool.NewWithConfig(context.Background(), config)
	return pool, err
}

// sidePool is for work that must not queue behind the rest. It connects when it is first used.
func sidePool(config *pgxpool.Config) (*pgxpool.Pool, error) {
	config.MaxConns, config.MinConns, config.MinIdleConns = sideConns, 0, 0
	return newPool(config, false)
}

// pulse is when a connection last showed life.
type pulse struct{ at atomic.Int64 }

var epoch = time.Now() // for its monotonic clock

func (p *pulse) beat()                { p.at.Store(int64(time.Since(epoch))) }
func (p *pulse) quiet() time.Duration { return time.Since(epoch) - time.Duration(p.at.Load()) }

// pulsing tells a large value that arrives slowly from a connection that is dead.
type pulsing struct {
	net.Conn
	pulse
}

func (c *pulsing) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.beat()
	return n, err
}

// pulseOf returns nil for a connection of the caller's pool.
func pulseOf(conn *pgx.Conn) *pulse {
	c := conn.PgConn().Conn()
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	if c, ok := c.(*pulsing); ok {
		return &c.pulse
	}
	return nil
}

// brief keeps the last cause of a failure to connect, which pgx lists for every attempt.
func brief(err error) error {
	if _, ok := errors.AsType[*pgconn.ConnectError](err); !ok {
		return err
	}
	lines := strings.Split(err.Error(), "\n")
	return errors.New(strings.TrimSpace(lines[len(lines)-1]))
}
