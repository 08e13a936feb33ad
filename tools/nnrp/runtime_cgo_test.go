//go:build cgo && unix

package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// runtimeFlags selects each runtime that this build has.
func runtimeFlags(t *testing.T) [][]string { return [][]string{nil, {"--native", rustpeer.Library(t)}} }

func TestTheRustRuntimeCallsOurServer(t *testing.T) {
	address, library := serving(t, "--listen", anyPort, "--partials", "1"), rustpeer.Library(t)
	got := piped(t, "hi", "call", address, "--native", library, "--trace")
	assert.Equal(t, "partial 0000001\nhi", got.stdout)
	assert.Contains(t, got.stderr, "< PARTIAL_RESULT")
	assert.Contains(t, succeeds(t, "", "probe", address, "--native", library, "--json"), `"provider":"rust`)
}
