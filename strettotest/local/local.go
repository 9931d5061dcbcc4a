// Package local runs agents in tests, on a real Temporal server inside the test
// process, with nothing to install.
//
// It is the one library package that links the server, which takes some minutes
// to compile the first time. Keep the tests that use it in a package of their own.
package local

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

// Options configures [Start].
type Options struct {
	Agents []stretto.Agent
	// Limits are the deployment's, but DrainTimeout defaults to next to nothing.
	Limits stretto.Limits
	// Prices and Quotas are as in [worker.Options].
	Prices map[string]stretto.Price
	Quotas []stretto.Quota
	// Register adds the test's own workflows and activities to the worker.
	Register func(sdkworker.Registry)
	// Logger gets the worker's log. Nil discards it.
	Logger *slog.Logger
}

// Env is a running server, store and worker.
type Env struct {
	Client    *client.Client
	Temporal  sdkclient.Client
	Store     *store.Store
	Address   string // of the Temporal server
	TaskQueue string
}

// Start starts everything, in a temporary folder, and stops it when the test ends.
func Start(t testing.TB, opts Options) *Env {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("starting Stretto: %v", err)
		}
	}
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()

	server, err := embedded.Start(ctx, embedded.Options{Dir: dir, NoUI: true})
	must(err)
	t.Cleanup(func() { _ = server.Close() })
	env := &Env{Address: server.Address, TaskQueue: protocol.DefaultTaskQueue}

	env.Temporal, err = sdkclient.DialContext(ctx, sdkclient.Options{
		HostPort: server.Address, ConnectionOptions: embedded.Connection(), Logger: sdklog.NewStructuredLogger(opts.Logger),
	})
	must(err)
	t.Cleanup(env.Temporal.Close)
	env.Store, err = sqlite.Open(ctx, filepath.Join(dir, "stretto.db"))
	must(err)
	t.Cleanup(func() { _ = env.Store.Close() })

	plugin, err := worker.NewPlugin(worker.Options{
		Temporal: env.Temporal, Store: env.Store, Agents: opts.Agents, SearchAttributes: true, Logger: opts.Logger,
		Prices: opts.Prices, Quotas: opts.Quotas,
		Limits: opts.Limits.Or(stretto.Limits{DrainTimeout: 100 * time.Millisecond}),
	})
	must(err)
	w := sdkworker.New(env.Temporal, env.TaskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	if opts.Register != nil {
		opts.Register(w)
	}
	must(w.Start())
	t.Cleanup(w.Stop)

	env.Client, err = client.New(client.Options{Temporal: env.Temporal, Store: env.Store})
	must(err)
	return env
}
