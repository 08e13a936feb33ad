// Package fuzz fuzzes our server's session logic, and runs the engine of `nnrp fuzz` against real servers on
// loopback: the authors' Rust one, and ours with each mutant of its validators in turn.
package fuzz
