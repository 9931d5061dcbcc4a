package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/bench/internal/workload"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/pgtest"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

const (
	onSQLite   = "sqlite"
	onPostgres = "postgres"
	queue      = protocol.DefaultTaskQueue
	answer     = workload.Answer
	modelName  = "scripted"
)

// rig is a deployment in a temporary folder, set up as the command sets up its own.
type rig struct {
	kind     string // of store
	source   string // the store's path or URL
	address  string // Temporal's
	temporal sdkclient.Client
	codec    converter.PayloadCodec
	store    *store.Store
	client   *client.Client

	serial   atomic.Int64
	cleanups []func()
}

// newRig starts Temporal and the store, but no worker.
func newRig(ctx context.Context, kind string) (*rig, error) {
	return newRigWithCodec(ctx, kind, nil)
}

func newRigWithCodec(ctx context.Context, kind string, codec converter.PayloadCodec) (*rig, error) {
	g := &rig{kind: kind, codec: codec}
	if err := g.start(ctx); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *rig) start(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "stretto-bench-")
	if err != nil {
		return err
	}
	g.atClose(func() { _ = os.RemoveAll(dir) })
	if g.kind == onPostgres {
		err = g.startApart(ctx, dir)
	} else {
		err = g.startEmbedded(ctx, dir)
	}
	if err != nil {
		return err
	}
	g.atClose(func() { _ = g.store.Close() })
	if err := g.dial(ctx, nil); err != nil {
		return err
	}
	g.client, err = client.New(client.Options{Temporal: g.temporal, Store: g.store})
	return err
}

func (g *rig) startEmbedded(ctx context.Context, dir string) error {
	server, err := embedded.Start(ctx, embedded.Options{Dir: dir})
	if err != nil {
		return err
	}
	g.atClose(func() { _ = server.Close() })
	g.address, g.source = server.Address, filepath.Join(dir, "stretto.db")
	g.store, err = sqlite.Open(ctx, g.source, sqlite.Options{Codec: g.codec})
	return err
}

func (g *rig) startApart(ctx context.Context, dir string) error {
	database, err := pgtest.Start(dir)
	if err != nil {
		return err
	}
	g.atClose(func() { _ = database.Close() })
	if g.source, err = database.NewDatabase(ctx); err != nil {
		return err
	}
	server, err := g.startSelf(childServer, "-dir", dir)
	if err != nil {
		return err
	}
	if err := server.call(ctx, nil, &g.address); err != nil {
		return err
	}
	g.store, err = postgres.Open(ctx, g.source, postgres.Options{Codec: g.codec})
	return err
}

func (g *rig) dial(ctx context.Context, metrics sdkclient.MetricsHandler) (err error) {
	options := sdkclient.Options{HostPort: g.address, MetricsHandler: metrics, Logger: sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler))}
	if g.kind == onSQLite {
		options.ConnectionOptions = embedded.Connection()
	}
	if g.temporal, err = sdkclient.DialContext(ctx, options); err == nil {
		g.atClose(g.temporal.Close)
	}
	return err
}

func (g *rig) atClose(fn func()) { g.cleanups = append(g.cleanups, fn) }

func (g *rig) close() {
	for _, fn := range slices.Backward(g.cleanups) {
		fn()
	}
}

// work starts a worker. Register, if given, adds a baseline's workflows and activities.
func (g *rig) work(limits stretto.Limits, register func(sdkworker.Registry), agents ...stretto.Agent) error {
	limits.DrainTimeout = 100 * time.Millisecond // by then nothing is being measured
	plugin, err := worker.NewPlugin(worker.Options{
		Temporal: g.temporal, Store: g.store, Agents: agents, Limits: limits, SearchAttributes: true,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	w := sdkworker.New(g.temporal, queue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	if register != nil {
		register(w)
	}
	if err := w.Start(); err != nil {
		return err
	}
	g.atClose(w.Stop)
	return nil
}

// serve plays a script in Anthropic's wire format, and returns its base URL.
func (g *rig) serve(script st.Script) string {
	server := st.NewServer(script)
	server.DiscardRequests()
	g.atClose(server.Close)
	return server.BaseURL(st.Anthropic)
}

func adapter(baseURL string) stretto.Model {
	return anthropic.New(modelName, anthropic.Options{BaseURL: baseURL, Provider: "bench"})
}

// newID names a conversation or a workflow.
func (g *rig) newID() string { return fmt.Sprintf("bench-%d", g.serial.Add(1)) }

// ask sends a message and waits for the scripts' one answer.
func (g *rig) ask(ctx context.Context, conversation, text string) error {
	turn, err := g.client.Send(ctx, conversation, client.Message{Text: text})
	if err != nil {
		return err
	}
	got, err := turn.Wait(ctx)
	if err != nil {
		return err
	}
	return checkAnswer(got.Text)
}

func checkAnswer(text string) error {
	if text != answer {
		return fmt.Errorf("the answer is %q, not %q", text, answer)
	}
	return nil
}
