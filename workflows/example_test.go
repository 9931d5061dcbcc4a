package workflows_test

import (
	"fmt"
	"log/slog"

	"github.com/stretchr/testify/mock"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/workflows"
)

// A workflow asks an agent for a typed answer. Here it runs in Temporal's test
// environment, with the agent mocked.
func ExampleRun() {
	type Verdict struct {
		Severity string `json:"severity" jsonschema:"low, medium or high"`
	}
	handleAlert := func(ctx workflow.Context, alert string) error {
		verdict, err := workflows.Run[Verdict](ctx, workflows.Request{Agent: "triage", Text: alert})
		if err != nil {
			return err
		}
		fmt.Println("severity:", verdict.Severity)
		return nil
	}

	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	workflows.Register(env)
	env.OnWorkflow(workflows.RunType, mock.Anything, mock.Anything).
		Return(stretto.Answer{Text: `{"severity":"high"}`}, nil)
	env.ExecuteWorkflow(handleAlert, "checkout is failing")
	// Output: severity: high
}
