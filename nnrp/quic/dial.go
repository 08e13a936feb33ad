package quic

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"syscall"

	"github.com/quic-go/quic-go"
	"golang.org/x/net/ipv4"
)

// Dial implements [nnrp.Carrier]. It tries the host's addresses in turn, until one answers.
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
	for _, host := range hosts {
		var conn net.Conn
		conn, err = dial(ctx, net.JoinHostPort(host, locator.Port()), config, settings)
		if err == nil {
			return conn, nil
		}
		if _, answered := errors.AsType[*quic.TransportError](err); answered || ctx.Err() != nil {
			break
		}
	}
	return nil, err
}

func dial(ctx context.Context, address string, config *tls.Config, settings *quic.Config) (net.Conn, error) {
	udp, err := new(net.Dialer).DialContext(ctx, "udp", address)
	if err != nil {
		return nil, err
	}
	socket := &connectedSocket{udp.(*net.UDPConn), ipv4.NewPacketConn(udp.(*net.UDPConn))}
	return dialOn(ctx, socket, udp.RemoteAddr(), config, settings)
}

// dialOn takes socket over, and closes it with the connection.
func dialOn(ctx context.Context, socket net.PacketConn, address net.Addr, config *tls.Config, settings *quic.Config) (net.Conn, error) {
	transport := &quic.Transport{Conn: socket}
	link, err := transport.Dial(ctx, address, config, settings)
	if err != nil {
		closeTransport(transport)
		if silence, ok := errors.AsType[net.Error](err); ok && silence.Timeout() && ctx.Err() == nil {
			return nil, fmt.Errorf("no QUIC answer from %s: check the port, and that UDP is not blocked: %w", address, err)
		}
		return nil, explain(err)
	}
	return newConn(link, link.OpenStreamSync, func() { closeTransport(transport) }), nil
}

func closeTransport(transport *quic.Transport) {
	transport.Close()
	transport.Conn.Close()
}

// connectedSocket is a UDP socket with one peer. The system tells such a socket when the peer's
// port is closed, so a wrong port or a dead server shows at the next packet, not after a timeout.
// Only quic-go calls it, and it has no state of its own.
type connectedSocket struct {
	*net.UDPConn
	batches *ipv4.PacketConn
}

func (s *connectedSocket) WriteTo(b []byte, _ net.Addr) (int, error) {
	n, err := s.Write(b)
	return n, unlessLoss(err)
}

func (s *connectedSocket) WriteMsgUDP(b, oob []byte, _ *net.UDPAddr) (n, oobn int, err error) {
	n, oobn, err = s.UDPConn.WriteMsgUDP(b, oob, nil)
	return n, oobn, unlessLoss(err)
}

// ReadBatch is how quic-go reads on Unix.
func (s *connectedSocket) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	for {
		n, err := s.batches.ReadBatch(messages, flags)
		if err == nil || unlessLoss(err) != nil && !errors.Is(err, syscall.EMSGSIZE) {
			return n, err
		}
	}
}

// unlessLoss drops a router's report of an undelivered packet, which QUIC recovers from by itself.
func unlessLoss(err error) error {
	if errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH) {
		return nil
	}
	return err
}
