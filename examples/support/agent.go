package main

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/model"
	"github.com/stretto/stretto/model/anthropic"
	"github.com/stretto/stretto/worker"
)

// Refunds of more dollars than this wait for a manager.
const approvalAbove = 100

// tenantModel uses a tenant's own key if it has one, such as KEY_ACME, and otherwise yours.
func tenantModel(_ context.Context, scope stretto.Scope) (stretto.Model, error) {
	return anthropic.New("claude-sonnet-5-5", anthropic.Options{APIKey: os.Getenv("KEY_" + strings.ToUpper(scope["tenant"]))}), nil
}

func support(choose func(context.Context, stretto.Scope) (stretto.Model, error), s *shop) worker.Options {
	agent := stretto.Agent{
		Name:         "support",
		Model:        model.ByScope(choose, model.ScopeOptions{Per: []string{"tenant"}}),
		Instructions: "You help a shop's customers. Look an order up before you refund it. Answer briefly.",
		InstructionsFor: func(_ context.Context, scope stretto.Scope) (string, error) {
			return fmt.Sprintf("The shop is called %s.", scope["tenant"]), nil
		},
		Tools: []stretto.Tool{
			stretto.NewTool("list_orders", "The customer's orders.", s.list, stretto.ToolOptions{Effect: stretto.Read}),
			stretto.NewTool("refund", "Refund all or part of an order. An order can be refunded once.", s.refund, stretto.ToolOptions{
				Effect:               stretto.Write, // never runs twice, even after a crash
				Approval:             stretto.When(func(_ context.Context, r refund) bool { return r.Dollars > approvalAbove }),
				ApprovalExpiry:       72 * time.Hour,
				OffloadApprovalAfter: 10 * time.Second, // then the customer gets an answer meanwhile
			}),
		},
	}
	return worker.Options{
		Agents: []stretto.Agent{agent},
		Prices: map[string]stretto.Price{"anthropic/claude-sonnet-5-5": {Input: 3, Output: 15, CacheRead: 0.3, CacheWrite: 3.75}},
		Quotas: []stretto.Quota{{Per: []string{"tenant"}, MaxRunningTurns: 4, MaxTokens: 1_000_000, Window: 24 * time.Hour}},
	}
}
