package follow

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/stretto/stretto/internal/sqlstore"
)

// docs/webhooks.md lists these instruments.

type counters struct{ delivered, failures metric.Int64Counter }

func newCounters(meter metric.Meter) (counters, error) {
	delivered, err1 := meter.Int64Counter("stretto.follower.delivered", metric.WithDescription("Events that this process delivered."))
	failures, err2 := meter.Int64Counter("stretto.follower.failures", metric.WithDescription("Attempts of this process that failed."))
	return counters{delivered, failures}, errors.Join(err1, err2)
}

// registerGauges covers every follower of the store, so that one which nobody runs shows too.
func registerGauges(meter metric.Meter, db *sqlstore.Store) (metric.Registration, error) {
	lag, err := meter.Float64ObservableGauge("stretto.follower.lag", metric.WithUnit("s"), metric.WithDescription("How long the oldest pending event has waited."))
	gauge := func(name, help string) metric.Int64ObservableGauge {
		g, e := meter.Int64ObservableGauge(name, metric.WithDescription(help))
		err = errors.Join(err, e)
		return g
	}
	pending := gauge("stretto.follower.pending", "Events that are yet to be delivered.")
	failing := gauge("stretto.follower.failing", "Conversations whose next event is being retried.")
	parked := gauge("stretto.follower.parked", "Events that wait for an operator to replay them.")
	if err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		all, err := db.Followers(ctx)
		if err != nil {
			return nil // the other metrics matter most when the store is down
		}
		for _, f := range all {
			label := metric.WithAttributes(attribute.String("follower", f.Name))
			o.ObserveFloat64(lag, f.Lag.Seconds(), label)
			o.ObserveInt64(pending, f.Pending, label)
			o.ObserveInt64(failing, f.Failing, label)
			o.ObserveInt64(parked, f.Parked, label)
		}
		return nil
	}, lag, pending, failing, parked)
}
