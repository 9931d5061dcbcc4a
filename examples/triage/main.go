// Triage handles an alert in a team's own workflow, which asks an agent for a typed verdict.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/examples/internal/setup"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/worker"
)

const taskQueue = "triage"

func main() {
	alert := cmp.Or(strings.Join(os.Args[1:], " "), "checkout: 31% of requests have failed since 14:03.")
	ctx := context.Background()
	err := setup.Run(ctx, taskQueue, worker.Options{Agents: agents(anthropic.New("claude-sonnet-5-5"))}, register,
		func(temporal sdkclient.Client, _ *client.Client) error { return report(ctx, temporal, alert) })
	if err != nil {
		log.Fatal(err)
	}
}

func register(r sdkworker.Registry) {
	r.RegisterWorkflow(HandleAlert)
	r.RegisterActivity(RecentDeploys)
	r.RegisterActivity(RecentErrors)
	r.RegisterActivity(Page)
}

func report(ctx context.Context, temporal sdkclient.Client, alert string) error {
	handling, err := temporal.ExecuteWorkflow(ctx, sdkclient.StartWorkflowOptions{TaskQueue: taskQueue}, HandleAlert, alert)
	if err != nil {
		return err
	}
	var verdict Verdict
	if err := handling.Get(ctx, &verdict); err != nil {
		return err
	}
	fmt.Printf("urgent: %t, cause: %q\n", verdict.Urgent, verdict.Cause)
	return nil
}
