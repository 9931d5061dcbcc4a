package main

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
)

// bareLoop is the least that an agent on Temporal does: a workflow per turn and
// an activity per request and per call, with the transcript in its history. It
// has no store, no events, no heartbeats and no search attributes.
type bareLoop struct {
	model stretto.Model
	tool  stretto.Tool
}

func (b bareLoop) register(r sdkworker.Registry) {
	r.RegisterWorkflowWithOptions(bareTurn, workflow.RegisterOptions{Name: "bare.Turn"})
	r.RegisterActivityWithOptions(b.request, activity.RegisterOptions{Name: "bare.Model"})
	r.RegisterActivityWithOptions(b.call, activity.RegisterOptions{Name: "bare.Tool"})
}

func (g *rig) askBare(ctx context.Context, id, text string) error {
	execution, err := g.temporal.ExecuteWorkflow(ctx, sdkclient.StartWorkflowOptions{ID: id, TaskQueue: g.queue}, "bare.Turn", text)
	if err != nil {
		return err
	}
	if err := execution.Get(ctx, &text); err != nil {
		return err
	}
	return checkAnswer(text)
}

func bareTurn(ctx workflow.Context, text string) (string, error) {
	ctx = workflow.WithScheduleToCloseTimeout(ctx, time.Minute)
	for messages := prompt(text); ; {
		var reply stretto.Message
		if err := workflow.ExecuteActivity(ctx, "bare.Model", messages).Get(ctx, &reply); err != nil {
			return "", err
		}
		var calls []workflow.Future
		for _, p := range reply.Parts {
			if p.Type == stretto.PartCall {
				calls = append(calls, workflow.ExecuteActivity(ctx, "bare.Tool", p))
			}
		}
		if len(calls) == 0 {
			return reply.Text(), nil
		}
		results := stretto.Message{Role: stretto.RoleTool, Parts: make([]stretto.Part, len(calls))}
		for i, call := range calls {
			if err := call.Get(ctx, &results.Parts[i]); err != nil {
				return "", err
			}
		}
		messages = append(messages, reply, results)
	}
}

func (b bareLoop) request(ctx context.Context, messages []stretto.Message) (stretto.Message, error) {
	reply := stretto.Message{Role: stretto.RoleAssistant}
	tools := []stretto.ToolSpec{{Name: b.tool.Name, Description: b.tool.Description, Schema: b.tool.Schema}}
	for chunk, err := range b.model.Stream(ctx, stretto.ModelRequest{Messages: messages, Tools: tools}) {
		switch {
		case err != nil:
			return reply, err
		case chunk.Kind == stretto.ChunkDelta && chunk.Index < len(reply.Parts):
			reply.Parts[chunk.Index].Text += chunk.Part.Text
		case chunk.Kind == stretto.ChunkDelta, chunk.Kind == stretto.ChunkPart:
			if chunk.Part.Type == stretto.PartCall {
				chunk.Part.Call = chunk.Part.Vendor.ID
			}
			reply.Parts = append(reply.Parts, chunk.Part)
		}
	}
	return reply, nil
}

func (b bareLoop) call(ctx context.Context, call stretto.Part) (stretto.Part, error) {
	result, err := b.tool.Run(ctx, call.Arguments)
	return stretto.Part{Type: stretto.PartResult, Call: call.Call, Tool: call.Tool, Outcome: stretto.OutcomeOK, Text: result.Text}, err
}
