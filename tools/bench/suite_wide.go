package main

import (
	"io"
	"slices"
	"strconv"
	"time"
)

const wideDuration = 450 * time.Millisecond

var timed = workload{Name: "unary-timeout", Kind: timing, Size: 64, InFlight: 1}

// wideParts are the tables of the wide suite, each of which is also a suite by itself.
var wideParts = []struct {
	name  string
	table func() *table
}{
	{"carriers", carrierTable},
	{"sizes", sizeTable},
	{"latency", latencyTable},
	{"api", apiTable},
	{"codec", codecTable},
	{"tensors", tensorTable},
	{"idle", idleTable},
}

func wideNames() (all []string) {
	for _, part := range wideParts {
		all = append(all, part.name)
	}
	return all
}

func suiteNamed(name string) (tables []*table) {
	if name == "main" {
		return []*table{mainTable()}
	}
	for _, part := range wideParts {
		if name == "wide" || name == part.name {
			tables = append(tables, part.table())
		}
	}
	return tables
}

func wideTable(title string, rows ...row) *table {
	return &table{title: title, duration: wideDuration, rows: rows, print: printWide}
}

func printWide(w io.Writer, t *table) {
	printSpeeds(w, t)
	lines := [][]string{{"Workload", "Against Rust", "Against the best gRPC-Go"}}
	for _, r := range t.rows {
		rust, grpc := ratio(r.cell("go"), r.best(rustForms...), 0), ratio(r.cell("go"), r.best(grpcForms...), 0)
		if rust+grpc != "" && r.workload != loneToken.Name { // a paced stream has no speed of its own
			lines = append(lines, []string{r.label(), rust, grpc})
		}
	}
	printMarkdown(w, "Our speed:", lines)
}

func carrierTable() *table {
	t := wideTable("Other carriers")
	for _, carrier := range []string{"tls", "quic", "ws"} {
		for _, work := range []workload{unary, window, stream, large} {
			t.rows = append(t.rows, duel(carrier, work, "go", rustTuned, "go-one-thread"))
		}
	}
	return t
}

func sizeTable() *table {
	t := wideTable("Echoes by size in bytes")
	for _, size := range []int{0, 1_021, 30_011, 70_001, 1_000_003, 13_000_027, 60<<20 - 13} {
		work := workload{Name: strconv.Itoa(size), Size: size, InFlight: 1}
		t.rows = append(t.rows, duel("tcp", work, slices.Concat([]string{"go", "go-reuse", rustTuned}, grpcForms)...))
	}
	return t
}

var loneToken = workload{Name: "lone-token", Kind: pacing, InFlight: 1}

func latencyTable() *table {
	return wideTable("Small echoes beside a busy stream, and a token's way from server to client",
		duel("tcp", workload{Name: "beside-stream", Kind: sharing, Size: 64, InFlight: 1}, "go", "grpc-calls"),
		duel("tcp", loneToken, "go", "grpc-calls", "bare"))
}

func apiTable() *table {
	t := wideTable("The rest of the API",
		duel("tcp", unary, "go", "go-events", "go-pool"),
		duel("tcp", window, "go", "go-events", "go-pool"),
		duel("tcp", stream, "go", "go-events"),
		duel("tcp", timed, "go"),
		duel("tcp", workload{Name: "controls", Kind: controlling, Partials: 1000}, "go"),
		duel("tcp", workload{Name: "stream-and-cancel", Kind: cancelling}, "go", "grpc-calls"),
		duel("tcp", workload{Name: "open-and-close", Kind: opening}, "go"),
		duel("tcp", workload{Name: "connect-echo-close", Kind: connecting, Size: 64}, "go", "grpc-calls"),
		duel("tcp", workload{Name: "256-connections", Size: 64, InFlight: 256, Connections: 256}, "go", "grpc-calls"))
	t.print = func(w io.Writer, t *table) {
		printWide(w, t)
		printAllocations(w, t)
	}
	return t
}
