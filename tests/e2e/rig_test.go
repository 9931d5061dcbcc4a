// Package e2e tests Stretto's guarantees through real parts: a Temporal server,
// a store, the worker plugin, and a vendor's adapter against a scripted server.
package e2e

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/sqlite"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/audit"
	"github.com/stretto/stretto/worker"
)

// patience only turns a hang into a failure. No test asserts on speed.
const patience = 90 * time.Second

var (
	address string // of the Temporal server that the tests share
	serial  atomic.Int64

	runAhead = flag.Bool("ahead", false, "turn run_ahead on in every test that does not set it")
)

func TestMain(m *testing.M) {
	sdkworker.SetBinaryChecksum("test")
	dir, err := os.MkdirTemp("", "stretto-e2e")
	if err != nil {
		log.Fatal(err)
	}
	var stop func() error
	if address, stop, err = startServer(dir); err != nil {
		log.Fatal(err)
	}
	code := m.Run()
	_ = stop()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// rig is one test's deployment: a task queue and a store of its own, on the shared server.
type rig struct {
	*testing.T
	ctx      context.Context
	id       string // its first conversation's, and its task queue's
	path     string // of the store
	store    *store.Store
	temporal sdkclient.Client
	client   *client.Client
	logger   *slog.Logger
}

// newRig also marks the test as parallel. Set STRETTO_TEST_LOG to see the workers' logs.
func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, id: fmt.Sprintf("test-%d", serial.Add(1)), path: filepath.Join(t.TempDir(), "stretto.db"), logger: slog.New(slog.DiscardHandler)}
	if os.Getenv("STRETTO_TEST_LOG") != "" {
		r.logger = slog.Default().With("test", t.Name())
	}
	var err error
	r.store, err = sqlite.Open(ctx, r.path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, r.store.Close()) })
	r.dial(sdkclient.Options{})
	return r
}

// dial makes the rig's clients, by default for the shared server.
func (r *rig) dial(opts sdkclient.Options) {
	var err error
	opts.HostPort, opts.Logger = cmp.Or(opts.HostPort, address), sdklog.NewStructuredLogger(r.logger)
	r.temporal, err = sdkclient.Dial(opts)
	require.NoError(r, err)
	r.Cleanup(r.temporal.Close)
	r.client, err = client.New(client.Options{Temporal: r.temporal, Store: r.store, TaskQueue: r.id})
	require.NoError(r, err)
}

// script serves a scripted model to the real Anthropic adapter. The test fails
// if it is ever sent a request that the vendor would refuse.
func (r *rig) script(s st.Script) (stretto.Model, *st.Server) {
	server := st.NewServer(s)
	r.Cleanup(func() {
		server.Close()
		assert.Empty(r, server.Refused())
	})
	return anthropic.New("scripted", anthropic.Options{BaseURL: server.BaseURL(st.Anthropic), Provider: "test"}), server
}

// start runs a worker with the default limits.
func (r *rig) start(agents ...stretto.Agent) (stop func()) {
	return r.startWith(worker.Options{Agents: agents}, sdkworker.Options{}, nil)
}

// startWith runs a worker. Register, if given, adds the test's own workflows and activities.
func (r *rig) startWith(opts worker.Options, sdk sdkworker.Options, register func(sdkworker.Registry)) (stop func()) {
	r.Helper()
	if opts.Store == nil {
		opts.Store = r.store
	}
	if opts.Logger == nil {
		opts.Logger = r.logger
	}
	opts.Temporal, opts.SearchAttributes = r.temporal, true
	opts.Limits = opts.Limits.Or(stretto.Limits{DrainTimeout: 100 * time.Millisecond, RunAhead: runAhead})
	plugin, err := worker.NewPlugin(opts)
	require.NoError(r, err)
	sdk.Plugins = append(sdk.Plugins, plugin)
	w := sdkworker.New(r.temporal, r.id, sdk)
	if register != nil {
		register(w)
	}
	require.NoError(r, w.Start())
	r.Cleanup(w.Stop)
	return w.Stop
}

func (r *rig) send(text string) *client.Turn {
	r.Helper()
	turn, err := r.client.Send(r.ctx, r.id, client.Message{Text: text})
	require.NoError(r, err)
	return turn
}

// ask sends a message, waits until the conversation has settled on a completed answer, and audits it.
func (r *rig) ask(text string) string {
	r.Helper()
	return r.settle(r.send(text))
}

func (r *rig) settle(turn *client.Turn) string {
	r.Helper()
	answer, err := turn.WaitSettled(r.ctx)
	require.NoError(r, err)
	r.audit()
	return answer.Text
}

// audit checks the guarantees that hold for any settled conversation.
func (r *rig) audit() {
	r.Helper()
	require.NoError(r, audit.Tree(r.ctx, r.client, r.id))
}

func (r *rig) log() audit.Log {
	r.Helper()
	log, err := audit.Read(r.ctx, r.client, r.id, "")
	require.NoError(r, err)
	return log
}

// results are those of all the transcript's calls, in order.
func (r *rig) results() (results []stretto.Part) {
	r.Helper()
	for _, m := range r.log().Messages {
		for _, p := range m.Parts {
			if m.Role == stretto.RoleTool && p.Type == stretto.PartResult {
				results = append(results, p)
			}
		}
	}
	return results
}

func (r *rig) outcomes() (outcomes []stretto.Outcome) {
	r.Helper()
	for _, p := range r.results() {
		outcomes = append(outcomes, p.Outcome)
	}
	return outcomes
}

// await returns the first event, past or future, of that type for which every match holds.
func (r *rig) await(kind stretto.EventType, matches ...func(stretto.Event) bool) stretto.Event {
	r.Helper()
	for e, err := range r.client.Events(r.ctx, r.id, 0) {
		require.NoError(r, err, "waiting for %s", kind)
		found := e.Type == kind
		for _, match := range matches {
			found = found && match(e)
		}
		if found {
			return e
		}
	}
	panic("events end only with an error")
}

// barrier is a latch that any number may wait for.
type barrier struct {
	once sync.Once
	ch   chan struct{}
}

func newBarrier() *barrier { return &barrier{ch: make(chan struct{})} }
func (b *barrier) open()   { b.once.Do(func() { close(b.ch) }) }

func (b *barrier) wait(ctx context.Context) error {
	select {
	case <-b.ch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *barrier) isOpen() bool {
	select {
	case <-b.ch:
		return true
	default:
		return false
	}
}

// reach fails the test if the barrier never opens.
func (r *rig) reach(b *barrier) {
	r.Helper()
	require.NoError(r, b.wait(r.ctx))
}

// args is what most of the tests' tools take.
type args struct {
	Key string `json:"key,omitempty"`
}

func tool(name string, opts stretto.ToolOptions, fn func(ctx context.Context, in args) (string, error)) stretto.Tool {
	return stretto.NewTool(name, "A test's tool.", fn, opts)
}

var (
	read       = stretto.ToolOptions{Effect: stretto.Read}
	idempotent = stretto.ToolOptions{Effect: stretto.Idempotent}
	write      = stretto.ToolOptions{Effect: stretto.Write}
)

func say(text string) st.Reply { return st.Reply{st.Text(text)} }

// echo answers with the last thing that the user said.
func echo(q st.Request) st.Reply { return say("re: " + q.LastUserText()) }

// blocker is a tool that opens started, and returns when release is opened or it is cancelled.
type blocker struct {
	started, release, cancelled *barrier
	runs                        atomic.Int32
}

func newBlocker() *blocker {
	return &blocker{started: newBarrier(), release: newBarrier(), cancelled: newBarrier()}
}

func (b *blocker) tool(name string, opts stretto.ToolOptions) stretto.Tool {
	return tool(name, opts, func(ctx context.Context, in args) (string, error) {
		b.runs.Add(1)
		b.started.open()
		if err := b.release.wait(ctx); err != nil {
			b.cancelled.open()
			return "", err
		}
		return "RESULT" + in.Key, nil
	})
}

// counter is a tool that returns its argument.
func counter(name string, opts stretto.ToolOptions) (stretto.Tool, *atomic.Int32) {
	runs := new(atomic.Int32)
	return tool(name, opts, func(_ context.Context, in args) (string, error) {
		runs.Add(1)
		return in.Key, nil
	}), runs
}

// agent is one named "a", with a scripted model.
func (r *rig) agent(s st.Script, tools ...stretto.Tool) (stretto.Agent, *st.Server) {
	model, server := r.script(s)
	return stretto.Agent{Name: "a", Model: model, Tools: tools}, server
}

func (r *rig) startLimited(limits stretto.Limits, agents ...stretto.Agent) (stop func()) {
	return r.startWith(worker.Options{Agents: agents, Limits: limits}, sdkworker.Options{}, nil)
}

// firstThen gives one reply to a conversation's first request, and leaves the rest to a script.
func firstThen(first st.Reply, rest st.Script) st.Script {
	return func(q st.Request) st.Reply {
		if len(q.Messages) == 1 {
			return first
		}
		return rest(q)
	}
}

func open(b *barrier) st.Action { return st.Do(func(context.Context) { b.open() }) }

func last(server *st.Server) st.Request {
	requests := server.Requests()
	return requests[len(requests)-1]
}

func (r *rig) events(kind stretto.EventType) (events []stretto.Event) {
	r.Helper()
	for _, e := range r.log().Events {
		if e.Type == kind {
			events = append(events, e)
		}
	}
	return events
}

// ends waits for a turn that is not expected to complete.
func (r *rig) ends(turn *client.Turn, status stretto.Status) stretto.Answer {
	r.Helper()
	answer, err := turn.Wait(r.ctx)
	var ended *stretto.TurnError
	require.ErrorAs(r, err, &ended)
	require.Equal(r, status, answer.Status, answer.Error)
	return answer
}

func (r *rig) awaitSettled() {
	r.Helper()
	r.eventually("the conversation settles", func() bool {
		c, err := r.client.Conversation(r.ctx, r.id)
		return err == nil && c.State == stretto.ConversationSettled
	})
	r.audit()
}

func (r *rig) awaitTask(id string, state stretto.TaskState) {
	r.Helper()
	r.await(stretto.EventTaskUpdated, func(e stretto.Event) bool { return e.Task == id && e.State == state })
}

type (
	outcomes = []stretto.Outcome
	object   = map[string]any
)
