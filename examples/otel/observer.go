package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"net/url"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const scope = "github.com/nnrpgo/nnrp-go/examples/otel"

// telemetry turns one side's hooks into spans and metrics.
type telemetry struct {
	kind   trace.SpanKind
	tracer trace.Tracer

	duration, slotWait, firstPartial metric.Float64Histogram
	bytes                            metric.Int64Counter
	links                            metric.Int64UpDownCounter
}

// newObserver returns the observer of a client or of a server, as kind says.
func newObserver(kind trace.SpanKind, tracers trace.TracerProvider, meters metric.MeterProvider) (nnrp.Observer, error) {
	t := &telemetry{kind: kind, tracer: tracers.Tracer(scope)}
	meter, prefix := meters.Meter(scope), "nnrp."+kind.String()
	seconds := []metric.Float64HistogramOption{
		metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(0.0001, 0.001, 0.01, 0.1, 1, 10, 100),
	}
	var errs [5]error
	t.duration, errs[0] = meter.Float64Histogram(prefix+".duration", seconds...)
	t.slotWait, errs[1] = meter.Float64Histogram(prefix+".slot_wait", seconds...)
	t.firstPartial, errs[2] = meter.Float64Histogram(prefix+".first_partial", seconds...)
	t.bytes, errs[3] = meter.Int64Counter(prefix+".body_bytes", metric.WithUnit("By"))
	t.links, errs[4] = meter.Int64UpDownCounter(prefix + ".links")
	return nnrp.Observer{
		OperationStart: t.start,
		SlotWait:       t.waited,
		FirstPartial:   t.sawPartial,
		OperationEnd:   t.end,
		LinkUp:         func(link nnrp.LinkInfo) { t.countLink(link, 1) },
		LinkDown:       func(link nnrp.LinkInfo, _ error) { t.countLink(link, -1) },
	}, errors.Join(errs[:]...)
}

type startKey struct{}

func (t *telemetry) start(ctx context.Context, request *nnrp.Request) context.Context {
	if t.kind == trace.SpanKindServer && request.Trace != nil {
		ctx = extract(ctx, request.Trace)
	}
	ctx, span := t.tracer.Start(ctx, "nnrp.submit", trace.WithSpanKind(t.kind))
	if t.kind == trace.SpanKindClient && span.SpanContext().IsValid() {
		request.Trace = inject(span.SpanContext())
		request.TraceID = request.Trace.Metadata.TraceID
	}
	return context.WithValue(ctx, startKey{}, time.Now())
}

// inject puts the W3C headers in the attributes, since NNRP's own trace id holds only half of a W3C one.
func inject(span trace.SpanContext) *nnrp.TraceContext {
	headers := url.Values{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpanContext(context.Background(), span), queryCarrier{headers})
	traceID, spanID := span.TraceID(), span.SpanID()
	m := gen.TraceContextMetadata{
		TraceID: cmp.Or(binary.BigEndian.Uint64(traceID[8:]), binary.BigEndian.Uint64(traceID[:8])),
		SpanID:  binary.BigEndian.Uint64(spanID[:]),
	}
	if span.IsSampled() {
		m.Flags = gen.TraceSampled
	}
	return &nnrp.TraceContext{Metadata: m, Attributes: []byte(headers.Encode())}
}

func extract(ctx context.Context, from *nnrp.TraceContext) context.Context {
	headers, _ := url.ParseQuery(string(from.Attributes)) // other attributes start a new trace
	return propagation.TraceContext{}.Extract(ctx, queryCarrier{headers})
}

type queryCarrier struct{ url.Values }

func (c queryCarrier) Keys() []string { return slices.Collect(maps.Keys(c.Values)) }

func (t *telemetry) waited(ctx context.Context, waited time.Duration) {
	trace.SpanFromContext(ctx).AddEvent("slot wait ended")
	t.slotWait.Record(ctx, waited.Seconds())
}

func (t *telemetry) sawPartial(ctx context.Context) {
	trace.SpanFromContext(ctx).AddEvent("first partial")
	t.firstPartial.Record(ctx, time.Since(ctx.Value(startKey{}).(time.Time)).Seconds())
}

func (t *telemetry) end(ctx context.Context, summary nnrp.OperationSummary) {
	state := attribute.Stringer("nnrp.state", summary.State)
	t.duration.Record(ctx, summary.Duration.Seconds(), metric.WithAttributes(state))
	t.bytes.Add(ctx, int64(summary.RequestBytes), metric.WithAttributes(attribute.String("nnrp.body", "request")))
	t.bytes.Add(ctx, int64(summary.ResponseBytes), metric.WithAttributes(attribute.String("nnrp.body", "response")))

	span := trace.SpanFromContext(ctx)
	span.SetAttributes(state, attribute.Int64("nnrp.session_id", int64(summary.SessionID)))
	if summary.Err != nil {
		span.SetStatus(codes.Error, summary.Err.Error())
	}
	span.End()
}

func (t *telemetry) countLink(link nnrp.LinkInfo, change int64) {
	t.links.Add(context.Background(), change, metric.WithAttributes(attribute.Stringer("nnrp.transport", link.Transport)))
}
