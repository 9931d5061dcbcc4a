package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/stretto/stretto"
)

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
	orders map[string][]order // by customer@tenant
}

func newShop() *shop {
	return &shop{orders: map[string][]order{
		"customer@acme":   {{ID: "A1", Item: "kettle", Dollars: 40}, {ID: "A2", Item: "coffee grinder", Dollars: 250}},
		"customer@globex": {{ID: "B1", Item: "toaster", Dollars: 60}},
	}}
}

// customer comes from the scope, which the login set and the model cannot change.
func customer(ctx context.Context) string {
	scope := stretto.CallFrom(ctx).Scope
	return scope["customer"] + "@" + scope["tenant"]
}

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
