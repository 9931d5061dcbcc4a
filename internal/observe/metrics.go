package observe

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
)

// Scope is the instrumentation scope of Stretto's spans and metrics.
const Scope = "github.com/stretto/stretto"

// Metrics are a worker's instruments. docs/operating.md lists them.
type Metrics struct {
	SealToStart   metric.Float64Histogram
	OverlapSaved  metric.Float64Counter
	ToolDuration  metric.Float64Histogram
	ModelDuration metric.Float64Histogram
	Turns         metric.Int64Counter
	Offloads      metric.Int64Counter
	Tokens        metric.Int64Counter
	Repairs       metric.Int64Counter
	QueueDepth    metric.Int64ObservableGauge
	Conversations metric.Int64ObservableGauge
}

// NewMetrics creates the instruments.
func NewMetrics(meter metric.Meter) (m Metrics, err error) {
	seconds := func(name, help string) metric.Float64Histogram {
		h, e := meter.Float64Histogram(name, metric.WithDescription(help), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800))
		err = errors.Join(err, e)
		return h
	}
	count := func(name, help string) metric.Int64Counter {
		c, e := meter.Int64Counter(name, metric.WithDescription(help))
		err = errors.Join(err, e)
		return c
	}
	gauge := func(name, help string) metric.Int64ObservableGauge {
		g, e := meter.Int64ObservableGauge(name, metric.WithDescription(help))
		err = errors.Join(err, e)
		return g
	}
	m.OverlapSaved, err = meter.Float64Counter("stretto.overlap.saved", metric.WithUnit("s"),
		metric.WithDescription("Time saved by starting calls before their message had ended."))
	m.SealToStart = seconds("stretto.seal_to_start", "From a call's seal to its start, any wait for earlier calls included.")
	m.ToolDuration = seconds("stretto.tool.duration", "How long tools ran.")
	m.ModelDuration = seconds("stretto.model.duration", "How long model requests took.")
	m.Turns = count("stretto.turns", "Turns that a worker finished.")
	m.Offloads = count("stretto.offloads", "Calls that moved to the background.")
	m.Tokens = count("stretto.tokens", "Tokens spent, failed attempts included.")
	m.Repairs = count("stretto.sweep.repairs", "Workflows that the sweep restarted, woke or tidied up after.")
	m.QueueDepth = gauge("stretto.queue.depth", "Messages whose turn has not begun, across the task queue.")
	m.Conversations = gauge("stretto.conversations", "Unsettled conversations and subagents, across the task queue.")
	return m, err
}
