package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// defaultRandomCases follow the rules in a run with no --duration.
const defaultRandomCases = 100

// maxFuzzJobs keeps a run's connections, two for each job, below the usual limit of 1,024 open files.
const maxFuzzJobs = 256

type fuzzFlags struct {
	client       clientFlags
	plan         fuzz.Plan
	only         []string
	replay, text string
	wait         time.Duration
	jobs         int
}

func (a *app) fuzzCommand() *cobra.Command {
	var f fuzzFlags
	cmd := &cobra.Command{
		Use:   "fuzz ADDR",
		Short: "Test a server of your own with valid messages, broken rules and bad sequences",
		Long: `Test a server of your own, of any make, with valid messages, messages that break one rule,
and bad sequences. It tries every edge of each rule that a client can break, broken bodies,
packets cut at each byte, and then random cases.

It reports where the server accepted what it must refuse, refused what is valid, answered on the wrong
ids, hung or died, and exits with 1 if there is any such finding.
It may crash the server: use one that is for tests.`,
		Example: `  nnrp fuzz nnrp://127.0.0.1:4433
  nnrp fuzz unix:///tmp/nnrp.sock --seed 7 --duration 10m --json > report.jsonl
  nnrp fuzz unix:///tmp/nnrp.sock --replay report.jsonl`,
		Args: arguments(1, 1),
		RunE: a.action(func(ctx context.Context, args []string) error {
			return f.client.bounded(ctx, func(ctx context.Context) error { return a.fuzz(ctx, args[0], &f) })
		}),
	}
	f.client.register(cmd)
	flags := cmd.Flags()
	flags.Int64Var(&f.plan.Seed, "seed", 1, "picks the random cases")
	flags.DurationVar(&f.plan.Duration, "duration", 0, fmt.Sprintf("go on with random cases until the run has lasted this long (default %d cases)", defaultRandomCases))
	flags.StringSliceVar(&f.only, "only", nil, "try only these `names`: a message, a rule, or MESSAGE.rule")
	flags.StringVar(&f.replay, "replay", "", "run the findings in this `file` of --json output again, or - for standard input")
	flags.StringVar(&f.text, "text", "hello", "the request that starts each operation")
	flags.DurationVar(&f.wait, "wait", 2*time.Second, "how long an answer may take before the server counts as hung")
	flags.IntVar(&f.jobs, "jobs", fuzz.DefaultJobs, "the most cases to run side by side; a server with little room gets fewer")
	_ = flags.MarkHidden("native") // refused with its reason
	for _, other := range []string{"seed", "duration", "only"} {
		cmd.MarkFlagsMutuallyExclusive("replay", other)
	}
	a.addClientMode(cmd, &f)
	return cmd
}

// planFuzz checks the flags that testing a server and a client share, and completes the plan. It returns the cases of --replay.
func (a *app) planFuzz(ctx context.Context, f *fuzzFlags, cases func() []fuzz.Case, forClient bool) (replayed []fuzz.Case, err error) {
	if f.wait <= 0 || f.plan.Duration < 0 {
		return nil, usagef("--wait must be above 0, and --duration not below")
	}
	if f.jobs < 1 || f.jobs > maxFuzzJobs {
		return nil, usagef("--jobs must be from 1 to %d", maxFuzzJobs)
	}
	if f.replay != "" {
		replayed, err = a.readCases(ctx, f.replay)
		if err != nil {
			return nil, usagef("--replay: %w", err)
		}
	}
	if slices.ContainsFunc(replayed, func(c fuzz.Case) bool { return c.Client != forClient }) {
		return nil, usagef("--replay: a client's findings run only with --client and its command, and a server's only with its address")
	}
	f.plan.Only, err = selectCases(f.only, cases)
	if err != nil {
		return nil, err
	}
	if f.only == nil {
		f.plan.Random = defaultRandomCases
	}
	return replayed, nil
}

func (a *app) fuzz(ctx context.Context, address string, f *fuzzFlags) error {
	replayed, err := a.planFuzz(ctx, f, fuzz.Cases, false)
	if err != nil {
		return err
	}
	request := nnrp.TokenRequest(f.text)
	target := fuzz.Target{Submit: request.Metadata, Body: request.Body, Wait: f.wait, Jobs: f.jobs}
	if err := f.client.aim(ctx, address, &target); err != nil {
		return err
	}

	report := &fuzzReport{app: a, peer: "SERVER", summary: fuzzSummary{Seed: f.plan.Seed}}
	return report.of(func() error {
		if replayed != nil {
			return fuzz.Replay(ctx, target, replayed, report.add)
		}
		return fuzz.Run(ctx, target, f.plan, report.add)
	})
}

// selectCases returns nil for no names. A name that no case has is an error, since it would pass in silence.
func selectCases(names []string, cases func() []fuzz.Case) (func(fuzz.Case) bool, error) {
	if names == nil {
		return nil, nil
	}
	has := func(c fuzz.Case, name string) bool {
		_, rule, _ := strings.Cut(c.Name(), ".")
		return slices.ContainsFunc([]string{c.Name(), c.Message, rule}, func(own string) bool { return strings.EqualFold(own, strings.TrimSpace(name)) })
	}
	all := cases()
	for _, name := range names {
		if !slices.ContainsFunc(all, func(c fuzz.Case) bool { return has(c, name) }) {
			return nil, usagef("--only: no case is named %q; a name is like CANCEL, role_assigned or CANCEL.role_assigned", name)
		}
	}
	return func(c fuzz.Case) bool {
		return slices.ContainsFunc(names, func(name string) bool { return has(c, name) })
	}, nil
}

// readCases takes the findings of a report, and cases that have no verdict.
func (a *app) readCases(ctx context.Context, path string) (cases []fuzz.Case, err error) {
	input, err := a.open(ctx, path)
	if err != nil {
		return nil, err
	}
	for values, number := json.NewDecoder(asText(input)), 1; ; {
		objects, err := nextObjects(values)
		switch {
		case errors.Is(err, io.EOF) && len(cases) == 0:
			return nil, errors.New("the file holds no finding")
		case errors.Is(err, io.EOF):
			return cases, nil
		case err != nil:
			return nil, fmt.Errorf("case %d: %w", number, err)
		}
		for _, object := range objects {
			var line struct {
				fuzz.Result
				Summary json.RawMessage `json:"summary"`
			}
			err = json.Unmarshal(object, &line)
			if err == nil && line.Summary == nil && line.Verdict.IsFinding() {
				found := append([]fuzz.Case{line.Case}, line.Suspects...)
				for _, c := range found {
					err = cmp.Or(err, c.Check())
				}
				cases = append(cases, found...)
			}
			if err != nil {
				return nil, fmt.Errorf("case %d: %w", number, err)
			}
			number++
		}
	}
}
