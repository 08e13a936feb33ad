package message

import (
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// CheckInbound validates a packet from sender and returns the operation that it names.
func CheckInbound(p *wire.Packet, sender gen.RuntimeRole) (operationID uint64, err error) {
	info := p.Header.Type.Info()
	switch {
	case info == nil || !p.Header.Flags.Known():
		err = p.Header.Validate()
	case sender == gen.RoleServer && !info.FromServer, sender == gen.RoleClient && !info.FromClient:
		return 0, Violation("a %v may not send %v", sender, p.Header.Type)
	default:
		operationID, err = Check(p)
	}
	if err != nil {
		return 0, Violation("cannot read message %v: %w", p.Header.Type, err)
	}
	if info.ForConnection {
		return operationID, CheckExtensions(p)
	}
	return operationID, nil
}

// Check applies every rule of its type to a packet, whoever sent it.
func Check(p *wire.Packet) (operationID uint64, err error) {
	operationID, err = gen.CheckMessage(&p.Header, p.Meta, p.Body)
	if err != nil || !p.Header.Type.Info().Capabilities {
		return operationID, err
	}
	tokens, err := DecodeCapabilities(p.Body)
	if err != nil {
		return operationID, err
	}
	return operationID, checkCapabilityCount(p.Header.Type, p.Meta, tokens)
}

// ReadUnchecked returns the metadata of a packet that failed its checks, or zeros if that is at fault too.
func ReadUnchecked[M gen.MetadataOf[M]](t gen.MessageOf[M], p *wire.Packet) M {
	decoded, _ := gen.DecodeMetadata(t.Type(), p.Meta)
	m, _ := decoded.(M)
	return m
}
