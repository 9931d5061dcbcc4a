// Package sqlite keeps Stretto's store in one SQLite file, which the processes
// of one host may share. It needs no cgo.
package sqlite

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
)

// Options configures [Open].
type Options struct {
	// Codec, if set, encodes every stored value, for example to encrypt it.
	// Ids, scopes, states and usage figures stay readable.
	Codec converter.PayloadCodec
	// Logger is told when notifications do not arrive. The default is slog's.
	Logger *slog.Logger
}

// Open opens or creates the store at path, and migrates it. It takes at most one Options.
func Open(ctx context.Context, path string, opts ...Options) (*store.Store, error) {
	var o Options
	if len(opts) > 0 {
		o = opts[0]
	}
	handle, err := open(ctx, path, o)
	if err != nil {
		return nil, fmt.Errorf("opening the store at %s: %w", path, err)
	}
	return (*store.Store)(handle), nil
}

func open(ctx context.Context, path string, o Options) (*sqlstore.Handle, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	// SQLite would create the file readable by all. It must not be opened if it
	// exists: closing any descriptor drops this process's locks on the file.
	if f, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600); err == nil {
		_ = f.Close()
	}
	driver, err := newDriver(ctx, path)
	if err != nil {
		return nil, err
	}
	return sqlstore.Open(ctx, driver, sqlstore.Options{Codec: o.Codec, Logger: o.Logger})
}
