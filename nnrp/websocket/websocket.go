// Package websocket carries NNRP over WebSocket, one packet to a binary message.
//
// A client adds [Provider] with [nnrp.WithProviders]. A server either adds a [Carrier] with
// [nnrp.WithCarriers] and listens on a ws:// or wss:// address, or mounts [Handler] on an HTTP
// server that it already has.
package websocket

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Carrier is WebSocket for a client or a server. Its zero value works.
type Carrier struct {
	// Header is sent with a client's upgrade request, as for a gateway that wants Authorization.
	Header http.Header
	// Origins are the web pages that a server lets connect, as [path.Match] patterns of a host,
	// such as "*.example.com", or of a scheme and host. Clients that are not browsers send no
	// origin, and need none.
	Origins []string
}

// Provider returns the Go runtime on the zero [Carrier]. Give any other to [nnrp.NewProvider].
func Provider() nnrp.Provider { return nnrp.NewProvider(Carrier{}) }

// Transport is [gen.TransportWebSocket].
func (Carrier) Transport() gen.TransportID { return gen.TransportWebSocket }

// tcpAddress gives the port that the locator may leave out, and the TLS settings for an upgrade,
// which only HTTP/1.1 has.
func tcpAddress(locator *url.URL, config *tls.Config) (string, *tls.Config) {
	port := "80"
	if config != nil {
		port, config = "443", config.Clone()
		config.NextProtos = []string{"http/1.1"}
	}
	return net.JoinHostPort(locator.Hostname(), cmp.Or(locator.Port(), port)), config
}
