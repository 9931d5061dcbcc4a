package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
)

func (a *app) tasksCommand() *cobra.Command {
	return parent(&cobra.Command{
		Use: "tasks", Short: "Inspect and control background tools and subagents",
		Example: "  stretto tasks list ticket-42\n  stretto tasks wait ticket-42 t1 t2",
	}, a.listTasks(), a.taskInfo(), a.taskLog(), a.sendToTask(), a.killTask(), a.waitTasks(), a.focusTask())
}

func allTasks(ctx context.Context, c *client.Client, conversation string) (all []stretto.Task, err error) {
	for page := (client.Page{}); ; {
		list, err := c.Tasks(ctx, conversation, page)
		if all, page.Cursor = append(all, list.Tasks...), list.Next; err != nil || list.Next == "" {
			return all, err
		}
	}
}

// withCause gives a failed subagent its last turn's own error, of which its parent is told less.
func withCause(ctx context.Context, c *client.Client, conversation string, task stretto.Task) stretto.Task {
	if task.Agent != "" && task.State == stretto.TaskFailed {
		for e := range c.TaskLog(ctx, conversation, task.ID) { // failing that, the parent's will do
			if e.Type == stretto.EventTurnFinished {
				task.Error = cmp.Or(e.Error, task.Error)
			}
		}
	}
	return task
}

func (a *app) listTasks() *cobra.Command {
	var asJSON bool
	return addJSONFlag(a.operate(reads, "list CONVERSATION", "List a conversation's tasks", "stretto tasks list ticket-42",
		func(ctx context.Context, o operator, args []string) error {
			tasks, err := allTasks(ctx, o.Client, args[0])
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(tasks...)
			}
			return view.Tasks(os.Stdout, tasks)
		}), &asJSON)
}

func (a *app) taskInfo() *cobra.Command {
	var asJSON bool
	return addJSONFlag(a.operate(reads, "info CONVERSATION TASK", "Show a task with its result", "stretto tasks info ticket-42 t1",
		func(ctx context.Context, o operator, args []string) error {
			task, err := o.Task(ctx, args[0], args[1])
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(task)
			}
			return view.Task(os.Stdout, withCause(ctx, o.Client, args[0], task))
		}), &asJSON)
}

func (a *app) taskLog() *cobra.Command {
	var follow, asJSON bool
	cmd := a.operate(reads, "log CONVERSATION TASK", "Print a task's events", "stretto tasks log ticket-42 t1",
		func(ctx context.Context, o operator, args []string) error {
			if follow {
				return unlessStopped(ctx, printEvents(os.Stdout, o.TaskEvents(ctx, args[0], args[1], 0), asJSON))
			}
			return printEvents(os.Stdout, o.TaskLog(ctx, args[0], args[1]), asJSON)
		})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on with new events until Ctrl-C, or until a tool ends")
	return addJSONFlag(cmd, &asJSON)
}

func (a *app) sendToTask() *cobra.Command {
	var (
		wait   bool
		sender string
	)
	cmd := a.operate(calls, "send CONVERSATION TASK TEXT...", "Continue a subagent; a TEXT of - is read from stdin",
		`stretto tasks send ticket-42 t1 --wait "And the week before?"`,
		func(ctx context.Context, o operator, args []string) error {
			words, err := textArgument(ctx, args[2:])
			if err != nil {
				return err
			}
			turn, err := o.SendToTask(ctx, args[0], args[1], client.Message{Text: words, Sender: sender})
			if err != nil {
				return err
			}
			a.screen.Printf(screen.Normal, "Sent as turn %d of %s.", turn.Number, turn.Task)
			if o.warnIfUnserved(ctx, args[0]); !wait {
				return nil
			}
			answer, err := turn.WaitSettled(ctx)
			view.Text(os.Stdout, answer.Text)
			return err
		})
	cmd.Flags().BoolVar(&wait, "wait", false, "wait for the answer and print it")
	addSenderFlag(cmd, &sender)
	return cmd
}

func (a *app) killTask() *cobra.Command {
	cmd := a.operate(records, "kill CONVERSATION TASK", "Cancel a task with its descendants", "stretto tasks kill ticket-42 t1",
		func(ctx context.Context, o operator, args []string) error {
			return o.done(ctx, o.CancelTask(ctx, args[0], args[1]), args[0], "The cancel is recorded.")
		})
	cmd.Aliases = []string{"cancel"}
	return cmd
}

func (a *app) waitTasks() *cobra.Command {
	var (
		timeout durationFlag
		asJSON  bool
	)
	cmd := a.operate(reads, "wait CONVERSATION TASK...", "Wait for tasks and print their results; exit 1 unless all completed",
		"stretto tasks wait ticket-42 t1 t2 --timeout 5m",
		func(ctx context.Context, o operator, args []string) error {
			waiting := ctx
			if timeout > 0 {
				var cancel context.CancelFunc
				waiting, cancel = context.WithTimeout(ctx, time.Duration(timeout))
				defer cancel()
			}
			o.warnIfUnserved(ctx, args[0])
			if _, err := o.WaitTasks(waiting, args[0], args[1:]...); err != nil && !errors.Is(waiting.Err(), context.DeadlineExceeded) {
				return err
			}
			var unfinished error
			for i, id := range args[1:] {
				task, err := o.Task(ctx, args[0], id)
				if err == nil && asJSON {
					err = printJSON(task)
				} else if err == nil {
					if i > 0 {
						fmt.Println()
					}
					err = view.Task(os.Stdout, withCause(ctx, o.Client, args[0], task))
				}
				if err != nil {
					return err
				}
				if task.State != stretto.TaskCompleted {
					unfinished = fmt.Errorf("task %s has not completed: its state is %s", id, view.TaskState(task.State, task.Outcome))
				}
			}
			return unfinished
		})
	cmd.Flags().Var(&timeout, "timeout", "give up after this long")
	return addJSONFlag(cmd, &asJSON)
}

func (a *app) focusTask() *cobra.Command {
	return a.operate(reads, "focus CONVERSATION [TASK]", "Route a conversation's messages to one subagent; with no TASK, stop",
		"stretto tasks focus ticket-42 t1\nstretto tasks focus ticket-42",
		func(ctx context.Context, o operator, args []string) error {
			task, to := "", "its own agent"
			if len(args) == 2 {
				task, to = args[1], args[1]
			}
			return a.confirm(o.Focus(ctx, args[0], task), "Messages to %s now go to %s.", args[0], to)
		})
}
