package gateway_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto/gateway"
)

const nodeModules = "../node/node_modules"

func missing(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("STRETTO_TEST_STRICT") == "1" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func needNode(t *testing.T, modules ...string) {
	t.Helper()
	if _, err := exec.LookPath("node"); err != nil {
		missing(t, "node is not on PATH")
	}
	for _, module := range modules {
		if _, err := os.Stat(filepath.Join(nodeModules, module)); err != nil {
			missing(t, module+" is not installed: run npm ci in tests/node")
		}
	}
}

func needBrowser(t *testing.T) string {
	t.Helper()
	needNode(t, "playwright-core")
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	missing(t, "chromium is not on PATH")
	return ""
}

func node(t *testing.T, env []string, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "node", args...)
	cmd.Env, cmd.WaitDelay = append(os.Environ(), env...), time.Second
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	t.Logf("%s", out)
}

func TestTheConsoleTypeChecks(t *testing.T) {
	needNode(t, "typescript")
	node(t, nil, nodeModules+"/typescript/bin/tsc", "-p", "../../gateway/console")
}

func TestTheConsolesModules(t *testing.T) {
	needNode(t)
	node(t, nil, "--test-reporter=spec", "browser/units.mjs")
}

func TestTheConsoleInABrowser(t *testing.T) {
	chromium := needBrowser(t)
	s := startForConsole(t)
	var (
		down, expired atomic.Bool
		console       *httptest.Server
	)
	open := s.serve(t, gateway.Options{TemporalUI: "http://localhost:8233"}, func(server *httptest.Server) {
		console = server
		next := server.Config.Handler
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if down.Load() {
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
	})
	locked := s.serve(t, gateway.Options{Token: "console-test-token"}, func(server *httptest.Server) {
		next := server.Config.Handler
		server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if expired.Load() {
				r.Header.Del("Authorization")
			}
			next.ServeHTTP(w, r)
		})
	})

	// The scripts open the model's gates, cut the network and so on through these.
	mux := http.NewServeMux()
	mux.HandleFunc("POST /open/{gate}", func(_ http.ResponseWriter, r *http.Request) { s.open(r.PathValue("gate")) })
	mux.HandleFunc("POST /network/{state}", func(_ http.ResponseWriter, r *http.Request) {
		if down.Store(r.PathValue("state") == "down"); down.Load() {
			console.CloseClientConnections()
		}
	})
	mux.HandleFunc("POST /token/{state}", func(_ http.ResponseWriter, r *http.Request) { expired.Store(r.PathValue("state") == "expired") })
	mux.HandleFunc("POST /terminate/{id}", func(_ http.ResponseWriter, r *http.Request) {
		assert.NoError(t, s.Temporal.TerminateWorkflow(r.Context(), "stretto/"+r.PathValue("id"), "", "runaway costs"))
	})
	control := httptest.NewServer(mux)
	defer control.Close()

	env := []string{"CHROMIUM=" + chromium, "CONSOLE=" + open.url + "/", "LOCKED=" + locked.url + "/", "CONTROL=" + control.URL}
	for _, script := range []string{"console", "truth", "work", "screens"} {
		t.Run(script, func(t *testing.T) { node(t, env, "--test-reporter=spec", "browser/"+script+".mjs") })
	}
}
