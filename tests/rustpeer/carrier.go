package rustpeer

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Carrier is a way to reach a peer.
type Carrier string

// The carriers. TLS has a tcp:// locator and a certificate.
const (
	TCP  Carrier = "tcp"
	TLS  Carrier = "tls"
	QUIC Carrier = "quic"
	IPC  Carrier = "ipc"
	WS   Carrier = "ws"
	WSS  Carrier = "wss"
)

// Carriers lists every carrier.
var Carriers = []Carrier{TCP, TLS, QUIC, IPC, WS, WSS}

// Secure reports whether the carrier needs a certificate.
func (c Carrier) Secure() bool { return c == TLS || c == QUIC || c == WSS }

// ListenLocator returns a loopback locator with port 0, or a socket in a new folder.
func (c Carrier) ListenLocator(t testing.TB) string {
	t.Helper()
	switch c {
	case IPC:
		// t.TempDir can be too long for a socket's path.
		dir, err := os.MkdirTemp("", "nnrp")
		require.NoError(t, err)
		t.Cleanup(func() { os.RemoveAll(dir) })
		return "unix://" + filepath.Join(dir, "peer.sock")
	case TLS:
		return TCP.ListenLocator(t)
	case WS, WSS:
		return string(c) + "://127.0.0.1:0/nnrp"
	default:
		return string(c) + "://127.0.0.1:0"
	}
}

// Cert is a self-signed certificate for localhost and 127.0.0.1. It is no CA, which Rust would refuse as a leaf.
type Cert struct {
	DER               []byte
	CertFile, KeyFile string // DER, the key in PKCS#8

	pair tls.Certificate
}

// NewCert makes a certificate whose files last until the test ends.
func NewCert(t testing.TB) *Cert {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "localhost"},
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	leaf, err := x509.ParseCertificate(der)
	require.NoError(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)

	dir := t.TempDir()
	cert := &Cert{
		DER:      der,
		CertFile: filepath.Join(dir, "cert.der"),
		KeyFile:  filepath.Join(dir, "key.der"),
		pair:     tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf},
	}
	require.NoError(t, os.WriteFile(cert.CertFile, der, 0o600))
	require.NoError(t, os.WriteFile(cert.KeyFile, keyDER, 0o600))
	return cert
}

// Root is the certificate itself. It is nil for a nil Cert.
func (c *Cert) Root() *x509.Certificate {
	if c == nil {
		return nil
	}
	return c.pair.Leaf
}

// ClientConfig trusts this certificate alone. It is nil for a nil Cert.
func (c *Cert) ClientConfig() *tls.Config {
	if c == nil {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AddCert(c.pair.Leaf)
	return &tls.Config{RootCAs: roots}
}

// ServerConfig serves this certificate. It is nil for a nil Cert.
func (c *Cert) ServerConfig() *tls.Config {
	if c == nil {
		return nil
	}
	return &tls.Config{Certificates: []tls.Certificate{c.pair}}
}

func (c *Cert) flags() []string {
	if c == nil {
		return nil
	}
	return []string{"--cert", c.CertFile, "--key", c.KeyFile}
}
