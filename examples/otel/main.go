// Otel traces a request from a client to a server with OpenTelemetry, and prints the spans and metrics.
package main

import (
	"context"
	"errors"
	"log"
	"strings"

	"go.opentelemetry.io/otel/exporters/stdout/stdoutmetric"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func main() {
	ctx := context.Background()
	spans, spanErr := stdouttrace.New(stdouttrace.WithPrettyPrint())
	metrics, metricErr := stdoutmetric.New(stdoutmetric.WithPrettyPrint())
	if err := errors.Join(spanErr, metricErr); err != nil {
		log.Fatal(err)
	}
	// Hooks must be quick, so spans are exported in batches.
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewPeriodicReader(metrics)))
	err := run(ctx, tracers, meters, "hello from go")
	if err := errors.Join(err, tracers.Shutdown(ctx), meters.Shutdown(ctx)); err != nil {
		log.Fatal(err)
	}
}

// run sends one prompt through an observed pool to an observed server.
func run(ctx context.Context, tracers trace.TracerProvider, meters metric.MeterProvider, prompt string) error {
	serverObserver, serverErr := newObserver(trace.SpanKindServer, tracers, meters)
	clientObserver, clientErr := newObserver(trace.SpanKindClient, tracers, meters)
	if err := errors.Join(serverErr, clientErr); err != nil {
		return err
	}
	server := nnrp.NewServer(echoWords(tracers.Tracer(scope)), nnrp.WithObserver(serverObserver))
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	if err != nil {
		return err
	}
	defer server.Shutdown(ctx) //nolint:errcheck // it fails only when ctx ends

	pool, err := nnrp.NewPool(addresses, nnrp.WithClientOptions(nnrp.WithObserver(clientObserver)))
	if err != nil {
		return err
	}
	defer pool.Close()
	result, err := pool.Submit(ctx, nnrp.TokenRequest(prompt))
	if err != nil {
		return err
	}
	return result.Err()
}

// echoWords has a span of its own, which its context makes a child of the server's.
func echoWords(tracer trace.Tracer) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		ctx, span := tracer.Start(ctx, "generate")
		defer span.End()
		prompt, err := op.Request().Text()
		if err != nil {
			return err
		}
		if strings.TrimSpace(prompt) == "" {
			return &nnrp.DropError{Reason: gen.DropCapabilityMismatch, Diagnostic: "the prompt is blank"}
		}
		for word := range strings.FieldsSeq(prompt) {
			if err := op.Partial(ctx, []byte(word)); err != nil {
				return err
			}
		}
		return nil
	}
}
