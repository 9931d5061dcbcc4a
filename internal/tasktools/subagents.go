package tasktools

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/prompts"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/text"
)

type listedAgent struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

func subagents(h *host.Host, agent *stretto.Agent) []listedAgent {
	listed := []listedAgent{}
	for _, name := range agent.Subagents {
		if sub, err := h.Agent(name); err == nil {
			listed = append(listed, listedAgent{name, sub.Description})
		}
	}
	return listed
}

func listAgents(_ context.Context, c Call) (engine.Result, error) {
	return ok(map[string]any{"agents": subagents(c.Host, c.Agent)}), nil
}

func startSubagent(ctx context.Context, c Call, in prompts.RunAgentArgs) (engine.CallView, error) {
	if !slices.Contains(c.Agent.Subagents, in.Agent) {
		return c.View, engine.Errorf(stretto.ErrInvalid, prompts.UnknownAgent, text.Clip(in.Agent, 100), strings.Join(c.Agent.Subagents, ", "))
	}
	return c.delegate(ctx, engine.Delegate{Agent: in.Agent, Text: in.Task, Label: in.Label, Background: in.Background})
}

func continueSubagent(ctx context.Context, c Call, in prompts.ContinueAgentArgs) (engine.CallView, error) {
	return c.delegate(ctx, engine.Delegate{Task: in.Task, Text: in.Message, Background: in.Background})
}

func (c Call) delegate(ctx context.Context, d engine.Delegate) (engine.CallView, error) {
	ctx, span := observe.StartCall(ctx, c.Tracer, c.View.Call) // the parent of the subagent's turn
	d.Checked, d.Limits, d.Trace = c.Checked, c.Agent.Limits.Subagents, observe.Inject(ctx)
	view, err := sqlstore.Apply(ctx, c.Store, d)
	host.EndSpan(span, err)
	return view, err
}

func delegated(ctx context.Context, c Call) (engine.Result, error) {
	d, err := sqlstore.Read(ctx, c.Store, engine.GetDelegated(c.CallRef))
	report := c.reportWithResult(d.Task, "call", c.View.ID)
	if d.Typed && report.Result == d.Result && json.Valid([]byte(d.Result)) {
		report.Result = json.RawMessage(d.Result)
	}
	return engine.Result{Result: prompts.JSON(d.CallOutcome, report)}, err
}
