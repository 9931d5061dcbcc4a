package mcp

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
)

var noArguments = []byte("{}")

func TestConnectsOnFirstUseAndThenCaches(t *testing.T) {
	var posts atomic.Int32
	site, handler := host(t, nil), streamable(newRemote())
	site.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/mcp?team=a Bearer", r.RequestURI+" "+strings.Fields(r.Header.Get("Authorization"))[0])
		if r.Method == http.MethodPost {
			posts.Add(1)
		}
		handler.ServeHTTP(w, r)
	}))
	s := open(t, Options{URL: site.URL + "/mcp?team=a", Headers: map[string]string{"Authorization": "Bearer server-token"}})
	assert.Zero(t, posts.Load())
	toolsOf(t, s)
	before := posts.Load()
	toolsOf(t, s)
	assert.Equal(t, before, posts.Load())
}

func TestEveryToolGetsItsOwnLegalAndStableName(t *testing.T) {
	remotes := []string{"a_b", "a.b", "a/b", "größe", "tasks", "directory", strings.Repeat("x", 90) + "1", strings.Repeat("x", 90) + "2"}
	remote := newRemote()
	for _, name := range remotes {
		add(remote, name, nil, echo)
	}
	s := open(t, Options{Name: "list", URL: host(t, remote).URL, Taken: []string{"list_directory"}})
	all := toolsOf(t, s)
	assert.Len(t, all, len(remotes)+1)
	assert.Contains(t, all, "list_a_b")
	assert.NotContains(t, all, "list_tasks")
	assert.NotContains(t, all, "list_directory")
	for _, name := range remotes {
		assert.Equal(t, name+`{"n":1}`, run(t, all[s.modelName(name)], `{"n":1}`).Text)
	}
	// Recorded calls hold these names, so they cannot change between releases.
	assert.Equal(t, []string{"list_a_b", "list_a_b_22df740d", "list_a_b_4b7e05ee"}, slices.Sorted(maps.Keys(toolsOf(t, s.Select("a*", "a.b")))))
}

func TestToolsAreWritesUnlessTrustedOrOverridden(t *testing.T) {
	remote := newRemote()
	add(remote, "get", &sdk.ToolAnnotations{ReadOnlyHint: true}, echo)
	add(remote, "put", &sdk.ToolAnnotations{IdempotentHint: true}, echo)
	url := host(t, remote).URL
	effects := func(opts Options) []stretto.Effect {
		opts.URL = url
		tools := toolsOf(t, open(t, opts))
		return []stretto.Effect{tools["s_echo"].Effect, tools["s_get"].Effect, tools["s_put"].Effect}
	}
	assert.Equal(t, []stretto.Effect{"write", "write", "write"}, effects(Options{}))
	assert.Equal(t, []stretto.Effect{"write", "read", "idempotent"}, effects(Options{TrustHints: true}))
	assert.Equal(t, []stretto.Effect{"read", "write", "write"}, effects(Options{Policy: func(tool string, opts *stretto.ToolOptions) {
		if tool == "echo" {
			opts.Effect = stretto.Read
		}
	}}))
}

func TestAChangedListIsFetched(t *testing.T) {
	remote := newRemote()
	s := open(t, Options{URL: host(t, remote).URL})
	require.Len(t, toolsOf(t, s), 1)
	before := stateOf(t, s)
	add(remote, "new", nil, echo)
	<-before.next
	assert.Contains(t, toolsOf(t, s), "s_new")
}

func TestResultsOfEachKind(t *testing.T) {
	remote := newRemote()
	for name, res := range map[string]*sdk.CallToolResult{
		"mixed": {Content: []sdk.Content{
			&sdk.TextContent{Text: "look"}, &sdk.ImageContent{MIMEType: "image/jpeg", Data: []byte(png)},
			&sdk.AudioContent{MIMEType: "audio/wav", Data: []byte("RIFF")},
			&sdk.EmbeddedResource{Resource: &sdk.ResourceContents{URI: "a:b", Text: "inside"}},
		}},
		"structured": {StructuredContent: map[string]any{"a": "<b>"}},
		"failed":     {IsError: true, Content: says("no such row").Content},
		"large":      says(strings.Repeat("x", 1001)),
	} {
		add(remote, name, nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult { return res })
	}
	remote.AddTool(&sdk.Tool{Name: "refused", InputSchema: map[string]any{"type": "object"}},
		func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			return nil, errors.New("not today")
		})
	tools := toolsOf(t, open(t, Options{URL: host(t, remote).URL, MaxResultBytes: 1000}))
	assert.Equal(t, stretto.Result{
		Text:  "look\n[image/png, 16 bytes]\n[audio/wav, which cannot be shown, 4 bytes]\ninside",
		Media: []stretto.Part{stretto.Media("image/png", []byte(png))},
	}, run(t, tools["s_mixed"], "{}"))
	assert.Equal(t, `{"a":"<b>"}`, run(t, tools["s_structured"], "{}").Text)
	for name, want := range map[string]string{"s_failed": "no such row", "s_large": "over the limit of 1000 bytes", "s_refused": "not today"} {
		_, err := tools[name].Run(t.Context(), noArguments)
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, stretto.ErrOutcomeUnknown)
	}
}

func TestProgressComesInAndCancellationGoesOut(t *testing.T) {
	remote, cancelled := newRemote(), make(chan any)
	add(remote, "slow", nil, func(ctx context.Context, req *sdk.CallToolRequest) *sdk.CallToolResult {
		assert.NoError(t, req.Session.NotifyProgress(ctx,
			&sdk.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Message: "linking", Progress: 1, Total: 2}))
		<-ctx.Done()
		cancelled <- req.Params.Meta["stretto/idempotency-key"]
		return says("late")
	})
	tools := toolsOf(t, open(t, Options{URL: host(t, remote).URL}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var progress string
	ctx = stretto.WithCall(ctx, stretto.Call{IdempotencyKey: "key", OnProgress: func(text string) { progress = text; cancel() }})
	_, err := tools["s_slow"].Run(ctx, noArguments)
	assert.ErrorIs(t, err, context.Canceled)
	assert.ErrorIs(t, err, stretto.ErrOutcomeUnknown)
	assert.Equal(t, "linking (1/2)", progress)
	assert.Equal(t, "key", <-cancelled)
	assert.Equal(t, "echo{}", run(t, tools["s_echo"], "{}").Text)
}

func TestAWriteInFlightWhenTheProcessDiesIsUnknownAndNotResent(t *testing.T) {
	opts := child(t, "normal")
	s := open(t, opts)
	tools := toolsOf(t, s)
	first := run(t, tools["s_pid"], "{}").Text
	_, err := tools["s_die"].Run(t.Context(), noArguments)
	assert.ErrorIs(t, err, stretto.ErrOutcomeUnknown)
	assert.Len(t, toolsOf(t, s), len(tools))
	assert.NotEqual(t, first, run(t, tools["s_pid"], "{}").Text)
	calls, err := os.ReadFile(filepath.Join(opts.Dir, "calls"))
	require.NoError(t, err)
	assert.Equal(t, "die;", string(calls))
}

func TestAWriteWhoseHTTPAnswerIsLostIsUnknownAndNotResent(t *testing.T) {
	site := host(t, newRemote())
	tools := toolsOf(t, open(t, Options{URL: site.URL}))
	var calls atomic.Int32
	site.serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "tools/call") {
			calls.Add(1)
		}
		panic(http.ErrAbortHandler)
	}))
	_, err := tools["s_echo"].Run(t.Context(), noArguments)
	assert.ErrorIs(t, err, stretto.ErrOutcomeUnknown)
	assert.EqualValues(t, 1, calls.Load())
}

func TestAForgottenSessionIsReplacedWithoutFailingTheCall(t *testing.T) {
	site := host(t, newRemote())
	tools := toolsOf(t, open(t, Options{URL: site.URL}))
	restarted := newRemote()
	var calls atomic.Int32
	add(restarted, "echo", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult { calls.Add(1); return says("new") })
	site.serve(streamable(restarted))
	assert.Equal(t, "new", run(t, tools["s_echo"], "{}").Text)
	assert.EqualValues(t, 1, calls.Load())
}

func TestADeadServerKeepsItsToolsAndFailsOnlyItsCalls(t *testing.T) {
	site := host(t, newRemote())
	s := open(t, Options{URL: site.URL})
	toolsOf(t, s)
	site.Listener.Close()
	site.CloseClientConnections()
	for range 3 {
		_, err := toolsOf(t, s)["s_echo"].Run(t.Context(), noArguments)
		assert.ErrorContains(t, err, "refused")
		assert.NotErrorIs(t, err, stretto.ErrOutcomeUnknown)
	}
}

func TestAServerThatNeverAnswersDoesNotHoldUpAStep(t *testing.T) {
	site := host(t, nil)
	site.serve(http.HandlerFunc(hang))
	for _, opts := range []Options{child(t, "silent"), {URL: site.URL}} {
		opts.StartupWait, opts.ConnectTimeout = 20*time.Millisecond, time.Hour
		s := open(t, opts)
		_, err := s.Tools(t.Context())
		assert.EqualError(t, err, `MCP server "s": it has not answered yet`)
		require.NoError(t, s.Close())
		_, err = s.Tools(t.Context())
		assert.ErrorIs(t, err, errClosed)
	}
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func TestAHungSessionIsReplaced(t *testing.T) {
	site, handler := host(t, nil), streamable(newRemote())
	site.serve(handler)
	s := open(t, Options{URL: site.URL, ConnectTimeout: time.Second})
	toolsOf(t, s)
	hung := stateOf(t, s)
	ctx, cancel := context.WithCancel(t.Context())
	site.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Session-Id") != hung.conn.session.ID() {
			handler.ServeHTTP(w, r)
			return
		}
		cancel()
		hang(w, r)
	}))
	_, err := toolsOf(t, s)["s_echo"].Run(ctx, noArguments)
	require.ErrorIs(t, err, context.Canceled)
	<-hung.next
	assert.Equal(t, "echo{}", run(t, toolsOf(t, s)["s_echo"], "{}").Text)
}

func TestAnEndlessMessageEndsOnlyItsConnection(t *testing.T) {
	opts := child(t, "normal")
	opts.MaxResultBytes = 1000
	tools := toolsOf(t, open(t, opts))
	_, err := tools["s_flood"].Run(t.Context(), noArguments)
	require.Error(t, err)
	assert.Equal(t, "echo{}", run(t, tools["s_echo"], "{}").Text)
}

func TestAFailureToConnectSaysWhy(t *testing.T) {
	moved, locked := host(t, nil), host(t, nil)
	moved.serve(http.RedirectHandler("/new", http.StatusTemporaryRedirect))
	locked.serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	for want, opts := range map[string]Options{
		"no licence file":   child(t, "broken"),
		"not found":         {Command: []string{"stretto-no-such-program"}},
		"redirects to /new": {URL: moved.URL + "/private"},
		"Unauthorized":      {URL: locked.URL},
	} {
		_, err := open(t, opts).Check(t.Context())
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "private")
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for want, opts := range map[string]Options{
		"a name is":        {Name: "a.b", Command: []string{"x"}},
		"command or a URL": {Name: "a"},
		"must start with":  {Name: "a", URL: "localhost"},
	} {
		_, err := New(opts)
		assert.ErrorContains(t, err, want)
	}
}
