package activities

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/schema"
)

const (
	runAgent      = "run_agent"
	continueAgent = "continue_agent"
)

// need is what an agent must have to be offered a task tool.
type need int

const (
	needsSubagents need = iota
	needsTasks
	needsResults
)

// taskTool is one of the tools that Stretto itself offers. None is offloaded.
type taskTool struct {
	stretto.Tool
	needs need
	// wait, if set, starts a durable wait in place of a claim, and run is called once it is over.
	wait func(context.Context, *execution, db.Prepared) (db.Call, error)
	run  func(context.Context, *execution) (db.Result, error)
}

// taskTools is filled in by init because its functions refer back to it.
var taskTools []taskTool

func init() {
	taskTools = []taskTool{
		{define[runAgentArgs](runAgent, stretto.Write,
			"Starts a subagent on a task, and returns its answer. It sees only the task, not this conversation. "+
				"Several calls in one message run at once."), needsSubagents, startSubagent, delegated},
		{define[continueAgentArgs](continueAgent, stretto.Write,
			"Sends another message to one of your subagents, which remembers its earlier work, and returns its answer."),
			needsSubagents, continueSubagent, delegated},
		{define[struct{}]("list_agents", stretto.Read, "Lists the agents that run_agent can start."), needsSubagents, nil, listAgents},
		{define[struct{}]("list_tasks", stretto.Read, "Lists your background calls and subagents, with their states."), needsTasks, nil, listTasks},
		{define[taskArgs]("get_task", stretto.Read,
			"Returns a task's state, and its result if it has one. Do not poll with this: results are delivered to you."), needsTasks, nil, getTask},
		{define[taskArgs]("task_log", stretto.Read, "Returns the latest progress of a task."), needsTasks, nil, taskLog},
		{define[waitTasksArgs]("wait_tasks", stretto.Read,
			"Waits until all the given tasks have finished, and returns their results. On timeout it returns what has finished."),
			needsTasks, awaitTasks, awaited},
		{define[taskArgs]("cancel_task", stretto.Idempotent, "Cancels a task, with any tasks that it started."), needsTasks, nil, cancelTask},
		{define[readResultArgs]("read_result", stretto.Read,
			"Reads more of a result that was shown only in part. Give either call or task."), needsResults, nil, readResult},
	}
}

func define[In any](name string, effect stretto.Effect, description string) stretto.Tool {
	return stretto.Tool{
		Name: name, Description: description, Schema: stretto.SchemaFor[In](),
		ToolOptions: stretto.ToolOptions{Effect: effect, OffloadAfter: stretto.Never},
	}
}

func findTaskTool(name string) *taskTool {
	for i := range taskTools {
		if taskTools[i].Name == name {
			return &taskTools[i]
		}
	}
	return nil
}

// arguments parses those of a call, which have matched the tool's schema.
func arguments[In any](e *execution) (in In, err error) {
	if err := json.Unmarshal(e.call.Arguments, &in); err != nil {
		return in, db.Errorf(stretto.ErrInvalid, "Bad arguments: %v", err)
	}
	return in, nil
}

func jsonResult(v any) (db.Result, error) {
	data, err := schema.Marshal(v)
	if err != nil {
		return db.Result{}, fmt.Errorf("encoding the result: %w", err)
	}
	return db.Result{Result: stretto.Result{Outcome: stretto.OutcomeOK, Text: string(data)}}, nil
}

// taskReport is a task as the model reads it.
type taskReport struct {
	Task    string            `json:"task"`
	State   stretto.TaskState `json:"state"`
	Tool    string            `json:"tool,omitempty"`
	Agent   string            `json:"agent,omitempty"`
	Label   string            `json:"label,omitempty"`
	Outcome stretto.Outcome   `json:"outcome,omitempty"`
	Earlier []string          `json:"earlier_results,omitempty"`
	Result  any               `json:"result,omitempty"`
	Error   string            `json:"error,omitempty"`
	Note    string            `json:"note,omitempty"`
}

func reportOf(t stretto.Task) taskReport {
	return taskReport{Task: t.ID, State: t.State, Tool: t.Tool, Agent: t.Agent, Label: t.Label, Outcome: t.Outcome}
}

// withResult adds as much of a task's result as the model is shown.
func (r taskReport) withResult(t stretto.Task, limit int, by, id string) taskReport {
	if r.Error = db.Clip(t.Error, limit, by, id); t.Result != "" {
		r.Result = db.Clip(t.Result, limit, by, id)
	}
	return r
}
