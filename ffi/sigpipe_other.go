//go:build !linux

package ffi

// blockSIGPIPE has nothing to do on macOS, where Rust sets SO_NOSIGPIPE on its sockets.
func blockSIGPIPE() (restore func()) { return func() {} }
