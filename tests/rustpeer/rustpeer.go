// Package rustpeer starts the Rust programs of native/ for tests. native/README.md says what they do.
package rustpeer

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds every wait for a Rust program. It is long, so that only a hang reaches it.
const patience = 2 * time.Minute

const peerProgram = "nnrp-peer"

// Root returns the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(file, "..", "..", "..")
}

// Built returns the path of a file that `make native` builds, and fails the test if it is missing.
func Built(t testing.TB, name string) string {
	t.Helper()
	path := filepath.Join(Root(), "native", "target", "release", name)
	if _, err := os.Stat(path); err != nil {
		t.Fatalf("%v: run `make native` first", err)
	}
	return path
}

// Library returns the path of the runtime library that has all four carriers.
func Library(t testing.TB) string {
	t.Helper()
	if runtime.GOOS == "darwin" {
		return Built(t, "libnnrp_native.dylib")
	}
	return Built(t, "libnnrp_native.so")
}

// Hex is bytes that JSON holds as hexadecimal text.
type Hex []byte

// MarshalText implements encoding.TextMarshaler.
func (h Hex) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (h *Hex) UnmarshalText(text []byte) (err error) {
	*h, err = hex.AppendDecode(Hex{}, text)
	return err
}

// run runs a program to its end and decodes each JSON value that it printed.
func run[T any](ctx context.Context, program string, stdin io.Reader, args ...string) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("%s %q: %w: %s", filepath.Base(program), args, err, &stderr)
	}
	var values []T
	for decoder := json.NewDecoder(&stdout); decoder.More(); {
		var value T
		if err := decoder.Decode(&value); err != nil {
			return nil, fmt.Errorf("output of %s: %w", filepath.Base(program), err)
		}
		values = append(values, value)
	}
	return values, nil
}

// RunClient runs a scenario of the Rust client and returns the events it reported.
// A failed scenario fails the test. Cert is the certificate to trust, or nil on a plain carrier.
func RunClient(t testing.TB, locator string, cert *Cert, scenario ...string) []Event {
	t.Helper()
	events, err := TryClient(t, locator, cert, scenario...)
	require.NoError(t, err)
	return events
}

// TryClient is RunClient for a scenario that may fail.
func TryClient(t testing.TB, locator string, cert *Cert, scenario ...string) ([]Event, error) {
	t.Helper()
	args := append([]string{"client", locator}, scenario...)
	if cert != nil {
		args = append(args, "--cert", cert.CertFile)
	}
	return run[Event](t.Context(), Built(t, peerProgram), nil, args...)
}
