package wire

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Protocols that get sent to an NNRP port by mistake, or answer where NNRP was expected.
var (
	ErrHTTP = errors.New("the peer speaks HTTP: check the port, or use a ws:// address for WebSocket")
	ErrTLS  = errors.New("the peer speaks TLS and this end does not: use nnrps:// on both ends or on neither")
)

const magicSize = len(gen.Magic)

// HasMagic tells whether data starts as a packet does.
func HasMagic(data []byte) bool { return bytes.HasPrefix(data, []byte(gen.Magic)) }

// checkMagic names the likely mix-up without waiting for a whole header, which may never come.
func checkMagic(data []byte) error {
	if len(data) < magicSize || HasMagic(data) {
		return nil
	}
	if LooksLikeTLS(data) {
		return fmt.Errorf("%w: %w", ErrProtocol, ErrTLS)
	}
	if LooksLikeHTTP(data) {
		return fmt.Errorf("%w: %w", ErrProtocol, ErrHTTP)
	}
	return fmt.Errorf("%w: a packet starts with %q, not %q: the peer does not speak NNRP", ErrProtocol, data[:magicSize], gen.Magic)
}

// LooksLikeHTTP tells whether data, of four bytes or more, starts an HTTP request or response.
func LooksLikeHTTP(data []byte) bool {
	switch string(data[:magicSize]) {
	case "HTTP", "GET ", "HEAD", "POST", "PUT ", "DELE", "OPTI", "PATC", "CONN", "PRI ":
		return true
	}
	return false
}

// LooksLikeTLS tells whether data, of two bytes or more, starts a TLS handshake or alert.
func LooksLikeTLS(data []byte) bool {
	const alert, handshake, major = 0x15, 0x16, 0x03
	return (data[0] == alert || data[0] == handshake) && data[1] == major
}
