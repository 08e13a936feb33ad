// Package message holds what a client and a server both know of a message: how to encode it, what
// to check when it arrives, the hello, capability lists, and what Go peers add to the protocol.
// It has no state and takes no lock. Packages nnrp and golink call it.
package message

import (
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// JoinTails returns the body that has these parts.
func JoinTails(tail, secondTail []byte) []byte {
	switch {
	case len(secondTail) == 0:
		return tail
	case len(tail) == 0:
		return secondTail
	}
	return slices.Concat(tail, secondTail)
}

// AppendHead fills in and checks one message, and appends all but its body to b. The caller sets all
// of fill but the tail's lengths; split is that of its first part. It takes m by pointer because copying
// a struct that was just written stalls for as long as the encoding takes.
func AppendHead[M gen.Metadata](b []byte, m *M, fill *gen.Fill, body []byte, split, maxPacket int) ([]byte, error) {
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
	return fmt.Errorf("%w: %v has %d bytes, and the limit is %d", wire.ErrTooLarge, t, size, limit)
}

// Encode is AppendHead for a message that is seldom sent, in memory of its own.
func Encode(m gen.Metadata, fill gen.Fill, tail, secondTail []byte, maxPacket int) (wire.Outgoing, error) {
	body := JoinTails(tail, secondTail)
	head := make([]byte, 0, gen.HeaderSize+fill.Header.Type.Info().MetadataSize)
	head, err := AppendHead(head, &m, &fill, body, len(tail), maxPacket)
	return wire.Outgoing{Head: head, Body: body}, err
}

// Queue queues a message that the runtime sends of its own accord.
func Queue(w *wire.Writer, header gen.Header, m gen.Metadata, body []byte) error {
	p, err := Encode(m, gen.Fill{Header: header}, body, nil, gen.MaxPacketSize)
	if err == nil {
		_, err = w.Queue(p)
	}
	return err
}

// Pong is the header that answers a PING.
func Pong(ping gen.Header) gen.Header {
	return gen.Header{Type: gen.MessagePong, SessionID: ping.SessionID, FrameID: ping.FrameID, TraceID: ping.TraceID}
}
