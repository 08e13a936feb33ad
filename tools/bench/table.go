package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

// table is a set of measurements that are interleaved and printed together.
type table struct {
	title    string
	duration time.Duration // of one measurement, unless the command line says otherwise
	chart    bool          // it is the one that -chart draws
	once     bool          // it is measured in the first round only
	rows     []row
	print    func(io.Writer, *table)
}

// row is one workload on one carrier, if it needs one.
type row struct {
	carrier, workload string
	paced             bool // its engine sets the speed
	cells             []*cell
}

func (r row) label() string { return strings.TrimSpace(r.carrier + " " + r.workload) }

// cell is one contender's measurements in a row.
type cell struct {
	contender string
	run       func(context.Context, *settings, measure.Plan) (sample, error)
	samples   []sample
	failed    bool
}

// sample is one measurement.
type sample struct {
	measure.Figures
	cores          float64 // that both ends kept busy, in a serving workload
	client, server usage   // of idle sessions
}

// cell returns the named contender's cell, or nil if it has no figures.
func (r row) cell(contender string) *cell {
	for _, c := range r.cells {
		if c.contender == contender && !c.failed {
			return c
		}
	}
	return nil
}

// best returns the cell of the fastest of these contenders, or nil if none has figures.
func (r row) best(contenders ...string) (best *cell) {
	for _, name := range contenders {
		if c := r.cell(name); c != nil && (best == nil || c.median(r.score) > best.median(r.score)) {
			best = c
		}
	}
	return best
}

func rate(s sample) float64 { return s.FramesPerSecond }

func (c *cell) sorted(figure func(sample) float64) []float64 {
	values := make([]float64, len(c.samples))
	for i, s := range c.samples {
		values[i] = figure(s)
	}
	slices.Sort(values)
	return values
}

func (c *cell) median(figure func(sample) float64) float64 {
	values := c.sorted(figure)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// spread is half of the range, as a share of the median.
func (c *cell) spread(figure func(sample) float64) float64 {
	values := c.sorted(figure)
	if values[0] == values[len(values)-1] { // a very short run may have measured zero
		return 0
	}
	return (values[len(values)-1] - values[0]) / 2 / c.median(figure)
}

// measure goes through the whole table once a round, so that a slow spell of the machine falls on
// all contenders. Another one goes first each time.
func (t *table) measure(ctx context.Context, s *settings, progress io.Writer) error {
	duration := cmp.Or(s.duration, t.duration)
	plan := measure.Plan{Warmup: duration / 4, Duration: duration}
	var failures []error
	for round := 0; round < s.rounds && (round == 0 || !t.once); round++ {
		fmt.Fprintf(progress, "%s: round %d\n", t.title, round+1)
		for _, r := range t.rows {
			for i := range r.cells {
				c := r.cells[(i+round)%len(r.cells)]
				if c.failed || ctx.Err() != nil {
					continue
				}
				measured, err := c.run(ctx, s, plan)
				c.samples, c.failed = append(c.samples, measured), err != nil
				if err != nil {
					failures = append(failures, fmt.Errorf("%s, %s: %w", r.label(), c.contender, err))
				}
			}
		}
	}
	return errors.Join(failures...)
}

// chooseTables returns the tables of the chosen suites, cut down to what the flags allow.
func chooseTables(s *settings) ([]*table, error) {
	var tables []*table
	for _, name := range s.suites {
		suite := suiteNamed(name)
		if suite == nil {
			return nil, fmt.Errorf("there is no suite %q: want main, stock, wide, %s", name, strings.Join(partNames(), ", "))
		}
		tables = append(tables, suite...)
	}
	var carriers, workloads, contenders []string
	for _, t := range tables {
		for i, r := range t.rows {
			carriers, workloads = append(carriers, r.carrier), append(workloads, r.workload)
			t.rows[i].cells = slices.DeleteFunc(r.cells, func(c *cell) bool {
				contenders = append(contenders, c.contender)
				return !s.carriers.allow(r.carrier) || !s.workloads.allow(r.workload) || !s.contenders.allow(c.contender)
			})
		}
		t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return len(r.cells) == 0 })
	}
	err := errors.Join(s.carriers.among(carriers), s.workloads.among(workloads), s.contenders.among(contenders))
	tables = slices.DeleteFunc(tables, func(t *table) bool { return len(t.rows) == 0 })
	if err == nil && len(tables) == 0 {
		err = errors.New("the flags leave nothing to run")
	}
	return tables, err
}

func (n names) among(known []string) error {
	slices.Sort(known)
	known = slices.Compact(known)
	for _, name := range n {
		if !slices.Contains(known, name) {
			return fmt.Errorf("the suite has no %q: want one of %s", name, strings.TrimSpace(strings.Join(known, " ")))
		}
	}
	return nil
}

// part is a table that is also a suite by itself.
type part struct {
	name  string
	table func() *table
}

var mainParts = append([]part{{"serving", servingTable}, {"echo", echoTable}, {"relay", relayTable}}, stockParts...)

func partNames() (all []string) {
	for _, p := range slices.Concat(mainParts, wideParts) {
		all = append(all, p.name)
	}
	return all
}

func suiteNamed(name string) (tables []*table) {
	parts, isSuite := map[string][]part{"main": mainParts, "stock": stockParts, "wide": wideParts}[name]
	if !isSuite {
		parts = slices.DeleteFunc(slices.Concat(mainParts, wideParts), func(p part) bool { return p.name != name })
	}
	for _, p := range parts {
		tables = append(tables, p.table())
	}
	return tables
}
