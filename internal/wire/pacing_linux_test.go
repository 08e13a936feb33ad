package wire

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func congestionControl(t *testing.T, socket any) (name string) {
	control(socket.(syscall.Conn), func(fd int) {
		var err error
		name, err = unix.GetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
		require.NoError(t, err)
	})
	return name
}

func TestOnlyLoopbackLeavesTheSystemsCongestionControl(t *testing.T) {
	foreign, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer foreign.Close()
	system := congestionControl(t, foreign)
	if setting, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_congestion_control"); strings.TrimSpace(string(setting)) != system {
		t.Skip("this emulator or sandbox does not pass the option on")
	}

	raw, err := foreign.(syscall.Conn).SyscallConn()
	require.NoError(t, err)
	for _, address := range []string{"192.0.2.1:7000", "0.0.0.0:7000", "[::]:7000", "/run/model.sock"} { // none is dialled
		require.NoError(t, UnpaceLoopback("tcp", address, raw))
		require.Equal(t, system, congestionControl(t, foreign), address)
	}

	own, err := ListenTCP("127.0.0.1:0", nil)
	require.NoError(t, err)
	defer own.Close()
	dialled, err := DialTCP(t.Context(), foreign.Addr().String(), nil)
	require.NoError(t, err)
	defer dialled.Close()
	accepted, err := foreign.Accept()
	require.NoError(t, err)
	defer accepted.Close()
	TuneAccepted(accepted)
	for _, socket := range []any{own, dialled, accepted} {
		require.Equal(t, "reno", congestionControl(t, socket))
	}
}
