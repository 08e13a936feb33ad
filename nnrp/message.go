package nnrp

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// joinTails returns the body that has these parts.
func joinTails(tail, secondTail []byte) []byte {
	switch {
	case len(secondTail) == 0:
		return tail
	case len(tail) == 0:
		return secondTail
	}
	return slices.Concat(tail, secondTail)
}

// appendHead fills in and checks one message, and appends all but its body to b. The caller sets all
// of fill but the tail's lengths; split is that of its first part. It takes m by pointer because copying
// a struct that was just written stalls for as long as the encoding takes.
func appendHead[M gen.Metadata](b []byte, m *M, fill *gen.Fill, body []byte, split, maxPacket int) ([]byte, error) {
	fill.Tail[0], fill.Tail[1] = split, len(body)-split
	t := fill.Header.Type
	info := t.Info()
	switch size := gen.HeaderSize + info.MetadataSize + len(body); {
	case size > maxPacket:
		return b, tooLarge(t, size, maxPacket)
	case info.Capabilities:
		return appendCapabilities(b, any(*m).(gen.CapabilityMetadata), fill, body)
	case t == gen.MessageTraceContext:
		fill.Header.TraceID = any(*m).(gen.TraceContextMetadata).TraceID
	}
	return (*m).AppendHead(b, fill)
}

func tooLarge(t gen.MessageType, size, limit int) error {
	return fmt.Errorf("%w: %v has %d bytes, and the limit is %d", ErrTooLarge, t, size, limit)
}

// encode is appendHead for a message that is seldom sent, in memory of its own.
func encode(m gen.Metadata, fill gen.Fill, tail, secondTail []byte, maxPacket int) (wire.Outgoing, error) {
	body := joinTails(tail, secondTail)
	head := make([]byte, 0, gen.HeaderSize+fill.Header.Type.Info().MetadataSize)
	head, err := appendHead(head, &m, &fill, body, len(tail), maxPacket)
	return wire.Outgoing{Head: head, Body: body}, err
}

// queueMessage queues a message that the runtime sends of its own accord.
func queueMessage(w *wire.Writer, header gen.Header, m gen.Metadata, body []byte) error {
	p, err := encode(m, gen.Fill{Header: header}, body, nil, gen.MaxPacketSize)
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
