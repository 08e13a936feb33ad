package ffi

import (
	"runtime"

	"golang.org/x/sys/unix"
)

// blockSIGPIPE blocks that signal on the caller's thread until restore is called. Threads that the
// library starts meanwhile inherit the mask, and keep it.
//
// Rust writes to its sockets only from those threads, and on TLS with a call that raises SIGPIPE once
// the peer is gone. Go lets that signal end the process when it comes to a thread that is not its own.
// Blocked, it stays pending on that one thread and the write fails. No handler of the program changes.
func blockSIGPIPE() (restore func()) {
	runtime.LockOSThread()
	var pipe, before unix.Sigset_t
	pipe.Val[0] = 1 << (unix.SIGPIPE - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &pipe, &before) // fails only for a bad first argument
	return func() {
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
		runtime.UnlockOSThread()
	}
}
