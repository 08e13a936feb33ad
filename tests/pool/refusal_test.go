package pool

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

// carriersFor leaves QUIC out unless the address names it, since it would try a UDP port that is not the test's.
func carriersFor(address string) nnrp.ClientOption {
	if strings.HasPrefix(address, "quic") {
		return nnrp.WithProviders(quic.Provider())
	}
	return nnrp.WithProviders(append(nnrp.DefaultProviders(), websocket.Provider())...)
}

// selfSigned returns a certificate for loopback that ends after life, and makes roots trust it.
func selfSigned(t *testing.T, roots *x509.CertPool, life time.Duration) []tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(life), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	roots.AddCert(leaf)
	return []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}
}

func listen(t *testing.T, scheme string, config *tls.Config) string {
	server := nnrp.NewServer(script.Handler, nnrp.WithTLS(config), nnrp.WithCarriers(quic.Carrier{}, websocket.Carrier{}),
		nnrp.WithLogger(slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { server.Close() })
	addresses, err := server.Listen(scheme + "://127.0.0.1:0")
	require.NoError(t, err)
	return addresses[0]
}

// failedCall returns the error of a call on a new pool that waits so long for a server.
func failedCall(t *testing.T, wait time.Duration, address string, options ...nnrp.ClientOption) error {
	pool, err := nnrp.NewPool([]string{address}, nnrp.WithClientOptions(carriersFor(address)), nnrp.WithClientOptions(options...),
		nnrp.WithPoolLimits(nnrp.PoolLimits{UnreachableTimeout: wait}))
	require.NoError(t, err)
	defer pool.Close()
	_, err = pool.Submit(t.Context(), nnrp.RawRequest(nil))
	require.ErrorIs(t, err, nnrp.ErrNotSent)
	return err
}

func requireRefusedAtOnce(t *testing.T, cause, address string, options ...nnrp.ClientOption) {
	t.Helper()
	err := failedCall(t, 10*time.Second, address, options...)
	require.NotErrorIs(t, err, nnrp.ErrUnreachable)
	require.ErrorContains(t, err, cause)
}

func TestARefusedClientCertificateIsNamedAndNotWaitedOut(t *testing.T) {
	roots, clients := x509.NewCertPool(), x509.NewCertPool()
	config := &tls.Config{Certificates: selfSigned(t, roots, time.Hour), ClientCAs: clients, ClientAuth: tls.RequireAndVerifyClientCert}
	identities := map[string][]tls.Certificate{
		"missing": nil, "unknown": selfSigned(t, x509.NewCertPool(), time.Hour), "expired": selfSigned(t, clients, -time.Hour),
	}
	for scheme, versions := range map[string][]uint16{
		"nnrps": {tls.VersionTLS12, tls.VersionTLS13}, "wss": {tls.VersionTLS12, tls.VersionTLS13}, "quic": {tls.VersionTLS13},
	} {
		address := listen(t, scheme, config)
		for _, version := range versions {
			for name, identity := range identities {
				t.Run(fmt.Sprint(scheme, " ", tls.VersionName(version), " ", name), func(t *testing.T) {
					trust := nnrp.WithTLS(&tls.Config{RootCAs: roots, Certificates: identity, MaxVersion: version})
					for range 10 { // under TLS 1.3 the refusal races with the hello
						_, err := nnrp.Dial(t.Context(), address, trust, carriersFor(address))
						require.ErrorContains(t, err, "certificate")
					}
					requireRefusedAtOnce(t, "certificate", address, trust)
				})
			}
		}
	}
}

func TestPoolWaitsOutNoOtherMistakeInItsSettings(t *testing.T) {
	roots := x509.NewCertPool()
	config := &tls.Config{Certificates: selfSigned(t, roots, time.Hour), MinVersion: tls.VersionTLS13}
	trust := nnrp.WithTLS(&tls.Config{RootCAs: roots})
	plain, secure := listen(t, "nnrp", nil), listen(t, "nnrps", config)
	web := httptest.NewServer(nil)
	defer web.Close()

	requireRefusedAtOnce(t, "protocol version", secure, nnrp.WithTLS(&tls.Config{RootCAs: roots, MaxVersion: tls.VersionTLS12}))
	requireRefusedAtOnce(t, "takes TLS", strings.Replace(secure, "nnrps", "nnrp", 1))
	requireRefusedAtOnce(t, "without TLS", plain, trust)
	requireRefusedAtOnce(t, "HTTP", strings.Replace(web.URL, "http", "nnrp", 1))
	requireRefusedAtOnce(t, "WithResumeTokenBytes", plain, nnrp.WithResume(true), nnrp.WithResumeTokenBytes(1))
	requireRefusedAtOnce(t, "the limit is", plain, nnrp.WithCredentials(func(context.Context) ([]byte, error) { return make([]byte, 1<<20), nil }))
	for _, scheme := range []string{"nnrps", "wss", "quic"} {
		requireRefusedAtOnce(t, "x509", listen(t, scheme, config), nnrp.WithTLS(&tls.Config{}))
	}
}

func TestARefusalOnOneRouteCountsUnlessAnotherHasWorked(t *testing.T) {
	roots := x509.NewCertPool()
	certificate := selfSigned(t, roots, time.Hour)
	var down atomic.Bool
	fickle := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if down.Load() {
			return nil, errors.New("not now")
		}
		return &certificate[0], nil
	}}
	server := nnrp.NewServer(nnrp.HandlerFunc(func(_ context.Context, op *nnrp.Operation) error {
		down.Store(true)
		op.Session().Close(gen.ErrorServerBusy, "restarting")
		return nil
	}), nnrp.WithTLS(fickle))
	defer server.Close()
	addresses, err := server.Listen("nnrps://127.0.0.1:0")
	require.NoError(t, err)
	strict := listen(t, "wss", &tls.Config{Certificates: certificate, ClientAuth: tls.RequireAnyClientCert})
	options := []nnrp.ClientOption{
		nnrp.WithTLS(&tls.Config{RootCAs: roots}), nnrp.WithRoute(gen.TransportWebSocket, nnrp.Route{Locator: strict}), carriersFor(strict),
	}
	pool, err := nnrp.NewPool(addresses, nnrp.WithClientOptions(options...), nnrp.WithPoolLimits(nnrp.PoolLimits{UnreachableTimeout: 500 * time.Millisecond}))
	require.NoError(t, err)
	defer pool.Close()
	for !down.Load() { // on a busy machine the first dial may outlast the pool's patience
		_, err = pool.Submit(t.Context(), nnrp.RawRequest(nil))
		require.True(t, down.Load() || errors.Is(err, nnrp.ErrUnreachable), err)
	}
	require.ErrorIs(t, pool.Ready(t.Context()), nnrp.ErrUnreachable)
	requireRefusedAtOnce(t, "certificate", addresses[0], options...)
}

func TestPoolWaitsForAServerThatCannotLoadItsCertificate(t *testing.T) {
	config := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, errors.New("not yet") }}
	for _, scheme := range []string{"nnrps", "wss", "quic"} {
		assert.ErrorIs(t, failedCall(t, 300*time.Millisecond, listen(t, scheme, config)), nnrp.ErrUnreachable, scheme)
	}
}

func TestPoolWaitsOutAWebServersTroubleButNotItsRefusal(t *testing.T) {
	for status, waits := range map[int]bool{http.StatusUnauthorized: false, http.StatusForbidden: false, http.StatusServiceUnavailable: true} {
		web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
		address := strings.Replace(web.URL, "http", "ws", 1)
		if waits {
			assert.ErrorIs(t, failedCall(t, 300*time.Millisecond, address), nnrp.ErrUnreachable)
		} else {
			requireRefusedAtOnce(t, http.StatusText(status), address)
		}
		web.Close()
	}
}
