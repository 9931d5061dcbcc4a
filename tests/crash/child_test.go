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
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"go.temporal.io/sdk/activity"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/tests/internal/crew"
)

const taskQueue = "stretto"

// The agents and their tools are in package crew, which the last release compiles too.
type (
	role  = crew.Role
	work  = crew.Work
	entry = crew.Entry
)

const scout, builder = crew.Scout, crew.Builder

var isWrite, resultOf, sleep = crew.IsWrite, crew.ResultOf, crew.Sleep

var roles = map[string]func(role) error{"temporal": serveTemporal, "worker": withChannel(serveWorker), "team": serveTeam, "filler": fillDisk}

func TestMain(m *testing.M) {
	if os.Getenv(crew.Variable) == "" {
		os.Exit(m.Run())
	}
	crew.Main(func(r role) error { return roles[r.Name](r) })
}

func serveTemporal(r role) error {
	logger := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	options := embedded.Options{Dir: r.Dir, Port: r.Port, NoUI: true, Logger: logger}
	if r.Handoff != 0 { // a task that a lost worker has taken comes back sooner too
		options.DynamicConfig = map[string]any{"history.defaultWorkflowTaskTimeout": 4 * r.Handoff}
	}
	server, err := embedded.Start(context.Background(), options)
	if err != nil {
		return err
	}
	fmt.Println(server.Address)
	select {}
}

// serveTeam is a team's own worker, which knows nothing of Stretto.
func serveTeam(r role) error {
	temporal, err := crew.Dial(r.Temporal, slog.Default())
	if err != nil {
		return err
	}
	w := sdkworker.New(temporal, crew.TeamQueue, sdkworker.Options{})
	for _, name := range []string{"team_put", "team_write"} {
		w.RegisterActivityWithOptions(func(ctx context.Context, in work) (string, error) {
			info := activity.GetInfo(ctx)
			conversation, call, _ := strings.Cut(strings.TrimPrefix(info.WorkflowExecution.ID, "stretto/"), "/call/")
			e := entry{Work: in, Tool: name, Conversation: conversation, Call: call, Key: info.ActivityID}
			return crew.Ledger(r.Dir).Execute(context.WithoutCancel(ctx), e)
		}, activity.RegisterOptions{Name: name})
	}
	if err := w.Start(); err != nil {
		return err
	}
	fmt.Println("ready")
	select {}
}
