package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"

	sdkclient "go.temporal.io/sdk/client"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

var assistant stretto.Agent

// This needs a Temporal server. The folder examples/existingworker has the whole program.
func ExampleNewPlugin() {
	temporal, err := sdkclient.Dial(sdkclient.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()
	db, err := sqlite.Open(context.Background(), ".stretto/stretto.db")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: []stretto.Agent{assistant}})
	if err != nil {
		log.Fatal(err)
	}
	w := sdkworker.New(temporal, "agents", sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	// Register your own workflows and activities on w, as before.
	if err := w.Run(sdkworker.InterruptCh()); err != nil {
		log.Print(err)
	}
}

func ExampleLoadConfig() {
	os.Setenv("STRETTO_OFFLOAD_AFTER", "30s")
	defer os.Unsetenv("STRETTO_OFFLOAD_AFTER")
	config, err := worker.LoadConfig()
	fmt.Println(config.Limits.OffloadAfter, err)

	os.Setenv("STRETTO_OFFLOAD_AFTER", "30")
	_, err = worker.LoadConfig()
	fmt.Println(err)
	// Output:
	// 30s <nil>
	// STRETTO_OFFLOAD_AFTER: "30" has no unit; write 30s for seconds, or use ms, m, h or d
}
