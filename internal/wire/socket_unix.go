//go:build unix

package wire

import (
	"net"
	"syscall"
)

// nonBlockingWrite returns a function that writes what the socket takes at once. It reports
// no error, because the blocking write of the rest meets the same one.
func nonBlockingWrite(conn net.Conn) func([]byte) int {
	var raw syscall.RawConn
	// A type that embeds a socket may transform what it writes, so only the bare ones qualify.
	switch socket := conn.(type) {
	case *net.TCPConn:
		raw, _ = socket.SyscallConn()
	case *net.UnixConn:
		raw, _ = socket.SyscallConn()
	}
	if raw == nil {
		return shortWrite(conn)
	}
	var data []byte
	var n int
	write := func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), data)
		return true
	}
	return func(b []byte) int {
		data, n = b, 0
		_ = raw.Write(write)
		data = nil
		return max(n, 0)
	}
}
