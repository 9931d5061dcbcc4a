// Support serves a shop's support agent behind a login. Customers reach only
// their own orders, and large refunds wait for a manager.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

const taskQueue = "support"

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	flag.Parse()
	if err := run(*listen); err != nil {
		log.Fatal(err)
	}
}

func run(listen string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options := envconfig.MustLoadDefaultClientOptions()
	options.Logger = slog.Default() // the SDK's own prints debug lines
	temporal, err := sdkclient.Dial(options)
	if err != nil {
		return err
	}
	defer temporal.Close()
	db, err := sqlite.Open(ctx, ".stretto/support.db")
	if err != nil {
		return err
	}
	defer db.Close()

	agent := supportAgent(anthropic.New("claude-sonnet-5-5"), newShop())
	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: []stretto.Agent{agent}})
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
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return err
	}
	fmt.Printf("Open http://%s/agents/ and sign in as one of:\n", listener.Addr())
	passwords := map[string]string{}
	for _, user := range []string{"customer1", "customer2", manager} {
		passwords[user] = rand.Text()
		fmt.Printf("  %s:%s\n", user, passwords[user])
	}
	server := &http.Server{Handler: site(agents, passwords), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
