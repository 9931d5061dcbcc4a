package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdkclient "go.temporal.io/sdk/client"
	sdklog "go.temporal.io/sdk/log"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/store/sqlite"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

// The deployment that the examples talk to.
var (
	temporalAddress, storePath string
	agents                     *client.Client
)

func TestMain(m *testing.M) {
	sdkworker.SetBinaryChecksum("examples")
	if err := withDeployment(m); err != nil {
		log.Fatal(err)
	}
}

// withDeployment runs Temporal in a child process, so that this package does not link the server.
func withDeployment(m *testing.M) error {
	dir, err := os.MkdirTemp("", "stretto-client-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	server := exec.Command("go", "run", "../tests/internal/server", dir)
	server.Stderr = os.Stderr
	in, inErr := server.StdinPipe()
	out, outErr := server.StdoutPipe()
	if err := errors.Join(inErr, outErr, server.Start()); err != nil {
		return err
	}
	defer func() { _, _ = in.Close(), server.Wait() }()
	if _, err := fmt.Fscanln(out, &temporalAddress); err != nil {
		return fmt.Errorf("starting Temporal: %w", err)
	}

	quiet := slog.New(slog.DiscardHandler)
	temporal, err := sdkclient.Dial(sdkclient.Options{HostPort: temporalAddress, Logger: sdklog.NewStructuredLogger(quiet)})
	if err != nil {
		return err
	}
	defer temporal.Close()
	storePath = filepath.Join(dir, "stretto.db")
	db, err := sqlite.Open(context.Background(), storePath)
	if err != nil {
		return err
	}
	defer db.Close()
	plugin, err := worker.NewPlugin(worker.Options{Temporal: temporal, Store: db, Agents: []stretto.Agent{assistant()}, Logger: quiet})
	if err != nil {
		return err
	}
	w := sdkworker.New(temporal, "agents", sdkworker.Options{Plugins: []sdkworker.Plugin{plugin}})
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	if agents, err = client.New(client.Options{Temporal: temporal, Store: db, TaskQueue: "agents"}); err == nil {
		m.Run()
	}
	return err
}

// assistant has a scripted model. Its build lasts until the model has been told that it is slow.
func assistant() stretto.Agent {
	built := make(chan struct{})
	tool := func(name, result string, opts stretto.ToolOptions) stretto.Tool {
		return stretto.NewTool(name, "For the examples.", func(ctx context.Context, _ map[string]any) (string, error) {
			if name == "build" {
				select {
				case <-built:
				case <-ctx.Done():
				}
			}
			return result, ctx.Err()
		}, opts)
	}
	calls := map[string]st.Action{
		"Where is my order?":     st.Call("track", nil),
		"Is it raining in Oslo?": st.Call("weather", `{"city":"Oslo"}`),
		"Build the release.":     st.Call("build", nil),
		"Refund order 7.":        st.Call("refund", `{"order":7}`),
	}
	return stretto.Agent{
		Name: "assistant",
		Tools: []stretto.Tool{
			tool("track", "It ships on Monday.", stretto.ToolOptions{Effect: stretto.Read}),
			tool("weather", "Yes, lightly.", stretto.ToolOptions{Effect: stretto.Read}),
			tool("build", "The release is built.", stretto.ToolOptions{OffloadAfter: 50 * time.Millisecond}),
			tool("refund", "Refunded.", stretto.ToolOptions{Approval: stretto.Always}),
		},
		Model: st.Model(func(r st.Request) st.Reply {
			call, asked := calls[r.LastUserText()]
			switch results := r.Results(); {
			case strings.Contains(r.LastUserText(), "The release is built."):
				return st.Reply{st.Text("The build has passed.")}
			case asked && r.Step() == 0:
				return st.Reply{st.Text("Let me see."), call}
			case len(results) == 0:
				return st.Reply{st.Text("I have no tool for that.")}
			case results[0].Outcome == stretto.OutcomeRunning:
				return st.Reply{st.Text("It is building."), st.Do(func(context.Context) { built <- struct{}{} })}
			default:
				return st.Reply{st.Text(results[0].Text)}
			}
		}),
	}
}
