// Package crew is the worker that tests run as a process of its own. The same
// source is compiled with today's tree and with the last release's, so it uses
// only that release's public API, and does not link the Temporal server.
package crew

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/gateway"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

// Variable holds a child's [Role], as JSON.
const Variable = "STRETTO_TEST_ROLE"

// Role is what a child process is to be.
type Role struct {
	Name     string
	Dir      string // a worker's ledger
	Port     int
	Temporal string
	Queue    string
	Store    string
	Model    string
	Limits   stretto.Limits
	// Handoff, if set, is how long a task waits for the worker that has its workflow cached.
	Handoff time.Duration
}

// Main plays the role in the environment. A role prints one line once it is ready.
func Main(play func(Role) error) {
	go func() { // the pipe closes when the test ends, however it ends
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	sdkworker.SetBinaryChecksum("test") // or the SDK reads this whole binary
	var r Role
	err := json.Unmarshal([]byte(os.Getenv(Variable)), &r)
	if err == nil {
		err = play(r)
	}
	if err != nil {
		log.Fatal(err)
	}
}

// Serve is a worker as a team would write it. It prints the URL of its HTTP API, and drains on SIGTERM.
func Serve(r Role) error {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	temporal, err := Dial(r.Temporal, slog.Default())
	if err != nil {
		return err
	}
	defer temporal.Close()
	db, err := OpenStore(context.Background(), r.Store)
	if err != nil {
		return err
	}
	defer db.Close()
	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: agents(r.Model, Ledger(r.Dir)), Limits: r.Limits})
	if err != nil {
		return err
	}
	c, err := client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: r.Queue})
	if err != nil {
		return err
	}
	w := sdkworker.New(temporal, r.Queue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}, StickyScheduleToStartTimeout: r.Handoff})
	if err := w.Start(); err != nil {
		return err
	}
	api := httptest.NewServer(gateway.New(c, gateway.Options{}))
	defer api.Close()
	fmt.Println(api.URL)
	<-terminated.Done()
	w.Stop()
	return nil
}

// Dial connects to Temporal, without the compression that only costs time on loopback.
func Dial(address string, logger *slog.Logger) (sdkclient.Client, error) {
	return sdkclient.Dial(sdkclient.Options{
		HostPort: address, Logger: sdklog.NewStructuredLogger(logger),
		ConnectionOptions: sdkclient.ConnectionOptions{GrpcCompression: &sdkclient.GrpcCompressionNone{}},
	})
}

// OpenStore opens a postgres:// URL or a SQLite file.
func OpenStore(ctx context.Context, where string) (*store.Store, error) {
	if strings.HasPrefix(where, "postgres://") {
		return postgres.Open(ctx, where)
	}
	return sqlite.Open(ctx, where)
}

// Panics are the lines of a worker's log that say that a workflow panicked or did not replay.
func Panics(logged string) (lines []string) {
	for line := range strings.Lines(logged) {
		// TMPRL1100 is a failed replay. TMPRL1101 is the SDK's deadlock detector, which a freeze sets off.
		if strings.Contains(line, "TMPRL1100") || strings.Contains(line, "Workflow panic") && !strings.Contains(line, "TMPRL1101") {
			lines = append(lines, line)
		}
	}
	return lines
}
