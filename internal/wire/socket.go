//go:build linux || darwin

package wire

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// bareSocket returns the descriptor of conn, or nil. A type that embeds a socket may transform what
// it writes, so only the bare ones qualify.
func bareSocket(conn net.Conn) (raw syscall.RawConn) {
	switch socket := conn.(type) {
	case *net.TCPConn:
		raw, _ = socket.SyscallConn()
	case *net.UnixConn:
		raw, _ = socket.SyscallConn()
	}
	return raw
}

// writeSocket writes as much as the socket takes at once, which may be nothing.
func writeSocket(fd uintptr, pieces [][]byte) (n int, err error) {
	for err = syscall.EINTR; err == syscall.EINTR; { //nolint:errorlint // a bare errno
		if len(pieces) == 1 {
			n, err = syscall.Write(int(fd), pieces[0])
		} else {
			n, err = unix.Writev(int(fd), pieces)
		}
	}
	if err == syscall.EAGAIN { //nolint:errorlint // a bare errno
		err = nil
	}
	return max(n, 0), err
}
