// Existingworker adds an agent to a worker that already runs a team's own workflow.
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdkworker "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

type place struct {
	City string `json:"city" jsonschema:"the city's name in English"`
}

var weather = stretto.NewTool("weather", "Current weather for a city.",
	func(_ context.Context, in place) (string, error) {
		return in.City + ": 7 °C, light rain", nil // ask your weather service here
	}, stretto.ToolOptions{Effect: stretto.Read}) // a read starts while the model is still writing

var assistant = stretto.Agent{Name: "assistant", Model: anthropic.New("claude-sonnet-5-5"), Tools: []stretto.Tool{weather}}

// Greet stands for the workflows that the worker already runs.
func Greet(_ workflow.Context, name string) (string, error) { return "Hello, " + name, nil }

func main() {
	ctx := context.Background()
	options := envconfig.MustLoadDefaultClientOptions()
	options.Logger = slog.Default() // the SDK's own prints debug lines
	temporal, err := sdkclient.Dial(options)
	check(err)
	defer temporal.Close()
	db, err := sqlite.Open(ctx, ".stretto/weather.db")
	check(err)
	defer db.Close()

	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: []stretto.Agent{assistant}})
	check(err)
	w := sdkworker.New(temporal, "agents", sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	w.RegisterWorkflow(Greet)
	check(w.Start())
	defer w.Stop()

	// Any process that reaches Temporal and the store can do the rest.
	agents, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: "agents"})
	check(err)
	turn, err := agents.Send(ctx, "trip-42", client.Message{Text: "Is it raining in Oslo?"})
	check(err)
	for event, err := range turn.Events(ctx) {
		check(err)
		switch event.Type {
		case stretto.EventText:
			fmt.Print(event.Text)
		case stretto.EventStepFinished, stretto.EventTextDiscarded:
			fmt.Println()
		}
	}
	_, err = turn.Wait(ctx) // says why, if the turn did not complete
	check(err)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
