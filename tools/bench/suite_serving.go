package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// A serving workload's handler waits for an engine, as a model's does.
var (
	worker1  = workload{Name: "worker-1", Kind: serving, InFlight: 1, Size: 64, Result: 64}
	worker64 = workload{Name: "worker-64", Kind: serving, InFlight: 64, Size: 64, Result: 64}
	decode   = workload{Name: "decode", Kind: serving, InFlight: 256, Size: 500, Result: 64, Partials: 200}
	paced    = workload{Name: "paced", Kind: serving, InFlight: 256, Size: 500, Result: 64, Partials: 50, Step: 10 * time.Millisecond}
	users    = workload{Name: "users", Kind: serving, InFlight: 256, Connections: 256, Size: 500, Result: 64, Partials: 50, Step: paced.Step}
	image    = workload{Name: "image", Kind: serving, InFlight: 8, Size: 600_000, Result: 4000}
	scene    = workload{Name: "scene", Kind: serving, InFlight: 8, Size: image.Size, Result: image.Result, Changed: image.Size / 20}
	embed    = workload{Name: "embed", Kind: serving, InFlight: 16, Size: 2000, Result: 96_000}
)

// The peers. Those that reuse take their large messages from a pool, as our tensor calls do by themselves.
var (
	goPeers      = []string{"grpc", "drpc", "http"}
	reusingPeers = []string{"grpc-pooled", "drpc-pooled", "http-pooled"}
)

const servingDuration = 1500 * time.Millisecond

func servingTable() *table {
	t := &table{title: "Serving a model", duration: servingDuration, print: printServing, chart: true}
	all := slices.Concat([]string{"go", "go-no-timeout", "go-pool"}, goPeers, []string{rustTuned})
	for _, work := range []workload{worker1, worker64, decode, paced, users} {
		t.rows = append(t.rows, duel("tcp", work, all...))
	}
	for _, work := range []workload{image, embed} {
		t.rows = append(t.rows, duel("tcp", work, slices.Concat([]string{"go", "go-tensor", "go-borrow"}, goPeers, reusingPeers, []string{rustTuned})...))
	}
	for _, carrier := range []string{"tcp", "tls"} {
		t.rows = append(t.rows, duel(carrier, scene, slices.Concat(objectForms, reusingPeers)...))
	}
	return t
}

func wideServingTable() *table {
	t := &table{title: "Serving in other conditions", duration: servingDuration, print: printServing}
	crowd := workload{Name: "10000-streams", Kind: serving, InFlight: 10_000, Connections: 40, Size: 500, Result: 64, Partials: 20}
	prompts := workload{Name: "long-prompts", Kind: serving, InFlight: 256, Size: 130_000, Result: 64, Partials: 20}
	t.rows = append(t.rows,
		duel("tcp", crowd, "go", "grpc"),
		duel("tcp", prompts, append([]string{"go"}, goPeers...)...),
		duel("tcp", decode, "go", "go-observed", "go-to-rust", "grpc", rustTuned),
		duel("tcp", worker64, "go", "go-observed", "go-to-rust", "grpc", rustTuned))
	for _, work := range []workload{worker64, decode, image} {
		t.rows = append(t.rows, duel("tls", work, append([]string{"go"}, goPeers...)...), duel("quic", work, "go", rustTuned), duel("ws", work, "go", rustTuned))
	}
	return t
}

func cpuPerFrame(s sample) float64 { return s.cores * 1e6 / s.FramesPerSecond }

// score is the figure by which a row compares its contenders. Where the engine sets the pace, it is
// frames for a second of CPU time.
func (r row) score(s sample) float64 {
	if r.paced {
		return 1e6 / cpuPerFrame(s)
	}
	return rate(s)
}

// times says how many times as good as the best of peers the named contender is, or 0 if either is missing.
func (r row) times(name string, peers ...string) float64 {
	ours, theirs := r.cell(name), r.best(peers...)
	if ours == nil || theirs == nil {
		return 0
	}
	return ours.median(r.score) / theirs.median(r.score)
}

func printServing(w io.Writer, t *table) {
	fmt.Fprintln(w, "\nEach call of a Go client has a timeout on its context. The Rust client has none.")
	t.printMatrix(w, "Microseconds of CPU time for a frame, in both processes:", func(c *cell) string { return withSpread(c, cpuPerFrame) })
	printSpeeds(w, t)
	lines := [][]string{{"Workload", "Contender", "To the best of gRPC-Go, DRPC and net/http", "To the best of them with pooled buffers", "To Rust"}}
	for _, r := range t.rows {
		for _, c := range r.cells {
			if !strings.HasPrefix(c.contender, "go") {
				continue
			}
			line := []string{r.label(), c.contender}
			for _, peers := range [][]string{goPeers, reusingPeers, rustForms} {
				line = append(line, "")
				if r.times(c.contender, peers...) > 0 {
					line[len(line)-1] = fmt.Sprintf("%.2fx", r.times(c.contender, peers...))
				}
			}
			lines = append(lines, line)
		}
	}
	printMarkdown(w, "Our speed, by CPU time where the engine sets the pace:", lines)
	printTimeoutCost(w, t)
}

func printTimeoutCost(w io.Writer, t *table) {
	lines := [][]string{{"Workload", "Speed lost"}}
	for _, r := range t.rows {
		if kept := r.times("go", "go-no-timeout"); kept > 0 {
			lines = append(lines, []string{r.label(), fmt.Sprintf("%.0f%%", 100*(1-kept))})
		}
	}
	printMarkdown(w, "What a timeout on each context costs us:", lines)
}
