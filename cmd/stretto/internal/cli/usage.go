package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	"github.com/stretto/stretto/cmd/stretto/internal/screen"
	"github.com/stretto/stretto/internal/text"
)

func (a *app) usageCommand() *cobra.Command {
	var (
		filter client.UsageFilter
		since  durationFlag
		asJSON bool
	)
	cmd := a.operate(reads, "usage", "Sum the tokens spent and their cost, failed attempts included",
		"stretto usage --scope tenant=acme --since 30d\nstretto usage --group-by tenant --include-deleted",
		func(ctx context.Context, o operator, _ []string) error {
			filter.Since = since.ago()
			report, err := o.Usage(ctx, filter)
			if err != nil {
				return err
			}
			defer o.warnOfAbsentKeys(ctx, report.Groups, filter)
			switch {
			case asJSON:
				return printJSON(report)
			case len(filter.GroupBy) > 0:
				return printGroups(report, filter.GroupBy)
			}
			return printModels(report)
		})
	addScopeFlag(cmd, &filter.Scope, "only conversations whose scope has this pair")
	cmd.Flags().StringVar(&filter.Conversation, "conversation", "", "only the conversation with this `id`")
	cmd.Flags().Var(&since, "since", "only requests within this long, as in 12h or 30d")
	cmd.Flags().StringSliceVar(&filter.GroupBy, "group-by", nil, "a sum for each value of this scope `key`")
	cmd.Flags().BoolVar(&filter.IncludeDeleted, "include-deleted", false, "add the requests of deleted conversations")
	return addJSONFlag(cmd, &asJSON)
}

// warnOfAbsentKeys names the keys to group by that no group has, since they may be misspelt.
func (o operator) warnOfAbsentKeys(ctx context.Context, groups []client.UsageGroup, filter client.UsageFilter) {
	for _, key := range filter.GroupBy {
		if len(groups) == 0 || slices.ContainsFunc(groups, func(g client.UsageGroup) bool { _, has := g.Scope[key]; return has }) {
			continue
		}
		latest, _ := o.Conversations(ctx, client.Filter{Scope: filter.Scope}, client.Page{})
		others := stretto.Scope{}
		for _, c := range latest.Conversations {
			maps.Copy(others, c.Scope)
		}
		delete(others, key)
		o.app.screen.Printf(screen.Yellow, "No conversation in this report has %q in its scope%s", key, cmp.Or(text.Hint(key, slices.Sorted(maps.Keys(others))), "."))
	}
}

func printModels(report client.UsageReport) error {
	total := client.ModelUsage{Agent: "(all)", Usage: report.Total}
	for _, m := range report.Models {
		total.Attempts, total.Failed = total.Attempts+m.Attempts, total.Failed+m.Failed
	}
	header, cells := usageColumns(report)
	return printList(append(report.Models, total), false, "AGENT,MODEL,REQUESTS,FAILED,"+header, func(m client.ModelUsage) []any {
		return append([]any{m.Agent, m.Model, m.Attempts, m.Failed}, cells(m.Usage)...)
	})
}

func printGroups(report client.UsageReport, keys []string) error {
	header, cells := usageColumns(report)
	return printList(append(report.Groups, client.UsageGroup{Total: report.Total}), false, "SCOPE,"+header, func(g client.UsageGroup) []any {
		var pairs []string
		for _, key := range keys {
			if value, has := g.Scope[key]; has {
				pairs = append(pairs, key+"="+value)
			}
		}
		if g.Scope == nil {
			pairs = []string{"(all)"}
		} else if pairs == nil {
			pairs = []string{"(none)"}
		}
		return append([]any{strings.Join(pairs, " ")}, cells(g.Total)...)
	})
}

// usageColumns has one for cost if any price was known.
func usageColumns(report client.UsageReport) (header string, cells func(stretto.Usage) []any) {
	priced := report.Total.Cost > 0
	if header = "INPUT,CACHE READ,CACHE WRITE,OUTPUT,REASONING"; priced {
		header += ",COST"
	}
	return header, func(u stretto.Usage) []any {
		row := []any{u.Input, u.CacheRead, u.CacheWrite, u.Output, u.Reasoning}
		if priced {
			row = append(row, strconv.FormatFloat(u.Cost, 'f', 6, 64))
		}
		return row
	}
}
