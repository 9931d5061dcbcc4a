package follow

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/stretto/stretto/internal/observe"
	"github.com/stretto/stretto/internal/routine"
	"github.com/stretto/stretto/internal/secret"
	"github.com/stretto/stretto/internal/sqlstore"
	"github.com/stretto/stretto/internal/text"
	"github.com/stretto/stretto/store"
)

// Options configures [Start].
type Options struct {
	Store     *store.Store
	Followers []Follower
	// Lease is how long an owner may be silent before another process takes over. The default is 4 s.
	Lease time.Duration

	// These default to slog's and OpenTelemetry's global ones.
	Logger        *slog.Logger
	MeterProvider metric.MeterProvider
}

// Validate reports the first follower that is not valid, or whose name is taken.
func Validate(followers []Follower) error {
	for i, f := range followers {
		if err := f.Validate(); err != nil {
			return err
		}
		if slices.ContainsFunc(followers[:i], func(other Follower) bool { return other.Name == f.Name }) {
			return fmt.Errorf("follower %q is listed twice", f.Name)
		}
	}
	return nil
}

// Start registers the followers, so that they miss no event from its return on,
// and runs them until ctx ends or stop is called. Stop gives running calls of
// Handle a moment to finish, and leaves the followers to another process.
func Start(ctx context.Context, opts Options) (stop func(), err error) {
	switch err := Validate(opts.Followers); {
	case err != nil:
		return nil, err
	case opts.Store == nil || opts.Lease < 0:
		return nil, errors.New("follow.Options needs Store, and a Lease that is not negative")
	case len(opts.Followers) == 0:
		return func() {}, nil
	}
	db := sqlstore.Of(opts.Store)
	meter := cmp.Or(opts.MeterProvider, otel.GetMeterProvider()).Meter(observe.Scope)
	counters, err := newCounters(meter)
	if err != nil {
		return nil, err
	}
	machine, _ := os.Hostname()
	var (
		runners = make([]*runner, len(opts.Followers))
		errs    = make([]error, len(runners))
		adding  sync.WaitGroup
	)
	for i, f := range opts.Followers {
		f.MaxBatch, f.Concurrency = cmp.Or(f.MaxBatch, page), cmp.Or(f.Concurrency, 64)
		f.Timeout, f.RetryFor = cmp.Or(f.Timeout, time.Minute), cmp.Or(f.RetryFor, 72*time.Hour)
		runners[i] = &runner{
			Follower: f, db: db, counters: counters,
			logger: cmp.Or(opts.Logger, slog.Default()).With("follower", f.Name), label: metric.WithAttributes(attribute.String("follower", f.Name)),
			row: sqlstore.Follower{
				Name: f.Name, Wants: sqlstore.Wants{Events: slices.Sorted(slices.Values(f.Events)), Scope: f.Scope, Subagents: f.Subagents},
				Owner: fmt.Sprint(os.Getpid(), "@", machine, "-", rand.Text()[:6]), Lease: cmp.Or(opts.Lease, 4*time.Second),
			},
		}
		adding.Go(func() { _, errs[i] = db.AddFollower(ctx, runners[i].row) })
	}
	adding.Wait()
	if err := cmp.Or(errs...); err != nil {
		return nil, err
	}
	gauges, err := registerGauges(meter, db)
	if err != nil {
		return nil, err
	}
	return routine.Start(ctx, func(ctx context.Context) {
		var running sync.WaitGroup
		for _, r := range runners {
			running.Go(func() { r.contend(ctx) })
		}
		running.Wait()
		_ = gauges.Unregister()
	}), nil
}

// runner is one follower in one process.
type runner struct {
	Follower
	counters
	db     *sqlstore.Store
	row    sqlstore.Follower
	logger *slog.Logger
	label  metric.MeasurementOption
}

const beatsPerLease = 4

// contend owns the follower whenever nobody else does. As with a worker's lease
// no clocks are compared: it takes over from an owner whose beat it has watched
// stand still, counting only time in which it could itself reach the store.
func (r *runner) contend(ctx context.Context) {
	period := r.row.Lease / beatsPerLease
	var (
		before sqlstore.Tenure
		still  time.Duration
	)
	for {
		now, err := r.db.AddFollower(ctx, r.row) // it may have been removed
		if still += period; err != nil || now != before {
			before, still = now, 0
		}
		if err == nil && (now.Owner == "" || now.Owner == r.row.Owner || still >= now.Lease) {
			asked := time.Now()
			if row, err := r.db.TakeFollower(ctx, r.row, now); err == nil {
				r.own(ctx, row, asked)
			}
		}
		if routine.Sleep(ctx, period) != nil {
			return
		}
	}
}

// A stopping owner waits this long for calls of Handle, so that the next need not repeat them.
const grace = 2 * time.Second

// own runs the follower until ctx ends, or it can no longer be sure of its tenure.
func (r *runner) own(ctx context.Context, row sqlstore.Follower, confirmed time.Time) {
	r.logger.Debug("This process now owns the follower")
	held, lose := context.WithCancel(context.WithoutCancel(ctx))
	defer lose()
	t := newTenure(held, lose, r, row)
	stopBeating := routine.Start(held, func(ctx context.Context) { t.beat(ctx, confirmed) })
	stopSaving := routine.Start(held, t.save)

	taking, stopTaking := context.WithCancel(held) // new work
	defer stopTaking()
	defer context.AfterFunc(ctx, stopTaking)()
	var loops sync.WaitGroup
	loops.Go(func() { t.dispatch(taking) })
	if r.Run != nil {
		loops.Go(func() { t.keepRunning(taking) })
	}
	<-taking.Done()
	overdue := time.AfterFunc(grace, lose)
	loops.Wait()
	overdue.Stop()
	stopSaving()
	stopBeating()
	if ctx.Err() == nil {
		r.logger.Warn("This process has lost a follower: the store is unavailable, or another has taken over")
		return
	}
	release, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	_ = r.db.ReleaseFollower(release, row) // otherwise it lapses
}

// beat renews the tenure. It gives that up by itself before another could take it.
func (t *tenure) beat(ctx context.Context, confirmed time.Time) {
	period := t.row.Lease / beatsPerLease
	sure := t.row.Lease - period/2
	doubt := time.AfterFunc(sure-time.Since(confirmed), t.lose)
	defer doubt.Stop()
	for {
		asked := time.Now()
		mixed, err := t.db.RenewFollower(ctx, t.row)
		if t.check(err) == nil {
			doubt.Reset(sure - time.Since(asked))
		}
		if mixed {
			signal(t.mixed)
		}
		if routine.Sleep(ctx, period-time.Since(asked)) != nil {
			return
		}
	}
}

// keepRunning calls Run again whenever it returns.
func (t *tenure) keepRunning(ctx context.Context) {
	for attempts := int64(1); ; attempts++ {
		began := time.Now()
		err := guard(func() error { return t.Run(ctx) })
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > maxRunWait {
			attempts = 1
		}
		wait := min(backOff(attempts), maxRunWait)
		if v, ok := errors.AsType[*verdict](err); ok && v.wait > 0 {
			wait = min(v.wait, maxWait)
		}
		if err != nil {
			_ = t.report(0, sqlstore.Progress{Failure: t.failure(ctx, err)})
		}
		if routine.Sleep(ctx, wait) != nil {
			return
		}
	}
}

// failure is an error as it may be kept and shown. It logs no more than one in ten seconds.
func (t *tenure) failure(ctx context.Context, err error, logged ...any) *sqlstore.Failure {
	f := &sqlstore.Failure{Error: text.Clip(secret.Environment.Scrub(secret.From(ctx).Scrub(err.Error())), 1000), Time: time.Now().UTC()}
	t.failures.Add(ctx, 1, t.label)
	t.warnings.Do(func() { t.logger.Warn("A follower is failing", append(logged, "error", f.Error)...) })
	return f
}

// guard turns a panic into an error.
func guard(fn func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
		}
	}()
	return fn()
}
