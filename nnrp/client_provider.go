package nnrp

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"strings"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/golink"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Provider is a runtime on one carrier. [NewProvider] makes one that runs on Go, and the ffi
// package makes ones that run on Rust.
type Provider interface {
	// Name identifies the provider in diagnostics.
	Name() string
	Transport() gen.TransportID
	driver.Dialer
}

// Carrier is a reliable, ordered byte stream for the Go runtime to run on. If its bytes never leave
// the machine, it can say so with the method Local() bool, and [WithCredentials] then needs no TLS.
type Carrier interface {
	// Transport is the route that the carrier serves.
	Transport() gen.TransportID
	// Dial connects to locator, with TLS unless config is nil. The connection needs no deadlines,
	// but Close must end a blocked Read or Write.
	Dial(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error)
}

// ServerCarrier lets [Server.Listen] bind the addresses of one carrier.
type ServerCarrier interface {
	// Transport is the kind of address that the carrier binds.
	Transport() gen.TransportID
	// Listen binds locator, with TLS unless config is nil. Closing the listener must leave the
	// connections that it accepted open.
	Listen(locator *url.URL, config *tls.Config) (net.Listener, error)
}

// NewProvider returns the Go runtime on carrier.
func NewProvider(carrier Carrier) Provider {
	return goProvider{carrier, golink.Dialer{Dial: carrier.Dial, PeerError: peerError}}
}

// DefaultProviders returns the Go runtime on TCP, with or without TLS, and on IPC.
func DefaultProviders() []Provider {
	return []Provider{NewProvider(tcpCarrier{}), NewProvider(ipcCarrier{})}
}

type goProvider struct {
	carrier Carrier
	golink.Dialer
}

func (p goProvider) Name() string               { return goPrefix + p.Transport().String() }
func (p goProvider) Transport() gen.TransportID { return p.carrier.Transport() }

const goPrefix = "go/"

// runsOnGo goes by the name, which a provider that wraps another keeps, as a pool's does for each record of a host.
func runsOnGo(p Provider) bool { return strings.HasPrefix(p.Name(), goPrefix) }
