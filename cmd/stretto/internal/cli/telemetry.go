package cli

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	sdkclient "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
)

// telemetry is what a process reports about itself. Its fields may be nil.
type telemetry struct {
	traces   trace.TracerProvider
	meters   metric.MeterProvider
	temporal sdkclient.MetricsHandler
	handler  http.Handler // Prometheus
}

// startTelemetry exports traces if a collector is named, and keeps metrics if asked to.
func (a *app) startTelemetry(ctx context.Context, logger *slog.Logger, metrics bool) (*telemetry, error) {
	warn := func(err error) { logger.Warn("telemetry", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(warn))
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "stretto"), attribute.String("service.version", version())),
		resource.WithFromEnv())
	if err != nil {
		return nil, configf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	t := &telemetry{}
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") != "" {
		if p := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), os.Getenv("OTEL_EXPORTER_OTLP_PROTOCOL"), "grpc"); p != "grpc" {
			logger.Warn("traces are exported over gRPC only, so name the collector's gRPC port", "protocol", p)
		}
		exporter, err := otlptracegrpc.New(ctx)
		if err != nil {
			return nil, configf("OTEL_EXPORTER_OTLP_ENDPOINT: %w", err)
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
		a.atExit(func() {
			ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
			defer cancel()
			if err := provider.Shutdown(ctx); err != nil {
				warn(err)
			}
		})
		t.traces = provider
	}
	if !metrics {
		return t, nil
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	exporter, err := otelprometheus.New(otelprometheus.WithRegisterer(registry), otelprometheus.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	// The SDK times in seconds, and the default buckets are for milliseconds.
	seconds := sdkmetric.NewView(sdkmetric.Instrument{Name: "temporal_*", Kind: sdkmetric.InstrumentKindHistogram}, sdkmetric.Stream{
		Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: []float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10, 60}},
	})
	t.meters = sdkmetric.NewMeterProvider(sdkmetric.WithReader(exporter), sdkmetric.WithResource(service), sdkmetric.WithView(seconds))
	t.temporal = opentelemetry.NewMetricsHandler(opentelemetry.MetricsHandlerOptions{
		Meter: t.meters.Meter("temporal-sdk-go"), OnError: warn, UseMonotonicCounters: true,
	})
	t.handler = promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	return t, nil
}
