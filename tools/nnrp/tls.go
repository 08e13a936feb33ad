package main

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"
)

// identityFlags name the certificate that this end presents.
type identityFlags struct{ cert, key string }

func (f *identityFlags) register(cmd *cobra.Command, whose string) {
	cmd.Flags().StringVar(&f.cert, "cert", "", whose+" certificate `file`, PEM or DER")
	cmd.Flags().StringVar(&f.key, "key", "", "the key `file` of --cert, PEM or DER")
	cmd.MarkFlagsRequiredTogether("cert", "key")
}

func (f *identityFlags) load() ([]tls.Certificate, error) {
	if f.cert == "" {
		return nil, nil
	}
	cert, certErr := readPEM(f.cert, "CERTIFICATE")
	key, keyErr := readPEM(f.key, "PRIVATE KEY")
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, usageError{err}
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, usagef("%s and %s: %w", f.cert, f.key, err)
	}
	return []tls.Certificate{pair}, nil
}

// readPEM also takes DER, which is what the Rust runtime's users have.
func readPEM(path, kind string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if text, _ := io.ReadAll(asText(bytes.NewReader(data))); bytes.Contains(text, []byte("-----BEGIN")) {
		return text, nil
	}
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), nil
}

func readCertificates(path string) (all []*x509.Certificate, err error) {
	text, err := readPEM(path, "CERTIFICATE")
	if err != nil {
		return nil, usageError{err}
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, usagef("%s: %w", path, err)
		}
		all = append(all, cert)
	}
	if len(all) == 0 {
		return nil, usagef("%s holds no certificate", path)
	}
	return all, nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, cert := range certificates {
		pool.AddCert(cert)
	}
	return pool
}
