package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/clientfuzz"
)

const clientFuzzHelp = `

With --client it tests a client. It plays the server on loopback and runs COMMAND once for each case,
with {address} and {port} filled in, and NNRP_ADDRESS and NNRP_PORT set. The command must open a session,
make a request, and exit with 0 if that ends with a result, or else with 1 to 99 and no stack trace.
If it prints the result, that is checked too. A finding is a crash, a hang, success after a broken
answer, or failure after a valid one.`

// clientFuzzFlags are those that mean something with --client. The others say how to reach a server.
var clientFuzzFlags = []string{"client", "seed", "duration", "only", "replay", "wait", "jobs", "timeout", "json"}

// longFuzzRun is the length of a run that is worth a warning.
const longFuzzRun = 2 * time.Minute

// addClientMode gives the fuzz command the flag --client, with which its arguments are a command to test.
func (a *app) addClientMode(cmd *cobra.Command, f *fuzzFlags) {
	isClient := cmd.Flags().Bool("client", false, "test a client: play its server, and run the COMMAND after -- for each case")
	cmd.Use = "fuzz {ADDR | --client -- COMMAND...}"
	cmd.Long += clientFuzzHelp
	cmd.Example += "\n  nnrp fuzz --client -- ./my-client {address}"
	serverArguments, testServer := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if *isClient {
			return checkClientCommand(cmd, args)
		}
		return serverArguments(cmd, args)
	}
	testClient := a.action(func(ctx context.Context, command []string) error {
		if !cmd.Flags().Changed("jobs") {
			f.jobs = min(2*runtime.GOMAXPROCS(0), f.jobs) // each job is a process, and mostly busy starting
		}
		return f.client.bounded(ctx, func(ctx context.Context) error { return a.fuzzClient(ctx, command, f) })
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *isClient {
			return testClient(cmd, args)
		}
		return testServer(cmd, args)
	}
}

// checkClientCommand insists on the two dashes, without which we would take the command's flags for ours.
func checkClientCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 || cmd.ArgsLenAtDash() != 0 {
		return errors.New("--client takes no address, and its command goes after --, as in: nnrp fuzz --client -- ./my-client {address}")
	}
	given := slices.DeleteFunc(slices.Clone(clientFuzzFlags), func(name string) bool { return !cmd.Flags().Changed(name) })
	if cmd.Flags().NFlag() > len(given) {
		return fmt.Errorf("--client goes only with --%s; the other flags are for testing a server", strings.Join(clientFuzzFlags[1:], ", --"))
	}
	return nil
}

func (a *app) fuzzClient(ctx context.Context, command []string, f *fuzzFlags) error {
	replayed, err := a.planFuzz(ctx, f, clientfuzz.Cases, true)
	if err != nil {
		return err
	}
	target := clientfuzz.Target{Command: command, Wait: f.wait, Jobs: f.jobs, Forecast: func(cases int, length time.Duration) {
		if length > longFuzzRun {
			a.notef("at this command's speed, %s will take about %.0f minutes; --only picks fewer", plural(cases, "case"), length.Minutes())
		}
	}}
	report := &fuzzReport{app: a, peer: "CLIENT", summary: fuzzSummary{Seed: f.plan.Seed}}
	err = report.of(func() error {
		if replayed != nil {
			return clientfuzz.Replay(ctx, target, replayed, report.add)
		}
		return clientfuzz.Run(ctx, target, f.plan, report.add)
	})
	if errors.Is(err, clientfuzz.ErrCommand) {
		return usageError{err}
	}
	return err
}
