package main

import (
	"bytes"
	"fmt"
	"html"
	"os"
)

// chartSeries are the bars of a workload. The colours stay apart for colour-blind readers.
var chartSeries = []struct {
	label, colour string
	contenders    []string // the best of them stands for it
}{
	{"nnrp-go", "#0072b2", []string{"go", "go-tensor", "go-borrow", "go-object"}},
	{"Rust SDK", "#d55e00", rustForms},
	{"gRPC-Go", "#009e73", []string{"grpc", "grpc-pooled"}},
	{"DRPC", "#e69f00", []string{"drpc", "drpc-pooled"}},
	{"net/http", "#cc79a7", []string{"http", "http-pooled"}},
}

// writeChart draws a table as SVG, with each row's bars scaled to its best.
func writeChart(path string, t *table) error {
	const width, left, longest, bar, gap, top = 760, 190, 490, 13, 16, 56
	var svg bytes.Buffer
	text := func(x, y int, attributes, content string) {
		fmt.Fprintf(&svg, "<text x='%d' y='%d'%s>%s</text>\n", x, y, attributes, html.EscapeString(content))
	}
	box := func(x, y, length int, colour string) {
		fmt.Fprintf(&svg, "<rect x='%d' y='%d' width='%d' height='%d' fill='%s'/>\n", x, y, length, bar-2, colour)
	}
	text(12, 20, " font-weight='bold' font-size='14'", t.title+": longer is better")
	for i, series := range chartSeries {
		box(left+100*i, 31, bar-2, series.colour)
		text(left+100*i+bar+3, 41, "", series.label)
	}
	y := top
	for _, r := range t.rows {
		if r.carrier != "tcp" {
			continue
		}
		text(12, y+2*bar, " font-weight='bold' font-size='13'", r.workload)
		text(12, y+3*bar+3, "", map[bool]string{false: "frames per second", true: "frames per CPU second"}[r.paced])
		most := 0.0
		for _, series := range chartSeries {
			if c := r.best(series.contenders...); c != nil {
				most = max(most, c.median(r.score))
			}
		}
		for _, series := range chartSeries {
			if c := r.best(series.contenders...); c != nil {
				length := int(longest * c.median(r.score) / most)
				box(left, y, length, series.colour)
				text(left+length+5, y+bar-3, "", number(c.median(r.score)))
				y += bar
			}
		}
		y += gap
	}
	return os.WriteFile(path, fmt.Appendf(nil, "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 %d %d' font-family='sans-serif' font-size='11' fill='#222'>\n"+
		"<rect width='100%%' height='100%%' fill='white'/>\n%s</svg>\n", width, y, &svg), 0o666)
}
