package cli

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
)

func (a *app) scheduleCommand() *cobra.Command {
	change := func(verb, short, past string, do func(*client.Client, context.Context, string) error) *cobra.Command {
		return a.operate(calls, verb+" SCHEDULE", short, "stretto schedule "+verb+" digest", func(ctx context.Context, o operator, args []string) error {
			return a.confirm(do(o.Client, ctx, args[0]), "%s %s.", past, args[0])
		})
	}
	return parent(&cobra.Command{
		Use: "schedule", Short: "Send messages on a schedule",
		Example: "  stretto schedule create digest --every 1h \"What is new?\"\n  stretto schedule list",
	}, a.createSchedule(), a.listSchedules(),
		change("pause", "Stop a schedule from firing", "Paused", (*client.Client).PauseSchedule),
		change("resume", "Let a paused schedule fire again", "Resumed", (*client.Client).ResumeSchedule),
		change("delete", "Remove a schedule; its conversation stays", "Deleted", (*client.Client).DeleteSchedule))
}

func (a *app) createSchedule() *cobra.Command {
	var (
		s     client.Schedule
		every durationFlag
		at    string
	)
	cmd := a.command("create SCHEDULE TEXT...", "Create a schedule, each firing of which sends TEXT to a conversation",
		`stretto schedule create digest --cron "0 9 * * 1-5" --time-zone Europe/Oslo "Summarise the night's alerts."
stretto schedule create reminder --at 2035-01-31T09:00:00Z --conversation ticket-42 "Any reply yet?"`,
		func(ctx context.Context, args []string) (err error) {
			s.ID, s.Conversation, s.Every = args[0], cmp.Or(s.Conversation, args[0]), time.Duration(every)
			if s.Text, err = textArgument(ctx, args[1:]); err != nil {
				return err
			}
			if s.Cron == "" && every == 0 && at == "" {
				return usagef("say when with --cron, --every or --at")
			}
			if at != "" {
				if s.At, err = time.Parse(time.RFC3339, at); err != nil {
					return usagef("--at is %q, not a time such as 2035-01-31T09:00:00+01:00", at)
				}
			}
			o, err := a.connect(ctx, creates)
			if err == nil {
				err = a.confirm(o.CreateSchedule(ctx, s), "Created %s, for conversation %s.", s.ID, s.Conversation)
			}
			if err != nil {
				return err
			}
			if workers, err := o.db.Leases(ctx, a.TaskQueue); err == nil && len(workers) == 0 {
				a.screen.Printf(screen.Yellow, "No worker is running. Its messages are answered under `stretto serve` or `stretto worker`.")
			}
			return nil
		})
	f := cmd.Flags()
	f.StringVar(&s.Cron, "cron", "", "fire by this `expression`: MINUTE HOUR DAY MONTH WEEKDAY")
	f.StringVar(&s.TimeZone, "time-zone", "", "the IANA `zone` that --cron is read in (default UTC)")
	f.Var(&every, "every", "fire at this interval, as in 15m or 1d")
	f.StringVar(&at, "at", "", "fire once, at this RFC 3339 `time`")
	f.StringVar(&s.Conversation, "conversation", "", "the conversation's `id` (default the schedule's)")
	f.StringVar(&s.Agent, "agent", "", "the `name` of the agent that answers")
	f.BoolVar(&s.Paused, "paused", false, "create it paused")
	addScopeFlag(cmd, &s.Scope, "a pair of a new conversation's scope")
	return cmd
}

func (a *app) listSchedules() *cobra.Command {
	var asJSON bool
	return addJSONFlag(a.command("list", "List the schedules", "stretto schedule list", func(ctx context.Context, _ []string) error {
		n := calls
		if a.storeIsNew() {
			n = reads
		}
		o, err := a.connect(ctx, n)
		if err != nil {
			return err
		}
		all, err := o.Schedules(ctx)
		if err != nil {
			return err
		}
		return printList(all, asJSON, "SCHEDULE,CONVERSATION,WHEN,NEXT,FIRED,TEXT", func(s client.Schedule) []any {
			var when, next any = s.At, s.Next
			if s.Cron != "" {
				when = s.Cron + " " + cmp.Or(s.TimeZone, "UTC")
			} else if s.Every != 0 {
				when = "every " + s.Every.String()
			}
			if s.Problem != "" {
				next = "paused: " + screen.OneLine(s.Problem)
			} else if s.Paused {
				next = "paused"
			}
			return []any{s.ID, s.Conversation, when, next, s.Fired, screen.Clip(screen.OneLine(s.Text), 60)}
		})
	}), &asJSON)
}
