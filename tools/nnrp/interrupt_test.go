//go:build unix

package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// interruptAfter starts the program, presses Ctrl-C once it has printed marker on either output,
// and returns the rest of what it printed. Its standard input, if it is given any, stays open.
func interruptAfter(t *testing.T, marker byte, stdin string, args ...string) (rest string, code int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append(os.Environ(), asProgram+"=1", "GORACE=atexit_sleep_ms=0")
	if stdin != "" {
		input, err := cmd.StdinPipe()
		require.NoError(t, err)
		_, err = io.WriteString(input, stdin)
		require.NoError(t, err)
	}
	pipe, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())

	output := bufio.NewReader(pipe)
	before, err := output.ReadString(marker)
	require.NoError(t, err, before)
	require.NoError(t, cmd.Process.Signal(os.Interrupt))
	after, err := io.ReadAll(output)
	require.NoError(t, err)
	_ = cmd.Wait() // the exit code tells
	return string(after), cmd.ProcessState.ExitCode()
}

func TestCtrlCCancelsTheOperationOnTheServer(t *testing.T) {
	server := rustpeer.StartServer(t, rustpeer.TCP, rustpeer.Report)
	for _, runtime := range runtimeFlags(t) {
		rest, code := interruptAfter(t, 'd', "", append([]string{"call", server.Locator, "hold"}, runtime...)...)
		assert.Equal(t, exitInterrupted, code)
		assert.Equal(t, "nnrp: interrupted\n", rest)
		server.Await(t, rustpeer.Received, "FrameCancel")
	}
}

func TestCtrlCEndsEveryCommand(t *testing.T) {
	rest, code := interruptAfter(t, '\n', "", "serve", "--listen", anyPort)
	assert.Equal(t, outcome{}, outcome{stdout: rest, code: code})

	_, code = interruptAfter(t, '\n', partialHex+"\n", "decode", "--hex", "--json")
	assert.Equal(t, exitInterrupted, code, "while it waits for input")

	_, code = interruptAfter(t, ':', "", "chat", servingModel(t), "--model", "m", "hang")
	assert.Equal(t, exitInterrupted, code)

	rest, code = interruptAfter(t, '\n', "", "bench", serving(t, "--listen", anyPort), "--duration", "1h", "--in-flight", "8")
	assert.Equal(t, exitInterrupted, code)
	assert.Contains(t, rest, "throughput")
}
