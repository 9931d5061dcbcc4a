package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/follow"
	"github.com/stretto/stretto/internal/text"
)

func (a *app) followersCommand() *cobra.Command {
	var asJSON bool
	list := func(use, short string) *cobra.Command {
		return addJSONFlag(a.operate(reads, use, short, "stretto followers list\nstretto followers replay webhook:audit",
			func(ctx context.Context, o operator, _ []string) error {
				all, err := o.Followers(ctx)
				if err != nil {
					return err
				}
				return printList(all, asJSON, "FOLLOWER,OWNER,PENDING,LAG,FAILING,PARKED,DELIVERED,FAILURES,LAST FAILURE,ERROR", func(f client.FollowerStatus) []any {
					lag := (time.Duration(f.LagMS) * time.Millisecond).Round(100 * time.Millisecond)
					return []any{f.Name, cmp.Or(f.Owner, "not running"), f.Pending, lag.String(), f.Failing, f.Parked, f.Delivered, f.Failures, f.ErrorTime, f.Error}
				})
			}), &asJSON)
	}
	parked := a.operate(reads, "parked FOLLOWER", "List the events that a follower has given up on", "stretto followers parked webhook:audit",
		func(ctx context.Context, o operator, args []string) error {
			var all []client.ParkedEvent
			for page := (client.Page{Limit: 1000}); ; {
				found, err := o.Parked(ctx, args[0], page)
				if err != nil {
					return o.hintFollower(ctx, args[0], err)
				}
				if all, page.Cursor = append(all, found.Parked...), found.Next; found.Next == "" {
					break
				}
			}
			return printList(all, asJSON, "EVENT,CONVERSATION,TASK,SEQ,TYPE,PARKED,ERROR", func(e client.ParkedEvent) []any {
				return []any{e.ID, e.Conversation, e.Task, e.Seq, e.Type, e.Time, e.Error}
			})
		})
	replay := a.operate(reads, "replay FOLLOWER [EVENT...]", "Deliver parked events again; with none named, all, and retry now what waits",
		"stretto followers replay webhook:audit",
		func(ctx context.Context, o operator, args []string) error {
			n, err := o.Replay(ctx, args[0], args[1:]...)
			return a.confirm(o.hintFollower(ctx, args[0], err), "Parked events that are due again: %d.", n)
		})
	remove := a.operate(reads, "remove FOLLOWER", "Forget a follower that no process runs, with its pending and parked events",
		"stretto followers remove webhook:audit",
		func(ctx context.Context, o operator, args []string) error {
			return a.confirm(o.hintFollower(ctx, args[0], o.RemoveFollower(ctx, args[0])), "Removed %s.", args[0])
		})
	return parent(list("followers", "Show the lag and failures of webhooks and channels, and replay what they parked"),
		list("list", "List the followers"), addJSONFlag(parked, &asJSON), replay, remove)
}

// hintFollower adds the followers that exist to the error for one that does not.
func (o operator) hintFollower(ctx context.Context, name string, err error) error {
	if !errors.Is(err, stretto.ErrNotFound) {
		return err
	}
	all, _ := o.Followers(ctx)
	var names []string
	for _, f := range all {
		if f.Name == name { // it is an event that was not found
			return err
		}
		names = append(names, f.Name)
	}
	return fmt.Errorf("%w%s", err, text.Hint(name, names))
}

// warnOfAbandoned names the store's followers that neither this process nor another runs.
func (n *node) warnOfAbandoned(ctx context.Context, own []follow.Follower) {
	all, _ := n.client.Followers(ctx)
	for _, f := range all {
		if f.Owner == "" && !slices.ContainsFunc(own, func(o follow.Follower) bool { return o.Name == f.Name }) {
			n.logger.Warn("Nobody runs this follower, so its events pile up; if it is no longer wanted, run `stretto followers remove`",
				"follower", screen.OneLine(f.Name), "pending", f.Pending)
		}
	}
}
