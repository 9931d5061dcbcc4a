// Support serves one support agent to two shops, behind a login. Customers reach
// only their own orders, and large refunds wait for their shop's manager.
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

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/examples/internal/setup"
)

func main() {
	listen := flag.String("listen", "127.0.0.1:8080", "the address to serve")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	err := setup.Run(ctx, "support", support(tenantModel, newShop()), nil,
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
	for _, user := range users {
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
