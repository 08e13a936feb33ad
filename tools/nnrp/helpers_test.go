package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

const (
	patience = time.Minute
	// asProgram makes the test binary run as nnrp, for tests that need real signals.
	asProgram = "NNRP_TEST_AS_PROGRAM"
	anyPort   = "nnrp://127.0.0.1:0"
)

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

type outcome struct {
	stdout, stderr string
	code           int
}

func runApp(ctx context.Context, a app, stdin string, args ...string) outcome {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	a.stdin, a.stdout, a.stderr = strings.NewReader(stdin), &stdout, &stderr
	if stdin != "" && !a.stdinIsTerminal {
		a.stdinSource = givenInput
	}
	code := a.run(ctx, args)
	return outcome{stdout.String(), stderr.String(), code}
}

// piped runs a command as a script would.
func piped(t *testing.T, stdin string, args ...string) outcome {
	return runApp(t.Context(), app{}, stdin, args...)
}

// succeeds returns the output of a command that must work.
func succeeds(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	got := piped(t, stdin, args...)
	require.Zero(t, got.code, got.stderr)
	return got.stdout
}

func (o outcome) failsWith(t *testing.T, code int, message string) {
	t.Helper()
	assert.Equal(t, code, o.code, o.stderr)
	assert.Contains(t, o.stderr, message)
}

// serving runs nnrp serve until the test ends, and returns the first address that it prints.
func serving(t *testing.T, args ...string) string { return servingAll(t, 1, args...)[0] }

func servingAll(t *testing.T, count int, args ...string) (addresses []string) {
	t.Helper()
	reader, writer := io.Pipe()
	var stderr bytes.Buffer
	code := make(chan int, 1)
	go func() {
		defer writer.Close()
		code <- (&app{stdout: writer, stderr: &stderr}).run(t.Context(), append([]string{"serve"}, args...))
	}()
	t.Cleanup(func() {
		if exit := <-code; exit != 0 {
			t.Errorf("serve exited with %d: %s", exit, &stderr)
		}
	})
	for lines := bufio.NewScanner(reader); len(addresses) < count; {
		require.True(t, lines.Scan(), "serve printed too few addresses")
		addresses = append(addresses, lines.Text())
	}
	return addresses
}

func handling(t *testing.T, handler nnrp.HandlerFunc) string {
	server := nnrp.NewServer(handler)
	addresses, err := server.Listen(anyPort)
	require.NoError(t, err)
	t.Cleanup(func() { server.Close() })
	return addresses[0]
}

func jsonLines[T any](t *testing.T, text string) (values []T) {
	t.Helper()
	for line := range strings.Lines(text) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value), line)
		values = append(values, value)
	}
	return values
}

func fileOf(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}
