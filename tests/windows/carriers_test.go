//go:build windows

package windows_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"io/fs"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/windows"
)

func newServer(t *testing.T, handler nnrp.HandlerFunc, options ...nnrp.ServerOption) *nnrp.Server {
	server := nnrp.NewServer(handler, options...)
	t.Cleanup(func() { server.Close() })
	return server
}

func echo(ctx context.Context, op *nnrp.Operation) error { return op.Reply(ctx, op.Body()) }

func open(t *testing.T, address string, options ...nnrp.ClientOption) *nnrp.Session {
	client, err := nnrp.Dial(t.Context(), address, options...)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	session, err := client.OpenSession(t.Context())
	require.NoError(t, err)
	return session
}

func requireLargeEcho(t *testing.T, session *nnrp.Session) {
	body := make([]byte, 8<<20)
	rand.Read(body)
	result, err := session.Submit(t.Context(), nnrp.RawRequest(body))
	require.NoError(t, err)
	require.True(t, bytes.Equal(body, result.Body()))
}

func TestAPipeCarriesLargeBodiesForSeveralClients(t *testing.T) {
	peers := make(chan nnrp.Peer, 1)
	address := windows.ListenPipe(t, newServer(t, echo, nnrp.WithAccept(func(_ context.Context, s *nnrp.ServerSession) error {
		peers <- s.Peer()
		return nil
	})))
	for range 3 {
		requireLargeEcho(t, open(t, address))
		assert.Equal(t, gen.TransportIPC, (<-peers).Transport)
	}
}

func TestShutdownDeliversTheLastResultOverAPipe(t *testing.T) {
	running, finish := make(chan struct{}), make(chan struct{})
	server := newServer(t, func(ctx context.Context, op *nnrp.Operation) error {
		close(running)
		<-finish
		return echo(ctx, op)
	})
	session := open(t, windows.ListenPipe(t, server))
	stopped := make(chan error, 1)
	go func() {
		<-running
		go close(finish)
		stopped <- server.Shutdown(t.Context())
	}()
	body := make([]byte, 1<<20)
	result, err := session.Submit(t.Context(), nnrp.RawRequest(body))
	require.NoError(t, err)
	assert.Len(t, result.Body(), len(body))
	assert.NoError(t, <-stopped)
}

func TestAMissingPipeIsNamed(t *testing.T) {
	_, err := nnrp.Dial(t.Context(), "npipe://nnrp-test-"+rand.Text())
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func TestAPipeHasOneServer(t *testing.T) {
	if windows.OnWine() {
		t.Skip("Wine 8 lets a second server create a pipe that exists")
	}
	_, err := newServer(t, echo).Listen(windows.ListenPipe(t, newServer(t, echo)))
	assert.ErrorIs(t, err, syscall.EADDRINUSE)
}

func TestEveryCarrierOnTCPCarriesALargeBody(t *testing.T) {
	site := httptest.NewTLSServer(nil) // for its certificate, which needs no file
	defer site.Close()
	server := newServer(t, echo, nnrp.WithTLS(&tls.Config{Certificates: site.TLS.Certificates}), nnrp.WithCarriers(websocket.Carrier{}))
	for scheme, secure := range map[string]bool{"nnrp": false, "nnrps": true, "ws": false, "wss": true} {
		t.Run(scheme, func(t *testing.T) {
			bound, err := server.Listen(scheme + "://127.0.0.1:0")
			require.NoError(t, err)
			options := []nnrp.ClientOption{nnrp.WithProviders(append(nnrp.DefaultProviders(), websocket.Provider())...)}
			if secure {
				options = append(options, nnrp.WithRootCertificate(site.Certificate()))
			}
			requireLargeEcho(t, open(t, bound[0], options...))
		})
	}
}
