// Package rig starts a store, a worker and a client for one test, on any Temporal server.
package rig

import (
	"cmp"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

// TaskQueue is the worker's.
const TaskQueue = protocol.DefaultTaskQueue

// Must ends the test if a part has not started.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("starting Stretto: %v", err)
	}
}

// Dial connects until the test ends. A nil logger discards.
func Dial(t testing.TB, opts sdkclient.Options, logger *slog.Logger) sdkclient.Client {
	t.Helper()
	opts.Logger = sdklog.NewStructuredLogger(cmp.Or(logger, slog.New(slog.DiscardHandler)))
	temporal, err := sdkclient.DialContext(t.Context(), opts)
	Must(t, err)
	t.Cleanup(temporal.Close)
	return temporal
}

// Start runs a worker with these options on a new store, until the test ends.
func Start(t testing.TB, opts worker.Options, register func(sdkworker.Registry)) (*client.Client, *store.Store) {
	t.Helper()
	var err error
	opts.Store, err = sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "stretto.db"))
	Must(t, err)
	t.Cleanup(func() { _ = opts.Store.Close() })

	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	opts.Limits = opts.Limits.Or(stretto.Limits{DrainTimeout: 100 * time.Millisecond})
	plugin, err := worker.NewPlugin(opts)
	Must(t, err)
	w := sdkworker.New(opts.Temporal, TaskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	if register != nil {
		register(w)
	}
	Must(t, w.Start())
	t.Cleanup(w.Stop)

	agents, err := client.New(client.Options{Temporal: opts.Temporal, Store: opts.Store})
	Must(t, err)
	return agents, opts.Store
}
