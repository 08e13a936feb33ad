package nnrp

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// tcpCarrier is the built-in carrier of nnrp://, nnrps:// and tcp:// addresses.
type tcpCarrier struct{}

func (tcpCarrier) Transport() gen.TransportID { return gen.TransportTCP }

func (tcpCarrier) Dial(ctx context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	conn, err := wire.DialTCP(ctx, locator.Host, config)
	return conn, explainHandshake(err)
}

func (tcpCarrier) Listen(locator *url.URL, config *tls.Config) (net.Listener, error) {
	return wire.ListenTCP(locator.Host, config)
}

var errPlainPeer = errors.New("the peer speaks NNRP without TLS and this end uses it: use nnrps:// on both ends or on neither")

// explainHandshake names the likely mix-up behind a failed TLS handshake.
func explainHandshake(err error) error {
	var record tls.RecordHeaderError
	switch isRecord := errors.As(err, &record); {
	case isRecord && wire.HasMagic(record.RecordHeader[:]):
		return fmt.Errorf("%w: %w", ErrProtocol, errPlainPeer)
	case isRecord && wire.LooksLikeHTTP(record.RecordHeader[:]):
		return fmt.Errorf("%w: %w", ErrProtocol, wire.ErrHTTP)
	case errors.Is(err, io.EOF):
		return fmt.Errorf("the peer hung up on the TLS handshake, as one without TLS would: %w", err)
	}
	return err
}
