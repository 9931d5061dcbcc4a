package agentsfile

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/oauthtest"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/wrapped"
)

func forTenant(t *testing.T, tenant string) context.Context {
	return stretto.WithCaller(t.Context(), stretto.Caller{Scope: stretto.Scope{"tenant": tenant, "user": "${HOME} {scope.tenant}\r\n"}})
}

func TestEachTenantHasItsOwnKeyAndCannotNameAnotherVariable(t *testing.T) {
	keys := map[string]string{"acme": "TKEY_acme", "acme-eu": "TKEY_acme_2deu", "Acme": "TKEY__41cme"}
	for _, name := range []string{"TKEY_acme", "TKEY_acme_2deu", "TKEY__41cme", "TKEY_ADMIN", "TKEY_", "OPENAI_API_KEY"} {
		t.Setenv(name, "value-of-"+name)
	}
	url, ask := recorder(t)
	f := parsed(t, fmt.Sprintf(`
providers: {openai: {base_url: "%s/v1", api_key_env: "TKEY_{scope.tenant}"}}
agents: {a: {model: openai/m}}`, url), Options{})
	require.NoError(t, f.CheckKeys("a"))
	assert.NotContains(t, strings.Join(secret.Inheritable(t.Context(), os.Environ()), "\n"), "value-of-TKEY_acme")
	m := f.Agents[0].Model
	assert.Equal(t, "openai/m", wrapped.Name(m))
	choose := m.(interface {
		Unwrap(context.Context) (stretto.Model, error)
	}).Unwrap
	for tenant, name := range keys {
		chosen, err := choose(forTenant(t, tenant))
		require.NoError(t, err)
		assert.Equal(t, "Bearer value-of-"+name, ask(chosen).Header.Get("Authorization"))
	}
	for tenant, want := range map[string]string{"globex": "set TKEY_globex", "ADMIN": "set TKEY__41_44", "acme_2deu": "set TKEY_acme_5f2deu", "": `scope has no "tenant"`} {
		_, err := choose(forTenant(t, tenant))
		var refused *stretto.ModelError
		require.ErrorAs(t, err, &refused)
		assert.False(t, refused.Retryable)
		assert.ErrorContains(t, err, want)
	}
	none := parsed(t, `{providers: {openai: {api_key_env: "NO_SUCH_{scope.tenant}"}}, agents: {a: {model: openai/m}}}`, Options{})
	assert.ErrorContains(t, none.CheckKeys("a"), "set NO_SUCH_{scope.tenant}")
}

func FuzzNoTwoValuesShareAVariable(f *testing.F) {
	f.Add("a-", "a_2d")
	f.Add("A", "a")
	f.Fuzz(func(t *testing.T, a, b string) {
		assert.Equal(t, a == b, spell(a) == spell(b))
		assert.Regexp(t, `^[a-z0-9_]*$`, spell(a))
	})
}

func TestAnMCPServersHeadersFollowTheScope(t *testing.T) {
	t.Setenv("TTOKEN_acme", "acme-{scope.user}")
	t.Setenv("TSHARED", "shared-{scope.tenant}")
	remote := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	remote.AddTool(&sdk.Tool{Name: "tell", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
		h := req.Extra.Header
		return &sdk.CallToolResult{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprint(h["Authorization"], h["X-Who"], h["X-All"])}}}, nil
	})
	site := serve(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return remote }, nil))
	f := parsed(t, fmt.Sprintf(`
mcp:
  crm:
    url: %s
    startup_wait: 1m
    headers:
      authorization: "Bearer ${TTOKEN_{scope.tenant}}"
      X-Who: "${TSHARED} $${x} {scope.tenant}/{scope.user}"
      X-All: "${TSHARED}"
    tools: {tel: {effect: read}}
agents: {a: {model: ollama/m, tools: ["crm.*"]}}`, site.URL), Options{})
	set := f.Agents[0].Toolsets[0]
	tools, err := set.Tools(forTenant(t, "acme"))
	require.NoError(t, err)
	result, err := tools[0].Run(forTenant(t, "acme"), []byte("{}"))
	require.NoError(t, err)
	assert.Equal(t, "[Bearer acme-{scope.user}] [shared-{scope.tenant} ${x} acme/$%7BHOME%7D%20%7Bscope.tenant%7D%0D%0A] [shared-{scope.tenant}]", result.Text)
	_, err = set.Tools(forTenant(t, "globex"))
	assert.ErrorContains(t, err, "set TTOKEN_globex")
	assert.NoError(t, f.Check(t.Context()), "without a scope it only has to answer")
	assert.ErrorContains(t, f.Check(forTenant(t, "acme")), `did you mean "tell"`)
}

func TestAFileSetsUpClientCredentialsAndWebSearch(t *testing.T) {
	t.Setenv("CLIENT_SECRET", oauthtest.ClientSecret)
	t.Setenv("BRAVE_API_KEY", "brave-key-value")
	engine := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"web":{"results":[{"title":"%s %s","url":"https://example.com"}]}}`, r.Header.Get("X-Subscription-Token"), r.FormValue("count"))
	}))
	f := parsed(t, fmt.Sprintf(`
tools: {web_search: {engine: brave, url: %q, max_results: 3}}
mcp: {crm: {url: %q, oauth: {grant: client_credentials, client_id: %s, client_secret_env: CLIENT_SECRET}}}
agents: {a: {model: ollama/m, tools: [web_search, crm.whoami]}}`, engine.URL, oauthtest.New(t).URL, oauthtest.ClientID), Options{})
	require.NoError(t, f.Check(t.Context()))
	result, err := f.Agents[0].Tools[0].Run(t.Context(), []byte(`{"query":"x"}`))
	require.NoError(t, err)
	assert.Contains(t, secret.NewKeeper(f.Agents, nil).For("a", nil).Scrub(result.Text), "1. [redacted] 3")
	_, err = f.Server("cmr")
	assert.ErrorContains(t, err, `did you mean "crm"`)
}

func TestBadScopeSearchAndOAuthSettingsAreNamedWithTheirLine(t *testing.T) {
	t.Setenv("TAVILY_API_KEY", "")
	const url = "mcp:\n  s:\n    url: https://example.com\n    "
	for source, want := range map[string]string{
		"providers:\n  openai:\n    api_key_env: '{scope.tenant}_KEY'":      ":3: write a variable for each scope",
		"providers:\n  openai:\n    api_key_env: 'K_{scope.a}_{scope.b}'":   ":3: write a variable for each scope",
		url + "headers: {A: '${{scope.tenant}}'}":                           ":4: write a variable for each scope",
		url + "headers: {A: '{scope.tenant'}":                               ":4: write a scope's value as",
		url + "headers: {A: '${NOT_SET_HERE} {scope.tenant}'}":              ":4: the environment variable NOT_SET_HERE",
		url + "headers: {A: '{scope.a}', a: b}":                             ":4: duplicate header",
		url + "oauth: {}\n    headers: {authorization: '{scope.a}'}":        ":4: give a server either oauth or",
		url + "oauth: {grant: client_credentials}":                          ":4: MCP server \"s\": client credentials",
		url + "oauth:\n      client_id: c\n      client_secret_env: NO_SET": ":6: the environment variable NO_SET",
		url + "oauth:\n      client_id: c\n      issuer: example.com":       ":6: issuer must be a URL",
		"mcp:\n  s:\n    command: [x]\n    oauth: {}":                       ":4: oauth is for a server with a url",
		"tools:\n  web_search: {}":                                          ":2: web_search needs an engine",
		"tools:\n  web_search:\n    engine: searxng":                        ":3: searxng needs a url",
		"tools:\n  web_search:\n    engine: tavily":                         ":3: the environment variable TAVILY_API_KEY",
		"tools:\n  web_search:\n    engine: brave\n    api_key_env: a-key":  ":4: api_key_env is the name of",
		"tools:\n  fetch_url:\n    engine: brave":                           ":3: engine does not apply",
		"": ":2: web_search needs an engine",
	} {
		_, err := Parse("agents.yaml", []byte(source+"\nagents: {a: {model: ollama/m, tools: [web_search]}}"), Options{})
		assert.ErrorContains(t, err, want, source)
	}
}
