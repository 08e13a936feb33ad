package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"google.golang.org/grpc"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func printMachine(w io.Writer, s *settings) {
	model := "processor"
	info, _ := os.ReadFile("/proc/cpuinfo") // without it the processor goes unnamed
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	fmt.Fprintf(w, "%s, %d cores, %s/%s. %s, gRPC-Go %s, Rust SDK %s.\n",
		model, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version(), grpc.Version, gen.Release)
	fmt.Fprintf(w, "Each figure is the median of %d rounds, and ± is half of their range.\n", s.rounds)
	for _, name := range []string{"GOGC", "GOMAXPROCS", "GOMEMLIMIT", "GODEBUG"} {
		if value := os.Getenv(name); value != "" {
			fmt.Fprintf(w, "%s is set to %s.\n", name, value)
		}
	}
}

// printMarkdown prints a table whose first line is its head. One with no other line is left out.
func printMarkdown(w io.Writer, caption string, lines [][]string) {
	if len(lines) < 2 {
		return
	}
	fmt.Fprintf(w, "\n%s\n\n", caption)
	aligned := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	for _, line := range slices.Insert(lines, 1, slices.Repeat([]string{"---"}, len(lines[0]))) {
		fmt.Fprintf(aligned, "| %s\t|\n", strings.Join(line, "\t| "))
	}
	aligned.Flush()
}

// contenders lists those that the table has, in the order of their first appearance.
func (t *table) contenders() (all []string) {
	for _, r := range t.rows {
		for _, c := range r.cells {
			if !slices.Contains(all, c.contender) {
				all = append(all, c.contender)
			}
		}
	}
	return all
}

// printMatrix shows one figure of each cell, with a column for each contender.
func (t *table) printMatrix(w io.Writer, caption string, show func(*cell) string) {
	columns := t.contenders()
	lines := [][]string{append([]string{"Workload"}, columns...)}
	for _, r := range t.rows {
		line := make([]string, len(columns))
		for _, c := range r.cells {
			text := "failed"
			if !c.failed {
				text = show(c)
			}
			line[slices.Index(columns, c.contender)] = text
		}
		lines = append(lines, append([]string{r.label()}, line...))
	}
	printMarkdown(w, caption, lines)
}

// printSpeeds shows throughput and latency, and says what each contender is.
func printSpeeds(w io.Writer, t *table) {
	t.printMatrix(w, "Frames per second:", func(c *cell) string { return withSpread(c, rate) })
	t.printMatrix(w, "Microseconds per operation, p50 / p99:", func(c *cell) string {
		return number(c.median(func(s sample) float64 { return s.P50 })) + " / " + number(c.median(func(s sample) float64 { return s.P99 }))
	})
	fmt.Fprintln(w)
	for _, name := range t.contenders() {
		fmt.Fprintf(w, "- %s: %s\n", name, contenders[name].about)
	}
}

func withSpread(c *cell, figure func(sample) float64) string {
	return fmt.Sprintf("%s ±%.0f%%", number(c.median(figure)), 100*c.spread(figure))
}

// number writes three significant digits.
func number(v float64) string {
	unit := ""
	switch {
	case v >= 1e6:
		v, unit = v/1e6, "M"
	case v >= 1e4:
		v, unit = v/1e3, "k"
	}
	decimals := min(max(2-math.Floor(math.Log10(v)), 0), 3)
	return fmt.Sprintf("%.*f%s", int(decimals), v, unit)
}

// ratio compares two speeds. It is empty if one is missing.
func ratio(ours, theirs *cell) string {
	if ours == nil || theirs == nil {
		return ""
	}
	return fmt.Sprintf("%.2fx", ours.median(rate)/theirs.median(rate))
}
