package main

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// meteredListener counts the bytes that its connections receive.
type meteredListener struct {
	net.Listener
	received atomic.Int64
}

type meteredConn struct {
	net.Conn
	received *atomic.Int64
}

func (l *meteredListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return meteredConn{conn, &l.received}, err
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.received.Add(int64(n))
	return n, err
}

func TestImageCrossesTheWireOnlyOnUploadAndMiss(t *testing.T) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listener, server := &meteredListener{Listener: socket}, newServer()
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	defer server.Close()

	var steps []int64
	require.NoError(t, run(t.Context(), "nnrp://"+socket.Addr().String(), func(step string) {
		steps = append(steps, listener.received.Swap(0))
		t.Logf("%s: %d bytes", step, steps[len(steps)-1])
	}))
	require.Len(t, steps, 3)
	assert.InDelta(t, 8<<20, steps[0], 1024)
	assert.Less(t, steps[1], int64(requests*256))
	assert.InDelta(t, 8<<20, steps[2], 1024)
}
