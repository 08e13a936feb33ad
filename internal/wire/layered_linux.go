package wire

import (
	"net"
	"syscall"
	"unsafe"
)

// maxShortWrite fits, with its framing, in the third of a send buffer that makes a socket writable.
const maxShortWrite = 2 << 10

// shortWrite returns a write that never blocks for TLS and WebSocket, which cannot write a part of a record:
// it writes all of a short batch if the socket under conn has room, and otherwise nothing.
// Their errors last, so the blocking write that follows a failure meets it too.
func shortWrite(conn net.Conn) func([]byte) int {
	socket, ok := underLayers(conn).(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil
	}
	var hasRoom bool
	look := func(fd uintptr) { hasRoom = writable(fd) }
	return func(b []byte) int {
		if len(b) > maxShortWrite || raw.Control(look) != nil || !hasRoom {
			return 0
		}
		if _, err := conn.Write(b); err != nil {
			return 0
		}
		return len(b)
	}
}

func writable(fd uintptr) bool {
	const pollOut = 0x4
	poll := struct {
		fd              int32
		events, revents int16
	}{fd: int32(fd), events: pollOut}
	var noWait syscall.Timespec
	ready, _, _ := syscall.RawSyscall6(syscall.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
	return ready == 1 && poll.revents == pollOut
}

// cork has the socket under TLS or WebSocket send only full segments, until it is called with false.
// Otherwise each record of a long batch is a segment of its own, and wakes the peer.
func cork(conn net.Conn, on bool) {
	value := 0
	if on {
		value = 1
	}
	if socket, ok := underLayers(conn).(*net.TCPConn); ok {
		control(socket, func(fd int) { _ = syscall.SetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_CORK, value) })
	}
}
