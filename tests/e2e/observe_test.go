package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	sdkworker "go.temporal.io/sdk/worker"

	"github.com/stretto/stretto"
	"github.com/stretto/stretto/client"
	st "github.com/stretto/stretto/strettotest"
	"github.com/stretto/stretto/worker"
)

func TestATurnIsOneTraceFromItsSenderDownAndIsMetered(t *testing.T) {
	r, b, end := newRig(t), newBlocker(), newBarrier()
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	tracing := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	agent, _ := r.parent(st.Sequence(st.Reply{runAgent("b", "x", false), st.Call("slow", args{}), st.Wait(end.ch)}, say("running"), say("done")), b.tool("slow", offloaded(read)))
	r.startWith(worker.Options{
		Agents: []stretto.Agent{agent, r.subagent("b", echo)}, TracerProvider: tracing, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
	}, sdkworker.Options{}, nil)

	ctx, sender := tracing.Tracer("test").Start(r.ctx, "sender")
	turn, err := r.client.Send(ctx, r.id, client.Message{Text: "go"})
	require.NoError(t, err)
	sender.End()
	r.awaitTask("t2", stretto.TaskRunning)
	end.open()
	r.await(stretto.EventTurnFinished)
	b.release.open()
	r.settle(turn)

	r.eventually("every span has ended", func() bool { return len(spans.Ended()) == len(spans.Started()) })
	names, edges := map[trace.SpanID]string{}, map[string]bool{}
	for _, s := range spans.Ended() {
		names[s.SpanContext().SpanID()] = s.Name()
	}
	for _, s := range spans.Ended() {
		if s.Parent().IsValid() {
			edges[names[s.Parent().SpanID()]+" > "+s.Name()] = true
		}
	}
	assert.ElementsMatch(t, []string{
		"sender > invoke_agent a", "invoke_agent a > chat scripted", "invoke_agent a > execute_tool slow", "invoke_agent a > execute_tool run_agent",
		"execute_tool run_agent > invoke_agent b", "invoke_agent b > chat scripted",
	}, slices.Collect(maps.Keys(edges)))

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(r.ctx, &collected))
	sums := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		sums[m.Name] = 0
		if sum, ok := m.Data.(metricdata.Sum[int64]); ok {
			for _, point := range sum.DataPoints {
				sums[m.Name] += point.Value
			}
		}
	}
	usage, err := r.client.Usage(r.ctx, client.UsageFilter{})
	require.NoError(t, err)
	assert.Equal(t, usage.Total.Total(), sums["stretto.tokens"])
	assert.EqualValues(t, 1, sums["stretto.offloads"])
	assert.Subset(t, slices.Collect(maps.Keys(sums)), []string{"stretto.seal_to_start", "stretto.overlap.saved", "stretto.queue.depth", "stretto.turns"})
}
