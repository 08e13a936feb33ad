package clientfuzz

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/ffi"
	"github.com/nnrpgo/nnrp-go/internal/clientfuzz"
	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

var everyCase = flag.Bool("every-case", false, "give each real client a whole run, and not a sample of it")

const (
	// patient is the wait where no hang is expected, and impatient where one is.
	patient, impatient = 20 * time.Second, time.Second

	asPlanted, asOurs = "as-planted", "as-ours"
)

// TestMain lets the test binary be the command under test.
func TestMain(m *testing.M) {
	var err error
	switch address := os.Getenv(clientfuzz.AddressVariable); {
	case slices.Contains(os.Args, asPlanted):
		err = runPlanted(os.Args[2], address)
	case slices.Contains(os.Args, asOurs):
		err = runOurs(os.Args[2], address)
	default:
		os.Setenv("GORACE", "atexit_sleep_ms=0") // or each run of the command would end with a second's sleep
		m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// runOurs makes two requests, on the Rust runtime if it is given a library.
func runOurs(library, address string) (err error) {
	providers := nnrp.DefaultProviders()
	if library != "" {
		providers, err = ffi.Load(library)
	}
	if err != nil {
		return err
	}
	ctx := context.Background()
	client, err := nnrp.Dial(ctx, address, nnrp.WithProviders(providers...))
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.OpenSession(ctx, nnrp.WithResume(true))
	if err != nil {
		return err
	}
	for range 2 {
		result, err := session.Submit(ctx, nnrp.TokenRequest("hello"))
		if err == nil {
			err = result.Err()
		}
		if err != nil {
			return err
		}
		fmt.Printf("%q\n", result.Body())
	}
	return nil
}

func self(t *testing.T, args ...string) []string {
	t.Helper()
	path, err := os.Executable()
	require.NoError(t, err)
	return append([]string{path}, args...)
}

func run(t *testing.T, command []string, wait time.Duration, plan fuzz.Plan) (results []fuzz.Result, err error) {
	target := clientfuzz.Target{Command: command, Wait: wait, Jobs: 2 * runtime.NumCPU()}
	err = clientfuzz.Run(t.Context(), target, plan, func(result fuzz.Result) error {
		results = append(results, result)
		return nil
	})
	return results, err
}

// findings runs a plan, and returns the verdicts that blame the client, by name.
func findings(t *testing.T, command []string, wait time.Duration, plan fuzz.Plan) map[string]fuzz.Verdict {
	t.Helper()
	results, err := run(t, command, wait, plan)
	require.NoError(t, err)
	require.NotEmpty(t, results)
	found := map[string]fuzz.Verdict{}
	for _, result := range results {
		if result.Verdict.IsFinding() {
			t.Logf("%s (%s): %s: %s", result.Name(), result.Edge, result.Verdict, result.Detail)
			found[result.Name()] = result.Verdict
		}
	}
	return found
}

func only(names ...string) fuzz.Plan {
	return fuzz.Plan{Only: func(c fuzz.Case) bool { return slices.Contains(names, c.Name()) }}
}

// isOrdinary tells whether a case is about a message of an ordinary conversation.
func isOrdinary(c fuzz.Case) bool {
	return slices.Contains([]string{"Header", "SERVER_HELLO_ACK", "SESSION_OPEN_ACK", "PARTIAL_RESULT", "RESULT_PUSH", "RESULT_DROP", "RESULT_DROP_REASON"}, c.Message)
}

// sample is the first two ordinary cases of each name. With -every-case it is a whole run.
func sample() fuzz.Plan {
	if *everyCase {
		return fuzz.Plan{Seed: 1, Random: 100, Only: func(fuzz.Case) bool { return true }}
	}
	taken := map[string]int{}
	return fuzz.Plan{Seed: 1, Random: 10, Only: func(c fuzz.Case) bool {
		taken[c.Name()]++
		return taken[c.Name()] <= 2 && isOrdinary(c)
	}}
}
