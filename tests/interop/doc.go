// Package interop holds the tests that run the Go runtime on every carrier, against itself and
// against the authors' Rust runtime.
package interop
