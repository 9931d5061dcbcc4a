package gateway_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tests/internal/crew"
)

func TestMain(m *testing.M) {
	if os.Getenv(crew.Variable) == "" {
		os.Exit(m.Run())
	}
	crew.Main(crew.Serve)
}

// startWorker runs this binary as a worker, and returns what kills it.
func startWorker(t *testing.T, role crew.Role) (kill func()) {
	encoded, err := json.Marshal(role)
	require.NoError(t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), crew.Variable+"="+string(encoded))
	_, err = cmd.StdinPipe() // it exits when this closes
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	_, err = bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	return kill
}

func TestTheConsoleShowsWhatAKilledWorkerLeft(t *testing.T) {
	chromium := needBrowser(t)
	held := func(tool, marker string) st.Action { return st.Call(tool, crew.Work{Marker: marker, Held: true}) }
	model := st.NewServer(func(r st.Request) st.Reply {
		switch {
		case r.LastUserText() == "build" && r.Step() == 0:
			return st.Reply{held("write", "nested")}
		case r.LastUserText() == "go" && r.Step() == 0:
			return st.Reply{st.Call("run_agent", map[string]any{"agent": crew.Builder, "task": "build", "background": true}), held("slow_write", "offloaded")}
		case r.LastUserText() == "go" && r.Step() == 1:
			return st.Reply{held("read", "twice")}
		}
		return st.Reply{st.Text("Done.")}
	})
	t.Cleanup(model.Close)
	s, dir := start(t, stretto.Limits{}), t.TempDir()
	role := crew.Role{
		Dir: dir, Temporal: s.Address, Queue: "killed", Store: filepath.Join(dir, "stretto.db"), Model: strings.TrimSuffix(model.BaseURL(st.Anthropic), "/"),
		Limits: stretto.Limits{DeadWorkerTimeout: 2 * time.Second, OffloadAfter: time.Hour}, Handoff: time.Second,
	}
	db, err := crew.OpenStore(t.Context(), role.Store)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	s.Client, err = client.New(client.Options{Temporal: s.Temporal, Store: db, TaskQueue: role.Queue})
	require.NoError(t, err)

	kill := startWorker(t, role)
	control := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		kill()
		assert.NoError(t, crew.Ledger(dir).Release("twice"))
		startWorker(t, role)
	}))
	defer control.Close()
	node(t, []string{"CHROMIUM=" + chromium, "CONSOLE=" + s.serve(t, gateway.Options{}).url + "/", "CONTROL=" + control.URL}, "--test-reporter=spec", "browser/killed.mjs")
}
