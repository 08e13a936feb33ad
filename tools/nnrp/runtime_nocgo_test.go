//go:build !(cgo && unix)

package main

import (
	"testing"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func runtimeFlags(*testing.T) [][]string { return [][]string{nil} }

func TestNativeSaysThatItNeedsCgo(t *testing.T) {
	piped(t, "hi", "call", serving(t, "--listen", anyPort), "--native", rustpeer.Library(t)).failsWith(t, exitUsage, "CGO_ENABLED=1")
}
