package cli

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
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
	var turn turnFlag
	cmd := a.operate(reads, "fork CONVERSATION NEW", "Copy a conversation's transcript into a new one; no call runs again",
		"stretto conversations fork ticket-42 ticket-42b --turn 3",
		func(ctx context.Context, o operator, args []string) error {
			return a.created(o.Fork(ctx, args[0], args[1], int(turn)))
		})
	cmd.Flags().Var(&turn, "turn", "copy to the end of the turn with this `number` (default all that have finished)")
	return cmd
}

// turnFlag is a turn's number. It is zero only if it was left out, which means all turns.
type turnFlag int

func (*turnFlag) String() string { return "" }
func (*turnFlag) Type() string   { return "number" }

func (t *turnFlag) Set(word string) error {
	n, err := turnNumber(word)
	if *t = turnFlag(n); err == nil && n == 0 {
		return errors.New("turns are numbered from 1; leave the number out for all")
	}
	return err
}

func (a *app) created(c stretto.Conversation, err error) error {
	return a.confirm(err, "Created %s, to the end of its turn %d. Carry on with: stretto chat --conversation %[1]s", c.ID, c.Turns)
}

func (a *app) rewindConversation() *cobra.Command {
	var discardWrites bool
	cmd := a.operate(reads, "rewind CONVERSATION TURN", "Drop the turns after TURN from a settled conversation; 0 drops all",
		"stretto conversations rewind ticket-42 3",
		func(ctx context.Context, o operator, args []string) error {
			return a.rewind(ctx, o.Client, args[0], args[1], discardWrites)
		})
	cmd.Flags().BoolVar(&discardWrites, "discard-writes", false, "drop turns that ran a write too; what they did is not undone")
	return cmd
}

func (a *app) rewind(ctx context.Context, c *client.Client, conversation, turn string, discardWrites bool) error {
	n, err := turnNumber(turn)
	if err != nil {
		return err
	}
	later, err := turnsAfter(ctx, c, conversation, n)
	if err != nil {
		return err
	}
	switch err := c.Rewind(ctx, conversation, client.Rewind{Turn: n, DiscardWrites: discardWrites}); {
	case errors.Is(err, stretto.ErrConflict):
		return engine.Errorf(stretto.ErrConflict, "%s", strings.Replace(err.Error(), "discard_writes", "--discard-writes", 1))
	case len(later) == 0:
		return a.confirm(err, "There was nothing to drop from %s.", conversation)
	case len(later) == 1:
		return a.confirm(err, "Dropped turn %d from %s.", later[0], conversation)
	default:
		return a.confirm(err, "Dropped %d turns from %s, from turn %d to turn %d.", len(later), conversation, later[0], later[len(later)-1])
	}
}

// turnsAfter lists, in order, the turns at the transcript's end that are later than this one.
func turnsAfter(ctx context.Context, c *client.Client, conversation string, turn int) ([]int, error) {
	later := map[int]bool{}
	for page, more := (client.Page{Backward: true}), true; more; {
		found, err := c.Transcript(ctx, conversation, page)
		if err != nil {
			return nil, err
		}
		page.Cursor, more = found.Next, found.Next != ""
		for _, m := range found.Messages {
			if m.Turn > turn {
				later[m.Turn] = true
			} else {
				more = false
			}
		}
	}
	return slices.Sorted(maps.Keys(later)), nil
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
