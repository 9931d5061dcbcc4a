package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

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
	answer     = workload.Answer
	modelName  = "scripted"
)

var serial atomic.Int64

// rig is a deployment in a temporary folder, set up as the command sets up its own.
type rig struct {
	kind     string // of store
	source   string // the store's path or URL
	address  string // Temporal's
	queue    string
	temporal sdkclient.Client
	codec    converter.PayloadCodec
	store    *store.Store
	client   *client.Client

	interceptor grpc.UnaryClientInterceptor // of the connections that are dialled once it is set
	quotas      []stretto.Quota             // of the workers that are started once it is set
	dir         string
	database    *pgtest.Server

	mu       sync.Mutex
	cleanups []func()
}

// newRig starts Temporal and the store, but no worker.
func newRig(ctx context.Context, kind string) (*rig, error) {
	return newRigWithCodec(ctx, kind, nil)
}

func newRigWithCodec(ctx context.Context, kind string, codec converter.PayloadCodec) (*rig, error) {
	g := &rig{kind: kind, codec: codec, queue: protocol.DefaultTaskQueue}
	if err := g.start(ctx); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *rig) start(ctx context.Context) (err error) {
	if g.dir, err = os.MkdirTemp("", "stretto-bench-"); err != nil {
		return err
	}
	g.atClose(func() { _ = os.RemoveAll(g.dir) })
	if g.kind == onPostgres {
		err = g.startApart(ctx)
	} else {
		err = g.startEmbedded(ctx)
	}
	if err != nil {
		return err
	}
	if g.source, err = g.newSource(ctx); err != nil {
		return err
	}
	if err := errors.Join(g.openStore(ctx), g.dial(ctx, nil)); err != nil {
		return err
	}
	return g.newClient()
}

func (g *rig) startEmbedded(ctx context.Context) error {
	server, err := embedded.Start(ctx, embedded.Options{Dir: g.dir})
	if err != nil {
		return err
	}
	g.atClose(func() { _ = server.Close() })
	g.address = server.Address
	return nil
}

func (g *rig) startApart(ctx context.Context) (err error) {
	if g.database, err = pgtest.Start(g.dir); err != nil {
		return err
	}
	g.atClose(func() { _ = g.database.Close() })
	server, err := g.startSelf(childServer, "-dir", g.dir)
	if err != nil {
		return err
	}
	return server.call(ctx, nil, &g.address)
}

// branch is a deployment on a task queue of its own, with g's Temporal and store unless change gives it others.
func (g *rig) branch(ctx context.Context, change func(*rig) error) (*rig, error) {
	h := &rig{kind: g.kind, source: g.source, address: g.address, queue: g.newID(), store: g.store, interceptor: g.interceptor}
	g.atClose(h.close)
	if change != nil {
		if err := change(h); err != nil {
			return nil, err
		}
	}
	if err := h.dial(ctx, nil); err != nil {
		return nil, err
	}
	return h, h.newClient()
}

// newSource is the path or URL of an empty database.
func (g *rig) newSource(ctx context.Context) (string, error) {
	if g.kind == onPostgres {
		return g.database.NewDatabase(ctx)
	}
	return filepath.Join(g.dir, g.newID()+".db"), nil
}

// openStore opens the source on new connections.
func (g *rig) openStore(ctx context.Context) (err error) {
	if g.kind == onPostgres {
		g.store, err = postgres.Open(ctx, g.source, postgres.Options{Codec: g.codec})
	} else {
		g.store, err = sqlite.Open(ctx, g.source, sqlite.Options{Codec: g.codec})
	}
	if opened := g.store; err == nil {
		g.atClose(func() { _ = opened.Close() })
	}
	return err
}

func (g *rig) newClient() (err error) {
	g.client, err = client.New(client.Options{Temporal: g.temporal, Store: g.store, TaskQueue: g.queue})
	return err
}

func (g *rig) dial(ctx context.Context, metrics sdkclient.MetricsHandler) (err error) {
	options := sdkclient.Options{HostPort: g.address, MetricsHandler: metrics, Logger: sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler))}
	if g.kind == onSQLite {
		options.ConnectionOptions = embedded.Connection()
	}
	if g.interceptor != nil {
		options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(g.interceptor)}
	}
	if g.temporal, err = sdkclient.DialContext(ctx, options); err == nil {
		g.atClose(g.temporal.Close)
	}
	return err
}

func (g *rig) atClose(fn func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cleanups = append(g.cleanups, fn)
}

func (g *rig) close() {
	for _, fn := range slices.Backward(g.cleanups) {
		fn()
	}
	g.cleanups = nil
}

// work starts a worker. Register, if given, adds a baseline's workflows and activities.
func (g *rig) work(limits stretto.Limits, register func(sdkworker.Registry), agents ...stretto.Agent) error {
	limits.DrainTimeout = 100 * time.Millisecond // by then nothing is being measured
	plugin, err := worker.NewPlugin(worker.Options{
		Temporal: g.temporal, Store: g.store, Agents: agents, Limits: limits, Quotas: g.quotas, SearchAttributes: true,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return err
	}
	w := sdkworker.New(g.temporal, g.queue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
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

// newID names a conversation, a workflow, a task queue or a file. No id is the start of another.
func (*rig) newID() string { return fmt.Sprintf("bench-%06d", serial.Add(1)) }

// ask sends a message and waits for the scripts' one answer.
func (g *rig) ask(ctx context.Context, conversation, text string) error {
	turn, err := g.client.Send(ctx, conversation, client.Message{Text: text})
	if err != nil {
		return err
	}
	got, err := turn.Wait(ctx)
	if err != nil {
		return fmt.Errorf("turn %d of %s: %w", turn.Number, conversation, err)
	}
	return checkAnswer(got.Text)
}

func checkAnswer(text string) error {
	if text != answer {
		return fmt.Errorf("the answer is %q, not %q", text, answer)
	}
	return nil
}
