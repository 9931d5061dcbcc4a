// Package setup is what the examples do alike. The example existingworker does it all in one file.
package setup

import (
	"context"
	"log/slog"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

// Run keeps a worker on a task queue, with a store named after it, until use returns. Register may be nil.
func Run(ctx context.Context, queue string, opts worker.Options, register func(sdkworker.Registry), use func(sdkclient.Client, *client.Client) error) (err error) {
	options := envconfig.MustLoadDefaultClientOptions()
	options.Logger = slog.Default() // the SDK's own prints debug lines
	if opts.Temporal, err = sdkclient.Dial(options); err != nil {
		return err
	}
	defer opts.Temporal.Close()
	if opts.Store, err = sqlite.Open(ctx, ".stretto/"+queue+".db"); err != nil {
		return err
	}
	defer opts.Store.Close()

	plugin, err := worker.NewPlugin(opts)
	if err != nil {
		return err
	}
	w := sdkworker.New(opts.Temporal, queue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	if register != nil {
		register(w)
	}
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	agents, err := client.New(client.Options{Temporal: opts.Temporal, Store: opts.Store, TaskQueue: queue})
	if err != nil {
		return err
	}
	return use(opts.Temporal, agents)
}
