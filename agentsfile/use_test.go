package agentsfile

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/strettotest"
)

func withoutKeys(t *testing.T) {
	for _, v := range vendors {
		for _, name := range slices.Concat(v.keys, v.keyless, []string{"OPENROUTER_API_KEY"}) {
			t.Setenv(name, "")
		}
	}
}

func serve(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

// recorder returns the URL of a scripted model, and a function that has a model
// ask it something and returns the request that arrived.
func recorder(t *testing.T) (string, func(stretto.Model) strettotest.Request) {
	requests := make(chan strettotest.Request, 1)
	server := serve(t, strettotest.Handler(func(r strettotest.Request) strettotest.Reply {
		requests <- r
		return strettotest.Reply{strettotest.Text("hello")}
	}))
	return server.URL, func(m stretto.Model) strettotest.Request {
		hi := stretto.Message{Role: stretto.RoleUser, Parts: []stretto.Part{{Type: stretto.PartText, Text: "hi"}}}
		for _, err := range m.Stream(t.Context(), stretto.ModelRequest{Messages: []stretto.Message{hi}}) {
			require.NoError(t, err)
		}
		return <-requests
	}
}

func TestModelSettingsReachEachAPI(t *testing.T) {
	t.Setenv("LOCAL_KEY", "local-key-value")
	t.Setenv("TEAM", "team-header-value")
	url, ask := recorder(t)
	for api, path := range map[string]string{"anthropic": "", "openai-chat": "/v1", "openai-responses": "/v1", "gemini": ""} {
		agents := parsed(t, fmt.Sprintf(`
providers:
  p: {api: %s, base_url: "%s", api_key_env: LOCAL_KEY, max_output_tokens: 4321, temperature: 0.9, headers: {x-team: "${TEAM}", x-a: under}}
agents:
  a: {model: p/m, temperature: 0.25, headers: {X-A: "$${A} ${STRETTO_UNSET:-over}"}, body: {extra: {n: 12345678901234567890}}}
`, api, url+path), Options{}).Agents
		r := ask(agents[0].Model)
		assert.Equal(t, api+" m", r.API+" "+r.Model)
		assert.Contains(t, fmt.Sprint(r.Header), "local-key-value")
		assert.Equal(t, "[redacted] ${A} over", secret.NewKeeper(agents, nil).For("a", nil).Scrub(r.Header.Get("X-Team")+" "+r.Header.Get("X-A")))
		for _, want := range []string{`:4321`, `"temperature":0.25`, `"extra":{"n":12345678901234567890}`} {
			assert.Contains(t, string(r.Body), want)
		}
	}
}

func TestAnotherProviderGetsNoneOfAVendorsCredentials(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", "vendor-key-value")
	url, ask := recorder(t)
	t.Setenv("OLLAMA_HOST", strings.TrimPrefix(url, "http://"))
	f := parsed(t, `agents: {a: {model: openai/m, temperature: 0.5, headers: {X-Key: vendor-header}, fallbacks: [openrouter/m]}, b: }`,
		Options{Model: "ollama/org/small"})
	assert.Empty(t, f.Agents[0].Fallbacks)
	assert.Equal(t, "ollama/org/small", fmt.Sprint(f.Agents[1].Model))
	r := ask(f.Agents[0].Model)
	assert.Equal(t, "org/small", r.Model)
	assert.Contains(t, string(r.Body), `"temperature":0.5`)
	assert.NotContains(t, fmt.Sprint(r.Header), "vendor-")
}

func TestCheckKeysFollowsSubagents(t *testing.T) {
	withoutKeys(t)
	const source = `
agents:
  lead: {model: ollama/m, subagents: [lead, middle, coded]}
  middle: {model: ollama/m, subagents: [last]}
  last: {model: ollama/m, fallbacks: [openrouter/m]}
  alone: {model: ollama/m}
  other: {model: anthropic/m}`
	opts := Options{Agents: []string{"coded"}}
	f := parsed(t, source, opts)
	assert.EqualError(t, f.CheckKeys(""), `agent "last" uses openrouter/m: no API key: set OPENROUTER_API_KEY`)
	assert.NoError(t, f.CheckKeys("alone"))
	assert.EqualError(t, f.CheckKeys("alon"), `unknown agent "alon"; did you mean "alone"?`)
	assert.EqualError(t, f.Check(t.Context()), "openrouter/m: no API key: set OPENROUTER_API_KEY\nanthropic/m: no API key: set ANTHROPIC_API_KEY")
	t.Setenv("OPENROUTER_API_KEY", "router-key-value")
	assert.NoError(t, parsed(t, source, opts).CheckKeys("lead"))
}

func TestDefaultUsesTheFirstKeyThatIsSet(t *testing.T) {
	withoutKeys(t)
	_, err := Default(Options{})
	assert.ErrorContains(t, err, "set ANTHROPIC_API_KEY")
	_, err = Default(Options{Model: "olama/m"})
	assert.EqualError(t, err, `model "olama/m": unknown provider "olama"; did you mean "ollama"?`)
	for _, v := range slices.Backward(vendors) {
		t.Setenv(v.keys[0], "some-key-value")
		f, err := Default(Options{})
		require.NoError(t, err)
		assert.Equal(t, v.name+"/"+v.model, fmt.Sprint(f.Agents[0].Model))
		require.Len(t, f.Agents[0].Tools, 3)
		for _, tool := range f.Agents[0].Tools {
			assert.Equal(t, stretto.Read, tool.Effect)
		}
	}
}

func TestGoToolsKeepThePolicyThatTheFileDoesNotChange(t *testing.T) {
	opts := Options{Tools: []stretto.Tool{stretto.ExternalTool[struct{}]("refund", "Refunds.", stretto.ToolOptions{Approval: stretto.Always})}}
	const agents = "\nagents: {a: {model: ollama/m, tools: [refund, run_shell]}}"
	tools := parsed(t, "tools: {refund: {timeout: 1m}, run_shell: {timeout: 1m}}"+agents, opts).Agents[0].Tools
	for _, tool := range tools {
		assert.Equal(t, time.Minute, tool.Timeout)
		assert.NotNil(t, tool.Approval)
	}
	assert.Equal(t, "Refunds.", tools[0].Description)
	_, err := Parse("agents.yaml", []byte("tools: {refund: {command: [x]}}"+agents), opts)
	assert.ErrorContains(t, err, "also defined in Go")
}

func TestPathsStartAtTheFileAndLimitsFollowTheAgent(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the tool is a shell script")
	}
	dir, root := t.TempDir(), t.TempDir()
	t.Setenv("GRANTED", "granted-value")
	t.Setenv("FOLDER", root)
	for path, content := range map[string]string{
		filepath.Join(root, "note"): "in the root",
		filepath.Join(dir, "note"):  "beside the file ",
		filepath.Join(dir, "tool"):  "#!/bin/sh\ncat note; echo $A $B",
		filepath.Join(dir, "agents.yaml"): `
tools:
  t: {command: [./tool], env: {A: "${GRANTED}", B: "${FOLDER}"}}
agents:
  roomy: {model: ollama/m, tools: [t, read_file], limits: {max_result_bytes: 1KiB}}
  tight: {model: ollama/m, tools: [t]}
limits: {max_result_bytes: 5}`,
	} {
		require.NoError(t, os.WriteFile(path, []byte(content), 0o777))
	}
	f, err := Load(filepath.Join(dir, "agents.yaml"), Options{Root: root})
	require.NoError(t, err)
	require.NoError(t, f.Check(t.Context()))
	res, err := f.Agents[0].Tools[0].Run(t.Context(), []byte("{}"))
	require.NoError(t, err)
	assert.Equal(t, "beside the file [redacted] "+root+"\n", secret.NewKeeper(f.Agents, nil).For("roomy", nil).Scrub(res.Text))
	res, err = f.Agents[0].Tools[1].Run(t.Context(), []byte(`{"path":"note"}`))
	require.NoError(t, err)
	assert.Equal(t, "in the root", res.Text)
	_, err = f.Agents[1].Tools[0].Run(t.Context(), []byte("{}"))
	assert.ErrorIs(t, err, stretto.ErrTooLarge)
}

func mcpServer(t *testing.T, tools ...string) string {
	remote := sdk.NewServer(&sdk.Implementation{Name: "test"}, nil)
	for _, name := range tools {
		remote.AddTool(&sdk.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(context.Context, *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
				return &sdk.CallToolResult{}, nil
			})
	}
	return serve(t, sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return remote }, nil)).URL
}

func TestMCPToolsAreSelectedAndGivenTheirPolicy(t *testing.T) {
	f := parsed(t, fmt.Sprintf(`
mcp:
  read:
    url: %s
    approval: true
    tools:
      get_secret: {approval: true}
      get_*: {effect: read, approval: false}
agents:
  a: {model: ollama/m, tools: [read.get_*, read.file, read.get_row, read_file]}`, mcpServer(t, "get_row", "get_secret", "file", "drop")), Options{})
	require.NoError(t, f.Check(t.Context()))
	require.Len(t, f.Agents[0].Toolsets, 1)
	tools, err := f.Agents[0].Toolsets[0].Tools(t.Context())
	require.NoError(t, err)
	var got string
	for _, tool := range tools {
		got += fmt.Sprintln(tool.Name, tool.Effect, tool.Approval != nil)
	}
	assert.Regexp(t, `^read_file_\w{8} write true\nread_get_row read false\nread_get_secret read true\n$`, got)
}

func TestCheckReportsEachThingThatIsMissing(t *testing.T) {
	up, down := serve(t, http.NotFoundHandler()), serve(t, nil)
	live := mcpServer(t, "drop_table")
	down.Close()
	err := parsed(t, fmt.Sprintf(`providers:
  up: {api: gemini, base_url: "%s"}
  down: {api: gemini, base_url: "%s"}
tools:
  t: {command: [stretto-no-such-program]}
  use_skill: {dir: nowhere}
mcp:
  dead: {url: "%[2]s"}
  live: {url: "%[3]s", tools: {drop_tabel: {approval: true}}}
agents:
  a: {model: up/m}`, up.URL, down.URL, live), Options{}).Check(t.Context())
	require.Error(t, err)
	lines := strings.Split(err.Error(), "\n")
	require.Len(t, lines, 5, err.Error())
	for i, want := range []string{
		`3: provider "down" does not answer`, `5: cannot run "stretto-no-such-program"`, `6: .*nowhere is not a folder`,
		`8: MCP server "dead": .*refused`, `9: MCP server "live": unknown tool "drop_tabel"; did you mean "drop_table"`,
	} {
		assert.Regexp(t, "^agents.yaml:"+want, lines[i])
	}
}
