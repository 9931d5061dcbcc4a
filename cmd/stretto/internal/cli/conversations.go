package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
)

func (a *app) conversationsCommand() *cobra.Command {
	cmd := a.listConversations("conversations", "List, show, name, fork, rewind, import and delete conversations",
		"stretto conversations --state waiting\nstretto conversations show ticket-42")
	return parent(cmd,
		a.listConversations("list", "List conversations, the newest first", "stretto conversations list --scope tenant=acme\nstretto conversations list --search refund --order updated"),
		a.showConversation(), a.titleConversation(), a.forkConversation(), a.rewindConversation(), a.importConversation(), a.deleteConversations())
}

func (a *app) listConversations(use, short, example string) *cobra.Command {
	var (
		filter client.Filter
		order  string
		limit  uint
		asJSON bool
	)
	cmd := a.operate(reads, use, short, example, func(ctx context.Context, o operator, _ []string) error {
		if filter.ByUpdate = order == "updated"; !filter.ByUpdate && order != "created" {
			return configf("--order is created or updated")
		}
		found, more, err := o.conversations(ctx, filter, int(limit))
		if err != nil {
			return err
		}
		if more {
			defer a.screen.Printf(screen.Dim, "There are more; --limit 0 lists all.")
		}
		return printConversations(found, asJSON)
	})
	addScopeFlag(cmd, &filter.Scope, "only those whose scope has this pair")
	cmd.Flags().StringVar((*string)(&filter.State), "state", "", "only those in this `state`: queued, running, waiting, background or settled")
	cmd.Flags().StringVarP(&filter.Query, "search", "q", "", "only those with this `text` in their id or title")
	cmd.Flags().StringVar(&order, "order", "created", "list the latest first by this `time`: created or updated")
	cmd.Flags().UintVar(&limit, "limit", 100, "list at most this `number`; 0 for all")
	return addJSONFlag(cmd, &asJSON)
}

func (o operator) conversations(ctx context.Context, f client.Filter, limit int) (all []stretto.Conversation, more bool, err error) {
	for page := (client.Page{}); ; {
		list, err := o.Conversations(ctx, f, page)
		all, page.Cursor = append(all, list.Conversations...), list.Next
		if limit > 0 && len(all) >= limit {
			return all[:limit], len(all) > limit || list.Next != "", err
		}
		if err != nil || list.Next == "" {
			return all, false, err
		}
	}
}

func printConversations(all []stretto.Conversation, asJSON bool) error {
	return printList(all, asJSON, "CONVERSATION,AGENT,STATE,TURNS,TOKENS,UPDATED,SCOPE,LAST TURN,TITLE", func(c stretto.Conversation) []any {
		return []any{c.ID, c.Agent, c.State, c.Turns, c.Usage.Total(), c.Updated, c.Scope, view.WithUnknown(string(c.Status), c.UnknownCalls), c.Title}
	})
}

func (a *app) showConversation() *cobra.Command {
	var asJSON bool
	return addJSONFlag(a.operate(reads, "show CONVERSATION [CALL]", "Show a conversation's state, approvals and transcript, or all of one call",
		"stretto conversations show ticket-42\nstretto conversations show ticket-42 c3",
		func(ctx context.Context, o operator, args []string) error {
			if len(args) == 2 {
				return printCall(ctx, os.Stdout, o.Client, args[0], args[1], asJSON)
			}
			state, err := o.Conversation(ctx, args[0])
			if err != nil {
				return err
			}
			messages := []stretto.Message{}
			for page, more := (client.Page{}), true; more; {
				transcript, err := o.Transcript(ctx, args[0], page)
				if err != nil {
					return err
				}
				messages, page.Cursor, more = append(messages, transcript.Messages...), transcript.Next, transcript.Next != ""
			}
			if asJSON {
				return printJSON(struct {
					stretto.Conversation
					Messages []stretto.Message `json:"messages"`
				}{state, messages})
			}
			tasks, err := allTasks(ctx, o.Client, args[0])
			if err == nil {
				err = view.Conversation(os.Stdout, state)
				view.Transcript(os.Stdout, messages, tasks)
			}
			return err
		}), &asJSON)
}

func printCall(ctx context.Context, w io.Writer, c *client.Client, conversation, id string, asJSON bool) error {
	call, err := c.Call(ctx, conversation, id)
	switch {
	case err != nil:
		return err
	case asJSON:
		return view.JSON(w, call)
	}
	return view.Call(w, call)
}

func (a *app) deleteConversations() *cobra.Command {
	var scope stretto.Scope
	cmd := a.command("delete [CONVERSATION...]", "Stop conversations and remove them from the store",
		"stretto conversations delete ticket-42\nstretto conversations delete --scope tenant=acme",
		func(ctx context.Context, ids []string) error {
			if len(ids) > 0 == (len(scope) > 0) {
				return usagef("give either the conversations' ids or --scope")
			}
			o, err := a.connect(ctx, records)
			if err != nil {
				return err
			}
			if len(scope) > 0 {
				return o.deleteAll(ctx, client.Filter{Scope: scope})
			}
			for _, id := range ids {
				if err := o.Delete(ctx, id); err != nil {
					return err
				}
				a.screen.Printf(screen.Normal, "Deleted %s.", id)
			}
			return nil
		})
	cmd.Long = cmd.Short + ", with their subagents and notes.\nThe ledger keeps what they spent, and Temporal their histories until its retention ends."
	addScopeFlag(cmd, &scope, "delete all whose scope has this pair")
	return cmd
}

func (o operator) deleteAll(ctx context.Context, f client.Filter) error {
	n, err := o.DeleteAll(ctx, f)
	if err == nil || n > 0 {
		fmt.Printf("Conversations deleted: %d\n", n)
	}
	return err
}

func (a *app) pruneCommand() *cobra.Command {
	var (
		age    durationFlag
		scope  stretto.Scope
		dryRun bool
	)
	cmd := a.command("prune", "Delete settled conversations that have been idle for long",
		"stretto prune --older-than 30d --dry-run\nstretto prune --older-than 12h --scope tenant=acme",
		func(ctx context.Context, _ []string) error {
			if age == 0 {
				return usagef("say how old with --older-than, as in --older-than 30d")
			}
			n := records
			if dryRun {
				n = reads
			}
			o, err := a.connect(ctx, n)
			if err != nil {
				return err
			}
			filter := client.Filter{Scope: scope, State: stretto.ConversationSettled, IdleBefore: age.ago()}
			if !dryRun {
				return o.deleteAll(ctx, filter)
			}
			found, _, err := o.conversations(ctx, filter, 0)
			if err != nil {
				return err
			}
			return printConversations(found, false)
		})
	cmd.Flags().Var(&age, "older-than", "how long since the last event, as in 12h or 30d (required)")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "list them and delete nothing")
	addScopeFlag(cmd, &scope, "only those whose scope has this pair")
	return cmd
}
