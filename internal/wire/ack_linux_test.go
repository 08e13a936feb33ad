package wire_test

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

type framed struct{ net.Conn }

func (f framed) FramedConn() net.Conn { return f.Conn }

// delaysAcks has the system delay the acknowledgements of conn, and tells whether it still does
// once reader has taken a packet.
func delaysAcks(t *testing.T, conn, peer net.Conn, reader *wire.Reader) (delays bool) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	require.NoError(t, err)
	_, err = peer.Write(encoded(t, packet(1, 8, 8)))
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK, 0) }))
	require.NoError(t, err)
	_, err = reader.Next()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) {
		quick, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_QUICKACK)
		assert.NoError(t, err)
		delays = quick == 0
	}))
	return delays
}

func TestReadsAreAcknowledgedBeforeTheNextUntilThePeerIsKnownNotToWait(t *testing.T) {
	for name, layer := range map[string]func(net.Conn) net.Conn{
		"a bare socket":   func(c net.Conn) net.Conn { return c },
		"under a carrier": func(c net.Conn) net.Conn { return framed{c} },
	} {
		t.Run(name, func(t *testing.T) {
			near, far := socketPair(t)
			reader := wire.NewReader(layer(near), wire.ReaderConfig{MaxPacket: maxPacket})
			assert.True(t, delaysAcks(t, near, far, reader), "nothing is owed yet")
			assert.False(t, delaysAcks(t, near, far, reader))
			reader.DelayAcks()
			assert.False(t, delaysAcks(t, near, far, reader), "the last read is still owed")
			assert.True(t, delaysAcks(t, near, far, reader))
		})
	}
}

func TestAWriteStandsInForOneAcknowledgement(t *testing.T) {
	near, far := socketPair(t)
	writer := wire.NewWriter(near, wire.WriterConfig{Failed: func(err error) { t.Error(err) }})
	reader := wire.NewReader(near, wire.ReaderConfig{MaxPacket: maxPacket, Writer: writer})
	delaysAcks(t, near, far, reader)
	_, err := writer.Queue(wire.Outgoing{Head: encoded(t, packet(1, 8, 0))})
	require.NoError(t, err)
	<-writer.Drained().Done()
	assert.True(t, delaysAcks(t, near, far, reader))
	assert.False(t, delaysAcks(t, near, far, reader))
}
