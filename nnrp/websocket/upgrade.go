package websocket

import (
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"golang.org/x/net/http/httpguts"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// What both ends know of the opening handshake. It runs on net/http and not on the frame library,
// whose server answers past the user's middleware, and whose client cannot say why it was refused.

const (
	keyHeader        = "Sec-WebSocket-Key"
	acceptHeader     = "Sec-WebSocket-Accept"
	versionHeader    = "Sec-WebSocket-Version"
	protocolHeader   = "Sec-WebSocket-Protocol"
	extensionsHeader = "Sec-WebSocket-Extensions"
	version          = "13"

	// maxHandshakeBytes bounds an upgrade request, and the answer to one.
	maxHandshakeBytes = 64 << 10
)

func setUpgrade(h http.Header) {
	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", "websocket")
}

func hasUpgrade(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "Upgrade") && httpguts.HeaderValuesContainsToken(h["Upgrade"], "websocket")
}

// acceptKey is the server's proof that it read the client's key: RFC 6455, section 4.2.2.
func acceptKey(key string) string {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return base64.StdEncoding.EncodeToString(sum[:])
}

func isNetworkError(err error) bool {
	_, failed := errors.AsType[*net.OpError](err)
	return failed || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// unreadable leaves out the parser's own error, which repeats the peer's text at any length.
func unreadable(what string, err error) error {
	if isNetworkError(err) {
		return fmt.Errorf("reading the %s: %w", what, err)
	}
	return violation("the " + what + " is not valid HTTP")
}

// wrongProtocol names what a peer speaks, given the first bytes that were not what this end expected.
func wrongProtocol(start []byte) error {
	switch {
	case wire.HasMagic(start):
		return violation("the peer speaks NNRP without WebSocket: use nnrp:// or nnrps:// on both ends, or ws:// or wss:// on both")
	case wire.LooksLikeTLS(start):
		return violation("the peer speaks TLS and this end does not: use wss:// on both ends or on neither")
	case wire.LooksLikeHTTP(start):
		return violation("the peer speaks HTTP without TLS and this end uses it: use wss:// on both ends or on neither")
	}
	return violation(fmt.Sprintf("the peer began with %q, and does not speak WebSocket", start))
}
