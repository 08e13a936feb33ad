package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/clientfuzz"
	"github.com/nnrpgo/nnrp-go/internal/fuzz"
)

// addClientMode gives the fuzz command the flag --client, with which its arguments are a command to test.
func (a *app) addClientMode(cmd *cobra.Command, f *fuzzFlags) {
	isClient := cmd.Flags().Bool("client", false, "test a client: play its server, and run the command after -- for each case")
	serverArguments, testServer := cmd.Args, cmd.RunE
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if !*isClient {
			return serverArguments(cmd, args)
		}
		if len(args) == 0 {
			return errors.New("the client's command is missing, as in: nnrp fuzz --client -- ./client {address}")
		}
		return nil
	}
	testClient := a.action(func(ctx context.Context, command []string) error {
		return f.client.bounded(ctx, func(ctx context.Context) error { return a.fuzzClient(ctx, command, f) })
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *isClient {
			return testClient(cmd, args)
		}
		return testServer(cmd, args)
	}
}

func (a *app) fuzzClient(ctx context.Context, command []string, f *fuzzFlags) error {
	report := &fuzzReport{app: a, peer: "CLIENT"}
	start := time.Now()
	err := clientfuzz.Run(ctx, clientfuzz.Target{Command: command, Wait: f.wait}, func(r clientfuzz.Result) error {
		return report.add(fuzz.Result{Case: r.Case.Case, Verdict: r.Verdict, Detail: r.Detail})
	})
	if errors.Is(err, clientfuzz.ErrCommand) {
		return usageError{err}
	}
	report.summary.Seconds = time.Since(start).Round(time.Millisecond).Seconds()
	err = errors.Join(err, report.finish())
	if err == nil && report.summary.Findings > 0 {
		err = errors.New(plural(report.summary.Findings, "finding"))
	}
	return err
}
