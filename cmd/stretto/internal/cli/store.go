package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"go.temporal.io/sdk/converter"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/storekey"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
)

func (s *settings) onPostgres() bool {
	return strings.HasPrefix(s.Store, "postgres://") || strings.HasPrefix(s.Store, "postgresql://")
}

func (s *settings) sqlitePath() string {
	return cmp.Or(s.Store, filepath.Join(s.DataDir, "stretto.db"))
}

// checkStore refuses what would otherwise become the name of a file, password and all.
func (s *settings) checkStore() error {
	if !s.onPostgres() && (strings.Contains(s.Store, ":/") && filepath.VolumeName(s.Store) == "" || strings.ContainsAny(s.Store, "=@")) {
		return configf("STRETTO_STORE is neither postgres://USER:PASSWORD@HOST:PORT/DATABASE nor the path of a SQLite file")
	}
	return nil
}

// storeIsNew reports whether opening the store would create a file.
func (s *settings) storeIsNew() bool {
	if s.onPostgres() || s.checkStore() != nil {
		return false
	}
	_, err := os.Stat(s.sqlitePath())
	return errors.Is(err, fs.ErrNotExist)
}

// makeDataDir creates the data folder, which holds transcripts, and so is kept
// from other users and from version control. One that exists is left as it is.
func (s *settings) makeDataDir() error {
	if _, err := os.Stat(s.DataDir); !errors.Is(err, fs.ErrNotExist) {
		return nil // whatever opens it next says what is wrong with it
	}
	err := os.MkdirAll(s.DataDir, 0o700)
	if err == nil {
		err = os.WriteFile(filepath.Join(s.DataDir, ".gitignore"), []byte("*\n"), 0o600)
	}
	if err != nil {
		return configf("cannot create the data folder: %w; choose another with --data-dir", err)
	}
	return nil
}

// openStore opens the store until the command exits, creating or upgrading it if need be.
func (a *app) openStore(ctx context.Context) (s *store.Store, err error) {
	if err := a.checkStore(); err != nil {
		return nil, err
	}
	var codec converter.PayloadCodec
	if a.StoreKey != "" {
		if codec, err = storekey.New(a.StoreKey); err != nil {
			return nil, configf("STRETTO_STORE_KEY: %w", err)
		}
	}
	if a.Store == "" {
		if err := a.makeDataDir(); err != nil {
			return nil, err
		}
	}
	logger := a.logger(slog.LevelWarn)
	if a.onPostgres() {
		s, err = postgres.Open(ctx, a.Store, postgres.Options{Codec: codec, ListenURL: a.StoreListenURL, Logger: logger})
	} else {
		s, err = sqlite.Open(ctx, a.sqlitePath(), sqlite.Options{Codec: codec, Logger: logger})
	}
	switch {
	case errors.Is(err, stretto.ErrUnavailable):
		// The driver lists each address that it tried, a line apiece.
		lines := strings.SplitN(secret.Scrub(err.Error()), "\n", 3)
		return nil, configf("%s\nCheck STRETTO_STORE and the database that it names", screen.OneLine(strings.Join(lines[:min(2, len(lines))], " ")))
	case err != nil:
		return nil, configError{err}
	}
	a.atExit(func() { _ = s.Close() })
	// Reading finds a wrong key before anything is written with it.
	if _, err = sqlstore.Of(s).Catalog(ctx, a.TaskQueue); err == nil {
		_, err = sqlstore.Of(s).Conversations(ctx, sqlstore.Filter{Limit: 1})
	}
	if err != nil {
		return s, configf("cannot read the store: %w\nIf it is encrypted, set STRETTO_STORE_KEY to its key", err)
	}
	return s, nil
}

// openExistingStore is for commands that have no reason to leave a data folder
// behind. Where there is no store, they get an empty one.
func (a *app) openExistingStore(ctx context.Context) (s *store.Store, exists bool, err error) {
	if !a.storeIsNew() {
		s, err = a.openStore(ctx)
		return s, true, err
	}
	a.screen.Printf(screen.Dim, "There is no store at %s yet; --data-dir or --store names another.", a.sqlitePath())
	dir, err := a.tempDir()
	if err != nil {
		return nil, false, err
	}
	if s, err = sqlite.Open(ctx, filepath.Join(dir, "empty.db")); err == nil {
		a.atExit(func() { _ = s.Close() })
	}
	return s, false, err
}

func (a *app) tempDir() (string, error) {
	dir, err := os.MkdirTemp("", "stretto-")
	if err == nil {
		a.atExit(func() { _ = os.RemoveAll(dir) })
	}
	return dir, err
}
