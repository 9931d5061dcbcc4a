package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/testsuite"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/strettotest/local"
	"github.com/stretto/stretto/workflows"
)

// investigate plays all three agents, and tells them apart by their tools.
func investigate(r strettotest.Request) strettotest.Reply {
	for _, tool := range []string{"recent_deploys", "recent_errors"} {
		switch {
		case !slices.Contains(r.Tools, tool):
		case r.Step() == 0:
			return strettotest.Reply{strettotest.Call(tool, Service{Name: "checkout"})}
		default:
			return strettotest.Reply{strettotest.Text(r.Results()[0].Text)}
		}
	}
	switch {
	case r.Step() == 0:
		return strettotest.Reply{
			strettotest.Call("run_agent", `{"agent":"deploys","task":"What changed in checkout?"}`),
			strettotest.Call("run_agent", `{"agent":"logs","task":"How is checkout failing?"}`),
		}
	case strings.Contains(r.Text(), "pool from 50 to 5") && strings.Contains(r.Text(), "timed out"):
		return strettotest.Reply{strettotest.Text(`{"cause":"v142 shrank the pool","urgent":true}`)}
	}
	return strettotest.Reply{strettotest.Text(`{"cause":"no evidence","urgent":false}`)}
}

func handle(t *testing.T, script strettotest.Script) (verdict Verdict) {
	env := local.Start(t, local.Options{Agents: agents(strettotest.Model(script)), Register: register})
	run, err := env.Temporal.ExecuteWorkflow(t.Context(), sdkclient.StartWorkflowOptions{TaskQueue: env.TaskQueue}, HandleAlert, "checkout is failing.")
	require.NoError(t, err)
	require.NoError(t, run.Get(t.Context(), &verdict))
	return verdict
}

func TestTheVerdictRestsOnWhatTheSubagentsFound(t *testing.T) {
	assert.Equal(t, Verdict{Cause: "v142 shrank the pool", Urgent: true}, handle(t, investigate))
}

func TestAnAlertIsUrgentIfTheModelFails(t *testing.T) {
	verdict := handle(t, strettotest.Sequence(strettotest.Reply{strettotest.Fail(401, "bad key")}))
	assert.True(t, verdict.Urgent)
	assert.Contains(t, verdict.Cause, "bad key")
}

// The workflow alone needs no server: mock the agent.
func TestAnUrgentVerdictPages(t *testing.T) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	workflows.Register(env)
	env.OnWorkflow(workflows.RunType, mock.Anything, mock.Anything).
		Return(stretto.Answer{Text: `{"cause":"a full disk","urgent":true}`}, nil)
	env.OnActivity(Page, mock.Anything, "Writes fail. Cause: a full disk").Return(nil).Once()

	env.ExecuteWorkflow(HandleAlert, "Writes fail.")
	require.NoError(t, env.GetWorkflowError())
	env.AssertExpectations(t)
}
