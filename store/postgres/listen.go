package postgres

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const (
	channel        = "stretto"
	reconnectDelay = 250 * time.Millisecond
	// A quiet connection is pinged, since one that has silently died is quiet too.
	quietLimit = 15 * time.Second
)

func (d *driver) Listen(deliver func(topics []string)) {
	d.listening.Go(func() {
		for d.closing.Err() == nil {
			d.listen(deliver)
			select {
			case <-d.closing.Done():
			case <-time.After(reconnectDelay):
			}
		}
	})
}

// listen returns when its connection is lost.
func (d *driver) listen(deliver func(topics []string)) {
	ctx, cancel := context.WithTimeout(d.closing, 2*connectTimeout)
	defer cancel()
	config := d.pool.Config()
	config.ConnConfig.OnNotification = nil
	if config.BeforeConnect != nil && config.BeforeConnect(ctx, config.ConnConfig) != nil {
		return
	}
	conn, err := pgx.ConnectConfig(ctx, config.ConnConfig)
	if err != nil {
		return
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		return
	}
	deliver(nil) // for whatever was committed while nobody listened
	for d.receive(conn, deliver) {
	}
}

func (d *driver) receive(conn *pgx.Conn, deliver func(topics []string)) (alive bool) {
	ctx, cancel := context.WithTimeout(d.closing, quietLimit)
	defer cancel()
	n, err := conn.WaitForNotification(ctx)
	if pgconn.Timeout(err) {
		ping, cancel := context.WithTimeout(d.closing, connectTimeout)
		defer cancel()
		return conn.Ping(ping) == nil
	}
	if err != nil {
		return false
	}
	if fields := strings.Fields(n.Payload); len(fields) > 1 && fields[0] != d.origin {
		deliver(fields[1:])
	}
	return true
}
