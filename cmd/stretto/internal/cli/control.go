package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

func (a *app) logCommand() *cobra.Command {
	var (
		follow, asJSON bool
		after          uint32
		step           client.Step
		cmd            *cobra.Command
	)
	cmd = a.operate(reads, "log CONVERSATION", "Print a conversation's events", "stretto log ticket-42\nstretto log --follow --json ticket-42\nstretto log --request 2 --turn 1 ticket-42",
		func(ctx context.Context, o operator, args []string) error {
			if cmd.Flags().Changed("request") {
				request, err := o.Request(ctx, args[0], step)
				if err != nil {
					return err
				}
				return printJSON(request)
			}
			if step != (client.Step{}) {
				return configf("--turn and --task say whose --request to print")
			}
			events := o.Events(ctx, args[0], int64(after))
			if follow {
				return unlessStopped(ctx, printEvents(os.Stdout, events, asJSON))
			}
			state, err := o.Conversation(ctx, args[0])
			if err != nil || state.Seq <= int64(after) {
				return err
			}
			return printEvents(os.Stdout, func(yield func(stretto.Event, error) bool) {
				for e, err := range events {
					if !yield(e, err) || e.Seq == state.Seq {
						return
					}
				}
			}, asJSON)
		})
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on with new events until Ctrl-C")
	cmd.Flags().Uint32Var(&after, "after", 0, "start after the event with this `number`")
	cmd.Flags().IntVar(&step.Number, "request", 0, "print what the model was sent at this `step`, as JSON, in place of events")
	cmd.Flags().IntVar(&step.Turn, "turn", 0, "the `number` of that step's turn (default the latest that has the step)")
	cmd.Flags().StringVar(&step.Task, "task", "", "the `id` of the subagent whose step it is")
	return addJSONFlag(cmd, &asJSON)
}

func (a *app) cancelCommand() *cobra.Command {
	var (
		cmd    *cobra.Command
		number int
	)
	cmd = a.operate(records, "cancel CONVERSATION", "Cancel a conversation's turns and tasks, or one turn",
		"stretto cancel ticket-42\nstretto cancel ticket-42 --turn 1",
		func(ctx context.Context, o operator, args []string) error {
			if cmd.Flags().Changed("turn") {
				return o.done(ctx, cancelTurn(ctx, o.Client, args[0], number), args[0], "The cancel is recorded.")
			}
			return o.done(ctx, o.Cancel(ctx, args[0]), args[0], "The cancel is recorded.")
		})
	cmd.Flags().IntVar(&number, "turn", 0, "cancel only the turn with this `number`; background tasks go on")
	return cmd
}

func cancelTurn(ctx context.Context, c *client.Client, conversation string, number int) error {
	turn, err := c.Turn(ctx, conversation, number)
	if err != nil {
		return err
	}
	return turn.Cancel(ctx)
}

func (a *app) resultCommand() *cobra.Command {
	var failed bool
	cmd := a.operate(records, "result CONVERSATION CALL TEXT", "Answer a call of an external tool; a TEXT of - is read from stdin",
		`stretto result ticket-42 c3 '{"signed": true}'
stretto result ticket-42 c3 --error "The customer hung up."`,
		func(ctx context.Context, o operator, args []string) (err error) {
			var result stretto.Result
			if result.Text, err = textArgument(ctx, args[2:]); err != nil {
				return err
			}
			if failed {
				result.Outcome = stretto.OutcomeError
			}
			return o.done(ctx, o.PostResult(ctx, args[0], args[1], result), args[0], "The result of %s is stored.", args[1])
		})
	cmd.Flags().BoolVar(&failed, "error", false, "report the text as the call's failure")
	return cmd
}
