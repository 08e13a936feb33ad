// Package clientfuzz runs the engine of `nnrp fuzz --client` against real commands: a small client with bugs planted
// one at a time, ours on both runtimes, and the authors' Rust and Python ones.
package clientfuzz
