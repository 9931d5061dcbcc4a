package main

import (
	"time"

	"github.com/stretto/stretto"
)

// agents returns the triage agent and its two subagents. These only read, so
// each starts as soon as the model has written its call.
func agents(model stretto.Model) []stretto.Agent {
	read := stretto.ToolOptions{Effect: stretto.Read, Timeout: time.Minute}
	return []stretto.Agent{{
		Name:         "triage",
		Model:        model,
		Instructions: "Find the cause of the alert. Start both of your subagents in one message, then weigh what they report.",
		Subagents:    []string{"deploys", "logs"},
		Limits:       stretto.Limits{MaxTokens: 200_000}, // the subagents' count too
	}, {
		Name:        "deploys",
		Description: "Finds out what has changed in a service.",
		Model:       model,
		Tools:       []stretto.Tool{stretto.ActivityTool[Service]("recent_deploys", "Today's deploys of a service.", "RecentDeploys", read)},
	}, {
		Name:        "logs",
		Description: "Finds out how a service is failing, and since when.",
		Model:       model,
		Tools:       []stretto.Tool{stretto.ActivityTool[Service]("recent_errors", "Today's errors of a service.", "RecentErrors", read)},
	}}
}
