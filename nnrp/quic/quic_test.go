package quic_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/url"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	quicgo "github.com/quic-go/quic-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type site struct {
	net.Listener
	t     *testing.T
	trust *tls.Config
}

func listen(t *testing.T, carrier quic.Carrier) site {
	cert := rustpeer.NewCert(t)
	listener, err := carrier.Listen(&url.URL{Host: "127.0.0.1:0"}, cert.ServerConfig())
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return site{listener, t, cert.ClientConfig()}
}

func (s site) accept() net.Conn {
	conn, err := s.Accept()
	require.NoError(s.t, err)
	s.t.Cleanup(func() { conn.Close() })
	return conn
}

// pair returns both ends of a connection whose stream is open.
func (s site) pair() (client, server net.Conn) {
	client, err := quic.Carrier{}.Dial(s.t.Context(), &url.URL{Host: s.Addr().String()}, s.trust)
	require.NoError(s.t, err)
	server = s.accept()
	s.t.Cleanup(func() {
		go server.Close()
		client.Close()
	})
	pass(s.t, client, server)
	return client, server
}

func pass(t *testing.T, from io.Writer, to io.Reader) {
	_, err := from.Write([]byte{7})
	require.NoError(t, err)
	got := make([]byte, 1)
	_, err = io.ReadFull(to, got)
	require.NoError(t, err)
	require.Equal(t, []byte{7}, got)
}

func (s site) dialRaw(protocols ...string) (*quicgo.Conn, error) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(s.t, err)
	s.t.Cleanup(func() { socket.Close() })
	config := s.trust.Clone()
	config.NextProtos = protocols
	return quicgo.Dial(s.t.Context(), socket, s.Addr(), config, nil)
}

func TestWritesThatDoNotWaitAreBoundedAndKeepTheirOrder(t *testing.T) {
	s := listen(t, quic.Carrier{})
	client, server := s.pair()
	direct := client.(interface{ TryWrite([]byte) int })
	var sent []byte
	for range 2 {
		before := len(sent)
		for piece := make([]byte, 1000); direct.TryWrite(piece) > 0; piece[0]++ {
			sent = append(sent, piece...)
		}
		assert.Equal(t, 65_000, len(sent)-before, "of a window of 512 KiB")
		_, err := client.Write([]byte("waited"))
		require.NoError(t, err)
		sent = append(sent, "waited"...)
	}
	got := make([]byte, len(sent))
	_, err := io.ReadFull(server, got)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, got))
}

func TestAReadSurvivesItsDeadline(t *testing.T) {
	s := listen(t, quic.Carrier{})
	client, server := s.pair()
	require.NoError(t, client.SetReadDeadline(time.Now()))
	_, err := client.Read(make([]byte, 1))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	require.NoError(t, client.SetReadDeadline(time.Time{}))
	pass(t, server, client)
}

func TestCloseLosesNothingWritten(t *testing.T) {
	s := listen(t, quic.Carrier{})
	client, server := s.pair()
	sent := bytes.Repeat([]byte("0123456"), 30_000)
	_, err := server.Write(sent) // within the window, so it is all unread at the close
	require.NoError(t, err)
	go server.Close()
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, got))
}

func TestCloseEndsBlockedCallsAndTheWindowIsBounded(t *testing.T) {
	t.Parallel()
	const window = 64 << 10
	s := listen(t, quic.Carrier{WindowBytes: window})
	client, server := s.pair()
	ended := make(chan error)
	go func() {
		_, err := client.Read(make([]byte, 1))
		ended <- err
	}()
	go func() {
		n, err := client.Write(bytes.Repeat([]byte{7}, 4*window))
		assert.LessOrEqual(t, n, window)
		ended <- err
	}()
	pass(t, io.Discard, server) // the write has begun
	client.Close()
	assert.ErrorIs(t, <-ended, net.ErrClosed)
	assert.ErrorIs(t, <-ended, net.ErrClosed)
}

func TestConnectionsOutliveTheListenerAndThenFreeThePort(t *testing.T) {
	s := listen(t, quic.Carrier{})
	client, server := s.pair()
	require.NoError(t, s.Close())
	_, err := s.Accept()
	require.ErrorIs(t, err, net.ErrClosed)
	pass(t, server, client)

	go client.Close()
	server.Close()
	again, err := net.ListenPacket("udp", s.Addr().String())
	require.NoError(t, err)
	again.Close()
}

func TestALPNIsOptional(t *testing.T) {
	s := listen(t, quic.Carrier{})
	for _, offered := range [][]string{nil, {"h3", gen.ALPN}} {
		link, err := s.dialRaw(offered...)
		require.NoError(t, err)
		assert.Equal(t, offered != nil, link.ConnectionState().TLS.NegotiatedProtocol == gen.ALPN)
		_, err = link.OpenUniStream()
		assert.Error(t, err, "a server allows no unidirectional stream")
	}
	_, err := s.dialRaw("h3")
	assert.ErrorContains(t, err, "no application protocol")
}

func TestTheUsersProtocolsAreNegotiatedButNotThoseOfHTTP(t *testing.T) {
	cert := rustpeer.NewCert(t)
	config := cert.ServerConfig()
	config.NextProtos = []string{"h2", "models/2"}
	listener, err := quic.Carrier{}.Listen(&url.URL{Host: "127.0.0.1:0"}, config)
	require.NoError(t, err)
	defer listener.Close()
	s := site{listener, t, cert.ClientConfig()}
	for want, offered := range map[string][]string{"": {"h3", "h2", "http/1.1"}, gen.ALPN: {"h2", gen.ALPN}, "models/2": {gen.ALPN, "models/2"}} {
		s.trust.NextProtos = slices.Clone(offered)
		client, _ := s.pair()
		assert.Equal(t, want, client.(interface{ ConnectionState() tls.ConnectionState }).ConnectionState().NegotiatedProtocol)
		assert.Equal(t, offered, s.trust.NextProtos)
	}
	s.trust.NextProtos = []string{"other"}
	_, err = quic.Carrier{}.Dial(t.Context(), &url.URL{Host: s.Addr().String()}, s.trust)
	assert.ErrorContains(t, err, "the server wants other NextProtos")
}

func TestPeerTextIsQuoted(t *testing.T) {
	s := listen(t, quic.Carrier{})
	link, err := s.dialRaw()
	require.NoError(t, err)
	server := s.accept()
	require.NoError(t, link.CloseWithError(9, "two\nlines"))
	_, err = server.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
	assert.ErrorContains(t, err, `0x9 "two\nlines"`)
}

func TestSilentClientHoldsUpNobodyAndIsDropped(t *testing.T) {
	t.Parallel()
	s := listen(t, quic.Carrier{})
	server := nnrp.NewServer(script.Handler, nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: 2 * time.Second}))
	defer server.Close()
	go server.Serve(s) //nolint:errcheck // it ends with the server
	silent, err := s.dialRaw()
	require.NoError(t, err)

	client, err := nnrp.Dial(t.Context(), "quic://"+s.Addr().String(), nnrp.WithProviders(quic.Provider()), nnrp.WithTLS(s.trust))
	require.NoError(t, err)
	defer client.Close()
	assert.NoError(t, silent.Context().Err())
	_, err = silent.AcceptStream(t.Context())
	assert.ErrorAs(t, err, new(*quicgo.ApplicationError))
}

func TestDialErrors(t *testing.T) {
	s := listen(t, quic.Carrier{})
	locator := &url.URL{Host: s.Addr().String()}
	_, err := quic.Carrier{}.Dial(t.Context(), locator, &tls.Config{})
	assert.ErrorAs(t, err, new(*tls.CertificateVerificationError))
	_, err = quic.Carrier{}.Dial(t.Context(), locator, nil)
	assert.ErrorContains(t, err, "needs a TLS configuration")
	_, err = quic.Carrier{KeepAlive: -1}.Dial(t.Context(), locator, s.trust)
	assert.ErrorContains(t, err, "negative")
	require.NoError(t, s.Close())
	_, err = quic.Carrier{}.Dial(t.Context(), locator, s.trust)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)
}
