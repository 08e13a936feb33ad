package fuzz

import (
	"bufio"
	"context"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// Start runs a server that prints its tcp:// address and ends with its standard input. It returns the host and port.
func Start(t *testing.T, server *exec.Cmd) string {
	t.Helper()
	stdin, err := server.StdinPipe()
	require.NoError(t, err)
	stdout, err := server.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		stdin.Close()
		_ = server.Wait() // it may have been made to crash
	})
	address, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimPrefix(strings.TrimSpace(address), "tcp://")
}

func targetAt(address string) fuzz.Target {
	request := nnrp.TokenRequest("hello")
	return fuzz.Target{Submit: request.Metadata, Body: request.Body, Wait: 2 * time.Second, Dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	}}
}

// Run tries the chosen rules on a TCP server, and returns the results by name. Of several with one name, it keeps a finding.
func Run(t *testing.T, address string, only func(fuzz.Case) bool) map[string]fuzz.Result {
	t.Helper()
	results := map[string]fuzz.Result{}
	require.NoError(t, fuzz.Run(t.Context(), targetAt(address), fuzz.Plan{Only: only}, func(result fuzz.Result) error {
		if !results[result.Name()].Verdict.IsFinding() || results[result.Name()].Verdict == "" {
			results[result.Name()] = result
		}
		return nil
	}))
	return results
}

// Findings returns the verdicts that blame the server, by name.
func Findings(results map[string]fuzz.Result) map[string]fuzz.Verdict {
	findings := map[string]fuzz.Verdict{}
	for name, result := range results {
		if result.Verdict.IsFinding() {
			findings[name] = result.Verdict
		}
	}
	return findings
}
