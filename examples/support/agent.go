package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stretto/stretto"
)

// Refunds of more dollars than this wait for a manager.
const approvalAbove = 100

func supportAgent(model stretto.Model, s *shop) stretto.Agent {
	return stretto.Agent{
		Name:         "support",
		Model:        model,
		Instructions: "You help a shop's customers. Look an order up before you refund it. Answer briefly.",
		Tools: []stretto.Tool{
			stretto.NewTool("list_orders", "The customer's orders.", s.list, stretto.ToolOptions{Effect: stretto.Read}),
			stretto.NewTool("refund", "Refund all or part of an order. An order can be refunded once.", s.refund, stretto.ToolOptions{
				Effect:         stretto.Write, // never runs twice, even after a crash
				Approval:       stretto.When(func(_ context.Context, r refund) bool { return r.Dollars > approvalAbove }),
				ApprovalExpiry: 72 * time.Hour,
			}),
		},
	}
}

type order struct {
	ID       string `json:"id"`
	Item     string `json:"item"`
	Dollars  int    `json:"dollars"`
	Refunded int    `json:"refunded"`
}

type refund struct {
	Order   string `json:"order" jsonschema:"the order's id"`
	Dollars int    `json:"dollars"`
}

// shop stands for your order system.
type shop struct {
	mu     sync.Mutex
	orders map[string][]order // by customer
}

func newShop() *shop {
	return &shop{orders: map[string][]order{
		"customer1": {{ID: "A1", Item: "kettle", Dollars: 40}, {ID: "A2", Item: "coffee grinder", Dollars: 250}},
		"customer2": {{ID: "B1", Item: "toaster", Dollars: 60}},
	}}
}

// customer comes from the scope, which the login set and the model cannot change.
func customer(ctx context.Context) string { return stretto.CallFrom(ctx).Scope["customer"] }

func (s *shop) list(ctx context.Context, _ struct{}) ([]order, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]order{}, s.orders[customer(ctx)]...), nil
}

func (s *shop) refund(ctx context.Context, r refund) (order, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders := s.orders[customer(ctx)]
	for i, o := range orders {
		switch {
		case o.ID != r.Order:
			continue
		case o.Refunded > 0: // or several small refunds would get round the approval
			return order{}, fmt.Errorf("order %s has already been refunded", o.ID)
		case r.Dollars < 1 || r.Dollars > o.Dollars:
			return order{}, fmt.Errorf("a refund of order %s is between 1 and %d dollars", o.ID, o.Dollars)
		}
		orders[i].Refunded = r.Dollars
		return orders[i], nil
	}
	return order{}, fmt.Errorf("this customer has no order %q", r.Order)
}
