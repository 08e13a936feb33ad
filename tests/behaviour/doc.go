// Package behaviour holds the one suite that a Session must pass, on the Go runtime and on the
// Rust one, against the Rust server and against ours.
package behaviour
