// Support serves a shop's support agent behind a login. Customers reach only
// their own orders, and large refunds wait for a manager.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/examples/internal/setup"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/worker"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	agent := supportAgent(anthropic.New("claude-sonnet-5-5"), newShop())
	err := setup.Run(ctx, "support", worker.Options{Agents: []stretto.Agent{agent}}, nil,
		func(_ sdkclient.Client, agents *client.Client) error { return serve(ctx, agents, *listen) })
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, agents *client.Client, listen string) error {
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
