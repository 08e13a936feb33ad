// Package golink is the Go runtime under a session: the client's end of one connection. It does the
// hello, keeps the link alive, opens and closes sessions and moves their packets. Package nnrp calls
// it only through the interfaces of package driver, as it calls the Rust runtime in package ffi.
package golink

import (
	"context"
	"crypto/tls"
	"net"
	"net/url"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Dialer is the Go runtime on one carrier.
type Dialer struct {
	// Dial connects to locator, with TLS unless config is nil.
	Dial func(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error)
	// PeerError turns an ERROR message into the error that the user sees.
	PeerError func(*wire.Packet) error
}

// Check implements driver.Dialer.
func (d Dialer) Check(driver.Route) error { return nil }

// Probe implements driver.Dialer.
func (d Dialer) Probe(ctx context.Context, route driver.Route) ([]time.Duration, error) {
	conn, err := d.Dial(ctx, route.Locator, route.TLS)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reader := wire.NewReader(conn, wire.ReaderConfig{MaxPacket: wire.MaxBorrowed})
	return driver.RunProbes(driver.ProbeCount, func(request []byte) (wire.Packet, error) {
		// A peer that hangs up on the write may have said why, so the read decides.
		_, _ = conn.Write(request)
		packets, err := reader.Next()
		if err != nil {
			return wire.Packet{}, err
		}
		if packets[0].Header.Type == gen.MessageError {
			err = d.PeerError(&packets[0])
		}
		return packets[0], err
	})
}

// Connect implements driver.Dialer.
func (d Dialer) Connect(ctx context.Context, route driver.Route, config driver.Config) (driver.Link, error) {
	conn, err := d.Dial(ctx, route.Locator, route.TLS)
	if err != nil {
		return nil, err
	}
	link := newLink(conn, config, d.PeerError)
	if err := link.greet(ctx); err != nil {
		link.end(err)
		return nil, err
	}
	return link, nil
}
