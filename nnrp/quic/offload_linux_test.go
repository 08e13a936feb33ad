package quic

import (
	"bytes"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

func TestRunsOfDatagramsAreCutUpAsTheyWereSent(t *testing.T) {
	if os.Getenv("QUIC_GO_DISABLE_GSO") != "" {
		t.Skip("this system's segmented UDP is not to be used")
	}
	udp, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer udp.Close()
	require.NoError(t, udp.SetReadDeadline(time.Now().Add(10*time.Second)))
	read := newBatchReader(udp)

	type datagram struct{ from, data string }
	var sent, received []datagram
	for _, run := range []struct{ bytes, each int }{{13_500, 1000}, {0, 0}, {40, 0}, {2400, 1200}, {1, 0}, {9000, 300}} {
		peer, err := net.DialUDP("udp", nil, udp.LocalAddr().(*net.UDPAddr))
		require.NoError(t, err)
		defer peer.Close()
		raw, err := peer.SyscallConn()
		require.NoError(t, err)
		require.NoError(t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT, run.each) }))
		if err != nil {
			t.Skip("the system does not segment UDP:", err)
		}
		data := bytes.Repeat([]byte("0123456"), run.bytes)[:run.bytes]
		_, err = peer.Write(data)
		require.NoError(t, err)
		parts := [][]byte{data}
		if run.each > 0 {
			parts = slices.Collect(slices.Chunk(data, run.each))
		}
		for _, part := range parts {
			sent = append(sent, datagram{peer.LocalAddr().String(), string(part)})
		}
	}

	messages := make([]ipv4.Message, 8)
	for i := range messages {
		messages[i].Buffers, messages[i].OOB = [][]byte{make([]byte, 1452)}, make([]byte, 128)
	}
	for len(received) < len(sent) {
		n, drained, err := read(messages, 0)
		require.NoError(t, err)
		for _, m := range messages[:n] {
			received = append(received, datagram{m.Addr.String(), string(m.Buffers[0][:m.N])})
		}
		require.False(t, drained && len(received) <= 16, "the first four runs fill one read of the socket")
	}
	require.Equal(t, sent, received)
}
