package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// stockParts time clients on the servers that people run: the authors' SDKs with no tuning of ours.
var stockParts = []part{{"python", pythonTable}, {"rust", rustTable}}

const stockDuration = 600 * time.Millisecond

var shortStream = workload{Name: "short-stream", Kind: serving, InFlight: 1, Size: 500, Result: 64, Partials: 5}

// stockLineup names the contenders on one server.
type stockLineup struct {
	ours   string
	theirs []string // the fastest stands for the authors' client
	grpc   []string // on a server of its own, in the same language
}

func pythonTable() *table {
	return stockLineup{ours: "go-to-python", theirs: []string{"python"}, grpc: []string{"grpc-to-grpcio", "grpc-to-aio"}}.table("The stock Python server")
}

func rustTable() *table {
	return stockLineup{ours: "go-to-stock-rust", theirs: []string{rustDefault, rustOneThread}}.table("The stock Rust server")
}

// apart gives each caller a connection, which spares the authors' clients most of their waits for an ACK.
func apart(work workload) workload {
	work.Name += "-apart"
	work.Connections = work.InFlight
	return work
}

func (l stockLineup) table(title string) *table {
	t := &table{title: title, duration: stockDuration, print: l.print}
	for _, work := range []workload{shortStream, worker1, worker64, apart(worker64), image, apart(image)} {
		t.rows = append(t.rows, duel("tcp", work, slices.Concat([]string{l.ours}, l.theirs, l.grpc)...))
	}
	return t
}

func (l stockLineup) print(w io.Writer, t *table) {
	fmt.Fprintln(w, "\nCallers share one connection, except in the rows named apart. Each call of a Go client has a timeout on its context.")
	printSpeeds(w, t)
	lines := [][]string{{"Workload", "To the authors' client", "To gRPC"}}
	for _, r := range t.rows {
		ours := r.cell(l.ours)
		lines = append(lines, []string{r.label(), ratio(ours, r.best(l.theirs...)), ratio(ours, r.best(l.grpc...))})
	}
	printMarkdown(w, "Our client's speed:", lines)
}
