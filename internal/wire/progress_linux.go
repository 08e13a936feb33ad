package wire

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// sendProgress asks the system about the bytes written to conn.
func sendProgress(conn net.Conn, written uint64) progress {
	p := progress{delivered: written}
	switch socket := underLayers(conn).(type) {
	case *net.TCPConn:
		control(socket, func(fd int) {
			if info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
				p = progress{
					known: true, counted: true, delivered: info.Bytes_acked,
					queued: info.Unacked > 0 || info.Notsent_bytes > 0, unacked: info.Unacked > 0 || info.Probes > 0,
				}
			}
		})
	case *net.UnixConn:
		control(socket, func(fd int) {
			if queued, err := unix.IoctlGetInt(fd, unix.SIOCOUTQ); err == nil {
				p = progress{known: true, delivered: written - min(written, uint64(queued))}
			}
		})
	}
	return p
}

func control(socket syscall.Conn, ask func(fd int)) {
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { ask(int(fd)) })
	}
}
