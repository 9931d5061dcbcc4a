package sqlstore

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
)

// A full disk often has room for a small write, in a page or a log that is
// reused. So once a write has failed, only one of this size shows that it is over.
const roomBytes = 256 << 10

type health struct {
	doubted atomic.Bool
	pings   singleflight.Group // anybody may ask, so they share one write
}

// Ping reports whether the store can be written.
func (s *Store) Ping(ctx context.Context) error {
	select {
	case r := <-s.health.pings.DoChan("", func() (any, error) { return nil, s.probe(context.WithoutCancel(ctx)) }):
		return r.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Store) probe(ctx context.Context) error {
	write := func(size int) error {
		noise := make([]byte, size) // which does not compress
		_, _ = rand.Read(noise)
		return s.exec(ctx, ":probe", `INSERT INTO stretto_meta (name, value) VALUES ('probe', ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value`,
			base64.StdEncoding.EncodeToString(noise))
	}
	if s.health.doubted.Swap(false) {
		if err := write(roomBytes); err != nil {
			return err
		}
	}
	return write(8)
}
