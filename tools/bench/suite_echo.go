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

func echoTable() *table {
	t := &table{title: "Echoes", duration: 750 * time.Millisecond, print: printEcho}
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

func printEcho(w io.Writer, t *table) {
	printSpeeds(w, t)
	lines := [][]string{{"Workload", "Against the best Rust", "Against the best gRPC-Go", "Go client against Rust client, on the Rust server"}}
	add := func(line ...string) {
		if slices.Max(line[1:]) != "" {
			lines = append(lines, line)
		}
	}
	for _, r := range t.rows {
		rust, grpc := r.best(rustForms...), r.best(grpcForms...)
		ours, events, reuse := r.cell("go"), r.cell("go-events"), r.cell("go-reuse")
		add(r.label(), ratio(ours, rust), ratio(ours, grpc), ratio(r.cell("go-to-rust"), r.cell("rust-tuned")))
		add(r.label()+" from one goroutine", ratio(events, rust), ratio(events, grpc), "")
		add(r.label()+" with opt-in reuse", ratio(reuse, rust), ratio(reuse, grpc), "")
		add(r.label()+" with reuse in gRPC-Go too", "", ratio(reuse, r.cell("grpc-reuse")), "")
	}
	printMarkdown(w, "Our speed:", lines)
	printAllocations(w, t)
}

// printAllocations shows those of our client.
func printAllocations(w io.Writer, t *table) {
	lines := [][]string{{"Workload", "Contender", "Allocations per frame"}}
	for _, r := range t.rows {
		for _, name := range []string{"go", "go-events", "go-pool"} {
			if c := r.cell(name); c != nil {
				lines = append(lines, []string{r.label(), name, fmt.Sprintf("%.3f", c.median(allocationsPerFrame))})
			}
		}
	}
	printMarkdown(w, "Allocations in the whole client process:", lines)
}

func allocationsPerFrame(s sample) float64 { return float64(s.Allocations) / float64(s.Frames) }
