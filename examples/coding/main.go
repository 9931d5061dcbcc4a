// Coding runs the agent in agents.yaml, which edits files through an MCP server
// and runs a build that is too slow to wait for.
package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"strings"

	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/examples/internal/setup"
	"github.com/stretto/stretto/worker"
)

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
	return setup.Run(ctx, "coding", worker.Options{Agents: file.Agents, Limits: file.Limits, Prices: file.Prices, Quotas: file.Quotas}, nil,
		func(_ sdkclient.Client, agents *client.Client) error { return ask(ctx, agents, prompt) })
}

func ask(ctx context.Context, agents *client.Client, prompt string) error {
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
