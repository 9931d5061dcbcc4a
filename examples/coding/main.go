// Coding runs the agent in agents.yaml, which edits files through an MCP server
// and runs a build that is too slow to wait for.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

const taskQueue = "coding"

func main() {
	prompt := cmp.Or(strings.Join(os.Args[1:], " "), "Fix the typo in greet.sh, then build.")
	if err := run(context.Background(), prompt); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, prompt string) error {
	file, err := agentsfile.Load("agents.yaml", agentsfile.Options{})
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Check(ctx); err != nil {
		return err
	}
	options := envconfig.MustLoadDefaultClientOptions()
	options.Logger = slog.Default() // the SDK's own prints debug lines
	temporal, err := sdkclient.Dial(options)
	if err != nil {
		return err
	}
	defer temporal.Close()
	db, err := sqlite.Open(ctx, ".stretto/coding.db")
	if err != nil {
		return err
	}
	defer db.Close()

	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: file.Agents, Limits: file.Limits})
	if err != nil {
		return err
	}
	w := sdkworker.New(temporal, taskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	agents, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: taskQueue})
	if err != nil {
		return err
	}
	turn, err := agents.Send(ctx, "change-"+rand.Text(), client.Message{Text: prompt})
	if err != nil {
		return err
	}
	// The first turn ends while the build runs. The build's result wakes another.
	for event, err := range turn.EventsUntilSettled(ctx) {
		if err != nil {
			return err
		}
		switch event.Type {
		case stretto.EventToolFinished:
			fmt.Printf("tool %q: %s\n", event.Tool, event.Outcome)
		case stretto.EventTaskUpdated:
			fmt.Printf("task %s: %s\n", event.Task, event.State)
		case stretto.EventTurnFinished:
			fmt.Printf("turn %d: %q\n", event.Turn, event.Text)
		}
	}
	_, err = turn.WaitSettled(ctx)
	return err
}
