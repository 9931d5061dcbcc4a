package live

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

const (
	conversation = "live"
	taskQueue    = "stretto"
	patience     = 10 * time.Minute

	// The question is like one that the local model's template answers with a call.
	question   = "What colour is the sail in the file boat.txt?"
	toolName   = "read_file"
	toolSchema = `{"type":"object","properties":{"path":{"type":"string","enum":["boat.txt","car.txt"]}},"required":["path"],"additionalProperties":false}`
	toolResult = "The boat has a vermilion sail."
)

// reader is an agent whose one tool answers with read.
func reader(model stretto.Model, read func(path string) stretto.Result) stretto.Agent {
	tool := stretto.NewTool(toolName, "Read a file.", func(_ context.Context, in struct {
		Path string `json:"path"`
	}) (stretto.Result, error) {
		return read(in.Path), nil
	}, stretto.ToolOptions{Effect: stretto.Read, OffloadAfter: stretto.Never})
	tool.Schema = json.RawMessage(toolSchema)
	return stretto.Agent{Name: "reader", Model: model, Instructions: "Read the file once, then answer briefly.", Tools: []stretto.Tool{tool}}
}

func talker(model stretto.Model) stretto.Agent {
	return stretto.Agent{Name: "talker", Model: model, Instructions: "Answer in a few words."}
}

// place is where a worker finds the Temporal server and the store.
type place struct{ Temporal, Store string }

func (p place) open(ctx context.Context) (sdkclient.Client, *store.Store, error) {
	temporal, err := sdkclient.DialContext(ctx, sdkclient.Options{
		HostPort: p.Temporal, ConnectionOptions: embedded.Connection(), Logger: sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler)),
	})
	if err != nil {
		return nil, nil, err
	}
	db, err := sqlite.Open(ctx, p.Store)
	return temporal, db, err
}

func startWorker(temporal sdkclient.Client, db *store.Store, agent stretto.Agent, log io.Writer) (stop func(), err error) {
	plugin, err := worker.NewPlugin(worker.Options{
		Temporal: temporal, Store: db, Agents: []stretto.Agent{agent}, Limits: stretto.Limits{DrainTimeout: time.Second},
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return nil, err
	}
	w := sdkworker.New(temporal, taskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	return w.Stop, w.Start()
}

// rig is a Temporal server and a store, with one conversation.
type rig struct {
	t        *testing.T
	ctx      context.Context
	place    place
	temporal sdkclient.Client
	store    *store.Store
	client   *client.Client
	events   []stretto.Event // of the turns that have finished
}

func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	dir := t.TempDir()
	server, err := embedded.Start(ctx, embedded.Options{Dir: dir, NoUI: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })

	r := &rig{t: t, ctx: ctx, place: place{server.Address, filepath.Join(dir, "stretto.db")}}
	r.temporal, r.store, err = r.place.open(ctx)
	require.NoError(t, err)
	t.Cleanup(func() {
		r.temporal.Close()
		_ = r.store.Close()
	})
	r.client, err = client.New(client.Options{Temporal: r.temporal, Store: r.store, TaskQueue: taskQueue})
	require.NoError(t, err)
	return r
}

func (r *rig) start(agent stretto.Agent) *rig {
	stop, err := startWorker(r.temporal, r.store, agent, r.t.Output())
	require.NoError(r.t, err)
	r.t.Cleanup(stop)
	return r
}

func (r *rig) send(m client.Message) *client.Turn {
	r.t.Helper()
	turn, err := r.client.Send(r.ctx, conversation, m)
	require.NoError(r.t, err)
	return turn
}

// finish follows a turn, and returns its last event.
func (r *rig) finish(turn *client.Turn) stretto.Event {
	r.t.Helper()
	for e, err := range turn.Events(r.ctx) {
		require.NoError(r.t, err)
		r.events = append(r.events, e)
		switch e.Type {
		case stretto.EventToolSealed:
			r.t.Logf("%s %s %s", e.Type, e.Tool, e.Arguments)
		case stretto.EventRequestAdjusted, stretto.EventStepRetrying, stretto.EventCompacted, stretto.EventTurnFinished:
			r.t.Logf("%s %s %q %s", e.Type, e.Status, e.Text, e.Error)
		}
	}
	return r.events[len(r.events)-1]
}

// complete requires a turn to end with an answer.
func (r *rig) complete(turn *client.Turn) {
	r.t.Helper()
	end := r.finish(turn)
	require.Equal(r.t, stretto.StatusCompleted, end.Status, end.Error)
	require.NotEmpty(r.t, end.Text)
}

func (r *rig) ask(text string, media ...stretto.Part) {
	r.t.Helper()
	r.complete(r.send(client.Message{Text: text, Parts: media}))
}

func (r *rig) seen(kind stretto.EventType) []stretto.Event {
	return slices.DeleteFunc(slices.Clone(r.events), func(e stretto.Event) bool { return e.Type != kind })
}

// stored returns the transcript's parts of one type.
func (r *rig) stored(kind stretto.PartType) []stretto.Part {
	r.t.Helper()
	transcript, err := r.client.Transcript(r.ctx, conversation, client.Page{})
	require.NoError(r.t, err)
	return parts(transcript.Messages, kind)
}

func parts(messages []stretto.Message, kind stretto.PartType) (found []stretto.Part) {
	for _, m := range messages {
		for _, p := range m.Parts {
			if p.Type == kind {
				found = append(found, p)
			}
		}
	}
	return found
}

// tap watches the model requests that pass through it.
type tap struct {
	mu       sync.Mutex
	accepted string // the body of the last one that the server took
	refusals int
}

func (w *tap) client() *http.Client { return &http.Client{Transport: w} }

func (w *tap) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body == nil {
		return http.DefaultTransport.RoundTrip(req)
	}
	body, err := io.ReadAll(req.Body)
	_ = req.Body.Close()
	if err != nil {
		return nil, err
	}
	req = req.Clone(req.Context())
	req.Body = io.NopCloser(bytes.NewReader(body))
	res, err := http.DefaultTransport.RoundTrip(req)
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case err != nil || req.URL.Path == "/api/generate": // which only loads Ollama's model
	case res.StatusCode == http.StatusOK:
		w.accepted = string(body)
	default:
		w.refusals++
	}
	return res, err
}

func (w *tap) read() (accepted string, refusals int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.accepted, w.refusals
}
