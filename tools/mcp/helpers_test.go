package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

const png = "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"

// TestMain lets the test binary stand in for a server on standard input and output.
func TestMain(m *testing.M) {
	switch os.Getenv("STRETTO_TEST_SERVER") {
	case "":
		os.Exit(m.Run())
	case "silent":
		time.Sleep(time.Hour)
	case "conformance":
		os.Exit(conformanceClient(os.Args[len(os.Args)-1]))
	case "raw":
		answerOnStdio()
		return
	case "broken":
		fmt.Fprintln(os.Stderr, "no licence file")
		os.Exit(1)
	}
	server := newRemote()
	add(server, "pid", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult { return says(fmt.Sprint(os.Getpid())) })
	add(server, "die", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		log, _ := os.OpenFile("calls", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		fmt.Fprint(log, "die;")
		os.Exit(1)
		return nil
	})
	add(server, "flood", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		fmt.Print(`{"result":"`)
		for block := strings.Repeat("x", 1<<16); ; {
			fmt.Print(block)
		}
	})
	_ = server.Run(context.Background(), &sdk.StdioTransport{})
}

// newRemote returns a server that pages its tools, and has a tool called echo.
func newRemote() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "test"}, &sdk.ServerOptions{PageSize: 2})
	add(server, "echo", nil, echo)
	return server
}

func echo(_ context.Context, req *sdk.CallToolRequest) *sdk.CallToolResult {
	return says(req.Params.Name + string(req.Params.Arguments))
}

func says(text string) *sdk.CallToolResult {
	return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: text}}}
}

func add(server *sdk.Server, name string, hints *sdk.ToolAnnotations, fn func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult) {
	server.AddTool(&sdk.Tool{Name: name, Annotations: hints, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return fn(ctx, req), nil
		})
}

// site is an HTTP server whose handler a test can swap.
type site struct {
	*httptest.Server
	handler atomic.Pointer[http.Handler]
}

func host(t *testing.T, remote *sdk.Server) *site {
	s := &site{}
	s.serve(streamable(remote))
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*s.handler.Load()).ServeHTTP(w, r) }))
	t.Cleanup(s.Close)
	return s
}

func (s *site) serve(h http.Handler) { s.handler.Store(&h) }

func streamable(remote *sdk.Server) http.Handler {
	return sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return remote }, nil)
}

func child(t *testing.T, mode string) Options {
	self, err := os.Executable()
	require.NoError(t, err)
	return Options{Command: []string{self}, Dir: t.TempDir(), Env: map[string]string{"STRETTO_TEST_SERVER": mode}}
}

func open(t *testing.T, opts Options) *Server {
	t.Helper()
	if opts.Name == "" {
		opts.Name = "s"
	}
	if opts.StartupWait == 0 {
		opts.StartupWait = time.Minute
	}
	opts.Logger = slog.New(slog.DiscardHandler)
	s, err := New(opts)
	require.NoError(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func toolsOf(t *testing.T, set stretto.Toolset) map[string]stretto.Tool {
	t.Helper()
	tools, err := set.Tools(t.Context())
	require.NoError(t, err)
	byName := map[string]stretto.Tool{}
	for _, tool := range tools {
		require.NoError(t, tool.Validate())
		require.NotContains(t, byName, tool.Name)
		byName[tool.Name] = tool
	}
	return byName
}

func run(t *testing.T, tool stretto.Tool, arguments string) stretto.Result {
	t.Helper()
	res, err := tool.Run(t.Context(), []byte(arguments))
	require.NoError(t, err)
	return res
}

func stateOf(t *testing.T, s *Server) state {
	p, release, err := s.peerFor(t.Context())
	require.NoError(t, err)
	defer release()
	now, _ := p.use()
	return now
}
