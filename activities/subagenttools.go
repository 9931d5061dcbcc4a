package activities

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/db"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/text"
)

type runAgentArgs struct {
	Agent      string `json:"agent" jsonschema:"the agent's name"`
	Task       string `json:"task" jsonschema:"what to do, with all the context that it needs"`
	Background bool   `json:"background,omitempty" jsonschema:"return at once; the answer is delivered to you later"`
	Label      string `json:"label,omitempty" jsonschema:"a few words to know the task by"`
}

type continueAgentArgs struct {
	Task       string `json:"task" jsonschema:"the task's id, such as t1"`
	Message    string `json:"message"`
	Background bool   `json:"background,omitempty" jsonschema:"return at once; the answer is delivered to you later"`
}

// withSubagents tells the model in run_agent's description whom it can start.
func (a *Activities) withSubagents(t stretto.Tool, agent *stretto.Agent) stretto.Tool {
	if t.Name == runAgent {
		t.Description += " The agents are:"
		for _, name := range agent.Subagents {
			t.Description += strings.TrimSuffix("\n- "+name+": "+a.agents[name].Description, ": ")
		}
	}
	return t
}

func listAgents(_ context.Context, e *execution) (db.Result, error) {
	type listed struct {
		Name        string `json:"name"`
		Description string `json:"description,omitempty"`
	}
	agents := []listed{}
	for _, name := range e.agent.Subagents {
		agents = append(agents, listed{name, e.agents[name].Description})
	}
	return jsonResult(map[string]any{"agents": agents})
}

func startSubagent(ctx context.Context, e *execution, prepared db.Prepared) (db.Call, error) {
	in, err := arguments[runAgentArgs](e)
	if err == nil && !slices.Contains(e.agent.Subagents, in.Agent) {
		err = db.Errorf(stretto.ErrInvalid, "unknown agent %q; you can start: %s", text.Clip(in.Agent, 100), strings.Join(e.agent.Subagents, ", "))
	}
	if err != nil {
		return db.Call{}, err
	}
	return e.delegate(ctx, db.Delegation{Prepared: prepared, Agent: in.Agent, Text: in.Task, Label: in.Label, Background: in.Background})
}

func continueSubagent(ctx context.Context, e *execution, prepared db.Prepared) (db.Call, error) {
	in, err := arguments[continueAgentArgs](e)
	if err != nil {
		return db.Call{}, err
	}
	return e.delegate(ctx, db.Delegation{Prepared: prepared, Task: in.Task, Text: in.Message, Background: in.Background})
}

func (e *execution) delegate(ctx context.Context, d db.Delegation) (db.Call, error) {
	ctx, span := e.startSpan(ctx) // the parent of the subagent's turn
	d.Limits, d.Trace = e.agent.Limits.Subagents, observe.Inject(ctx)
	call, err := e.db.Delegate(ctx, d)
	endSpan(span, err)
	return call, err
}

func delegated(ctx context.Context, e *execution) (db.Result, error) {
	task, typed, err := e.db.Delegated(ctx, e.in.CallRef)
	if err != nil {
		return db.Result{}, err
	}
	report := reportOf(task).withResult(task, e.agent.Limits.MaxShownBytes, "call", e.call.ID)
	if typed && report.Result == task.Result && json.Valid([]byte(task.Result)) {
		report.Result = json.RawMessage(task.Result)
	}
	result, err := jsonResult(report)
	result.Outcome = db.RunOutcome(task.State)
	return result, err
}
