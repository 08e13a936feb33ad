package wire

import (
	"io"
	"net"

	"golang.org/x/sys/unix"
)

// acknowledger returns what has the system acknowledge at once all that it has received for src.
// It is nil unless src runs on a TCP socket.
func acknowledger(src io.Reader) func() {
	conn, _ := src.(net.Conn)
	socket, ok := underLayers(conn).(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	// The option does not last: the system goes back to delaying whenever it sees fit.
	set := func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 1) }
	return func() { _ = raw.Control(set) }
}
