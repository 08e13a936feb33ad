// Package rawpacket reads and changes the bytes of packets that need not be valid, by the schema's
// layouts. The fuzzer and the nnrp command use it where the codecs would refuse. It has no state.
package rawpacket

import (
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// The ids of the rules that the schema leaves to hand-written code.
const (
	RuleLength       = "packet_length"   // the header's lengths are those of what follows, and within the limits
	RuleCapabilities = "capability_list" // the tokens are well formed, in order and rightly counted
)

// HeaderLayout is the layout of a packet's first bytes.
var HeaderLayout = gen.LayoutOf("Header")

// Packet is a header and what follows it. It has at least gen.HeaderSize bytes.
type Packet []byte

// New joins the parts, with the lengths that meta and body have. It checks nothing.
func New(header gen.Header, meta, body []byte) Packet {
	header.MetaLen, header.BodyLen = uint32(len(meta)), uint32(len(body))
	p := slices.Concat(validHeader, meta, body)
	for i, field := range HeaderLayout.Fields {
		_ = PutValue(p, field, fieldOf(&header, i)) // no field of the header is stored narrower than its type
	}
	return p
}

// validHeader gives the header's constants.
var validHeader, _ = gen.Header{Type: gen.MessagePing}.MarshalBinary()

// Header returns the header's fields, whatever their values.
func (p Packet) Header() (header gen.Header) {
	mended := [gen.HeaderSize]byte(p)
	for _, field := range HeaderLayout.Fixed {
		copy(Bytes(mended[:], field), Bytes(validHeader, field))
	}
	_ = header.UnmarshalBinary(mended[:]) // it keeps the values that it rejects
	return header
}

// Type is the header's type, which may be unknown.
func (p Packet) Type() gen.MessageType { return p.Header().Type }

// Meta returns as much of the metadata as there is. It is part of p.
func (p Packet) Meta() []byte {
	rest := p[gen.HeaderSize:]
	return rest[:min(int64(p.Header().MetaLen), int64(len(rest)))]
}

// Body returns all that follows the metadata. It is part of p.
func (p Packet) Body() []byte { return p[gen.HeaderSize+len(p.Meta()):] }

// With returns a copy of p that has other metadata and another body, and their lengths.
func (p Packet) With(meta, body []byte) Packet {
	changed := slices.Concat(p[:gen.HeaderSize], meta, body)
	Put(changed, Field(HeaderLayout, "meta_len"), uint64(len(meta)))
	Put(changed, Field(HeaderLayout, "body_len"), uint64(len(body)))
	return changed
}

// Size is the length that the header declares, or an error if no peer would read that much.
func (p Packet) Size() (int, error) {
	header := p.Header()
	size := gen.HeaderSize + int64(header.MetaLen) + int64(header.BodyLen)
	switch {
	case header.MetaLen > wire.MaxMeta:
		return 0, lengthError("it declares %d bytes of metadata, and the limit is %d", header.MetaLen, wire.MaxMeta)
	case size > gen.MaxPacketSize:
		return 0, lengthError("it declares %d bytes, and the limit is %d", size, gen.MaxPacketSize)
	}
	return int(size), nil
}

// Check returns the first rule that the packet breaks, whoever sent it.
func (p Packet) Check() error {
	whole := wire.Packet{Meta: p.Meta(), Body: p.Body()}
	if err := whole.Header.UnmarshalBinary(p[:gen.HeaderSize]); err != nil {
		return err
	}
	switch size, err := p.Size(); {
	case err != nil:
		return err
	case len(p) < size:
		return lengthError("it is truncated: the input ends after %d of its %d bytes", len(p), size)
	case len(p) > size:
		return lengthError("it has %d bytes, and its header declares %d", len(p), size)
	}
	_, err := message.Check(&whole)
	if _, inSchema := errors.AsType[*gen.ValidationError](err); err != nil && !inSchema {
		return ruleError{RuleCapabilities, err.Error()}
	}
	return err
}

// Rule is the id of the first rule that the packet breaks, or "" if it is valid.
func (p Packet) Rule() string { return RuleOf(p.Check()) }

// RuleOf returns the id of the rule that an error of [Packet.Check] reports.
func RuleOf(err error) string {
	if invalid, ok := errors.AsType[*gen.ValidationError](err); ok {
		return invalid.Rule
	}
	broken, _ := errors.AsType[ruleError](err)
	return broken.rule
}

type ruleError struct{ rule, text string }

func (e ruleError) Error() string { return fmt.Sprintf("%s (rule %s)", e.text, e.rule) }

func lengthError(format string, values ...any) error {
	return ruleError{RuleLength, fmt.Sprintf(format, values...)}
}
