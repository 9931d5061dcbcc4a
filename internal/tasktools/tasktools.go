// Package tasktools holds the tools that Stretto itself offers a model: for its
// subagents, its background calls and its long results. None is offloaded.
package tasktools

import (
	"context"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/schema"
)

// The tools that give a subagent work.
const (
	RunAgent      = "run_agent"
	ContinueAgent = "continue_agent"
)

// Tool is one of them.
type Tool struct {
	stretto.Tool
	// Wait, if set, starts a durable wait in place of a claim, and Result is called once that is over.
	Wait   func(context.Context, Call) (engine.CallView, error)
	Result func(context.Context, Call) (engine.Result, error)
}

// Call is a call of one, whose arguments have matched its schema.
type Call struct {
	*host.Host
	engine.Checked
	Agent *stretto.Agent
	View  engine.CallView
}

var (
	forSubagents = []Tool{
		{define[prompts.RunAgentArgs](RunAgent, stretto.Write, prompts.RunAgent), parsed(startSubagent), delegated},
		{define[prompts.ContinueAgentArgs](ContinueAgent, stretto.Write, prompts.ContinueAgent), parsed(continueSubagent), delegated},
		{define[struct{}]("list_agents", stretto.Read, prompts.ListAgents), nil, listAgents},
	}
	forTasks = []Tool{
		{define[struct{}]("list_tasks", stretto.Read, prompts.ListTasks), nil, listTasks},
		{define[prompts.TaskArgs]("get_task", stretto.Read, prompts.GetTask), nil, ofOwnTask(getTask)},
		{define[prompts.TaskArgs]("task_log", stretto.Read, prompts.TaskLog), nil, ofOwnTask(taskLog)},
		{define[prompts.WaitTasksArgs]("wait_tasks", stretto.Read, prompts.WaitTasks), parsed(awaitTasks), awaited},
		{define[prompts.TaskArgs]("cancel_task", stretto.Idempotent, prompts.CancelTask), nil, ofOwnTask(cancelTask)},
	}
	forResults = []Tool{{define[prompts.ReadResultArgs]("read_result", stretto.Read, prompts.ReadResult), nil, parsed(readResult)}}
	all        = slices.Concat(forSubagents, forTasks, forResults)
)

func define[In any](name string, effect stretto.Effect, description string) stretto.Tool {
	return stretto.Tool{
		Name: name, Description: description, Schema: stretto.SchemaFor[In](),
		ToolOptions: stretto.ToolOptions{Effect: effect, OffloadAfter: stretto.Never},
	}
}

func parsed[In, Out any](fn func(context.Context, Call, In) (Out, error)) func(context.Context, Call) (Out, error) {
	return func(ctx context.Context, c Call) (out Out, _ error) {
		var in In
		if err := schema.Unmarshal(c.View.Arguments, &in); err != nil {
			return out, engine.Errorf(stretto.ErrInvalid, "%s", prompts.BadArguments(err).Text)
		}
		return fn(ctx, c, in)
	}
}

// Find returns the tool of that name, or nil.
func Find(name string) *Tool {
	if i := slices.IndexFunc(all, func(t Tool) bool { return t.Name == name }); i >= 0 {
		return &all[i]
	}
	return nil
}

// Offered lists those that an agent can use, given whether it has tools of its own and whether any can be offloaded.
func Offered(h *host.Host, agent *stretto.Agent, hasTools, offloads bool) (tools []stretto.Tool) {
	var offered []Tool
	switch {
	case len(agent.Subagents) > 0:
		offered = all
	case offloads:
		offered = all[len(forSubagents):]
	case hasTools:
		offered = forResults
	}
	for _, t := range offered {
		if t.Name == RunAgent {
			for _, sub := range subagents(h, agent) {
				t.Description += prompts.AgentLine(sub.Name, sub.Description)
			}
		}
		tools = append(tools, t.Tool)
	}
	return tools
}

func ok(v any) engine.Result { return engine.Result{Result: prompts.JSON(stretto.OutcomeOK, v)} }

func reportOf(t stretto.Task) prompts.Report {
	return prompts.Report{Task: t.ID, State: t.State, Tool: t.Tool, Agent: t.Agent, Label: t.Label, Outcome: t.Outcome}
}

// reportWithResult adds as much of a task's result as the model is shown.
func (c Call) reportWithResult(t stretto.Task, by, id string) prompts.Report {
	r, limit := reportOf(t), c.Agent.Limits.MaxShownBytes
	if r.Error = prompts.Page(t.Error, 0, limit, by, id); t.Result != "" {
		r.Result = prompts.Page(t.Result, 0, limit, by, id)
	}
	return r
}
