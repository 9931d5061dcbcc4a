package workflows

import (
	"errors"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

var (
	agentKey        = temporal.NewSearchAttributeKeyKeyword(protocol.AttributeAgent)
	conversationKey = temporal.NewSearchAttributeKeyKeyword(protocol.AttributeConversation)
	stateKey        = temporal.NewSearchAttributeKeyKeyword(protocol.AttributeState)
)

const stateRunning = "running"

// label is a workflow's search attributes.
type label struct{ conversation, agent, state string }

func (l label) updates() []temporal.SearchAttributeUpdate {
	updates := []temporal.SearchAttributeUpdate{conversationKey.ValueSet(protocol.Root(l.conversation)), stateKey.ValueSet(l.state)}
	if l.agent != "" {
		updates = append(updates, agentKey.ValueSet(l.agent))
	}
	return updates
}

// show changes the label. It upserts only a change, since visibility writes are costly.
func (l *label) show(ctx workflow.Context, next label, settings protocol.Settings) {
	if !settings.SearchAttributes || *l == next {
		return
	}
	*l = next
	if err := workflow.UpsertTypedSearchAttributes(ctx, l.updates()...); err != nil {
		workflow.GetLogger(ctx).Warn("Cannot set search attributes", "error", err)
	}
}

// child returns the options of a child workflow that starts with this label.
func (l label) child(id, summary string, settings protocol.Settings) workflow.ChildWorkflowOptions {
	options := workflow.ChildWorkflowOptions{
		WorkflowID: id, StaticSummary: summary,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE,
		ParentClosePolicy:     enumspb.PARENT_CLOSE_POLICY_ABANDON,
	}
	if settings.SearchAttributes {
		options.TypedSearchAttributes = temporal.NewSearchAttributes(l.updates()...)
	}
	return options
}

// spawn starts an abandoned child and waits until that is confirmed: a parent
// that closed sooner would never start it.
func spawn(ctx workflow.Context, options workflow.ChildWorkflowOptions, kind string, in any) error {
	ctx = workflow.WithChildOptions(detach(ctx), options)
	return workflow.ExecuteChildWorkflow(ctx, kind, in).GetChildWorkflowExecution().Get(ctx, nil)
}

func alreadyStarted(err error) bool {
	_, is := errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err)
	return is
}

// status is the answer to the status query. Each workflow fills in what applies to it.
type status struct {
	Conversation  string       `json:"conversation"`
	Agent         string       `json:"agent,omitempty"`
	State         string       `json:"state"`
	Turn          int          `json:"turn,omitempty"`
	Step          int          `json:"step,omitempty"`
	Attempt       int          `json:"attempt,omitempty"`
	LiveTasks     int          `json:"live_tasks,omitempty"`
	Continuations []int        `json:"continuations,omitempty"`
	Calls         []callStatus `json:"calls,omitempty"`
}

type callStatus struct {
	Call    string `json:"call"`
	Summary string `json:"summary"`
	State   string `json:"state"`
}

// begin is the first thing that every workflow does. It returns the version of the run's logic.
func begin(ctx workflow.Context, describe func() status) (protocol.Version, error) {
	return recordVersion(ctx), workflow.SetQueryHandlerWithOptions(ctx, protocol.QueryStatus, func() (status, error) { return describe(), nil },
		workflow.QueryHandlerOptions{Description: "Where this workflow stands."})
}
