//go:build !cgo || !unix || 386 || arm || mips || mipsle

package abi

import "errors"

// Unavailable says why this build cannot load a library, and is nil if it can.
func Unavailable() error {
	return errors.New("this program cannot load the Rust runtime: build it with CGO_ENABLED=1 and a C compiler " +
		"for a 64-bit Unix, or use the Go runtime, which needs no library")
}

// Open always fails in this build.
func Open(string) (Library, error) { return nil, Unavailable() }
