package cli

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	sdkclient "go.temporal.io/sdk/client"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/agentsfile"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/demo"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/embedded"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/worker"
)

const demoNotice = `The model is scripted: a local server plays fixed replies in Anthropic's wire
format, and the tools are slowed on purpose. The Temporal server, the workflows,
the store, the model adapter and the times are real.`

func (a *app) demoCommand() *cobra.Command {
	var serve bool
	cmd := a.command("demo", "See tools start mid-stream, with a scripted model and no set-up", "stretto demo\nstretto demo --serve",
		func(ctx context.Context, _ []string) error {
			dir, err := a.tempDir()
			if err != nil {
				return err
			}
			// Whatever deployment the environment names, the demo stays out of it.
			a.Config = worker.Config{DataDir: filepath.Join(dir, "data"), TaskQueue: protocol.DefaultTaskQueue}
			a.own = own{Listen: a.Listen, Token: a.Token, AllowedHosts: a.AllowedHosts, LogLevel: a.LogLevel, EmbeddedPort: "0", EmbeddedUIPort: "0"}
			stage, err := demo.New(filepath.Join(dir, "shop"))
			if err != nil {
				return err
			}
			a.atExit(stage.Close)
			if serve {
				return a.serveDemo(ctx, stage)
			}
			return a.compareDispatch(ctx, stage)
		})
	cmd.Long = cmd.Short + ".\n\n" + demoNotice + "\nIt works in a temporary folder, and removes it."
	cmd.Flags().BoolVar(&serve, "serve", false, "serve the console, with an offload, a subagent and an approval to try")
	a.addListenFlag(cmd)
	return cmd
}

func (a *app) serveDemo(ctx context.Context, stage *demo.Stage) error {
	n := &node{app: a, logger: a.logger(slog.LevelWarn), file: &agentsfile.File{Agents: stage.Tour()}}
	if err := n.listen(true); err != nil {
		return err
	}
	fmt.Print(demoNotice, "\n\n")
	if err := n.start(ctx, sdkclient.Options{Namespace: embedded.Namespace}); err != nil {
		return err
	}
	if _, err := n.client.Send(ctx, "demo", client.Message{Text: demo.Question}); err != nil {
		return err
	}
	fmt.Printf("\nOpen %s/#/demo\nThe conversation has begun, and will ask for your approval.\nAny message plays the script again. Ctrl-C stops.\n", urlOf(n.api))
	return n.wait(ctx)
}

func (a *app) compareDispatch(ctx context.Context, stage *demo.Stage) error {
	fmt.Print(demoNotice, "\n\n")
	store, err := a.openStore(ctx)
	if err != nil {
		return err
	}
	temporal, err := a.dial(ctx, sdkclient.Options{Namespace: embedded.Namespace}, dialOptions{})
	if err != nil {
		return err
	}
	agents := []stretto.Agent{stage.Brief(stretto.Eager), stage.Brief(stretto.Parallel)}
	_, err = a.startWorker(workerSetup{
		temporal: temporal, store: store, queue: a.TaskQueue, agents: agents, logger: a.logger(slog.LevelWarn), telemetry: &telemetry{},
	})
	if err != nil {
		return err
	}
	c, err := client.New(client.Options{Temporal: temporal.Client, Store: store})
	if err != nil {
		return err
	}

	fmt.Printf("> %s\n", demo.Question)
	eager, err := a.play(ctx, c, agents[0].Name, true)
	if err != nil {
		return err
	}
	a.screen.Printf(screen.Dim, "· again, waiting for the whole message before any tool starts")
	parallel, err := a.play(ctx, c, agents[1].Name, false)
	if err != nil {
		return err
	}
	demo.Compare(os.Stdout, eager, parallel)
	fmt.Print("\nNext: stretto demo --serve, or with a real model: stretto run \"What does this repository do?\"\n")
	return nil
}

func (a *app) play(ctx context.Context, c *client.Client, agent string, show bool) (events []stretto.Event, err error) {
	turn, err := c.Send(ctx, agent, client.Message{Agent: agent, Text: demo.Question})
	if err != nil {
		return nil, err
	}
	progress := view.NewProgress(a.screen)
	defer progress.Close()
	for e, err := range turn.Events(ctx) {
		if err != nil {
			return nil, err
		}
		if events = append(events, e); show {
			progress.Show(e)
		}
	}
	answer, err := turn.Wait(ctx)
	if show && !a.streamsToStdout() {
		view.Text(os.Stdout, answer.Text)
	}
	return events, err
}
