// Command bench compares this SDK with the authors' Rust and Python SDKs, gRPC, DRPC, net/http and a bare socket, with
// each client and server in a process of its own on loopback. It prints Markdown tables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

func main() {
	var err error
	if text, isChild := os.LookupEnv(jobVariable); isChild {
		err = runChild(text)
	} else {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		err = run(ctx, os.Args[1:], os.Stdout, os.Stderr)
		stop()
	}
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// settings is the command line, and a folder for the run's sockets and certificate.
type settings struct {
	suites, contenders, workloads, carriers names

	duration, idle  time.Duration
	rounds          int
	profiles, chart string
	peer, python    string
	scratch         string
}

// names is a flag that lists what to run. Empty, it allows everything.
type names []string

func (n *names) String() string { return strings.Join(*n, ",") }

func (n *names) Set(text string) error {
	*n = append(*n, strings.Fields(strings.ReplaceAll(text, ",", " "))...)
	return nil
}

func (n names) allow(name string) bool { return len(n) == 0 || slices.Contains(n, name) }

func parseFlags(args []string, stderr io.Writer) (*settings, error) {
	var s settings
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Var(&s.suites, "suite", "`names` of suites, with commas: main (the default), stock (the authors' servers, which main includes), wide, or a part: "+strings.Join(partNames(), ", "))
	flags.Var(&s.contenders, "contenders", "run only these `names`, as in the tables' columns")
	flags.Var(&s.workloads, "workloads", "run only these `names`, as in the tables' rows")
	flags.Var(&s.carriers, "carriers", "run only these `names`: tcp, ipc, tls, quic, ws")
	flags.DurationVar(&s.duration, "duration", 0, "how long each measurement lasts, after a warm-up of a quarter of that (by default each table has its own)")
	flags.DurationVar(&s.idle, "idle", 42*time.Second, "how long idle sessions are watched; the default spans two keep-alive probes")
	flags.IntVar(&s.rounds, "rounds", 3, "how often each measurement is made")
	flags.StringVar(&s.profiles, "profiles", "", "write the last round's CPU profile of each Go client and server into this `folder`")
	flags.StringVar(&s.chart, "chart", "", "draw the serving table in this SVG `file`")
	flags.StringVar(&s.peer, "peer", "../../native/target/release/nnrp-peer", "the Rust peer, which make native builds")
	flags.StringVar(&s.python, "python", "../../bin/venv/bin/python", "an interpreter that has the packages in python/requirements.txt")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 || s.rounds < 1 || s.duration < 0 {
		return nil, errors.New("want only flags, at least one round, and no negative duration; see -help")
	}
	if len(s.suites) == 0 {
		s.suites = names{"main"}
	}
	return &s, nil
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	s, err := parseFlags(args, stderr)
	if err != nil {
		return err
	}
	tables, err := chooseTables(s)
	if err != nil {
		return err
	}
	s.scratch, err = os.MkdirTemp("", "bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(s.scratch)
	if err := writeCertificate(s.scratch); err != nil {
		return err
	}
	if err := os.CopyFS(s.scratch, pythonFiles); err != nil {
		return err
	}
	printMachine(stdout, s)
	var failures []error
	for _, t := range tables {
		failures = append(failures, t.measure(ctx, s, stderr))
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		fmt.Fprintf(stdout, "\n## %s\n", t.title)
		t.print(stdout, t)
		if t.chart && s.chart != "" {
			failures = append(failures, writeChart(s.chart, t))
		}
	}
	return errors.Join(failures...)
}
