package cli

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/cmd/stretto/internal/view"
	"github.com/stretto/stretto/internal/engine"
)

func (a *app) approvalsCommand() *cobra.Command {
	var (
		filter client.ApprovalFilter
		limit  uint
		asJSON bool
	)
	cmd := a.operate(reads, "approvals", "List the calls that wait for a decision, the oldest first", "stretto approvals --scope tenant=acme",
		func(ctx context.Context, o operator, _ []string) error {
			var all []stretto.PendingCall
			for page, more := (client.Page{}), true; more; {
				list, err := o.Approvals(ctx, filter, page)
				if err != nil {
					return err
				}
				all, page.Cursor, more = append(all, list.Approvals...), list.Next, list.Next != ""
				if limit > 0 && (uint(len(all)) > limit || uint(len(all)) == limit && more) {
					all, more = all[:limit], false
					defer a.screen.Printf(screen.Dim, "There are more; --limit 0 lists all.")
				}
			}
			return printList(all, asJSON, "CONVERSATION,CALL,TOOL,REQUESTED,SENDER,SCOPE,ARGUMENTS", func(p stretto.PendingCall) []any {
				return []any{p.Conversation, p.Call, p.Tool, p.Requested, p.Sender, p.Scope, view.Arguments(p.Arguments)}
			})
		})
	addScopeFlag(cmd, &filter.Scope, "only those whose scope has this pair")
	cmd.Flags().UintVar(&limit, "limit", 100, "list at most this `number`; 0 for all")
	return addJSONFlag(cmd, &asJSON)
}

func (a *app) approveCommand() *cobra.Command {
	var (
		deny     bool
		decision client.Decision
		cmd      *cobra.Command
	)
	cmd = a.operate(records, "approve CONVERSATION [CALL]", "Approve or deny a call that waits",
		`stretto approve ticket-42 c3
stretto approve ticket-42 c3 --arguments '{"order":"A-17","amount":200}'
stretto approve ticket-42 t1.c2 --deny --reason "Over the refund limit."`,
		func(ctx context.Context, o operator, args []string) error {
			if cmd.Flags().Changed("arguments") && decision.Arguments == "" {
				return usagef("--arguments is empty; give a JSON object, or leave it out")
			}
			state, err := o.Conversation(ctx, args[0])
			if err != nil {
				return err
			}
			call := stretto.PendingCall{}
			switch {
			case len(args) == 2:
				call.Call = args[1]
			case len(state.Approvals) == 0:
				return engine.Errorf(stretto.ErrNotFound, "no call of conversation %s is waiting for approval", args[0])
			case len(state.Approvals) > 1:
				return usagef("%d calls are waiting, so name one; `stretto conversations show %s` lists them", len(state.Approvals), args[0])
			}
			for _, k := range state.Approvals {
				if call.Call == "" || call.Call == k.Call {
					call = k
				}
			}
			decision.Approve, decision.By = !deny, cmp.Or(decision.By, userName())
			if decision.Arguments != "" {
				call.Arguments = json.RawMessage(decision.Arguments)
			}
			verb := "Approved"
			if deny {
				verb = "Denied"
			}
			return o.done(ctx, o.Decide(ctx, args[0], call.Call, decision), args[0], "%s %s %s %s", verb, call.Call, call.Tool, view.Arguments(call.Arguments))
		})
	cmd.Long = cmd.Short + ". CALL may be left out if only one waits."
	cmd.Flags().BoolVar(&deny, "deny", false, "deny it")
	cmd.Flags().StringVar(&decision.Reason, "reason", "", "the `text` to record; the model reads that of a denial or an edit")
	cmd.Flags().StringVar(&decision.Arguments, "arguments", "", "run with this `JSON` object in place of the call's arguments")
	cmd.Flags().BoolVar(&decision.Remember, "remember", false, "stop asking for this tool in this conversation")
	cmd.Flags().StringVar(&decision.By, "by", "", "the `name` to record (default your login)")
	return cmd
}
