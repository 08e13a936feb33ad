package nnrp

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// encode fills in and checks one message, in place: copying packets costs as much as encoding them.
// The caller sets p's header, and may lend it a buffer as an empty Meta.
func encode[M gen.Metadata](p *wire.Packet, m M, fill *gen.Fill, tail, secondTail []byte, maxPacket int) (err error) {
	fill.Tail[0], fill.Tail[1] = len(tail), len(secondTail)
	p.Body = tail
	if len(secondTail) > 0 {
		p.Body = secondTail
		if len(tail) > 0 {
			p.Body = slices.Concat(tail, secondTail)
		}
	}
	if p.Header.Type.Info().Capabilities {
		p.Meta, err = appendCapabilities(p.Meta, any(m).(gen.CapabilityMetadata), *fill, tail)
	} else {
		p.Meta, err = m.AppendFilled(p.Meta, *fill)
	}
	if err != nil {
		return err
	}
	if p.Size() > maxPacket {
		return fmt.Errorf("%w: %v has %d bytes, and the limit is %d", ErrTooLarge, p.Header.Type, p.Size(), maxPacket)
	}
	if p.Header.Type == gen.MessageTraceContext {
		p.Header.TraceID = any(m).(gen.TraceContextMetadata).TraceID
	}
	p.Header.MetaLen, p.Header.BodyLen = uint32(len(p.Meta)), uint32(len(p.Body))
	_, err = gen.CheckMessage(&p.Header, p.Meta, p.Body)
	return err
}

// queueMessage queues a message that the runtime sends of its own accord.
func queueMessage(w *wire.Writer, header gen.Header, m gen.Metadata, body []byte) error {
	p := wire.Packet{Header: header}
	err := encode(&p, m, &gen.Fill{}, body, nil, gen.MaxPacketSize)
	if err == nil {
		_, err = w.Queue(p)
	}
	return err
}

// checkInbound validates a packet from sender and returns the operation that it names.
func checkInbound(p *wire.Packet, sender gen.RuntimeRole) (operationID uint64, err error) {
	info := p.Header.Type.Info()
	if sender == gen.RoleServer && !info.FromServer || sender == gen.RoleClient && !info.FromClient {
		return 0, violation("a %v may not send %v", sender, p.Header.Type)
	}
	if operationID, err = checkMessage(p); err != nil {
		return 0, fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return operationID, nil
}

func checkMessage(p *wire.Packet) (operationID uint64, err error) {
	operationID, err = gen.CheckMessage(&p.Header, p.Meta, p.Body)
	if err != nil || !p.Header.Type.Info().Capabilities {
		return operationID, err
	}
	tokens, err := DecodeCapabilities(p.Body)
	if err != nil {
		return operationID, err
	}
	return operationID, checkCapabilityCount(tokens, metadataOf[gen.CapabilityMetadata](p).CapabilityCount)
}

// metadataOf decodes the metadata of a packet that checkInbound has passed.
func metadataOf[M gen.Metadata](p *wire.Packet) M {
	decoded, _ := gen.DecodeMetadata(p.Header.Type, p.Meta)
	m, _ := decoded.(M)
	return m
}

// keepBody returns a received body that outlives the read.
func keepBody(p *wire.Packet) []byte {
	if p.OwnsBody() {
		return p.Body
	}
	return bytes.Clone(p.Body)
}

var errPeerClosed = errors.New("the peer sent CLOSE")

// peerError reads an ERROR message.
func peerError(p *wire.Packet) (gen.ErrorMetadata, error) {
	m := metadataOf[gen.ErrorMetadata](p)
	return m, &PeerError{Code: m.ErrorCode, Diagnostic: string(p.Body)}
}

// fatalError describes why a session ends or, with session 0, a connection.
func fatalError(cause error, session uint32) gen.ErrorMetadata {
	m := gen.ErrorMetadata{ErrorCode: errorCode(cause), IsFatal: true, RelatedSessionID: session}
	if session != 0 {
		m.ErrorScope = gen.ErrorScopeSession
	}
	return m
}

func badInput(err error) bool { return errors.Is(err, ErrProtocol) || errors.Is(err, ErrTooLarge) }

func peerAtFault(err error) bool { return badInput(err) || errors.Is(err, ErrStalled) }

func errorCode(cause error) gen.ErrorCode {
	switch {
	case errors.Is(cause, ErrTooLarge), errors.Is(cause, ErrLimit), errors.Is(cause, ErrSlowConsumer):
		return gen.ErrorLimitExceeded
	case errors.Is(cause, ErrProtocol):
		return gen.ErrorMalformedBody
	default:
		return gen.ErrorInvalidState
	}
}

func pong(ping gen.Header) gen.Header {
	return gen.Header{Type: gen.MessagePong, SessionID: ping.SessionID, FrameID: ping.FrameID, TraceID: ping.TraceID}
}

// isResult tells whether a message carries an operation's output, which is of no use once the
// operation has been called off.
func isResult(t gen.MessageType) bool {
	return t == gen.MessagePartialResult || t == gen.MessageProgress || t == gen.MessageResultPush
}
