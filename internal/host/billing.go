package host

import (
	"context"

	"github.com/stretto/stretto"
)

// Billing is what a worker knows of prices and quotas.
type Billing struct {
	Prices map[string]stretto.Price
	Quotas []stretto.Quota
	// Check is the team's own, if it has one.
	Check func(context.Context, stretto.Scope) error
}
