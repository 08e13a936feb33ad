package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

var (
	unary  = workload{Name: "unary", Size: 64, InFlight: 1}
	window = workload{Name: "window", Size: 64, InFlight: 64}
	stream = workload{Name: "stream", Size: 16, InFlight: 1, Kind: streaming, Partials: 1000}
	large  = workload{Name: "large", Size: 4 << 20, InFlight: 1}
)

// The contenders of which the fastest stands for its SDK.
var (
	rustForms = []string{"rust-default", "rust-tuned"}
	grpcForms = []string{"grpc-calls", "grpc-stream"}
)

// targets says how many times as fast as the best Rust and the best gRPC-Go we mean to be.
var targets = map[string]struct{ rust, grpc float64 }{
	unary.Name:  {2, 2},
	window.Name: {3, 2},
	stream.Name: {10, 5},
	large.Name:  {5, 2},
}

const (
	reuseTarget      = 3 // against gRPC-Go, with opt-in buffer reuse
	roundTripAllocs  = 4
	streamFrameAlloc = 0.1
)

func mainTable() *table {
	t := &table{title: "Main workloads", duration: 750 * time.Millisecond, print: printMain}
	all := slices.Concat([]string{"go"}, rustForms, grpcForms, []string{"bare", "go-to-rust", "go-one-thread"})
	for _, carrier := range []string{"tcp", "ipc"} {
		t.rows = append(t.rows,
			duel(carrier, unary, all...),
			duel(carrier, window, append(all[:len(all):len(all)], "go-events")...),
			duel(carrier, stream, all...),
			duel(carrier, large, append(all[:len(all):len(all)], "go-reuse", "grpc-reuse")...))
	}
	return t
}

func printMain(w io.Writer, t *table) {
	printSpeeds(w, t)
	lines := [][]string{{"Workload", "Against the best Rust", "Against the best gRPC-Go", "Go client against Rust client, on the Rust server"}}
	add := func(line ...string) {
		if slices.Max(line[1:]) != "" {
			lines = append(lines, line)
		}
	}
	for _, r := range t.rows {
		target, rust, grpc := targets[r.workload], r.best(rustForms...), r.best(grpcForms...)
		ours, events, reuse := r.cell("go"), r.cell("go-events"), r.cell("go-reuse")
		add(r.label(), ratio(ours, rust, target.rust), ratio(ours, grpc, target.grpc), ratio(r.cell("go-to-rust"), r.cell("rust-tuned"), 1))
		add(r.label()+" from one goroutine", ratio(events, rust, target.rust), ratio(events, grpc, target.grpc), "")
		add(r.label()+" with opt-in reuse", ratio(reuse, rust, target.rust), ratio(reuse, grpc, reuseTarget), "")
		add(r.label()+" with reuse in gRPC-Go too", "", ratio(reuse, r.cell("grpc-reuse"), 0), "")
	}
	printMarkdown(w, "Our speed, and the targets:", lines)
	printAllocations(w, t)
}

// printAllocations shows those of our client, for the rows that have a target.
func printAllocations(w io.Writer, t *table) {
	lines := [][]string{{"Workload", "Contender", "Allocations per frame"}}
	for _, r := range t.rows {
		limit := map[string]float64{
			unary.Name: roundTripAllocs, window.Name: roundTripAllocs, timed.Name: roundTripAllocs, stream.Name: streamFrameAlloc,
		}[r.workload]
		for _, name := range []string{"go", "go-events", "go-pool"} {
			if c := r.cell(name); c != nil && limit > 0 {
				made := c.median(allocationsPerFrame)
				// Rounded, so that the runtime's own few do not tip a whole number over.
				met := made < limit || limit >= 1 && made < limit+0.05
				lines = append(lines, []string{r.label(), name, fmt.Sprintf("%.3f (%s %g)", made, verdict(met), limit)})
			}
		}
	}
	printMarkdown(w, "Allocations in the whole client process:", lines)
}

func allocationsPerFrame(s sample) float64 { return float64(s.Allocations) / float64(s.Frames) }
