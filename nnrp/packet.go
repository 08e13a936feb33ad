package nnrp

import (
	"bytes"
	"fmt"
	"io"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Packet is one message as it travels. Sessions do not need it: it is for diagnostics, proxies
// and scripted peers.
type Packet struct {
	Header gen.Header
	Meta   []byte
	Body   []byte
}

// NewPacket encodes and checks a message, filling in the lengths in the header and in m. A message
// without metadata takes [gen.NoMetadata] or nil. There is a tail for each part of the body that the message declares.
func NewPacket(header gen.Header, m gen.Metadata, tails ...[]byte) (Packet, error) {
	return newPacket(gen.Fill{Header: header}, m, tails)
}

func newPacket(fill gen.Fill, m gen.Metadata, tails [][]byte) (Packet, error) {
	header := fill.Header
	if err := checkMetadataType(header.Type, m); err != nil {
		return Packet{}, err
	}
	if most := max(header.Type.Info().TailParts, 1); len(tails) > most && wire.Size(tails[most:]) > 0 {
		return Packet{}, fmt.Errorf("nnrp: %v has at most %d tails, not %d", header.Type, most, len(tails))
	}
	if m == nil {
		m = gen.NoMetadata{}
	}
	p, err := message.Encode(gen.TypedMetadata{Type: header.Type, Metadata: m}, fill, tails, gen.MaxPacketSize)
	if err != nil {
		return Packet{}, err
	}
	return Packet(p.Packet()), nil
}

func checkMetadataType(t gen.MessageType, m gen.Metadata) error {
	if !t.Accepts(m) {
		return fmt.Errorf("nnrp: %v does not take metadata of type %T", t, m)
	}
	return nil
}

// Validate checks the packet against every rule of its message type.
func (p Packet) Validate() error {
	if err := p.Header.Validate(); err != nil {
		return err
	}
	_, err := message.Check((*wire.Packet)(&p))
	return err
}

// Metadata decodes the packet's metadata. It is nil for a message that has none.
func (p Packet) Metadata() (gen.Metadata, error) { return gen.DecodeMetadata(p.Header.Type, p.Meta) }

// AppendBinary appends the packet, with the lengths that Meta and Body have. It checks only the
// header, so that a test can send a bad message.
func (p Packet) AppendBinary(b []byte) ([]byte, error) {
	b, err := (*wire.Packet)(&p).AppendHead(b)
	if err != nil {
		return nil, err
	}
	return append(b, p.Body...), nil
}

// WriteTo writes the packet in one call to w.
func (p Packet) WriteTo(w io.Writer) (int64, error) {
	data, err := p.AppendBinary(make([]byte, 0, (*wire.Packet)(&p).Size()))
	if err != nil {
		return 0, err
	}
	n, err := w.Write(data)
	return int64(n), err
}

// PacketReader splits a byte stream into packets of up to 64 MiB. It reads ahead, and serves one
// goroutine at a time.
type PacketReader struct {
	reader *wire.Reader
	batch  []wire.Packet
}

// NewPacketReader returns a reader of the packets in r.
func NewPacketReader(r io.Reader) *PacketReader {
	return &PacketReader{reader: wire.NewReader(r, wire.ReaderConfig{MaxPacket: gen.MaxPacketSize})}
}

// Read returns the next packet, having checked only its header; see [Packet.Validate]. The error is
// [io.EOF] at the end of the stream, and [io.ErrUnexpectedEOF] if it ends inside a packet.
func (r *PacketReader) Read() (Packet, error) {
	if len(r.batch) == 0 {
		var err error
		r.batch, err = r.reader.Next()
		if err != nil {
			return Packet{}, err
		}
	}
	p := &r.batch[0]
	r.batch = r.batch[1:]
	return Packet{Header: p.Header, Meta: bytes.Clone(p.Meta), Body: p.KeepBody()}, nil
}

// Recycle gives the memory of a received body back, for a later large packet to be read into. It is
// optional, and saves the allocation of bodies above 8 KiB. Nothing may use body, or a view of it,
// afterwards. Any other slice is left alone, as is a body that was recycled before, however long ago.
// A handler, whose middleware may be keeping the request's body, uses [Operation.RecycleBody] instead.
func Recycle(body []byte) { wire.Recycle(body) }

// EncodeCapabilities returns the entries for [Session.NegotiateCapabilities] and its kin, sorted
// and without repeats as the wire needs them. Peers reject a token that the protocol does not
// register, so that is an error here.
func EncodeCapabilities(tokens ...string) ([]byte, error) {
	return message.EncodeCapabilities(tokens...)
}

// DecodeCapabilities returns the tokens in the body of a CAPABILITY_NEGOTIATION or DEGRADE_PROFILE.
func DecodeCapabilities(entries []byte) ([]string, error) { return message.DecodeCapabilities(entries) }
