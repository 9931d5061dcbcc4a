// Package cli is the stretto command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/text"
)

// Why the context of a command ends.
var (
	errInterrupted = errors.New("interrupted")
	errTerminated  = errors.New("terminated")
)

// app is one run of the command.
type app struct {
	settings
	screen   *screen.Screen // on stderr
	keyboard *screen.Keyboard
	cleanups []func()
	// interrupt counts as the first signal, for a Ctrl-C that arrived as a key.
	interrupt func()
	// agentsMark is part of a worker's identity. It is the same for processes that
	// have loaded the same agents in the same folder.
	agentsMark string
}

// Main runs the command and returns its exit code: 0 if it did what was asked,
// 1 if not, and 2 for bad usage or configuration.
func Main(args []string) int {
	sdkworker.SetBinaryChecksum("stretto-" + version()) // or the first worker hashes this large binary
	a := &app{screen: screen.New(os.Stderr)}
	a.keyboard = screen.NewKeyboard(os.Stdin, a.screen)
	root := a.root()
	root.SetArgs(args)
	ctx := a.watchSignals()
	cmd, err := root.ExecuteContextC(ctx)
	a.keyboard.Hide()
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	code := 0
	if err != nil {
		code = 1
		if _, bad := errors.AsType[configError](err); bad || errors.Is(err, stretto.ErrInvalid) || errors.Is(err, stretto.ErrTooLarge) {
			code = 2
		}
		if _, bad := errors.AsType[usageError](err); bad {
			code, err = 2, fmt.Errorf("%w\nSee `%s --help`", err, cmd.CommandPath())
		}
		a.screen.Printf(screen.Red, "stretto: %s", strings.TrimPrefix(secret.Environment.Scrub(err.Error()), "stretto: "))
	}
	for _, cleanup := range slices.Backward(a.cleanups) {
		cleanup()
	}
	return code
}

func (a *app) atExit(fn func()) { a.cleanups = append(a.cleanups, fn) }

// streamsToStdout reports whether stdout is the terminal that shows text as it
// streams, where printing an answer would repeat it.
func (a *app) streamsToStdout() bool { return a.screen.Interactive() && screen.IsTerminal(os.Stdout) }

// watchSignals ends the context at the first signal and the process at the second.
func (a *app) watchSignals() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	a.interrupt = func() { cancel(errInterrupted) }
	go func() {
		select {
		case first := <-signals:
			if first != os.Interrupt {
				cancel(errTerminated)
			}
			a.interrupt()
		case <-ctx.Done():
		}
		<-signals
		a.keyboard.Hide()
		os.Exit(1)
	}()
	return ctx
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "stretto",
		Short: "Run LLM agents on Temporal",
		Long: `Stretto runs LLM agents on Temporal, and starts each tool while the model is
still writing the next one.

With no TEMPORAL_ADDRESS, a command starts the embedded Temporal server on the
data folder, or joins the process that already serves it.

Exit codes: 0 completed, 1 not completed, 2 bad usage or configuration.`,
		Example:       "  stretto demo\n  stretto run \"What does this repository do?\"",
		Version:       version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	a.addFlags(root)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run agents:", []*cobra.Command{a.demoCommand(), a.runCommand(), a.chatCommand(), a.serveCommand(), a.workerCommand()}},
		{"Follow and control them:", []*cobra.Command{
			a.conversationsCommand(), a.logCommand(), a.cancelCommand(), a.approvalsCommand(), a.approveCommand(), a.resultCommand(), a.tasksCommand(), a.scheduleCommand(),
		}},
		{"Look after the deployment:", []*cobra.Command{
			a.notesCommand(), a.usageCommand(), a.followersCommand(), a.pruneCommand(), a.migrateCommand(), a.mcpCommand(), a.checkCommand(), versionCommand(),
		}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return parent(root)
}

// command builds a command from its usage line, whose words in capitals say
// which arguments it takes: NAME one, [NAME] one or none, NAME... one or more.
func (a *app) command(use, short, example string, run func(ctx context.Context, args []string) error) *cobra.Command {
	names := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: short, Example: "  " + strings.ReplaceAll(example, "\n", "\n  "),
		Args: func(_ *cobra.Command, args []string) error {
			switch {
			case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
				return usagef("%s is missing", strings.TrimSuffix(names[len(args)], "..."))
			case len(args) > len(names) && !strings.Contains(use, "..."):
				return usagef("unexpected argument %q", text.Clip(args[len(names)], 40))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.load(); err != nil {
				return configError{err}
			}
			return run(cmd.Context(), args)
		},
	}
}

// parent makes cmd refuse a word that is none of its commands.
func parent(cmd *cobra.Command, children ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(children...)
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return nil
		}
		if cmd.Flags().Lookup(args[0]) != nil {
			return usagef("unknown command %q; did you mean --%[1]s?", args[0])
		}
		var names []string
		for _, child := range cmd.Commands() {
			names = append(names, child.Name())
		}
		return usagef("unknown command %q%s", text.Clip(args[0], 40), text.Hint(args[0], names))
	}
	if cmd.RunE == nil {
		cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	return cmd
}

// configError is a fault in the environment, the agents file or a connection that they name.
type configError struct{ error }

func (e configError) Unwrap() error { return e.error }

func configf(format string, args ...any) error { return configError{fmt.Errorf(format, args...)} }

// usageError is a fault in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
