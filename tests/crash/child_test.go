//go:build unix

// Package crash tests Stretto as real processes that are killed, frozen and
// restarted. [TestCrash] does so at random, under load:
//
//	go test ./tests/crash -v -timeout 30m -run 'TestCrash$' -args -seed=1 -turns=1000 -faults=100
//
// The seed fixes the workload and the faults, but not the processes' timing. The
// other tests place one fault exactly, with barriers. A failed test keeps its
// folder, with every process's log and the tools' ledger.
package crash

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/store"
	"github.com/stretto/stretto/store/postgres"
	"github.com/stretto/stretto/store/sqlite"
	"github.com/stretto/stretto/worker"
)

const (
	// roleVariable makes the test binary one of the cluster's processes.
	roleVariable = "STRETTO_CRASH_ROLE"
	taskQueue    = "stretto"
)

// role is what a child process is to be.
type role struct {
	Name     string
	Dir      string
	Port     int
	Temporal string
	Store    string
	Model    string
	Limits   stretto.Limits
}

// Each role prints one line once it is ready.
var roles = map[string]func(role) error{"temporal": serveTemporal, "worker": serveWorker, "filler": fillDisk}

func TestMain(m *testing.M) {
	encoded := os.Getenv(roleVariable)
	if encoded == "" {
		os.Exit(m.Run())
	}
	go func() { // the pipe closes when the test ends, however it ends
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	var r role
	err := json.Unmarshal([]byte(encoded), &r)
	if err == nil {
		err = roles[r.Name](r)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serveTemporal(r role) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	server, err := embedded.Start(context.Background(), embedded.Options{Dir: r.Dir, Port: r.Port, NoUI: true, Logger: logger})
	if err != nil {
		return err
	}
	fmt.Println(server.Address)
	select {}
}

// serveWorker is a worker as a team would write it. It drains on SIGTERM.
func serveWorker(r role) error {
	sdkworker.SetBinaryChecksum("test") // or the SDK reads this whole binary
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	temporal, err := dial(r.Temporal, slog.Default())
	if err != nil {
		return err
	}
	defer temporal.Close()
	db, err := openStore(context.Background(), r.Store)
	if err != nil {
		return err
	}
	defer db.Close()
	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: agents(r.Model, ledger(r.Dir)), Limits: r.Limits})
	if err != nil {
		return err
	}
	w := sdkworker.New(temporal, taskQueue, sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	if err := w.Start(); err != nil {
		return err
	}
	fmt.Println("ready")
	<-terminated.Done()
	w.Stop()
	return nil
}

func dial(address string, logger *slog.Logger) (sdkclient.Client, error) {
	return sdkclient.Dial(sdkclient.Options{HostPort: address, Logger: sdklog.NewStructuredLogger(logger)})
}

func openStore(ctx context.Context, where string) (*store.Store, error) {
	if strings.HasPrefix(where, "postgres://") {
		return postgres.Open(ctx, where)
	}
	return sqlite.Open(ctx, where)
}
