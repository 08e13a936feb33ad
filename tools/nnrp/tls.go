package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

// identityFlags name the certificate that this end presents. Its value is nil if they are not given.
type identityFlags struct {
	cert, key string
	watched[[]tls.Certificate]
}

func (f *identityFlags) register(cmd *cobra.Command, whose string) { f.registerAs(cmd, "", whose) }

// registerAs is register with a prefix to the flags' names.
func (f *identityFlags) registerAs(cmd *cobra.Command, prefix, whose string) {
	cert, key := prefix+"cert", prefix+"key"
	cmd.Flags().StringVar(&f.cert, cert, "", whose+" certificate `file`, PEM or DER")
	cmd.Flags().StringVar(&f.key, key, "", "the key `file` of --"+cert+", PEM or DER")
	cmd.MarkFlagsRequiredTogether(cert, key)
}

func (f *identityFlags) load() ([]tls.Certificate, error) {
	if err := f.loadOnce(f.parsePair, f.cert, f.key); err != nil {
		return nil, err
	}
	return f.current(), nil
}

func (f *identityFlags) parsePair(contents [][]byte) ([]tls.Certificate, error) {
	if f.cert == "" {
		return nil, nil
	}
	cert, err := asPEM(f.cert, contents[0], "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	key, err := asPEM(f.key, contents[1], "PRIVATE KEY")
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", f.cert, f.key, err)
	}
	return []tls.Certificate{pair}, nil
}

// authorityFlag names a file of certificates to trust. Its value is nil if it is not given.
type authorityFlag struct {
	path string
	watched[[]*x509.Certificate]
}

func (f *authorityFlag) load() ([]*x509.Certificate, error) {
	parse := func(contents [][]byte) ([]*x509.Certificate, error) { return parseCertificates(f.path, contents[0]) }
	if err := f.loadOnce(parse, f.path); err != nil {
		return nil, err
	}
	return f.current(), nil
}

var plainLineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// asPEM also takes DER, which is what the Rust runtime's users have. It refuses a damaged block,
// which package pem would skip: half a chain or half a bundle must not pass for the whole.
func asPEM(path string, content []byte, kind string) ([]byte, error) {
	if len(content) == 0 {
		return nil, fmt.Errorf("%s is empty", path)
	}
	text := []byte(plainLineEnds.Replace(string(textOfFile(content))))
	begun := bytes.Count(text, []byte("-----BEGIN"))
	if begun == 0 {
		return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), nil
	}
	if len(pemBlocks(text)) < begun {
		return nil, fmt.Errorf("%s has a PEM block that is cut short or damaged", path)
	}
	return text, nil
}

func pemBlocks(text []byte) (blocks []*pem.Block) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	return blocks
}

// parseCertificates returns nil for an empty path, and otherwise at least one.
func parseCertificates(path string, content []byte) (all []*x509.Certificate, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := asPEM(path, content, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	for _, block := range pemBlocks(text) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		all = append(all, cert)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%s holds no certificate", path)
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

// renewingProvider gives each new connection the certificates as they are now. It sits below the
// choice of route, since a client's tls.Config has no hook for its authorities.
type renewingProvider struct {
	nnrp.Provider
	flags *clientFlags
}

func (p renewingProvider) Probe(ctx context.Context, route driver.Route) ([]time.Duration, error) {
	return p.Provider.Probe(ctx, p.renew(route))
}

func (p renewingProvider) Connect(ctx context.Context, route driver.Route, config driver.Config) (driver.Link, error) {
	return p.Provider.Connect(ctx, p.renew(route), config)
}

func (p renewingProvider) renew(route driver.Route) driver.Route {
	if route.TLS == nil {
		return route
	}
	route.TLS = route.TLS.Clone()
	route.TLS.Certificates = p.flags.identity.current()
	roots := p.flags.ca.current()
	if roots != nil {
		route.TLS.RootCAs = poolOf(roots)
	}
	if len(roots) == 1 { // the Rust runtime takes no more, and stays with the one that it has
		route.Root = roots[0]
	}
	return route
}
