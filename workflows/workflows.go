// Package workflows holds Stretto's orchestration. It is deterministic and does
// no I/O: workflows carry positions and policy, and the store holds what was said.
//
// The worker plugin registers everything here. A team's own workflow needs only
// [Run] or [Start].
//
//	Conversation    one turn at a time; open while it has work, and for a while after
//	Turn            the loop of model steps and tool calls
//	Subagent        a conversation with a parent; serializes its continuations
//	BackgroundTool  adopts a slow call, or runs a team's own activity or workflow
//	Run, Send       send a message from a workflow, the Temporal CLI or a schedule
//	Reflection      distils a settled conversation into notes
package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto/internal/protocol"
)

// Registry is a worker, a replayer or a test environment.
type Registry interface {
	RegisterWorkflowWithOptions(w any, options workflow.RegisterOptions)
}

// Register registers Stretto's workflows. The plugin does this for a worker;
// call it yourself to mock [RunType] in Temporal's test environment.
func Register(r Registry) {
	register := func(name string, fn any) { r.RegisterWorkflowWithOptions(fn, workflow.RegisterOptions{Name: name}) }
	register(protocol.WorkflowConversation, conversationWorkflow)
	register(protocol.WorkflowTurn, turnWorkflow)
	register(protocol.WorkflowSubagent, subagentWorkflow)
	register(protocol.WorkflowBackgroundTool, backgroundToolWorkflow)
	register(protocol.WorkflowRun, runWorkflow)
	register(protocol.WorkflowSend, sendWorkflow)
	register(protocol.WorkflowReflection, reflectionWorkflow)
}
