// Package hosttest gives unit tests workers on a real store, with no Temporal.
package hosttest

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/store/sqlite"
)

// Queue is the task queue of these workers and conversations.
const Queue = "q"

// Store opens an empty one.
func Store(t *testing.T) *sqlstore.Store {
	s, err := sqlite.Open(t.Context(), filepath.Join(t.TempDir(), "store.db"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return sqlstore.Of(s)
}

// Host starts a worker that holds a lease until the test ends it.
func Host(t *testing.T, store *sqlstore.Store, worker string, agents ...stretto.Agent) *host.Host {
	for i := range agents {
		agents[i].Limits = agents[i].Limits.Or(stretto.DefaultLimits())
	}
	_, err := store.Join(t.Context(), sqlstore.Lease{Worker: worker, Queue: Queue}, engine.NewCatalog(agents, stretto.DefaultLimits()))
	require.NoError(t, err)
	metrics, err := observe.NewMetrics(metricnoop.Meter{})
	require.NoError(t, err)
	h := (&host.Host{
		Store: store, Agents: agents, Worker: worker, Settings: protocol.Settings{Handover: time.Hour},
		Logger: slog.New(slog.DiscardHandler), Tracer: tracenoop.Tracer{}, Metrics: metrics,
	}).Start()
	t.Cleanup(func() { h.Drain(0) })
	return h
}

// Send stores a message, and returns the first attempt at its turn.
func Send(t *testing.T, store *sqlstore.Store, conversation, text string) protocol.Attempt {
	r, err := sqlstore.Apply(t.Context(), store, engine.Accept{
		Ref: store.Ref(conversation), Queue: Queue, Parts: []stretto.Part{{Type: stretto.PartText, Text: text}},
	})
	require.NoError(t, err)
	return protocol.Attempt{TurnRef: r.TurnRef, Step: 1, Attempt: 1}
}
