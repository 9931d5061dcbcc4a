package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
)

func (a *app) notesCommand() *cobra.Command {
	var (
		filter client.NoteFilter
		asJSON bool
	)
	list := a.operate(reads, "list", "List the notes, the oldest first", "stretto notes list --agent assistant --scope tenant=acme",
		func(ctx context.Context, o operator, _ []string) error {
			notes, err := o.Notes(ctx, filter)
			if err != nil {
				return err
			}
			return printList(notes, asJSON, "NOTE,AGENT,SCOPE,TEXT", func(n stretto.Note) []any { return []any{n.ID, n.Agent, n.Scope, n.Text} })
		})
	list.Flags().StringVar(&filter.Agent, "agent", "", "only those of the agent with this `name`")
	addScopeFlag(list, &filter.Scope, "only those whose scope has this pair")
	remove := a.operate(reads, "delete NOTE...", "Delete notes, so that no later turn is given them",
		"stretto notes delete $(stretto notes list --scope user=42 --json | jq -r .id)",
		func(ctx context.Context, o operator, ids []string) error {
			for _, id := range ids {
				if err := a.confirm(o.DeleteNote(ctx, id), "Deleted %s.", id); err != nil {
					return err
				}
			}
			return nil
		})
	return parent(&cobra.Command{Use: "notes", Short: "List and delete what reflection has kept", Example: "  stretto notes list"},
		addJSONFlag(list, &asJSON), remove)
}

func (a *app) migrateCommand() *cobra.Command {
	cmd := a.command("migrate", "Create or upgrade the store's tables", "STRETTO_STORE=postgres://owner@localhost/stretto stretto migrate",
		func(ctx context.Context, _ []string) error {
			store, err := a.openStore(ctx)
			if err == nil {
				fmt.Printf("Store %s is up to date.\n", store.ID())
			}
			return err
		})
	cmd.Long = cmd.Short + ".\n\nEvery command does this when it must. Run it first where the workers' role may\nnot change tables."
	return cmd
}
