// Package attach runs agents in tests, on a Temporal server that is already
// running, such as that of `temporal server start-dev`. Unlike package local, it
// adds none of the server to a module's requirements or to its build.
package attach

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/strettotest/internal/rig"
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

// Env is a running store and worker.
type Env struct {
	Client    *client.Client
	Temporal  sdkclient.Client
	Store     *store.Store
	Address   string // of the Temporal server
	Namespace string
	TaskQueue string
}

// Start runs a worker with a temporary store, on the server at an address such
// as localhost:7233, and stops it when the test ends. Each call registers a
// namespace of its own, so tests can share a server and their conversations' ids.
func Start(t testing.TB, address string, opts Options) *Env {
	t.Helper()
	if address == "" {
		rig.Must(t, errors.New("give the address of a Temporal server, such as localhost:7233"))
	}
	env := &Env{Address: address, Namespace: "strettotest-" + strings.ToLower(rand.Text()[:12]), TaskQueue: rig.TaskQueue}
	env.Temporal = rig.Dial(t, sdkclient.Options{HostPort: address, Namespace: env.Namespace}, opts.Logger)
	rig.Must(t, env.register(t.Context()))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		// On a server that cannot delete one, it stays behind.
		_, _ = env.Temporal.OperatorService().DeleteNamespace(ctx, &operatorservice.DeleteNamespaceRequest{Namespace: env.Namespace})
	})
	env.Client, env.Store = rig.Start(t, worker.Options{
		Temporal: env.Temporal, Agents: opts.Agents, Limits: opts.Limits, Prices: opts.Prices, Quotas: opts.Quotas, Logger: opts.Logger,
	}, opts.Register)
	return env
}

// register returns once the server has heard of the namespace, which on some takes seconds.
func (env *Env) register(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := env.Temporal.WorkflowService().RegisterNamespace(ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: env.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	if err != nil {
		return fmt.Errorf("registering a namespace at %s: %w", env.Address, err)
	}
	for {
		_, err := env.Temporal.DescribeWorkflowExecution(ctx, "none", "")
		if _, known := errors.AsType[*serviceerror.NotFound](err); known {
			return nil
		}
		if _, unknown := errors.AsType[*serviceerror.NamespaceNotFound](err); !unknown {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}
