package message

import (
	"math"
	"reflect"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A packet is unreadable if its framing is sound and it fails CheckInbound. One from a later revision of
// the protocol looks just like a faulty one, so both cost as little as they can. Its sender gets a
// refusal: an ERROR_RECOVERABLE that names the packet by its type, session, frame and view.

// Refusal returns the message that tells the sender of the packet with this header why it had no effect.
// It travels on frame 0, which no runtime has to look up.
func Refusal(refused gen.Header, refuser gen.RuntimeRole, cause error) (m gen.TypedMetadata, diagnostic []byte) {
	refusal := gen.RecoverableErrorMetadata{
		ErrorCode: ErrorCode(cause), RecoveryAction: gen.GoRefusal + uint16(refused.Type), SourceRole: refuser,
		RelatedSessionID: refused.SessionID, RelatedFrameID: refused.FrameID, RelatedViewID: uint32(refused.ViewID),
	}
	switch {
	case !refused.Type.Known():
		refusal.ErrorCode = gen.ErrorUnsupportedCapability
	case !refused.Flags.Known():
		refusal.ErrorCode = gen.ErrorMalformedHeader
	}
	switch {
	case refused.SessionID == 0:
		refusal.ErrorScope = gen.ErrorScopeConnection
	case refused.FrameID == 0:
		refusal.ErrorScope = gen.ErrorScopeSession
	default:
		refusal.ErrorScope = gen.ErrorScopeFrame
	}
	return gen.MsgErrorRecoverable.With(refusal), Clip(cause.Error())
}

// ReadRefusal tells whether a valid packet is a refusal, and gives what it says of the refused one's header.
func ReadRefusal(p *wire.Packet) (refused gen.Header, code gen.ErrorCode, isRefusal bool) {
	m, isError := gen.MsgErrorRecoverable.Match(p.Header.Type, p.Meta)
	if !isError || m.RecoveryAction&^math.MaxUint8 != gen.GoRefusal {
		return gen.Header{}, 0, false
	}
	return gen.Header{
		Type: gen.MessageType(m.RecoveryAction - gen.GoRefusal), SessionID: m.RelatedSessionID,
		FrameID: m.RelatedFrameID, ViewID: uint16(m.RelatedViewID),
	}, m.ErrorCode, true
}

// IsFarewell tells whether the sender of an unreadable packet is done with the session or connection
// that it is for. To carry on would be to wait for a peer that has left.
func IsFarewell(p *wire.Packet) bool {
	if m, isError := gen.MsgError.From(p.Header.Type, Salvage(p)); isError {
		return m.IsFatal && m.ErrorScope != gen.ErrorScopeFrame
	}
	return p.Header.Type == gen.MessageClose || p.Header.Type == gen.MessageSessionClose
}

// IsHandshake tells whether a connection cannot start without messages of this type.
func IsHandshake(t gen.MessageType) bool {
	return t == gen.MessageClientHello || t == gen.MessageServerHelloAck || t == gen.MessageTransportProbe || t == gen.MessageTransportProbeAck
}

// Salvage returns the fields that this revision knows in the metadata of an unreadable packet. They may
// break any rule, so they serve only to find what the packet was about.
func Salvage(p *wire.Packet) gen.Metadata {
	decoded := p.Header.Type.NewMetadata()
	if decoded == nil {
		return gen.NoMetadata{}
	}
	layout := p.Header.Type.Info().Metadata
	known := make([]byte, layout.Size)
	copy(known, p.Meta)
	for _, reserved := range layout.Fixed {
		clear(known[reserved.Offset:][:reserved.Width])
	}
	_ = decoded.UnmarshalBinary(known) // it keeps the values that it rejects
	m, _ := reflect.ValueOf(decoded).Elem().Interface().(gen.Metadata)
	return m
}
