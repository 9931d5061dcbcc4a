// Triage handles an alert in a team's own workflow, which asks an agent for a typed verdict.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

const taskQueue = "triage"

func main() {
	alert := cmp.Or(strings.Join(os.Args[1:], " "), "checkout: 31% of requests have failed since 14:03.")
	if err := run(context.Background(), alert); err != nil {
		log.Fatal(err)
	}
}

func register(r sdkworker.Registry) {
	r.RegisterWorkflow(HandleAlert)
	r.RegisterActivity(RecentDeploys)
	r.RegisterActivity(RecentErrors)
	r.RegisterActivity(Page)
}

func run(ctx context.Context, alert string) error {
	options := envconfig.MustLoadDefaultClientOptions()
	options.Logger = slog.Default() // the SDK's own prints debug lines
	temporal, err := sdkclient.Dial(options)
	if err != nil {
		return err
	}
	defer temporal.Close()
	db, err := sqlite.Open(ctx, ".stretto/triage.db")
	if err != nil {
		return err
	}
	defer db.Close()

	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: agents(anthropic.New("claude-sonnet-5-5"))})
	if err != nil {
		return err
	}
	w := sdkworker.New(temporal, taskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	register(w)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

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
