package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

const callerTrace = "4bf92f3577b34da6a3ce929d0e0e4736"

// traceRun runs the example under a remote caller's span, and returns its spans by kind.
func traceRun(t *testing.T, flags, prompt string) (map[trace.SpanKind]sdktrace.ReadOnlySpan, error) {
	recorder := tracetest.NewSpanRecorder()
	ctx := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{
		"traceparent": "00-" + callerTrace + "-00f067aa0ba902b7-" + flags, "tracestate": "vendor=a b,other=c",
	})
	err := run(ctx, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)), noop.NewMeterProvider(), prompt)
	spans := map[trace.SpanKind]sdktrace.ReadOnlySpan{}
	for _, span := range recorder.Ended() {
		spans[span.SpanKind()] = span
	}
	require.Len(t, recorder.Started(), len(spans))
	return spans, err
}

func TestServerSpanIsTheClientsChild(t *testing.T) {
	spans, err := traceRun(t, "01", "to be")
	require.NoError(t, err)
	require.Len(t, spans, 3)
	client, server, handler := spans[trace.SpanKindClient], spans[trace.SpanKindServer], spans[trace.SpanKindInternal]
	assert.Equal(t, client.SpanContext().WithRemote(true), server.Parent())
	assert.Equal(t, server.SpanContext(), handler.Parent())
	assert.Equal(t, callerTrace, server.SpanContext().TraceID().String())
	assert.Equal(t, "vendor=a b,other=c", server.SpanContext().TraceState().String())
	assert.Equal(t, "first partial", server.Events()[0].Name)
	assert.Equal(t, codes.Unset, client.Status().Code)
}

func TestDropMarksBothSpans(t *testing.T) {
	spans, err := traceRun(t, "01", " ")
	require.Error(t, err)
	for _, kind := range []trace.SpanKind{trace.SpanKindClient, trace.SpanKindServer} {
		assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: err.Error()}, spans[kind].Status())
	}
}

func TestUnsampledTraceStaysUnsampled(t *testing.T) {
	spans, err := traceRun(t, "00", "to be")
	require.NoError(t, err)
	assert.Empty(t, spans)
}

func TestMetrics(t *testing.T) {
	reader := sdkmetric.NewManualReader()
	require.NoError(t, run(t.Context(), sdktrace.NewTracerProvider(), sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), "to be"))
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	totals := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch data := m.Data.(type) {
		case metricdata.Histogram[float64]:
			totals[m.Name] = int64(data.DataPoints[0].Count)
		case metricdata.Sum[int64]:
			for _, point := range data.DataPoints {
				totals[m.Name] += point.Value
			}
		}
	}
	bodies := int64(len(nnrp.TokenRequest("to be").Body) + len("tobe"))
	assert.Equal(t, map[string]int64{
		"nnrp.client.duration": 1, "nnrp.client.first_partial": 1, "nnrp.client.body_bytes": bodies, "nnrp.client.links": 0,
		"nnrp.server.duration": 1, "nnrp.server.first_partial": 1, "nnrp.server.body_bytes": bodies, "nnrp.server.links": 0,
		"nnrp.client.slot_wait": 1,
	}, totals)
}
