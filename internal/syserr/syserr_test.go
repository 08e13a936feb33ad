package syserr_test

import (
	"fmt"
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/syserr"
)

// requireOnly checks that err is the error wanted, and none of the others.
func requireOnly(t *testing.T, err error, want syscall.Errno) {
	t.Helper()
	for _, errno := range []syscall.Errno{syscall.EADDRINUSE, syscall.ECONNREFUSED, syscall.ECONNRESET} {
		assert.Equal(t, errno == want, syserr.Is(err, errno), "%v, compared with %q", err, errno)
	}
}

func TestTheSystemsOwnErrorsAreRecognised(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	address := listener.Addr().String()

	client, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer client.Close()
	server, err := listener.AcceptTCP()
	require.NoError(t, err)
	go func() {
		_, _ = server.Read(make([]byte, 1))
		server.Close() // with bytes unread, which resets the connection
	}()
	for err == nil {
		_, err = client.Write(make([]byte, 64<<10))
	}
	requireOnly(t, err, syscall.ECONNRESET)

	_, err = net.Listen("tcp", address)
	requireOnly(t, err, syscall.EADDRINUSE)

	require.NoError(t, listener.Close())
	_, err = net.Dial("tcp", address)
	requireOnly(t, err, syscall.ECONNREFUSED)
}

func TestAWrappedPOSIXErrorIsRecognised(t *testing.T) {
	requireOnly(t, fmt.Errorf("the link was cut: %w", syscall.ECONNRESET), syscall.ECONNRESET)
}
