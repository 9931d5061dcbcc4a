// Package local runs agents in tests, on a real Temporal server inside the test
// process, with nothing to install.
//
// It is the one library package that links the server, which takes some minutes
// to compile the first time. Keep the tests that use it in a package of their own,
// or use package attach with a server that is already running.
package local

import (
	"context"
	"log/slog"
	"testing"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/strettotest/internal/rig"
	"github.com/stretto/stretto/worker"
)

// Options configures [Start].
type Options struct {
	Agents []stretto.Agent
	// Limits are the deployment's, but DrainTimeout defaults to next to nothing.
	Limits stretto.Limits
	// Prices, Quotas and Followers are as in [worker.Options].
	Prices    map[string]stretto.Price
	Quotas    []stretto.Quota
	Followers []follow.Follower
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
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	server, err := embedded.Start(ctx, embedded.Options{Dir: t.TempDir(), NoUI: true})
	rig.Must(t, err)
	t.Cleanup(func() { _ = server.Close() })

	env := &Env{Address: server.Address, TaskQueue: rig.TaskQueue}
	env.Temporal = rig.Dial(t, sdkclient.Options{HostPort: server.Address, ConnectionOptions: embedded.Connection()}, opts.Logger)
	env.Client, env.Store = rig.Start(t, worker.Options{
		Temporal: env.Temporal, Agents: opts.Agents, Limits: opts.Limits, Prices: opts.Prices, Quotas: opts.Quotas, Followers: opts.Followers,
		SearchAttributes: true, Logger: opts.Logger,
	}, opts.Register)
	return env
}
