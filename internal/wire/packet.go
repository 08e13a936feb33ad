// Package wire moves NNRP packets over a byte stream, for the client and the server alike.
// A connection has a Reader, a Writer, a Baton that says who may read, and a Watchdog.
package wire

import (
	"bytes"
	"errors"
	"slices"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Causes of a failed stream.
var (
	ErrProtocol = errors.New("protocol violation")
	ErrTooLarge = errors.New("packet too large")
	ErrStalled  = errors.New("peer stalled")
)

const (
	// MaxMeta bounds a packet's metadata; the longest struct has under 100 bytes.
	MaxMeta = smallBuffer - gen.HeaderSize
	// MaxBorrowed is the longest body that a Reader leaves in its own buffer.
	MaxBorrowed = largeBuffer - smallBuffer
)

// Packet is one message as it travels.
type Packet struct {
	Header gen.Header
	Meta   []byte
	Body   []byte
}

// Outgoing is a valid packet whose header and metadata are encoded. Its body is the parts, in order.
type Outgoing struct {
	Head []byte
	Body [][]byte
}

// Size is the length of the parts together.
func Size(parts [][]byte) (n int) {
	for _, part := range parts {
		n += len(part)
	}
	return n
}

// Join returns the parts as one slice, which is a copy unless only one of them has bytes.
func Join(parts [][]byte) []byte {
	size := Size(parts)
	for _, part := range parts {
		if len(part) == size {
			return part
		}
	}
	return slices.Concat(parts...)
}

// Packet decodes the header again.
func (o Outgoing) Packet() Packet { return packetOf(o.Head, o.Body) }

// packetOf takes the two apart, since in one struct the list of parts would follow the head to the heap.
func packetOf(head []byte, body [][]byte) Packet {
	p := Packet{Meta: head[gen.HeaderSize:], Body: Join(body)}
	_ = p.Header.UnmarshalBinary(head[:gen.HeaderSize]) // it was checked as it was encoded
	return p
}

// Size is the packet's length on the wire.
func (p *Packet) Size() int { return gen.HeaderSize + len(p.Meta) + len(p.Body) }

// OwnsBody tells whether a received body is an allocation of its own, which the receiver may keep.
func (p *Packet) OwnsBody() bool { return len(p.Body) > MaxBorrowed }

// SmallBody tells whether a received body may share its memory, since nobody can recycle it.
func (p *Packet) SmallBody() bool { return len(p.Body) <= MaxSmallBody }

// KeepBody returns a received body that outlives the read.
func (p *Packet) KeepBody() []byte {
	switch {
	case p.SmallBody():
		return bytes.Clone(p.Body)
	case p.OwnsBody():
		return p.Body
	}
	return CloneBody(p.Body)
}

// AppendHead appends everything but the body, with the lengths that Meta and Body have.
func (p *Packet) AppendHead(b []byte) ([]byte, error) {
	p.Header.MetaLen, p.Header.BodyLen = uint32(len(p.Meta)), uint32(len(p.Body))
	b, err := p.Header.AppendBinary(b)
	if err != nil {
		return nil, err
	}
	return append(b, p.Meta...), nil
}

// Tap is shown each packet that a connection sends or receives. It may be nil.
type Tap func(sent bool, p Packet)

// Received shows the tap what one read brought.
func (t Tap) Received(packets []Packet) {
	if t != nil {
		for _, p := range packets {
			t(false, p)
		}
	}
}
