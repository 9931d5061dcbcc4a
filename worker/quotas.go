package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stretto/stretto/internal/admit"
	"github.com/stretto/stretto/internal/engine"
	"github.com/stretto/stretto/internal/routine"
)

func (o *Options) completeBilling() error {
	o.Prices, o.Quotas = maps.Clone(o.Prices), slices.Clone(o.Quotas)
	for model, price := range o.Prices {
		if err := price.Validate(); err != nil {
			return fmt.Errorf("the price of %q: %w", model, err)
		}
	}
	for i, q := range o.Quotas {
		err := cmp.Or(q.Validate(), engine.CheckKeys(q.Per))
		if err == nil && q.MaxCost > 0 && len(o.Prices) == 0 {
			err = errors.New("max_cost needs prices")
		}
		if err != nil {
			return fmt.Errorf("quota %d: %w", i+1, err)
		}
	}
	return nil
}

// meter has the store count what the quotas bound. The first time, that reads every request.
func (w *instance) meter(ctx context.Context) error {
	for _, q := range w.plugin.opts.Quotas {
		if !engine.Metered(q) {
			continue
		}
		if err := w.store.Meter(ctx, q.Per); err != nil {
			return err
		}
	}
	return nil
}

// keep keeps the lease. The line may fall to any worker that has one, even while it drains.
func (w *instance) keep(ctx context.Context) {
	admitter := &admit.Admitter{Store: w.store, Lease: w.lease, Queue: w.queue, Quotas: w.plugin.opts.Quotas, Logger: w.plugin.opts.Logger}
	defer routine.Start(ctx, admitter.Run)()
	w.lease.Keep(ctx)
}
