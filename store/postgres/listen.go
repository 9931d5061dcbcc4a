package postgres

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	reconnectDelay = 250 * time.Millisecond
	// A listener that has heard nothing for this long has a probe sent, and waits as long again.
	quietLimit = 3 * time.Second
	probeTopic = "?"

	remedy = "give the store a direct URL of the same database to listen on (STRETTO_STORE_LISTEN_URL, or postgres.Options.ListenURL)"
)

var (
	errPooler = errors.New("the connection goes through a pooler in transaction mode; " + remedy)
	errLost   = errors.New("one that was sent as a test was lost; if that goes on, " + remedy)
)

func (d *driver) Listen(deliver func(topics []string), arriving func(error)) {
	d.listening.Go(func() {
		for delay := reconnectDelay; ; {
			heard := false
			err := d.listen(deliver, func() { heard = true; arriving(nil) })
			if d.closing.Err() != nil {
				return
			}
			arriving(brief(err))
			switch {
			case heard:
				delay = reconnectDelay
			case errors.Is(err, errPooler), errors.Is(err, errLost):
				delay = min(4*delay, time.Minute) // it may well be for good
			}
			select {
			case <-d.closing.Done():
				return
			case <-time.After(delay):
			}
		}
	})
}

// listen calls heard at the first notification, and returns when they stop.
func (d *driver) listen(deliver func(topics []string), heard func()) error {
	ctx, cancel := context.WithTimeout(d.closing, 2*connectTimeout)
	defer cancel()
	config := d.pool.Config()
	if d.direct != nil {
		config = d.direct.Copy()
	}
	config.ConnConfig.OnNotification = nil
	if config.BeforeConnect != nil {
		if err := config.BeforeConnect(ctx, config.ConnConfig); err != nil {
			return err
		}
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if d.pooled {
		if err := d.ownsSession(ctx, conn); err != nil {
			return err
		}
	}
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return err
	}
	if err = d.probe(conn, deliver); err == nil {
		heard()
	}
	for err == nil {
		if err = d.receive(conn, deliver); pgconn.Timeout(err) {
			err = d.probe(conn, deliver)
		}
	}
	return err
}

// ownsSession fails if the connection's server changes, or serves another too. LISTEN
// would stay behind in that server's session, and trouble whoever got it next.
func (d *driver) ownsSession(ctx context.Context, conn *pgx.Conn) error {
	return d.sender.pool.AcquireFunc(ctx, func(other *pgxpool.Conn) (err error) {
		var pids [3]uint32
		for i, c := range []*pgx.Conn{conn, other.Conn(), conn} {
			if pids[i], err = backend(ctx, c); err != nil {
				d.sender.pool.Reset()
				return err
			}
		}
		if pids[0] == pids[1] || pids[0] != pids[2] {
			return errPooler
		}
		return nil
	})
}

// probe tries the whole way that a notification takes. Any that arrives will do.
func (d *driver) probe(conn *pgx.Conn, deliver func(topics []string)) error {
	d.sender.add([]string{probeTopic})
	err := d.receive(conn, deliver)
	if pgconn.Timeout(err) {
		return errLost
	}
	return err
}

func (d *driver) receive(conn *pgx.Conn, deliver func(topics []string)) error {
	ctx, cancel := context.WithTimeout(d.closing, quietLimit)
	defer cancel()
	n, err := conn.WaitForNotification(ctx)
	if err != nil {
		return err
	}
	if fields := strings.Fields(n.Payload); len(fields) > 1 && fields[0] != d.sender.origin {
		deliver(fields[1:])
	}
	return nil
}
