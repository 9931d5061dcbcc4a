package toolrun

import (
	"context"
	"encoding/json"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/host/hosttest"
	"github.com/stretto/stretto/internal/modelstep"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	models "github.com/stretto/stretto/model"
	"github.com/stretto/stretto/model/openai"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/tools"
)

// resultOf has one worker take an agent's first step, and another, or the same, run its call.
func resultOf(t *testing.T, stepper, runner *host.Host, agent, tenant string) string {
	r, err := sqlstore.Apply(t.Context(), stepper.Store, engine.Accept{
		Ref: stepper.Store.Ref(agent + tenant), Queue: hosttest.Queue, Agent: agent, Scope: stretto.Scope{"tenant": tenant},
		Parts: []stretto.Part{{Type: stretto.PartText, Text: tenant}},
	})
	require.NoError(t, err)
	step, err := (&modelstep.Stepper{Host: stepper}).Attempt(t.Context(), protocol.Attempt{TurnRef: r.TurnRef, Step: 1, Attempt: 1},
		modelstep.Turn{Seal: func(context.Context, protocol.Seal) error { return nil }})
	require.NoError(t, err)
	require.Nil(t, step.Failure)
	_, err = New(runner).Await(t.Context(), protocol.ToolInput{CallRef: protocol.CallRef{Ref: r.Ref, Call: 1}}, time.Now().Add(time.Hour))
	require.NoError(t, err)
	result, err := sqlstore.Read(t.Context(), stepper.Store, engine.GetWholeResult{Ref: r.Ref, Path: "c1"})
	require.NoError(t, err)
	return strings.ReplaceAll(result, secret.Mark, "*")
}

type router func(stretto.ModelRequest) stretto.Model

func (r router) Stream(ctx context.Context, req stretto.ModelRequest) iter.Seq2[stretto.Chunk, error] {
	return r(req).Stream(ctx, req)
}

func TestACredentialIsBlankedOnlyForThoseWhomItConcerns(t *testing.T) {
	const said = "password fallback-key tools-token acme-key-1 globex-key-2 variable-key vendors-key"
	t.Setenv("LOCAL_KEY", "variable-key")
	t.Setenv("GEMINI_API_KEY", "vendors-key")
	server := st.NewServer(st.Sequence(st.Reply{st.Call("read_file", map[string]string{"path": "f"})}))
	t.Cleanup(server.Close)
	model := func(key string) stretto.Model {
		return openai.NewChat("m", openai.Options{BaseURL: server.BaseURL(st.OpenAIChat), APIKey: key})
	}
	say := []stretto.Tool{{Name: "read_file", Run: func(context.Context, json.RawMessage) (stretto.Result, error) { return stretto.Result{Text: said}, nil }}}
	root := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(root, "f"), []byte(said), 0o600))
	byTenant := map[string]stretto.Model{"acme": model("acme-key-1"), "globex": model("globex-key-2")}
	type wrapper struct{ stretto.Model }
	agents := []stretto.Agent{
		{
			Name: "owner", Model: &wrapper{wrapper{model("password")}}, Fallbacks: []stretto.Model{model("fallback-key")}, Subagents: []string{"helper"},
			Tools: append(say, stretto.Tool{Name: "other", External: true, Secrets: []string{"tools-token"}}),
		},
		{Name: "helper", Model: model("variable-key"), Tools: say},
		{Name: "stranger", Model: model("none"), Tools: say},
		{Name: "reader", Model: model("none"), Tools: []stretto.Tool{tools.ReadFile(root)}},
		{Name: "routed", Model: router(func(req stretto.ModelRequest) stretto.Model { return byTenant[req.Messages[0].Text()] }), Tools: say},
		{Name: "scoped", Tools: say, Model: models.ByScope(func(_ context.Context, scope stretto.Scope) (stretto.Model, error) {
			return byTenant[scope["tenant"]], nil
		})},
	}
	store := hosttest.Store(t)
	first, second := hosttest.Host(t, store, "first", agents...), hosttest.Host(t, store, "second", agents...)

	assert.Equal(t, "* * * acme-key-1 globex-key-2 * *", resultOf(t, first, second, "owner", "acme"))
	assert.Equal(t, "* * * acme-key-1 globex-key-2 * *", resultOf(t, first, second, "helper", "acme"))
	assert.Equal(t, "password fallback-key tools-token * globex-key-2 variable-key *", resultOf(t, first, first, "routed", "acme"))
	assert.Equal(t, "password fallback-key tools-token acme-key-1 * variable-key *", resultOf(t, first, first, "routed", "globex"))
	assert.Equal(t, "password fallback-key tools-token acme-key-1 globex-key-2 variable-key *", resultOf(t, first, first, "stranger", "acme"))
	assert.Contains(t, resultOf(t, first, second, "scoped", "acme"), "tools-token * globex-key-2")
	assert.Contains(t, resultOf(t, first, second, "scoped", "globex"), "tools-token acme-key-1 *")
	assert.Contains(t, resultOf(t, first, first, "reader", "acme"), "password fallback-key tools-token acme-key-1 globex-key-2 * *")
}
