package nnrp

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"unsafe"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// maxPayloads is how many payloads the metadata can count.
const maxPayloads = math.MaxUint16

// Payload is one typed part of a body: a chunk of tokens, audio or video, an event, and so on.
// Only Kind is required, and for a token chunk the token Profile. A tensor is not a payload: see [Tensor].
type Payload struct {
	Kind          gen.PayloadKind
	Profile       gen.ProfileID
	Flags         gen.DescriptorFlags
	SchemaID      uint32
	SchemaVersion uint32
	Semantics     gen.StreamSemantics
	// Data, in a view, is part of the body and not a copy.
	Data []byte
}

// TokenRequest returns a request that holds text, as one token payload for each chunk.
// No chunks are sent as one empty chunk, and those past the 65,535th are joined to it.
// It panics on 2 GiB of text, which is far more than a packet holds.
func TokenRequest(chunks ...string) Request {
	return payloadRequest(mustEncodeTokens(chunks))
}

// TokenResult is [TokenRequest] for a result. It returns what [Operation.SendResult] takes.
func TokenResult(chunks ...string) (gen.ResultPushMetadata, []byte) {
	return payloadResult(mustEncodeTokens(chunks))
}

// PayloadRequest returns a request that holds a copy of 1 to 65,535 payloads.
func PayloadRequest(payloads ...Payload) (Request, error) {
	encoded, err := encodePayloads(payloads)
	if err != nil {
		return Request{}, err
	}
	return payloadRequest(encoded), nil
}

// PayloadResult is [PayloadRequest] for a result. It returns what [Operation.SendResult] takes.
func PayloadResult(payloads ...Payload) (gen.ResultPushMetadata, []byte, error) {
	encoded, err := encodePayloads(payloads)
	if err != nil {
		return gen.ResultPushMetadata{}, nil, err
	}
	metadata, body := payloadResult(encoded)
	return metadata, body, nil
}

// Payloads returns the request's typed payloads. A body without structure gives [ErrBareBody].
func (r Request) Payloads() ([]Payload, error) { return readPayloads(splitBody(r.Body)) }

// Payloads returns the result's typed payloads. A body without structure gives [ErrBareBody], and
// a result that is no success gives its Err, as every view does.
func (r Result) Payloads() ([]Payload, error) { return readPayloads(r.regions()) }

// Text returns the request's token chunks, joined. It gives [ErrNotInBody] if there are none.
func (r Request) Text() (string, error) { return joinTokens(r.Payloads()) }

// Text returns the result's token chunks, joined. It gives [ErrNotInBody] if there are none.
func (r Result) Text() (string, error) { return joinTokens(r.Payloads()) }

// encodedPayloads is a body with what its metadata must say of it.
type encodedPayloads struct {
	body    []byte
	kinds   gen.PayloadKindBitmap
	count   uint16
	profile gen.ProfileID
}

func payloadRequest(e encodedPayloads) Request {
	r := RawRequest(e.body)
	r.Metadata.PayloadKindBitmap, r.Metadata.PayloadFrameCount = e.kinds, e.count
	r.Metadata.TileIndexMode = gen.TileIndexRawU16 // meaningless here, but what the Rust builder writes
	return r
}

func payloadResult(e encodedPayloads) (gen.ResultPushMetadata, []byte) {
	return gen.ResultPushMetadata{ActiveProfileID: e.profile, PayloadKindBitmap: e.kinds, PayloadFrameCount: e.count}, e.body
}

func mustEncodeTokens(chunks []string) encodedPayloads {
	if len(chunks) == 0 {
		chunks = []string{""}
	}
	payloads := make([]Payload, 0, 4) // on the stack
	for i, chunk := range chunks[:min(len(chunks), maxPayloads)] {
		if i == maxPayloads-1 {
			chunk = strings.Join(chunks[i:], "")
		}
		payloads = append(payloads, Payload{
			Kind: gen.PayloadKindTokenChunk, Profile: gen.ProfileToken, Flags: gen.DescriptorPartial,
			SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion, Semantics: gen.StreamAppend,
			Data: unsafe.Slice(unsafe.StringData(chunk), len(chunk)), // only read
		})
	}
	encoded, err := encodePayloads(payloads)
	if err != nil {
		panic(fmt.Errorf("nnrp: %w", err))
	}
	return encoded
}

func encodePayloads(payloads []Payload) (encodedPayloads, error) {
	if len(payloads) == 0 || len(payloads) > maxPayloads {
		return encodedPayloads{}, invalidBody("%d payloads, want 1 to %d", len(payloads), maxPayloads)
	}
	var size int64
	for i := range payloads {
		size += int64(len(payloads[i].Data))
	}
	prelude, size, err := newPrelude(0, 0, int64(len(payloads))*gen.TypedPayloadDescriptorSize, size)
	if err != nil {
		return encodedPayloads{}, err
	}
	body, err := prelude.AppendBinary(make([]byte, 0, size))
	if err != nil {
		return encodedPayloads{}, err
	}
	var kinds gen.PayloadKindBitmap
	var offset uint32
	for i, p := range payloads {
		if body, err = p.appendDescriptor(body, offset); err != nil {
			return encodedPayloads{}, invalidBody("payload %d: %w", i, err)
		}
		kinds |= gen.PayloadKindBitmap(p.Kind)
		offset += uint32(len(p.Data))
	}
	for i := range payloads {
		body = append(body, payloads[i].Data...)
	}
	return encodedPayloads{body: body, kinds: kinds, count: uint16(len(payloads)), profile: payloads[0].Profile}, nil
}

func (p Payload) appendDescriptor(b []byte, offset uint32) ([]byte, error) {
	if err := p.checkProfile(); err != nil {
		return nil, err
	}
	return gen.TypedPayloadDescriptor{
		ProfileID: p.Profile, PayloadKind: p.Kind, DescriptorFlags: p.Flags,
		SchemaID: p.SchemaID, SchemaVersion: p.SchemaVersion, StreamSemantics: p.Semantics,
		Offset: offset, Length: uint32(len(p.Data)),
	}.AppendBinary(b)
}

func (p Payload) checkProfile() error {
	switch {
	case p.Kind == gen.PayloadKindTensor || p.Profile == gen.ProfileTensor:
		return errors.New("a tensor travels in sections, not as a payload")
	case p.Kind == gen.PayloadKindTokenChunk && p.Profile != gen.ProfileToken:
		return fmt.Errorf("a token chunk needs the token profile, not %v", p.Profile)
	}
	return nil
}

// readPayloads goes by the body alone, which describes itself fully.
func readPayloads(body regions, err error) ([]Payload, error) {
	if err != nil {
		return nil, err
	}
	count := len(body.descriptors) / gen.TypedPayloadDescriptorSize
	if count > maxPayloads {
		return nil, invalidBody("%d payloads, above %d", count, maxPayloads)
	}
	payloads := make([]Payload, count)
	descriptors, data := cursor{rest: body.descriptors}, cursor{rest: body.payloads}
	for i := range payloads {
		offset := len(body.payloads) - len(data.rest)
		if payloads[i], err = readPayload(descriptors.take(gen.TypedPayloadDescriptorSize), &data, offset); err != nil {
			return nil, invalidBody("payload %d: %w", i, err)
		}
	}
	if !data.spent() {
		return nil, invalidBody("%d bytes belong to no payload", len(data.rest))
	}
	return payloads, nil
}

func readPayload(descriptor []byte, data *cursor, offset int) (Payload, error) {
	var d gen.TypedPayloadDescriptor
	if err := d.UnmarshalBinary(descriptor); err != nil {
		return Payload{}, err
	}
	p := Payload{
		Kind: d.PayloadKind, Profile: d.ProfileID, Flags: d.DescriptorFlags,
		SchemaID: d.SchemaID, SchemaVersion: d.SchemaVersion, Semantics: d.StreamSemantics,
		Data: data.take(d.Length),
	}
	switch {
	case int64(d.Offset) != int64(offset):
		return Payload{}, fmt.Errorf("it starts at %d, want %d", d.Offset, offset)
	case data.short:
		return Payload{}, fmt.Errorf("its %d bytes run past the end", d.Length)
	}
	return p, p.checkProfile()
}

func joinTokens(payloads []Payload, err error) (string, error) {
	if err != nil {
		return "", err
	}
	chunks := make([]string, 0, 4) // on the stack
	for _, p := range payloads {
		if p.Kind == gen.PayloadKindTokenChunk {
			chunks = append(chunks, string(p.Data))
		}
	}
	if len(chunks) == 0 {
		return "", fmt.Errorf("%w: token chunks", ErrNotInBody)
	}
	return strings.Join(chunks, ""), nil
}
