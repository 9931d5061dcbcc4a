package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/model/gemini"
	"github.com/stretto/stretto/model/openai"
	st "github.com/stretto/stretto/strettotest"
)

func TestEachWireFormatStartsToolsMidStreamAndTakesOverAnothersConversation(t *testing.T) {
	r := newRig(t)
	started := make(chan struct{}, 1)
	_, server := r.script(func(q st.Request) st.Reply {
		if len(q.Results()) > 0 {
			return say(q.API + " saw " + q.Results()[0].Text)
		}
		return st.Reply{st.Reasoning("hmm"), st.Call("look", args{"it"}), st.Wait(started), st.Text("more")}
	})
	look := stretto.NewTool("look", "", func(_ context.Context, in args) (stretto.Result, error) {
		started <- struct{}{}
		return stretto.Result{Text: in.Key, Media: []stretto.Part{stretto.Media("image/png", []byte("\x89PNG\r\n\x1a\n"))}}, nil
	}, read)
	var agents []stretto.Agent
	for api, model := range map[string]stretto.Model{
		st.Anthropic:       anthropic.New("m", anthropic.Options{Provider: "test", BaseURL: server.BaseURL(st.Anthropic)}),
		st.OpenAIChat:      openai.NewChat("m", openai.Options{Provider: "test", BaseURL: server.BaseURL(st.OpenAIChat)}),
		st.OpenAIResponses: openai.NewResponses("m", openai.Options{Provider: "test", BaseURL: server.BaseURL(st.OpenAIResponses)}),
		st.Gemini:          gemini.New("m", gemini.Options{Provider: "test", BaseURL: server.BaseURL(st.Gemini)}),
	} {
		agents = append(agents, stretto.Agent{Name: api, Model: model, Tools: []stretto.Tool{look}})
	}
	r.start(agents...)
	for _, agent := range append(agents, agents...) {
		assert.Equal(t, agent.Name+" saw it", r.settle(r.sendAs(client.Message{Text: "go", Agent: agent.Name})))
	}
}

func npmProgram(t *testing.T, name string) string {
	path, err := filepath.Abs(filepath.Join("..", "node", "node_modules", ".bin", name))
	require.NoError(t, err)
	if _, err := os.Stat(path); err != nil {
		require.Empty(t, os.Getenv("STRETTO_TEST_STRICT"), "%s is not installed", name)
		t.Skipf("%s is not installed; run npm ci in tests/node", name)
	}
	return path
}

func TestATurnWorksAgainstTwoThirdPartyMCPServersBesideADeadOne(t *testing.T) {
	r, dir := newRig(t), t.TempDir()
	note := filepath.Join(dir, "note.txt")
	_, server := r.script(st.Sequence(st.Reply{
		st.Call("files_write_file", object{"path": note, "content": "written"}),
		st.Call("files_read_text_file", object{"path": note}),
		st.Call("demo_echo", object{"message": "hello"}),
	}, say("done")))
	file, err := agentsfile.Parse("agents.yaml", fmt.Appendf(nil, `
providers:
  test: {api: anthropic, base_url: %q}
mcp:
  files: {command: [%q, %q], trust_hints: true}
  demo: {command: [%q]}
  dead: {command: ["false"]}
agents:
  a: {model: test/m, tools: ["files.*", demo.echo, "dead.*"]}
`, server.BaseURL(st.Anthropic), npmProgram(t, "mcp-server-filesystem"), dir, npmProgram(t, "mcp-server-everything")), agentsfile.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	r.eventually("both servers have started", func() bool {
		up := 0
		for _, set := range file.Agents[0].Toolsets {
			if tools, _ := set.Tools(r.ctx); len(tools) > 0 {
				up++
			}
		}
		return up == 2
	})
	r.start(file.Agents...)

	assert.Equal(t, "done", r.ask("go"))
	assert.Equal(t, outcomes{stretto.OutcomeOK, stretto.OutcomeOK, stretto.OutcomeOK}, r.outcomes())
	assert.Contains(t, r.results()[1].Text, "written")
	assert.Contains(t, r.results()[2].Text, "hello")
}
