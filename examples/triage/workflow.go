package main

import (
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/workflows"
)

// Verdict is the agent's answer. Its schema is inferred from this type.
type Verdict struct {
	Cause  string `json:"cause" jsonschema:"the likeliest cause, in one sentence"`
	Urgent bool   `json:"urgent" jsonschema:"whether someone must act now"`
}

// HandleAlert is the team's own workflow. The agent investigates, and the workflow acts.
func HandleAlert(ctx workflow.Context, alert string) (Verdict, error) {
	verdict, err := workflows.Run[Verdict](ctx, workflows.Request{Agent: "triage", Text: alert})
	if failure, ok := errors.AsType[*stretto.TurnError](err); ok {
		// An alert must not be lost because the model is down.
		verdict = Verdict{Cause: "unknown: " + failure.Error(), Urgent: true}
	} else if err != nil {
		return Verdict{}, err
	}
	if !verdict.Urgent {
		return verdict, nil
	}
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	return verdict, workflow.ExecuteActivity(ctx, Page, alert+" Cause: "+verdict.Cause).Get(ctx, nil)
}
