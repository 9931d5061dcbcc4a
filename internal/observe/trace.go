// Package observe holds Stretto's OpenTelemetry instruments.
package observe

import (
	"context"

	"go.opentelemetry.io/otel/propagation"
)

const traceparent = "traceparent"

// Inject returns the context's span as a W3C traceparent, or "". Spans are
// linked through the store, so a trace survives restarts and needs no interceptor.
func Inject(ctx context.Context) string {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparent]
}

// Extract makes the span that Inject described the context's parent.
func Extract(ctx context.Context, parent string) context.Context {
	if parent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparent: parent})
}
