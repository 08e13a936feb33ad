package quic

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"

	"github.com/quic-go/quic-go"
)

// Dial implements [nnrp.Carrier]. Of a name's addresses, it takes the first that answers.
func (c Carrier) Dial(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	if config == nil {
		return nil, errNoTLS
	}
	settings, err := c.config(noStreams)
	if err != nil {
		return nil, err
	}
	config = config.Clone()
	config.NextProtos = ownProtocols(config) // none by default, since a Rust server refuses any
	hosts, err := net.DefaultResolver.LookupHost(ctx, locator.Hostname())
	if err != nil {
		return nil, err
	}
	return dialFirst(ctx, alternateFamilies(hosts), func(ctx context.Context, host string) (net.Conn, error) {
		return dial(ctx, net.JoinHostPort(host, locator.Port()), config, settings)
	})
}

func dial(ctx context.Context, address string, config *tls.Config, settings *quic.Config) (net.Conn, error) {
	udp, err := new(net.Dialer).DialContext(ctx, "udp", address)
	if err != nil {
		return nil, err
	}
	socket := connectedSocket{newSocket(udp.(*net.UDPConn))}
	return dialOn(ctx, socket, &socket.reads, udp.RemoteAddr(), config, settings)
}

// dialOn takes socket over, and closes it with the connection.
func dialOn(ctx context.Context, socket net.PacketConn, reads *coalescer, address net.Addr, config *tls.Config, settings *quic.Config) (net.Conn, error) {
	transport := &quic.Transport{Conn: socket}
	link, err := transport.Dial(ctx, address, config, settings)
	if err != nil {
		closeTransport(transport)
		if silence, ok := errors.AsType[net.Error](err); ok && silence.Timeout() && ctx.Err() == nil {
			return nil, fmt.Errorf("no QUIC answer from %s: check the port, and that UDP is not blocked: %w", address, err)
		}
		return nil, explain(err)
	}
	return newConn(link, link.OpenStreamSync, reads, func() { closeTransport(transport) }), nil
}

func closeTransport(transport *quic.Transport) {
	transport.Close()
	transport.Conn.Close()
}
