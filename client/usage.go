package client

import (
	"context"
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
}

// UsageReport sums model requests, those of subagents and failed attempts included.
type UsageReport struct {
	Total  stretto.Usage `json:"total"`
	Models []ModelUsage  `json:"models"`
}

// ModelUsage is the sum for one agent and model.
type ModelUsage struct {
	Agent    string `json:"agent"`
	Model    string `json:"model"`
	Attempts int64  `json:"attempts"`
	Failed   int64  `json:"failed"`
	stretto.Usage
}

// Usage sums the tokens that were spent.
func (c *Client) Usage(ctx context.Context, f UsageFilter) (UsageReport, error) {
	var of engine.Conversation
	err := engine.CheckScope(f.Scope)
	if err == nil && f.Conversation != "" {
		of, err = c.record(ctx, f.Conversation)
	}
	if err != nil {
		return UsageReport{}, err
	}
	rows, err := c.db.Usage(ctx, sqlstore.UsageFilter{Scope: f.Scope, Root: of.Key, Since: f.Since, Until: f.Until})
	report := UsageReport{Models: []ModelUsage{}}
	for _, row := range rows {
		report.Total = report.Total.Add(row.Usage)
		report.Models = append(report.Models, ModelUsage(row))
	}
	return report, err
}
