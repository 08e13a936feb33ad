package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/measure"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

type bench struct {
	*app
	clientFlags
	inFlight, size int
	duration       time.Duration
}

// benchReport is what a run measured, and under which conditions.
type benchReport struct {
	InFlight int `json:"in_flight"`
	Size     int `json:"size"`
	// Checked says that the server echoes, so that every result was compared with its request.
	Checked bool `json:"checked"`
	measure.Figures
}

func (a *app) benchCommand() *cobra.Command {
	b := &bench{app: a}
	cmd := &cobra.Command{
		Use:   "bench ADDR",
		Short: "Measure a server's throughput and latency",
		Long: `Measure a server's throughput and latency.

It keeps requests of bare bytes in flight on one session, after a warm-up of a tenth of the
duration and at most a second. Frames are partial results and results. If the server echoes
the first request, every result is checked. Ctrl-C reports what was measured so far.`,
		Example: `  nnrp bench nnrp://localhost:4433
  nnrp bench unix:///run/nnrp.sock --in-flight 64 --size 1024 --duration 10s --json`,
		Args: arguments(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return b.bounded(ctx, func(ctx context.Context) error { return b.run(ctx, args[0]) })
		}),
	}
	cmd.Flags().IntVar(&b.inFlight, "in-flight", 1, "how many requests run at once")
	cmd.Flags().IntVar(&b.size, "size", 64, "the `bytes` in each request")
	cmd.Flags().DurationVar(&b.duration, "duration", 5*time.Second, "how long to measure")
	b.register(cmd)
	return cmd
}

func (b *bench) run(ctx context.Context, address string) error {
	const maxSize = gen.MaxPacketSize - gen.HeaderSize - gen.FrameSubmitMetadataSize
	switch {
	case b.inFlight < 1 || b.inFlight > math.MaxUint16:
		return usagef("--in-flight must be from 1 to %d", math.MaxUint16)
	case b.size < 0 || b.size > maxSize:
		return usagef("--size must be from 0 to %d", maxSize)
	case b.duration <= 0:
		return usagef("--duration must be above zero")
	}
	client, err := b.dial(ctx, address)
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := b.openSession(ctx, client)
	if err != nil {
		return err
	}
	report := benchReport{InFlight: b.inFlight, Size: b.size}
	var operation measure.Operation
	operation, report.Checked, err = chooseOperation(ctx, measure.SessionCall(session), measure.Pattern(b.size))
	if err != nil {
		return err
	}
	// The run stops between requests, which then need no context that can end. Closing stops a stuck one.
	defer context.AfterFunc(ctx, func() { session.Close() })()
	plan := measure.Plan{Warmup: min(b.duration/10, time.Second), Duration: b.duration, Progress: b.showProgress}
	report.Figures, err = measure.Run(context.WithoutCancel(ctx), plan, measure.Calls(b.inFlight, operation))
	if b.stderrIsTerminal {
		fmt.Fprint(b.stderr, clearLine)
	}
	if report.Ops > 0 && (err == nil || ctx.Err() != nil) {
		err = errors.Join(err, b.print(report))
	}
	return err
}

// openSession settles for the server's limit, if that is lower than --in-flight.
func (b *bench) openSession(ctx context.Context, client *nnrp.Client) (*nnrp.Session, error) {
	session, err := client.OpenSession(ctx, nnrp.WithMaxInFlight(b.inFlight))
	if refused, ok := errors.AsType[*nnrp.RefusedError](err); ok && refused.Code == gen.SessionErrorLimitReached {
		session, err = client.OpenSession(ctx, nnrp.WithMaxInFlight(0))
	}
	if err == nil && session.Stats().Limit < b.inFlight {
		b.notef("the server allows %d in flight, not %d; measuring with that", session.Stats().Limit, b.inFlight)
		b.inFlight = session.Stats().Limit
	}
	return session, err
}

// chooseOperation learns from one request whether the server streams, and whether it echoes.
func chooseOperation(ctx context.Context, call measure.Call, body []byte) (operation measure.Operation, checked bool, err error) {
	streams := false
	result, err := call(ctx, body, func([]byte) error { streams = true; return nil })
	checked = bytes.Equal(result, body)
	if !checked {
		call = unchecked(call)
	}
	if streams || !checked {
		return measure.Stream(call, body, nil), checked, err
	}
	return measure.Echo(call, body, nil), checked, err
}

// unchecked makes any result pass for an echo.
func unchecked(call measure.Call) measure.Call {
	return func(ctx context.Context, body []byte, partial func([]byte) error) ([]byte, error) {
		_, err := call(ctx, body, partial)
		return body, err
	}
}

const clearLine = "\r\x1b[K"

func (b *bench) showProgress(f measure.Figures) {
	line := fmt.Sprintf("%.0fs of %v: %.0f ops/s, p50 %s, p99 %s", f.Seconds, b.duration, f.OpsPerSecond, latency(f.P50), latency(f.P99))
	if b.stderrIsTerminal {
		fmt.Fprint(b.stderr, clearLine, line)
	} else {
		fmt.Fprintln(b.stderr, line)
	}
}

func (b *bench) print(r benchReport) error {
	if b.json {
		return writeJSON(b.stdout, r)
	}
	checked := "each result checked"
	if !r.Checked {
		checked = "results unchecked, as the server does not echo"
	}
	_, err := fmt.Fprintf(b.stdout, `%d operations of %d bytes in %.2f s, %d in flight, %s
throughput  %.0f ops/s, %.0f frames/s, %.1f MiB/s sent
latency     p50 %s, p90 %s, p99 %s, p99.9 %s, max %s
`, r.Ops, r.Size, r.Seconds, r.InFlight, checked, r.OpsPerSecond, r.FramesPerSecond, r.OpsPerSecond*float64(r.Size)/(1<<20),
		latency(r.P50), latency(r.P90), latency(r.P99), latency(r.P999), latency(r.Max))
	return err
}

func latency(micros float64) string {
	if micros < 1000 {
		return fmt.Sprintf("%.1f µs", micros)
	}
	return fmt.Sprintf("%.2f ms", micros/1000)
}
