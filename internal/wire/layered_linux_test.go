package wire

import (
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// layer is a framing that notes whether its socket is corked during each write.
type layer struct {
	net.Conn
	corkedWrites []bool
}

func (l *layer) FramedConn() net.Conn { return l.Conn }

func (l *layer) corked() (corked bool) {
	control(l.Conn.(syscall.Conn), func(fd int) {
		value, _ := syscall.GetsockoptInt(fd, syscall.IPPROTO_TCP, syscall.TCP_CORK)
		corked = value != 0
	})
	return corked
}

func (l *layer) Write(b []byte) (int, error) {
	l.corkedWrites = append(l.corkedWrites, l.corked())
	return io.Discard.Write(b)
}

func TestOnlyALongBatchCorksTheSocketUnderALayer(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	socket, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer socket.Close()
	conn := &layer{Conn: socket}
	w := NewWriter(conn, WriterConfig{})
	for _, size := range []int{100, 2 * writeStep, 100} {
		_, err := w.Queue(Outgoing{Body: [][]byte{make([]byte, size)}})
		require.NoError(t, err)
		w.Flush(true)
		require.Eventually(t, func() bool { return !w.Covered() }, 10*time.Second, time.Millisecond)
		require.False(t, conn.corked())
	}
	require.Equal(t, []bool{false, true, true, false}, conn.corkedWrites)
}
