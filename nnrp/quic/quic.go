// Package quic carries NNRP over QUIC, as the protocol authors' Rust runtime does: all sessions of
// a connection share one bidirectional stream.
//
// A client adds [Provider] with [nnrp.WithProviders], and a server adds a [Carrier] with
// [nnrp.WithCarriers]. QUIC always uses TLS. The NextProtos of a tls.Config, but for those of HTTP,
// are the ALPN that a client offers and that a server prefers to nnrp/1.
package quic

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	defaultIdleTimeout = 30 * time.Second
	defaultKeepAlive   = 5 * time.Second
	defaultWindow      = 16 << 20
	firstWindow        = 512 << 10
	// firstDatagram is the size that every path must carry (RFC 9000, section 14), from which path MTU
	// discovery goes up. quic-go would start at 1280 bytes, which with their headers exceed an MTU of 1280.
	firstDatagram = 1200
)

// Carrier is QUIC for a client or a server. Its zero value works.
type Carrier struct {
	// IdleTimeout is how long a peer may be silent before the link counts as lost. The shorter of
	// the two ends' applies. The default is 30 s.
	IdleTimeout time.Duration
	// KeepAlive is how long a link may be quiet before the peer is pinged, at most half of
	// IdleTimeout. The default is 5 s.
	KeepAlive time.Duration
	// WindowBytes bounds what one connection holds received and unread. The window starts at
	// 512 KiB and grows only while it is read quickly. The default is 16 MiB. The windows of one
	// listener grow by at most 64 times this, together.
	WindowBytes int
}

// Provider returns the Go runtime on the zero [Carrier]. Give any other to [nnrp.NewProvider].
func Provider() nnrp.Provider { return nnrp.NewProvider(Carrier{}) }

// Transport is [gen.TransportQUIC].
func (Carrier) Transport() gen.TransportID { return gen.TransportQUIC }

var errNoTLS = errors.New("QUIC needs a TLS configuration")

const noStreams = -1

// config lets the peer open incomingStreams bidirectional streams, and no other.
func (c Carrier) config(incomingStreams int64) (*quic.Config, error) {
	if c.IdleTimeout < 0 || c.KeepAlive < 0 || c.WindowBytes < 0 {
		return nil, fmt.Errorf("quic.Carrier%+v has a negative field", c)
	}
	window := uint64(cmp.Or(c.WindowBytes, defaultWindow))
	return &quic.Config{
		MaxIdleTimeout:                 cmp.Or(c.IdleTimeout, defaultIdleTimeout),
		KeepAlivePeriod:                cmp.Or(c.KeepAlive, defaultKeepAlive),
		InitialStreamReceiveWindow:     min(firstWindow, window),
		InitialConnectionReceiveWindow: min(firstWindow, window),
		MaxStreamReceiveWindow:         window,
		MaxConnectionReceiveWindow:     window,
		InitialPacketSize:              firstDatagram,
		MaxIncomingStreams:             incomingStreams,
		MaxIncomingUniStreams:          noStreams,
		RequireStreamCreditRelease:     true,
	}, nil
}
