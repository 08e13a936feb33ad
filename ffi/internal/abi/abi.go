// Package abi is the Rust runtime's C ABI in Go types, generated from schema/abi.yaml.
package abi

import (
	"fmt"
	"unsafe"
)

// View lends b to the library for one call.
func View(b []byte) BufferView { return BufferView{Ptr: unsafe.SliceData(b), Len: uintptr(len(b))} }

// Bytes returns the viewed memory, which is good until its owner is released.
func (v BufferView) Bytes() []byte { return unsafe.Slice(v.Ptr, v.Len) }

// OK tells whether the call succeeded.
func (s Status) OK() bool { return s.StatusCode == CodeOk }

// TimedOut tells whether the call gave up waiting.
func (s Status) TimedOut() bool { return s.StatusCode == CodeWouldBlock }

// Err is nil for a call that succeeded, and otherwise a *[StatusError].
func (s Status) Err() error {
	if s.OK() {
		return nil
	}
	return &StatusError{s}
}

// StatusError is a failed call.
type StatusError struct{ Status }

func (e *StatusError) Error() string {
	if e.TimedOut() {
		return "the Rust runtime timed out"
	}
	return fmt.Sprintf("the Rust runtime reported %v/%v", e.StatusCode, e.DetailCode)
}
