package modelstep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/host"
	"github.com/stretto/stretto/internal/protocol"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
)

// errUnchecked is in the error of a team's check that could not say yes or no.
var errUnchecked = errors.New("the quota could not be checked")

// checkQuota asks the team's own check. Spent is its reason, if it refuses.
func (s *Stepper) checkQuota(ctx context.Context, scope stretto.Scope) (spent string, _ error) {
	if s.Billing.Check == nil {
		return "", nil
	}
	switch err := s.Guard("CheckQuota", func() error { return s.Billing.Check(ctx, maps.Clone(scope)) }); {
	case err == nil:
		return "", nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case errors.Is(err, stretto.ErrQuota):
		return host.Describe(secret.From(ctx).Hide(err)), nil
	default:
		return "", fmt.Errorf("%w: %w", errUnchecked, err)
	}
}

// mayReflect reports whether the scope has something left of every quota.
func (s *Stepper) mayReflect(ctx context.Context, ref protocol.Ref, scope stretto.Scope) (bool, error) {
	if over, err := sqlstore.Read(ctx, s.Store, engine.OverQuota{Ref: ref, Quotas: s.Billing.Quotas}); over || err != nil {
		return false, err
	}
	spent, err := s.checkQuota(ctx, scope)
	return spent == "" && err == nil, err
}

// price gives a request its cost. A model may be chosen at any time, so only now is it known to have no price.
func (s *Stepper) price(spent *engine.Spent) {
	price, known := s.Billing.Prices[spent.Model]
	spent.Cost = price.Cost(spent.Usage)
	if known || !slices.ContainsFunc(s.Billing.Quotas, func(q stretto.Quota) bool { return q.MaxCost > 0 }) {
		return
	}
	if _, warned := s.unpriced.LoadOrStore(spent.Model, true); !warned {
		s.Logger.Warn("A model has no price, so max_cost does not count it", "model", spent.Model)
	}
}
