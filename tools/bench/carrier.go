package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// listenAddress is a new loopback locator.
func listenAddress(carrier, scratch string) string {
	switch carrier {
	case "ipc":
		return "unix://" + filepath.Join(scratch, rand.Text()[:8])
	case "tls":
		return "tcp://127.0.0.1:0"
	case "ws":
		return "ws://127.0.0.1:0/nnrp"
	default:
		return carrier + "://127.0.0.1:0"
	}
}

func (j job) secure() bool { return j.Carrier == "tls" || j.Carrier == "quic" }

// socket splits a tcp:// or unix:// locator for package net.
func (j job) socket() (network, address string) {
	network, address, _ = strings.Cut(j.Address, "://")
	return network, address
}

// listen binds a socket, with TLS if that is the carrier, and serves it in the background.
// It and dial give the other Go contenders the socket options that ours takes.
func (j job) listen(serve func(net.Listener) error) (string, error) {
	network, address := j.socket()
	listener, err := (&net.ListenConfig{Control: wire.UnpaceLoopback}).Listen(context.Background(), network, address)
	if err != nil {
		return "", err
	}
	listener = wideListener{listener}
	if j.secure() {
		config, err := j.tlsConfig()
		if err != nil {
			return "", err
		}
		listener = tls.NewListener(listener, config)
	}
	go func() { panic(serve(listener)) }()
	return listener.Addr().Network() + "://" + listener.Addr().String(), nil
}

type wideListener struct{ net.Listener }

func (l wideListener) Accept() (net.Conn, error) { return widened(l.Listener.Accept()) }

func (j job) dial(ctx context.Context) (net.Conn, error) {
	network, address := j.socket()
	dialer := &net.Dialer{Control: wire.UnpaceLoopback}
	if j.secure() {
		config, err := j.tlsConfig()
		if err != nil {
			return nil, err
		}
		return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, network, address)
	}
	return widened(dialer.DialContext(ctx, network, address))
}

func widened(conn net.Conn, err error) (net.Conn, error) {
	wire.WidenSendBuffer(conn)
	return conn, err
}

func certFile(dir string) string { return filepath.Join(dir, "cert.der") }
func keyFile(dir string) string  { return filepath.Join(dir, "key.der") }

func writeCertificate(dir string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	loopback := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now(), NotAfter: time.Now().AddDate(0, 0, 7)}
	loopback.Subject.CommonName = "bench"
	cert, certErr := x509.CreateCertificate(rand.Reader, loopback, loopback, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(certErr, keyErr, os.WriteFile(certFile(dir), cert, 0o600), os.WriteFile(keyFile(dir), private, 0o600))
}

// tlsConfig serves and trusts the run's certificate.
func (j job) tlsConfig() (*tls.Config, error) {
	cert, certErr := os.ReadFile(certFile(j.Scratch))
	private, keyErr := os.ReadFile(keyFile(j.Scratch))
	leaf, leafErr := x509.ParseCertificate(cert)
	key, err := x509.ParsePKCS8PrivateKey(private)
	if err := errors.Join(certErr, keyErr, leafErr, err); err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	return &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}}, nil
}
