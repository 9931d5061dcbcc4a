package mcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
)

// as returns the context of some work for a scope, which is given in pairs.
func as(t *testing.T, pairs ...string) context.Context {
	scope := stretto.Scope{}
	for i := 0; i < len(pairs); i += 2 {
		scope[pairs[i]] = pairs[i+1]
	}
	return secret.With(stretto.WithCaller(t.Context(), stretto.Caller{Scope: scope}), secret.New())
}

// ask lists the tools and calls one, as a worker does, and blanks its result.
func ask(ctx context.Context, s *Server, name string) (string, error) {
	tools, err := s.Select(name).Tools(ctx)
	if err != nil || len(tools) == 0 {
		return "", errors.Join(err, errors.New("no such tool"))
	}
	result, err := tools[0].Run(ctx, noArguments)
	return strings.ReplaceAll(secret.From(ctx).Values().Blank(result.Text), secret.Mark, "*"), err
}

func mustAsk(ctx context.Context, t *testing.T, s *Server, name string) string {
	t.Helper()
	text, err := ask(ctx, s, name)
	require.NoError(t, err)
	return text
}

func TestNothingOfOneScopeReachesAnother(t *testing.T) {
	site := host(t, nil)
	site.serve(sdk.NewStreamableHTTPHandler(func(r *http.Request) *sdk.Server {
		remote := newRemote()
		add(remote, "only_"+r.Header.Get("X-Tenant"), nil, echo)
		add(remote, "session", nil, func(_ context.Context, req *sdk.CallToolRequest) *sdk.CallToolResult { return says(req.Session.ID()) })
		add(remote, "tell", nil, func(_ context.Context, req *sdk.CallToolRequest) *sdk.CallToolResult {
			h := req.Extra.Header
			return says(fmt.Sprint(h.Get("X-Tenant"), " ", h.Get("X-Shared"), " ", len(h.Get("Authorization")), " key-of-acme key-of-globex rotated-key"))
		})
		return remote
	}, nil))
	var rotated atomic.Bool
	s := open(t, Options{
		URL: site.URL, Headers: map[string]string{"X-Shared": "all", "X-Tenant": "none"}, Per: []string{"tenant"},
		HeadersFor: func(_ context.Context, scope stretto.Scope) (map[string]string, error) {
			assert.Len(t, scope, 1)
			key := "key-of-" + scope["tenant"]
			if scope["tenant"] == "gone" {
				return nil, errors.New("no such tenant")
			} else if rotated.Load() {
				key = "rotated-key"
			}
			return map[string]string{"x-tenant": scope["tenant"], "Authorization": key}, nil
		},
	})
	acme, globex := as(t, "tenant", "acme", "user", "1"), as(t, "tenant", "globex", "user", "1")
	assert.Equal(t, "acme all 11 * key-of-globex rotated-key", mustAsk(acme, t, s, "tell"))
	assert.Equal(t, "globex all 13 key-of-acme * rotated-key", mustAsk(globex, t, s, "tell"))
	names, err := s.Check(globex)
	require.NoError(t, err)
	assert.Equal(t, []string{"echo", "only_globex", "session", "tell"}, names)

	session := mustAsk(acme, t, s, "session")
	assert.NotEqual(t, session, mustAsk(globex, t, s, "session"))
	assert.Equal(t, session, mustAsk(as(t, "tenant", "acme", "user", "2"), t, s, "session"))
	tools, err := s.Select("tell").Tools(acme)
	require.NoError(t, err)
	result, err := tools[0].Run(globex, noArguments)
	require.NoError(t, err)
	assert.Regexp(t, "^globex", result.Text, "a call goes by its own scope")

	rotated.Store(true)
	assert.Equal(t, "acme all 11 * key-of-globex *", mustAsk(acme, t, s, "tell"))
	assert.Equal(t, session, mustAsk(acme, t, s, "session"))

	_, err = s.Tools(as(t, "user", "1"))
	assert.ErrorContains(t, err, `the scope has no "tenant"`)
	_, err = tools[0].Run(as(t, "tenant", "gone"), noArguments)
	assert.ErrorContains(t, err, "the call was not sent: no such tenant")
}

func TestConnectionsAreBoundedButNoneIsClosedUnderACall(t *testing.T) {
	remote, started, release := newRemote(), make(chan struct{}), make(chan struct{})
	add(remote, "hold", nil, func(context.Context, *sdk.CallToolRequest) *sdk.CallToolResult {
		close(started)
		<-release
		return says("held")
	})
	site, sessions, ended := host(t, nil), streamable(remote), make(chan string, 100)
	site.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sessions.ServeHTTP(w, r); r.Method == http.MethodDelete {
			ended <- r.Header.Get("X-User")
		}
	}))
	s := open(t, Options{URL: site.URL, MaxConnections: 2, HeadersFor: func(_ context.Context, scope stretto.Scope) (map[string]string, error) {
		return map[string]string{"X-User": scope["user"]}, nil
	}})
	held := make(chan string)
	go func() { text, err := ask(as(t, "user", "busy"), s, "hold"); held <- fmt.Sprint(text, err) }()
	<-started
	for i := range 5 {
		if mustAsk(as(t, "user", fmt.Sprint(i)), t, s, "echo"); i > 0 {
			assert.Equal(t, fmt.Sprint(i-1), <-ended)
		}
	}
	close(release)
	assert.Equal(t, "held<nil>", <-held)
	mustAsk(as(t, "user", "0"), t, s, "echo")
}

func TestEachScopeCanHaveAProcessOfItsOwn(t *testing.T) {
	opts := child(t, "sdk")
	opts.Per = []string{"tenant"}
	s := open(t, opts)
	first := mustAsk(as(t, "tenant", "a"), t, s, "pid")
	assert.NotEqual(t, first, mustAsk(as(t, "tenant", "b"), t, s, "pid"))
	assert.Equal(t, first, mustAsk(as(t, "tenant", "a"), t, s, "pid"))
}
