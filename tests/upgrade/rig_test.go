//go:build unix

// Package upgrade runs a worker of the last release, built from git, beside today's.
package upgrade

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/pgtest"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/crew"
)

// patience only turns a hang into a failure. No test asserts on speed.
const patience = 3 * time.Minute

var limits = stretto.Limits{SweepPeriod: 2 * time.Second, OffloadAfter: patience, DrainTimeout: patience}

var (
	address string // of the Temporal server that the tests share
	serial  atomic.Int64
)

func TestMain(m *testing.M) {
	if os.Getenv(crew.Variable) != "" { // this binary is also today's worker
		crew.Main(crew.Serve)
		return
	}
	dir, err := os.MkdirTemp("", "stretto-upgrade-")
	if err != nil {
		log.Fatal(err)
	}
	server, err := embedded.Start(context.Background(), embedded.Options{Dir: dir, NoUI: true})
	if err != nil {
		log.Fatal(err)
	}
	address = server.Address
	code := m.Run()
	_ = server.Close()
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// onEachStore runs a test on SQLite and on PostgreSQL.
func onEachStore(t *testing.T, test func(*rig)) {
	t.Parallel()
	for _, name := range []string{"sqlite", "postgres"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, name == "postgres"))
		})
	}
}

// rig is one test's deployment: a task queue and a store of its own.
type rig struct {
	*testing.T
	ctx      context.Context
	queue    string
	storeURL string
	ledger   crew.Ledger
	model    *st.Server
	streams  sync.Map // a *stream by marker
	temporal sdkclient.Client
	client   *client.Client // today's; nil until connect
}

// newRig does not open the store, which would migrate it.
func newRig(t *testing.T, postgres bool) *rig {
	dir := t.TempDir()
	r := &rig{T: t, queue: fmt.Sprint("q", serial.Add(1)), storeURL: filepath.Join(dir, "stretto.db"), ledger: crew.Ledger(dir)}
	var err error
	if postgres {
		r.storeURL, err = pgtest.Require(t).NewDatabase(t.Context())
		require.NoError(t, err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	r.ctx, r.model = ctx, st.NewServer(r.script)
	t.Cleanup(func() {
		r.model.Close()
		assert.Empty(t, r.model.Refused())
	})
	r.temporal, err = crew.Dial(address, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	t.Cleanup(r.temporal.Close)
	return r
}

func (r *rig) connect() {
	store, err := crew.OpenStore(r.ctx, r.storeURL)
	require.NoError(r, err)
	r.Cleanup(func() { _ = store.Close() })
	r.client, err = client.New(client.Options{Temporal: r.temporal, Store: store, TaskQueue: r.queue})
	require.NoError(r, err)
}

// worker is a process, with the HTTP API of its release.
type worker struct {
	*exec.Cmd
	url, log string
	wait     func() error
}

func (r *rig) startToday() *worker {
	self, err := os.Executable()
	require.NoError(r, err)
	return r.start(self)
}

func (r *rig) start(program string) *worker {
	role, err := json.Marshal(crew.Role{
		Dir: string(r.ledger), Temporal: address, Queue: r.queue, Store: r.storeURL, Model: r.model.URL, Limits: limits, Handoff: time.Second,
	})
	require.NoError(r, err)
	logFile, err := os.CreateTemp(string(r.ledger), "*.log")
	require.NoError(r, err)
	defer logFile.Close()
	w := &worker{Cmd: exec.CommandContext(r.ctx, program), log: logFile.Name()}
	w.Env, w.Stderr, w.wait = append(os.Environ(), crew.Variable+"="+string(role)), logFile, sync.OnceValue(w.Wait)
	_, err = w.StdinPipe()
	require.NoError(r, err)
	out, err := w.StdoutPipe()
	require.NoError(r, err)
	require.NoError(r, w.Start())
	r.Cleanup(func() {
		_ = w.wait() // the context has ended, which kills it
		if logged := r.logged(w); r.Failed() {
			r.Logf("%s logged:\n%.4000s", filepath.Base(program), logged)
		}
	})
	line, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(r, err, "the worker did not start")
	w.url = strings.TrimSpace(line)
	return w
}

func (r *rig) signal(w *worker, s syscall.Signal) { require.NoError(r, w.Process.Signal(s)) }

func (r *rig) logged(w *worker) string {
	data, err := os.ReadFile(w.log)
	require.NoError(r, err)
	return string(data)
}

// request asks a worker's HTTP API about a conversation.
func (r *rig) request(w *worker, method, path string, body []byte) (answer []byte) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.ctx, method, w.url+"/v1/conversations/"+path, bytes.NewReader(body))
	require.NoError(r, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(r, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	require.NoError(r, err)
	require.Less(r, response.StatusCode, 300, "%s", answer)
	return answer
}

func (r *rig) send(w *worker, conversation, text string) {
	r.Helper()
	r.request(w, http.MethodPost, conversation+"/messages", fmt.Appendf(nil, `{"text":%q}`, text))
}

func (r *rig) state(w *worker, conversation string) (c stretto.Conversation) {
	r.Helper()
	require.NoError(r, json.Unmarshal(r.request(w, http.MethodGet, conversation, nil), &c))
	return c
}

// runs are the starts of the executions that match.
func (r *rig) runs(match func(crew.Entry) bool) []crew.Entry {
	all, _, err := r.ledger.Read(0)
	require.NoError(r, err)
	return slices.DeleteFunc(all, func(e crew.Entry) bool { return e.Ended || !match(e) })
}

func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	for !holds() {
		require.True(r, crew.Sleep(r.ctx, 50*time.Millisecond), "still waiting until %s", what)
	}
}

func (r *rig) settled(conversation string) bool {
	c, err := r.client.Conversation(r.ctx, conversation)
	require.NoError(r, err)
	return c.State == stretto.ConversationSettled
}

func (r *rig) awaitSettled(conversations ...string) {
	r.Helper()
	for _, id := range conversations {
		r.until(id+" settles", func() bool { return r.settled(id) })
	}
}
