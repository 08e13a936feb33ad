package main

import (
	"io"
	"slices"
	"strconv"
	"time"
)

const wideDuration = 450 * time.Millisecond

// wideParts are the tables of the wide suite, each of which is also a suite by itself.
var wideParts = []part{
	{"conditions", wideServingTable},
	{"carriers", carrierTable},
	{"sizes", sizeTable},
	{"latency", latencyTable},
	{"api", apiTable},
	{"codec", codecTable},
	{"tensors", tensorTable},
	{"objects", objectTable},
	{"idle", idleTable},
}

func wideTable(title string, rows ...row) *table {
	return &table{title: title, duration: wideDuration, rows: rows, print: printWide}
}

func printWide(w io.Writer, t *table) {
	printSpeeds(w, t)
	lines := [][]string{{"Workload", "Against Rust", "Against the best gRPC-Go"}}
	for _, r := range t.rows {
		rust, grpc := ratio(r.cell("go"), r.best(rustForms...)), ratio(r.cell("go"), r.best(grpcForms...))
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
		duel("tcp", unary, "go", "go-events", "go-pool", "go-deadline"),
		duel("tcp", window, "go", "go-events", "go-pool", "go-deadline"),
		duel("tcp", stream, "go", "go-events"),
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
