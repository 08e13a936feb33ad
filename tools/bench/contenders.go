package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

// contender is a client and a server. Each end is one of the stacks, or a form of the Rust peer.
type contender struct{ client, server, about string }

const (
	rustDefault   = "rust-default"
	rustTuned     = "rust-tuned"
	rustOneThread = "rust-one-thread"
	oneThread     = "nnrp-one-thread"
	noTimeout     = "nnrp-no-timeout"
)

var contenders = map[string]contender{
	"go":            {"nnrp", "nnrp", "this SDK with default options; a goroutine in Submit or Stream for each operation in flight"},
	"go-events":     {"nnrp-events", "nnrp", "this SDK from one goroutine, with SubmitNoWait and NextEvent"},
	"go-reuse":      {"nnrp-reuse", "nnrp-reuse", "this SDK with nnrp.Recycle at both ends"},
	"go-pool":       {"nnrp-pool", "nnrp", "this SDK through a Pool with default options"},
	"go-deadline":   {"nnrp-deadline", "nnrp", "this SDK with a timeout on each call's context"},
	"go-no-timeout": {noTimeout, "nnrp", "this SDK with no timeout on any context, which shows what one costs"},
	"go-tensor":     {"nnrp-tensor", "nnrp-tensor", "this SDK with tensor.Call and tensor.HandlerFunc"},
	"go-borrow":     {"nnrp-borrow", "nnrp-tensor", "this SDK with tensor.Borrow and tensor.HandlerFunc"},
	"go-object":     {objectStack, objectStack, "the same with tensor.NewObject and tensor.Write, on a server made WithCache"},
	"go-attach":     {attachStack, attachStack, "this SDK with Request.Attach and Operation.Object"},
	"go-observed":   {observed, observed, "this SDK with an observer at both ends, and middleware that sees each send"},
	"grpc":          {"grpc-engine", "grpc", "gRPC-Go with fixed 16 MiB windows, 512 KiB buffers and a raw-bytes codec"},
	"drpc":          {"drpc", "drpc", "DRPC with raw bytes and a connection for each caller"},
	"http":          {"http", "http", "net/http 1.1 with raw bytes and a connection for each caller; it flushes each token"},
	"grpc-pooled":   {"grpc-engine-reuse", "grpc-reuse", "grpc with large messages in pooled buffers"},
	"drpc-pooled":   {"drpc-reuse", "drpc-reuse", "drpc likewise"},
	"http-pooled":   {"http-reuse", "http-reuse", "http likewise"},
	"go-to-rust":    {"nnrp", rustTuned, "this SDK's client and the tuned Rust server"},
	"go-one-thread": {oneThread, oneThread, "this SDK with GOMAXPROCS=1 at both ends, which shows what waking a second thread costs"},
	rustDefault:     {rustDefault, rustDefault, "the Rust SDK as it comes, in a release build"},
	rustTuned:       {rustTuned, rustTuned, "the Rust SDK with TCP_NODELAY and tokio's single-threaded runtime"},
	"grpc-calls":    {"grpc", "grpc", "gRPC-Go with fixed 16 MiB windows, 512 KiB buffers and a raw-bytes codec; a call for each operation"},
	"grpc-stream":   {"grpc-stream", "grpc", "gRPC-Go tuned in the same way, with all operations on one long stream"},
	"grpc-reuse":    {"grpc-reuse", "grpc-reuse", "grpc-stream with a codec that borrows pooled buffers, and copies nothing in the server"},
	"bare":          {"bare", "bare", "length-prefixed messages on a buffered socket, with one reused buffer and no protocol"},

	"go-to-python":     {"nnrp", pythonServer, "this SDK's client, and a server on the authors' Python SDK with a thread for each session"},
	"python":           {pythonClient, pythonServer, "the authors' Python client on the same server, with blocking calls and a thread for each connection"},
	"grpc-to-grpcio":   {"grpc-engine", grpcioServer, "gRPC-Go with a raw-bytes codec, and a grpcio server on threads, with default options"},
	"grpc-to-aio":      {"grpc-engine", grpcAIOServer, "the same with grpcio's asyncio server"},
	"go-to-stock-rust": {"nnrp", rustDefault, "this SDK's client, and the Rust server as it comes"},
	rustOneThread:      {rustOneThread, rustDefault, "the Rust client on tokio's single-threaded runtime, and the Rust server as it comes"},
}

func isRust(end string) bool { return end == rustDefault || end == rustTuned || end == rustOneThread }

// duel is a row in which these contenders run a workload.
func duel(carrier string, work workload, names ...string) row {
	r := row{carrier: carrier, workload: work.Name, paced: work.Step > 0}
	for _, name := range names {
		r.cells = append(r.cells, &cell{contender: name, run: func(ctx context.Context, s *settings, plan measure.Plan) (sample, error) {
			j := job{Carrier: carrier, Workload: work, Plan: plan}
			if carrier == "tls" && isRust(name) {
				return retryStalls(ctx, plan, func(ctx context.Context) (sample, error) { return runPair(ctx, s, name, j) })
			}
			return runPair(ctx, s, name, j)
		}})
	}
	return r
}

// retryStalls starts a run again if it hangs, as Rust's now and then does on TLS: it does not flush its writes.
func retryStalls(ctx context.Context, plan measure.Plan, run func(context.Context) (sample, error)) (sample, error) {
	const tries, stalledAfter = 5, 5 * time.Second
	for try := 1; ; try++ {
		attempt, cancel := context.WithTimeout(ctx, stalledAfter+plan.Warmup+plan.Duration)
		measured, err := run(attempt)
		stalled := err != nil && attempt.Err() != nil && ctx.Err() == nil
		cancel()
		if !stalled || try == tries {
			return measured, err
		}
	}
}

// runPair measures with a new server and a new client.
func runPair(ctx context.Context, s *settings, name string, j job) (measured sample, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience+j.Plan.Warmup+j.Plan.Duration+s.idle)
	defer cancel()
	j.Scratch, j.Address = s.scratch, listenAddress(j.Carrier, s.scratch)
	server, err := startEnd(ctx, s, name, j.as(serverRole, contenders[name].server))
	if err != nil {
		return sample{}, err
	}
	defer func() { err = errors.Join(err, server.stop()) }()
	j.Address, err = server.line()
	if err != nil {
		return sample{}, err
	}
	client, err := startEnd(ctx, s, name, j.as(clientRole, contenders[name].client))
	if err != nil {
		return sample{}, err
	}
	defer func() { err = errors.Join(err, client.stop()) }()
	if j.Workload.Kind == idling {
		return watchIdle(ctx, client, server, s.idle)
	}
	if j.Workload.Kind == serving {
		measured.cores, err = busyCores(j.Plan, client, server)
		if err != nil {
			return sample{}, err
		}
	}
	if err := client.decode(&measured.Figures); err != nil {
		return sample{}, err
	}
	if end := contenders[name].client; isRust(end) || isPython(end) {
		// These print how many operations they made, and no rates.
		measured.Frames = measured.Ops * uint64(j.Workload.Partials+1)
		measured.FramesPerSecond = float64(measured.Frames) / measured.Seconds
	}
	if work := j.Workload; work.Step > 0 {
		// Paced streams are long and end together, so a count of finished ones jumps. Their length gives the steady rate.
		measured.FramesPerSecond = float64(work.InFlight*(work.Partials+1)) / (measured.P50 / 1e6)
	}
	return measured, nil
}

// rustArguments is the command line of nnrp-peer for a job.
func rustArguments(j job) (args []string) {
	work := j.Workload
	switch {
	case j.Role == serverRole:
		args = []string{"serve", j.Address, "--lean", "--max-in-flight", strconv.Itoa(max(work.InFlight, defaultInFlight))}
		if work.Kind == serving {
			args = append(args, "--engine")
		}
	case work.Kind == serving:
		connections := max(work.Connections, 1)
		args = []string{
			"bench", j.Address, "engine", "--in-flight", strconv.Itoa(work.InFlight / connections), "--connections", strconv.Itoa(connections),
			"--partials", strconv.Itoa(work.Partials), "--step-us", strconv.FormatInt(work.Step.Microseconds(), 10), "--result-size", strconv.Itoa(work.Result),
		}
	case work.Kind == streaming:
		args = []string{"bench", j.Address, "stream", "--partials", strconv.Itoa(work.Partials)}
	default:
		args = []string{"bench", j.Address, "unary", "--in-flight", strconv.Itoa(work.InFlight)}
	}
	if j.Role == clientRole {
		args = append(args, "--size", strconv.Itoa(work.Size),
			"--warmup-ms", strconv.FormatInt(j.Plan.Warmup.Milliseconds(), 10),
			"--duration-ms", strconv.FormatInt(j.Plan.Duration.Milliseconds(), 10))
	}
	if j.secure() {
		args = append(args, "--cert", certFile(j.Scratch))
	}
	if j.secure() && j.Role == serverRole {
		args = append(args, "--key", keyFile(j.Scratch))
	}
	if j.Stack == rustTuned {
		args = append(args, "--nodelay")
	}
	if j.Stack != rustDefault {
		args = append([]string{"--single-thread"}, args...)
	}
	return args
}
