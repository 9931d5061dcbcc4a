package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/transcript"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/text"
)

func (a *app) forkConversation() *cobra.Command {
	var turn uint32
	cmd := a.operate(reads, "fork CONVERSATION NEW", "Copy a conversation's transcript into a new one; no call runs again",
		"stretto conversations fork ticket-42 ticket-42b --turn 3",
		func(ctx context.Context, o operator, args []string) error {
			return a.created(o.Fork(ctx, args[0], args[1], int(turn)))
		})
	cmd.Flags().Uint32Var(&turn, "turn", 0, "copy to the end of the turn with this `number` (default all that have finished)")
	return cmd
}

func (a *app) created(c stretto.Conversation, err error) error {
	return a.confirm(err, "Created %s, to the end of its turn %d. Carry on with: stretto chat --conversation %[1]s", c.ID, c.Turns)
}

func (a *app) rewindConversation() *cobra.Command {
	var discardWrites bool
	cmd := a.operate(reads, "rewind CONVERSATION TURN", "Drop the turns after TURN from a settled conversation; 0 drops all",
		"stretto conversations rewind ticket-42 3",
		func(ctx context.Context, o operator, args []string) error {
			return a.confirm(rewind(ctx, o.Client, args[0], args[1], discardWrites), "Conversation %s has no turn after %s.", args[0], args[1])
		})
	cmd.Flags().BoolVar(&discardWrites, "discard-writes", false, "drop turns that ran a write too; what they did is not undone")
	return cmd
}

func rewind(ctx context.Context, c *client.Client, conversation, turn string, discardWrites bool) error {
	n, err := turnNumber(turn)
	if err == nil {
		err = c.Rewind(ctx, conversation, client.Rewind{Turn: n, DiscardWrites: discardWrites})
	}
	if errors.Is(err, stretto.ErrConflict) {
		return engine.Errorf(stretto.ErrConflict, "%s", strings.Replace(err.Error(), "discard_writes", "--discard-writes", 1))
	}
	return err
}

func turnNumber(word string) (int, error) {
	n, err := strconv.ParseUint(word, 10, 31)
	if err != nil {
		return 0, usagef("%q is not a turn's number", text.Clip(word, 40))
	}
	return int(n), nil
}

func (a *app) importConversation() *cobra.Command {
	var flags client.Import
	cmd := a.command("import CONVERSATION FILE", "Create a conversation from a saved transcript; a FILE of - is stdin",
		"stretto conversations show ticket-42 --json >ticket.json\nstretto conversations import ticket-42b ticket.json",
		func(ctx context.Context, args []string) error {
			in, err := readTranscript(ctx, args[1])
			if err != nil {
				return configf("%s: %w", args[1], err)
			}
			in.Agent, in.Title = cmp.Or(flags.Agent, in.Agent), cmp.Or(flags.Title, in.Title)
			if len(flags.Scope) > 0 {
				in.Scope = flags.Scope
			}
			o, err := a.connect(ctx, stores)
			if err != nil {
				return err
			}
			return a.created(o.Import(ctx, args[0], in))
		})
	cmd.Long = cmd.Short + `.

FILE is what "conversations show --json" or GET /v1/conversations/ID/messages
gives, or only its messages, in an array or one after another. Nothing runs.`
	cmd.Flags().StringVar(&flags.Agent, "agent", "", "the `name` of the agent that answers later messages (default the file's, or the first)")
	cmd.Flags().StringVar(&flags.Title, "title", "", "its `title` (default the file's)")
	addScopeFlag(cmd, &flags.Scope, "a pair of its scope, which then replaces the file's")
	return cmd
}

func readTranscript(ctx context.Context, path string) (client.Import, error) {
	data, err := readInput(ctx, path)
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		err = failure.Err
	}
	if err != nil {
		return client.Import{}, err
	}
	return transcript.Parse(data)
}

func (a *app) titleConversation() *cobra.Command {
	return a.operate(reads, "title CONVERSATION TITLE...", `Name a conversation; a TITLE of "" removes the name`,
		`stretto conversations title ticket-42 "Refund for order 7"`,
		func(ctx context.Context, o operator, args []string) error {
			return o.SetTitle(ctx, args[0], strings.Join(args[1:], " "))
		})
}
