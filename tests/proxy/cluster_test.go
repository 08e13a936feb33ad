//go:build haproxy

package proxy

import (
	"bytes"
	"net"
	"net/url"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
)

const configFile = "../../examples/haproxy/haproxy.cfg"

// backend is a server that can be restarted at the same addresses.
type backend struct {
	addresses []string // TCP, then WebSocket
	handler   nnrp.Handler
	server    *nnrp.Server
	served    atomic.Int64
}

func startBackend(t *testing.T, ledger *ledger) *backend {
	b := &backend{addresses: []string{"nnrp://127.0.0.1:0", "ws://127.0.0.1:0/nnrp"}}
	b.handler = ledger.handler(&b.served)
	b.start(t)
	t.Cleanup(func() { b.server.Close() })
	return b
}

func (b *backend) start(t *testing.T) {
	b.server = nnrp.NewServer(b.handler, nnrp.WithCarriers(websocket.Carrier{}))
	var err error
	b.addresses, err = b.server.Listen(b.addresses...)
	require.NoError(t, err)
}

// awaitLoad waits until the backend has taken 500 more requests.
func (b *backend) awaitLoad(t *testing.T) {
	target := b.served.Load() + 500
	require.Eventually(t, func() bool { return b.served.Load() >= target }, patience, time.Millisecond, "the load did not reach a server")
}

func hostPort(t *testing.T, address string) string {
	parsed, err := url.Parse(address)
	require.NoError(t, err)
	return parsed.Host
}

// startProxy runs HAProxy in front of a and b, and returns its address for each carrier.
func startProxy(t *testing.T, a, b *backend) map[string]string {
	program, err := exec.LookPath("haproxy")
	require.NoError(t, err, "this test needs HAProxy on PATH: on Debian, apt-get install haproxy, which puts it in /usr/sbin")
	tcpSocket, tcp := listeningSocket(t)
	wsSocket, ws := listeningSocket(t)
	var output bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, "-db", "-f", configFile)
	cmd.Stdout, cmd.Stderr = &output, &output
	cmd.ExtraFiles = []*os.File{tcpSocket, wsSocket}
	cmd.Env = []string{
		"TCP_BIND=fd@3", "TCP_A=" + hostPort(t, a.addresses[0]), "TCP_B=" + hostPort(t, b.addresses[0]),
		"WS_BIND=fd@4", "WS_A=" + hostPort(t, a.addresses[1]), "WS_B=" + hostPort(t, b.addresses[1]),
	}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // the end of the test's context kills it
		if t.Failed() {
			t.Logf("HAProxy said:\n%s", &output)
		}
	})
	return map[string]string{"tcp": "nnrp://" + tcp, "websocket": "ws://" + ws + "/nnrp"}
}

// listeningSocket is for HAProxy to inherit, so that nobody else can take its port first.
func listeningSocket(t *testing.T) (*os.File, string) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	file, err := listener.File()
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	return file, listener.Addr().String()
}
