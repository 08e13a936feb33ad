// Command nnrp calls, serves, probes, times and fuzzes NNRP servers, and decodes and encodes packets.
// docs/cli.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

func main() {
	a := &app{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
		stdinSource:      sourceOf(os.Stdin),
		stdinIsTerminal:  term.IsTerminal(int(os.Stdin.Fd())),
		stdoutIsTerminal: term.IsTerminal(int(os.Stdout.Fd())),
		stderrIsTerminal: term.IsTerminal(int(os.Stderr.Fd())),
	}
	os.Exit(a.run(context.Background(), os.Args[1:]))
}

// app is one run of the program.
type app struct {
	stdin                                               io.Reader
	stdout, stderr                                      io.Writer
	stdinIsTerminal, stdoutIsTerminal, stderrIsTerminal bool
	stdinSource                                         inputSource

	json    bool
	started bool // the command line was understood
}

const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitTimeout     = 4
	exitInterrupted = 130
)

// usageError is a mistake in the command line, or in a file that it names as a setting.
type usageError struct{ error }

func usagef(format string, values ...any) error { return usageError{fmt.Errorf(format, values...)} }

var errInterrupted = errors.New("interrupted")

func (a *app) run(ctx context.Context, args []string) int {
	root := &cobra.Command{
		Use:   "nnrp",
		Short: "Call, serve, probe, time and fuzz NNRP servers, and decode and encode packets",
		Long: `Call, serve, probe, time and fuzz NNRP servers, and decode and encode packets.

Exit codes: 0 success, 1 a failed request, a bad packet or a finding, 2 a wrong command line,
3 no connection or a lost one, 4 out of time, 130 interrupted.`,
		Example: `  nnrp serve &
  nnrp call nnrp://127.0.0.1 hello`,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return checkFlags(cmd, args) },
		SilenceErrors:     true,
		SilenceUsage:      true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print results as JSON, one object to a line")
	root.AddCommand(a.serveCommand(), a.callCommand(), a.chatCommand(), a.gatewayCommand(), a.probeCommand(), a.benchCommand(),
		a.decodeCommand(), a.encodeCommand(), a.fuzzCommand(), a.corpusCommand())
	root.SetArgs(args)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	a.report(err)
	if !a.started {
		fmt.Fprintf(a.stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return exitUsage
	}
	return exitCode(err)
}

func exitCode(err error) int {
	_, usage := errors.AsType[usageError](err)
	_, noRoute := errors.AsType[*nnrp.RouteError](err)
	_, late := errors.AsType[timeoutError](err)
	switch {
	case errors.Is(err, errInterrupted):
		return exitInterrupted
	case late:
		return exitTimeout
	case usage:
		return exitUsage
	case noRoute || errors.Is(err, nnrp.ErrLinkLost):
		return exitUnreachable
	default:
		return exitFailed
	}
}

// action makes a command's body, whose context ends on Ctrl-C.
func (a *app) action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.started = true
		return interruptible(cmd.Context(), func(ctx context.Context) error { return run(ctx, args) })
	}
}

// interruptible lets one signal end run's context. A second one ends the process.
func interruptible(ctx context.Context, run func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	err := run(ctx)
	if err != nil && errors.Is(ctx.Err(), context.Canceled) {
		return errInterrupted
	}
	return err
}

// arguments checks how many there are, and says what is wanted. A negative most sets no limit.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least {
			return errors.New("the server's address is missing, such as nnrp://localhost:4433")
		}
		if most >= 0 && len(args) > most {
			return fmt.Errorf("unexpected argument %q: the form is %s", args[most], cmd.UseLine())
		}
		return nil
	}
}
