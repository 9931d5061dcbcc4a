package stretto_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/strettotest"
)

func TestValidateNamesTheAgentAndItsFault(t *testing.T) {
	valid := stretto.Agent{
		Name: strings.Repeat("a", 64), Model: strettotest.Model(strettotest.Sequence()),
		Tools: []stretto.Tool{echo[search]("find")}, Output: stretto.SchemaFor[[]string](), Dispatch: stretto.Sequential,
	}
	require.NoError(t, valid.Validate())

	for name, c := range map[string]struct {
		change func(*stretto.Agent)
		want   string
	}{
		"long name":      {func(a *stretto.Agent) { a.Name += "a" }, "a name is 1 to 64"},
		"no model":       {func(a *stretto.Agent) { a.Model = nil }, "a model is missing"},
		"nil fallback":   {func(a *stretto.Agent) { a.Fallbacks = []stretto.Model{a.Model, nil} }, "a model is missing"},
		"dispatch":       {func(a *stretto.Agent) { a.Dispatch = "lazy" }, `dispatch "lazy"`},
		"context window": {func(a *stretto.Agent) { a.ContextWindow = -1 }, "context window is negative"},
		"output schema":  {func(a *stretto.Agent) { a.Output = []byte(`{"$ref":"#/nowhere"}`) }, "output: bad schema"},
		"faulty tool":    {func(a *stretto.Agent) { a.Tools = []stretto.Tool{{Name: "idle"}} }, `tool "idle": set exactly one`},
		"reserved tool":  {func(a *stretto.Agent) { a.Tools = []stretto.Tool{echo[search]("run_agent")} }, `"run_agent": the name is taken`},
		"repeated tool":  {func(a *stretto.Agent) { a.Tools = []stretto.Tool{a.Tools[0], a.Tools[0]} }, `"find" is listed twice`},
		"worker's limit": {func(a *stretto.Agent) { a.Limits.SweepPeriod = 1 }, "hold for the whole worker"},
		"queue's limit":  {func(a *stretto.Agent) { a.Limits.Subagents.MaxConcurrent = 9 }, "hold for the whole worker"},
		"negative limit": {func(a *stretto.Agent) { a.Limits.MaxSteps = -1 }, "is negative"},
	} {
		agent := valid
		c.change(&agent)
		err := agent.Validate()
		assert.ErrorContains(t, err, `agent "`+agent.Name+`": `, name)
		assert.ErrorContains(t, err, c.want, name)
	}
}
