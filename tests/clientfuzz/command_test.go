//go:build unix

package clientfuzz

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/clientfuzz"
	"github.com/nnrpgo/nnrp-go/internal/fuzz"
)

// shell is a command that runs a script, in which "$@" is a client with no bug.
func shell(t *testing.T, script string) []string {
	return append([]string{"sh", "-c", script, "sh"}, self(t, asPlanted, "")...)
}

func TestAWrongCommandGivesOneErrorAndNoFinding(t *testing.T) {
	t.Parallel()
	for says, command := range map[string][]string{
		"no-such-client": {"no-such-client"},
		"without connecting (exit status 2: usage": shell(t, "echo usage: client ADDRESS >&2; exit 2"),
		"fails against an honest server":           shell(t, `"$@"; exit 1`),
		"must exit once it has its result":         shell(t, `"$@"; sleep 600`),
		"dropped, it exits with 0":                 shell(t, `"$@"; exit 0`),
		"dropped, it crashes (exit status 1: Oops": shell(t, `"$@" || { printf 'Traceback (most recent call last):\nOops\n' >&2; exit 1; }`),
	} {
		t.Run(says, func(t *testing.T) {
			t.Parallel()
			wait := patient
			if strings.Contains(says, "must exit") {
				wait = impatient / 5
			}
			results, err := run(t, command, wait, fuzz.Plan{})
			require.ErrorIs(t, err, clientfuzz.ErrCommand)
			assert.ErrorContains(t, err, says)
			assert.Empty(t, results)
		})
	}
}

func TestTheAddressIsInTheArgumentsAndTheEnvironment(t *testing.T) {
	t.Parallel()
	command := shell(t, `[ "{address} {port}" = "nnrp://127.0.0.1:$NNRP_PORT $NNRP_PORT" ] && [ {address} = $NNRP_ADDRESS ] && "$@"`)
	assert.Empty(t, findings(t, command, patient, only("RESULT_PUSH.late")))
}

func TestWhatCountsAsACrash(t *testing.T) {
	t.Parallel()
	for ending, want := range map[string]fuzz.Verdict{
		"exit 2":                                fuzz.Pass,
		"exit 99":                               fuzz.Pass,
		"exit 101":                              fuzz.Died,
		"kill -SEGV $$":                         fuzz.Died,
		`echo 'panic: only a word' >&2; exit 2`: fuzz.Pass,
		`printf 'Traceback (most recent call last):\nKeyError' >&2; exit 1`:  fuzz.Died,
		`echo 'Exception in thread "main" java.io.EOFException' >&2; exit 1`: fuzz.Died,
	} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			command := shell(t, `ulimit -c 0; said=$("$@" 2>&1) && exit 0; case $said in *reserved*) `+ending+`;; esac; exit 1`)
			results, err := run(t, command, patient, only("SERVER_HELLO_ACK.reserved_3"))
			require.NoError(t, err)
			assert.Equal(t, want, results[0].Verdict, results[0].Detail)
		})
	}
}

func TestAFloodOfOutputIsCutShort(t *testing.T) {
	t.Parallel()
	results, err := run(t, shell(t, `"$@" || { head -c 5000000 /dev/zero | tr '\0' x >&2; exit 1; }`), patient, only("SESSION_OPEN_ACK.session_set"))
	require.NoError(t, err)
	assert.Equal(t, fuzz.Pass, results[0].Verdict)
	assert.Less(t, len(results[0].Detail), 300)
}

// The pipe ends once no process has it open, so these tests hang if one is left.
func TestNoProcessIsLeftBehind(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{"at the end": `sleep 3600 & "$@"`, "when interrupted": `sleep 3600 & echo >&3; wait`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := filepath.Join(t.TempDir(), "pipe")
			require.NoError(t, syscall.Mkfifo(path, 0o600))
			writer, err := os.OpenFile(path, os.O_RDWR, 0)
			require.NoError(t, err)
			pipe, err := os.Open(path)
			require.NoError(t, err)
			defer pipe.Close()
			ctx, interrupt := context.WithCancel(t.Context())
			go func() {
				_, _ = pipe.Read(make([]byte, 1))
				interrupt()
			}()
			target := clientfuzz.Target{Command: shell(t, "exec 3>'"+path+"'; "+script), Wait: patient, Jobs: 1}
			err = clientfuzz.Run(ctx, target, only("RESULT_PUSH.late"), func(fuzz.Result) error { return nil })
			assert.Equal(t, ctx.Err(), err)
			require.NoError(t, writer.Close())
			_, err = io.ReadAll(pipe)
			assert.NoError(t, err)
		})
	}
}
