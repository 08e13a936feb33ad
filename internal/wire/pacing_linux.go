package wire

import (
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"
)

// UnpaceLoopback gives a socket for a loopback address the congestion control Reno, which any user may pick.
// Where BBR is the default, it spaces the segments out with timers, and a large body takes half as long again.
// Some of that pacing stays on a socket that has connected, so this is also the Control of a dialer or listener.
func UnpaceLoopback(_, address string, socket syscall.RawConn) error {
	if at, err := netip.ParseAddrPort(address); err != nil || !at.Addr().IsLoopback() {
		return nil //nolint:nilerr // the address of another kind of socket
	}
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // a sandbox may refuse
	})
}
