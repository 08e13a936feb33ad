package message

import (
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/route"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// bitOf is the bit for a profile or a cache object kind in a hello's bitmaps, where 1 is bit 0.
func bitOf[T gen.ProfileID | gen.CacheObjectKind](values ...T) (bits uint32) {
	for _, value := range values {
		bits |= 1 << (value - 1)
	}
	return bits
}

// NewHello offers all that this SDK can carry.
func NewHello(cacheHints []gen.CacheObjectKind) gen.ClientHelloMetadata {
	return gen.ClientHelloMetadata{
		MinVersionMajor:            gen.VersionMajor,
		MaxVersionMajor:            gen.VersionMajor,
		SupportedWireFormatBitmap:  1 << gen.WireFormat,
		SupportedProfileBitmap:     bitOf(gen.NamedValues[gen.ProfileID]()...),
		SupportedPayloadKindBitmap: gen.NamedBits[gen.PayloadKindBitmap](),
		CacheObjectBitmap:          uint16(bitOf(cacheHints...)),
		MaxLaneCount:               1,
	}
}

// CheckHelloAck makes sure that the server chose from what was offered.
func CheckHelloAck(hello gen.ClientHelloMetadata, ack gen.ServerHelloAckMetadata) error {
	switch {
	case ack.SelectedVersionMajor != gen.VersionMajor || ack.SelectedWireFormat != gen.WireFormat:
		return Violation("the server chose version %d, wire format %d, which were not offered", ack.SelectedVersionMajor, ack.SelectedWireFormat)
	case ack.AcceptedProfileBitmap&^hello.SupportedProfileBitmap != 0,
		ack.AcceptedPayloadKindBitmap&^hello.SupportedPayloadKindBitmap != 0,
		ack.CacheObjectBitmap&^uint32(hello.CacheObjectBitmap) != 0:
		return Violation("the server accepted a profile, payload kind or cache object kind that was not offered")
	case ack.AuthStatus != 0:
		return route.Final(fmt.Errorf("the server refused the hello with auth status %d", ack.AuthStatus))
	}
	return nil
}

// AnswerHello accepts what the client offers: bodies pass through unparsed, so the choice of
// codecs, dtypes and layouts is the application's. The caller adds its limits.
func AnswerHello(hello gen.ClientHelloMetadata, profiles []gen.ProfileID) gen.ServerHelloAckMetadata {
	return gen.ServerHelloAckMetadata{
		SelectedVersionMajor:      gen.VersionMajor,
		SelectedWireFormat:        gen.WireFormat,
		AcceptedProfileBitmap:     hello.SupportedProfileBitmap & bitOf(profiles...),
		AcceptedPayloadKindBitmap: hello.SupportedPayloadKindBitmap,
		AcceptedCodecBitmap:       hello.SupportedCodecBitmap,
		AcceptedCompressionBitmap: hello.SupportedCompressionBitmap,
		AcceptedDTypeBitmap:       hello.SupportedDTypeBitmap,
		AcceptedLayoutBitmap:      hello.SupportedLayoutBitmap,
		CacheObjectBitmap:         uint32(hello.CacheObjectBitmap),
		MaxLaneCount:              1,
	}
}
