package workflows_test

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	sdklog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/workflows"
)

type severity struct {
	Level string `json:"level"`
}

type mockAgent = func(workflow.Context, workflows.Request) (stretto.Answer, error)

// runCaller runs caller as a workflow, with agent behind each Run.
func runCaller(t *testing.T, agent mockAgent, caller func(workflow.Context)) {
	t.Helper()
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(sdklog.NewStructuredLogger(slog.New(slog.DiscardHandler)))
	env := suite.NewTestWorkflowEnvironment()
	workflows.Register(env)
	env.OnWorkflow(workflows.RunType, mock.Anything, mock.Anything).Return(agent)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		caller(ctx)
		return nil
	})
	require.NoError(t, env.GetWorkflowError())
}

// runOnce returns what the agent was sent, and what Run made of its answer or failure.
func runOnce[T any](t *testing.T, req workflows.Request, text string, failure error) (sent workflows.Request, out T, err error) {
	t.Helper()
	runCaller(t, func(_ workflow.Context, req workflows.Request) (stretto.Answer, error) {
		sent = req
		return stretto.Answer{Status: stretto.StatusCompleted, Text: text}, failure
	}, func(ctx workflow.Context) { out, err = workflows.Run[T](ctx, req) })
	return sent, out, err
}

func TestRunAsksForTheTypesSchemaAndParsesTheAnswer(t *testing.T) {
	req := workflows.Request{Agent: "triage", Text: "disk full", Scope: stretto.Scope{"tenant": "acme"}, Conversation: "alert-1", ID: "m1"}
	sent, out, err := runOnce[severity](t, req, `{"level":"high"}`, nil)
	require.NoError(t, err)
	assert.Equal(t, severity{Level: "high"}, out)
	req.Output = stretto.SchemaFor[severity]()
	assert.Equal(t, req, sent)
}

func TestRunOfStringAsksForNoSchemaAndReturnsTheText(t *testing.T) {
	sent, out, err := runOnce[string](t, workflows.Request{Text: "hi"}, `"quoted", and not JSON`, nil)
	require.NoError(t, err)
	assert.Equal(t, `"quoted", and not JSON`, out)
	assert.Empty(t, sent.Output)
}

func TestRunKeepsTheCallersOwnSchema(t *testing.T) {
	sent, out, err := runOnce[int](t, workflows.Request{Text: "hi", Output: []byte(`{"enum":[1,2]}`)}, "2", nil)
	require.NoError(t, err)
	assert.Equal(t, 2, out)
	assert.JSONEq(t, `{"enum":[1,2]}`, string(sent.Output))
}

func TestRunOfATypeThatCannotBeJSONStartsNothing(t *testing.T) {
	sent, _, err := runOnce[chan int](t, workflows.Request{Text: "hi"}, "", nil)
	require.ErrorIs(t, err, stretto.ErrInvalid)
	assert.Zero(t, sent)
}

func TestAnAnswerThatDoesNotFitIsAnErrorThatHoldsIt(t *testing.T) {
	_, _, err := runOnce[severity](t, workflows.Request{Text: "hi"}, "It is bad.", nil)
	var failure *stretto.TurnError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, stretto.StatusFailed, failure.Answer.Status)
	assert.Equal(t, "It is bad.", failure.Answer.Text)
}

func TestATurnThatDidNotCompleteIsAnErrorWithItsAnswer(t *testing.T) {
	answer := stretto.Answer{Conversation: "alert-1", Turn: 2, Status: stretto.StatusLimitReached, Text: "So far", Error: "out of steps"}
	_, _, err := runOnce[string](t, workflows.Request{Text: "hi"}, "", temporal.NewNonRetryableApplicationError("", protocol.ErrorTurn, nil, answer))
	var failure *stretto.TurnError
	require.ErrorAs(t, err, &failure)
	assert.Equal(t, answer, failure.Answer)
	assert.ErrorContains(t, err, "ended as limit_reached: out of steps")
}

func TestAMockCanEndATurnWithoutCompleting(t *testing.T) {
	answer := stretto.Answer{Status: stretto.StatusRefused}
	var err error
	runCaller(t, func(workflow.Context, workflows.Request) (stretto.Answer, error) { return answer, nil },
		func(ctx workflow.Context) { _, err = workflows.Run[string](ctx, workflows.Request{Text: "hi"}) })
	assert.Equal(t, &stretto.TurnError{Answer: answer}, err)
}

func TestARefusedMessageWrapsItsSentinel(t *testing.T) {
	for _, sentinel := range []error{stretto.ErrInvalid, stretto.ErrTooLarge, stretto.ErrNotFound, stretto.ErrConflict, stretto.ErrQueueFull} {
		refusal := temporal.NewNonRetryableApplicationError("the reason", protocol.ErrorRefused, nil, sentinel.Error())
		_, _, err := runOnce[string](t, workflows.Request{Text: "hi"}, "", refusal)
		assert.ErrorIs(t, err, sentinel)
		assert.ErrorContains(t, err, "the reason")
	}
}

func TestOtherFailuresStayTemporalsOwn(t *testing.T) {
	_, _, err := runOnce[string](t, workflows.Request{Text: "hi"}, "", errors.New("something else"))
	var child *temporal.ChildWorkflowExecutionError
	require.ErrorAs(t, err, &child)
	assert.NotErrorAs(t, err, new(*stretto.TurnError))
}

func TestStartedRunsOverlapAndASelectorSeesThemAsTheyFinish(t *testing.T) {
	takes := map[string]time.Duration{"slow": time.Hour, "quick": time.Minute} // of the environment's skipped time
	var answers []string
	runCaller(t, func(ctx workflow.Context, req workflows.Request) (stretto.Answer, error) {
		return stretto.Answer{Text: req.Agent}, workflow.Sleep(ctx, takes[req.Agent])
	}, func(ctx workflow.Context) {
		selector := workflow.NewSelector(ctx)
		for _, agent := range []string{"slow", "quick"} {
			run := workflows.Start[string](ctx, workflows.Request{Agent: agent, Text: "hi"})
			selector.AddFuture(run.Future(), func(workflow.Future) {
				answer, err := run.Get(ctx)
				assert.NoError(t, err)
				answers = append(answers, answer)
			})
		}
		selector.Select(ctx)
		selector.Select(ctx)
	})
	assert.Equal(t, []string{"quick", "slow"}, answers)
}

func TestRunKeepsTheCallersChildOptionsAndGoesToTheRequestsQueue(t *testing.T) {
	var child workflow.Info
	runCaller(t, func(ctx workflow.Context, _ workflows.Request) (stretto.Answer, error) {
		child = *workflow.GetInfo(ctx)
		return stretto.Answer{}, nil
	}, func(ctx workflow.Context) {
		ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{WorkflowID: "triage-7"})
		_, err := workflows.Run[string](ctx, workflows.Request{Text: "hi", TaskQueue: "agents"})
		assert.NoError(t, err)
	})
	assert.Equal(t, "triage-7", child.WorkflowExecution.ID)
	assert.Equal(t, "agents", child.TaskQueueName)
}
