//go:build unix

package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fuzzingCall runs nnrp fuzz --client on a script, in which "$@" is nnrp call.
func fuzzingCall(t *testing.T, stdin, script string, flags ...string) outcome {
	program, err := os.Executable()
	require.NoError(t, err)
	args := append([]string{"fuzz", "--client", "--wait", patience.String()}, flags...)
	return piped(t, stdin, append(args, "--", "env", asProgram+"=1", "GORACE=atexit_sleep_ms=0", "sh", "-c", script, "sh", program, "call", "{address}", "hello")...)
}

func TestFuzzClientReportsAndReplays(t *testing.T) {
	t.Parallel()
	const (
		name     = "RESULT_PUSH.reserved_10"
		careless = `said=$("$@" 2>&1) && exit 0; case $said in *reserved*) exit 0; esac; exit 1`
		crashing = `said=$("$@" 2>&1) && exit 0; case $said in *reserved*) printf '\033[2Jgone' >&2; exit 101; esac; exit 1`
	)
	clean := fuzzingCall(t, "", `"$@"`, "--only", name)
	assert.Zero(t, clean.code, clean.stderr)
	assert.Contains(t, clean.stdout, "0 unknown, 0 findings")

	table := fuzzingCall(t, "", crashing, "--only", name)
	table.failsWith(t, exitFailed, "1 finding")
	assert.Regexp(t, `WHAT THE CLIENT DID\nRESULT_PUSH +reserved_10 +died +exit status 101: \\x1b\[2Jgone`, table.stdout)
	assert.Contains(t, table.stdout, "The rule comes from ")

	report := fuzzingCall(t, "", careless, "--only", name, "--json")
	report.failsWith(t, exitFailed, "1 finding")
	assert.Contains(t, report.stdout, `"verdict":"accepted"`)
	fuzzingCall(t, report.stdout, careless, "--replay", "-").failsWith(t, exitFailed, "1 finding")
	assert.Contains(t, fuzzingCall(t, report.stdout, `"$@"`, "--replay", "-").stdout, "1 passed")
	piped(t, report.stdout, "fuzz", "nnrp://127.0.0.1:1", "--replay", "-").failsWith(t, exitUsage, "--client")
}

func TestFuzzClientRefusesAWrongCommandLine(t *testing.T) {
	t.Parallel()
	for says, args := range map[string][]string{
		"goes after --":        {"./client"},
		"takes no address":     {"nnrp://127.0.0.1:1", "--", "./client"},
		"for testing a server": {"--insecure", "--", "./client"},
		"no case is named":     {"--only", "nothing", "--", "./client"},
		"--jobs must be":       {"--jobs", "0", "--", "./client"},
		"./no-such-client":     {"--", "./no-such-client"},
		"without connecting":   {"--", "true"},
	} {
		got := piped(t, "", append([]string{"fuzz", "--client"}, args...)...)
		got.failsWith(t, exitUsage, says)
		assert.Empty(t, got.stdout)
	}
}
