package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/sqlstore"
)

// UsageFilter selects model requests. The zero value selects all.
type UsageFilter struct {
	// Scope selects conversations that have all these pairs.
	Scope        stretto.Scope
	Conversation string
	Since, Until time.Time
	// GroupBy names scope keys, and asks for a sum for each combination of their values.
	GroupBy []string
	// IncludeDeleted adds the requests of conversations that have been deleted.
	IncludeDeleted bool
}

// UsageReport sums model requests, those of subagents and failed attempts included.
type UsageReport struct {
	Total  stretto.Usage `json:"total"`
	Models []ModelUsage  `json:"models"`
	// Groups are nil unless the filter has GroupBy, and in order of their values.
	Groups []UsageGroup `json:"groups,omitzero"`
}

// UsageGroup is the sum for one combination of values. Its scope lacks a key that its conversations lack.
type UsageGroup struct {
	Scope stretto.Scope `json:"scope"`
	Total stretto.Usage `json:"total"`
}

// ModelUsage is the sum for one agent and model.
type ModelUsage struct {
	Agent    string `json:"agent"`
	Model    string `json:"model"`
	Attempts int64  `json:"attempts"`
	Failed   int64  `json:"failed"`
	stretto.Usage
}

// Usage sums the tokens that were spent, and their cost.
func (c *Client) Usage(ctx context.Context, f UsageFilter) (UsageReport, error) {
	var of engine.Conversation
	scope, err := c.narrow(f.Scope)
	if err = cmp.Or(err, engine.CheckKeys(f.GroupBy)); err == nil && f.Conversation != "" {
		of, err = c.record(ctx, f.Conversation)
	}
	if err != nil {
		return UsageReport{}, err
	}
	rows, err := c.db.Usage(ctx, sqlstore.UsageFilter{
		Scope: scope, Root: of.Key, Since: f.Since, Until: f.Until, GroupBy: f.GroupBy, Deleted: f.IncludeDeleted,
	})
	report := UsageReport{Models: byModel(rows)}
	for _, m := range report.Models {
		report.Total = report.Total.Add(m.Usage)
	}
	if len(f.GroupBy) > 0 {
		report.Groups = byGroup(rows, f.GroupBy)
	}
	return report, err
}

func byModel(rows []sqlstore.ModelUsage) []ModelUsage {
	order := func(a, b sqlstore.ModelUsage) int {
		return cmp.Or(cmp.Compare(a.Agent, b.Agent), cmp.Compare(a.Model, b.Model))
	}
	slices.SortFunc(rows, order)
	models := []ModelUsage{}
	for i, row := range rows {
		if i == 0 || order(rows[i-1], row) != 0 {
			models = append(models, ModelUsage{Agent: row.Agent, Model: row.Model})
		}
		m := &models[len(models)-1]
		m.Attempts, m.Failed, m.Usage = m.Attempts+row.Attempts, m.Failed+row.Failed, m.Add(row.Usage)
	}
	return models
}

func byGroup(rows []sqlstore.ModelUsage, keys []string) []UsageGroup {
	value := func(row sqlstore.ModelUsage, key string) string {
		if v, has := row.Group[key]; has {
			return "=" + v
		}
		return ""
	}
	order := func(a, b sqlstore.ModelUsage) int {
		return slices.CompareFunc(keys, keys, func(key, _ string) int { return cmp.Compare(value(a, key), value(b, key)) })
	}
	slices.SortFunc(rows, order)
	groups := []UsageGroup{}
	for i, row := range rows {
		if i == 0 || order(rows[i-1], row) != 0 {
			groups = append(groups, UsageGroup{Scope: row.Group})
		}
		g := &groups[len(groups)-1]
		g.Total = g.Total.Add(row.Usage)
	}
	return groups
}
