package nnrp

import (
	"fmt"
	"strings"
	"unsafe"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Payload is one typed part of a body: a chunk of tokens, audio or video, an event, and so on.
// Only Kind is required, and for a token chunk the token Profile. A tensor is not a payload: see [Tensor].
//
// A peer that checks schemas wants none named without a Profile, and with one, a schema that it knows.
// So a token chunk that names none is sent with the standard one for tokens.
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

// TokenRequest returns a request whose text is the object's bytes, as they are now, and then rest. It is for a long
// start that many prompts share; see [Request.Embed]. It panics on 2 GiB of text.
func (o *Object) TokenRequest(rest string) Request {
	var r Request
	r.Embed(o)
	r.BodyParts = append(r.BodyParts, []byte(rest))
	table, parts, err := body.OnePayload(new(tokenChunk("")).descriptor(0), r.BodyParts)
	if err != nil {
		panic(fmt.Errorf("nnrp: %w", err))
	}
	r.Metadata = payloadRequest(table).Metadata
	r.Body, r.BodyParts = parts[0], parts[1:]
	return r
}

// TokenResult is [TokenRequest] for a result. It returns what [Operation.SendResult] takes.
func TokenResult(chunks ...string) (gen.ResultPushMetadata, []byte) {
	encoded := mustEncodeTokens(chunks)
	return encoded.ResultMetadata(), encoded.Bytes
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
	return encoded.ResultMetadata(), encoded.Bytes, nil
}

// Payloads returns the request's typed payloads. A body without structure gives [ErrBareBody].
func (r Request) Payloads() ([]Payload, error) { return readPayloads(r.regions()) }

// Payloads returns the result's typed payloads. A body without structure gives [ErrBareBody], and
// a result that is no success gives its Err, as every view does.
func (r Result) Payloads() ([]Payload, error) { return readPayloads(r.regions()) }

// Text returns the request's token chunks, joined. It gives [ErrNotInBody] if there are none.
func (r Request) Text() (string, error) { return joinTokens(r.Payloads()) }

// Text returns the result's token chunks, joined. It gives [ErrNotInBody] if there are none.
func (r Result) Text() (string, error) { return joinTokens(r.Payloads()) }

func payloadRequest(encoded body.PayloadTable) Request {
	r := RawRequest(encoded.Bytes)
	encoded.Describe(&r.Metadata)
	return r
}

func mustEncodeTokens(chunks []string) body.PayloadTable {
	if len(chunks) == 0 {
		chunks = []string{""}
	}
	payloads := make([]Payload, 0, 4) // on the stack
	for i, chunk := range chunks[:min(len(chunks), body.MaxPayloads)] {
		if i == body.MaxPayloads-1 {
			chunk = strings.Join(chunks[i:], "")
		}
		payloads = append(payloads, tokenChunk(chunk))
	}
	encoded, err := encodePayloads(payloads)
	if err != nil {
		panic(fmt.Errorf("nnrp: %w", err))
	}
	return encoded
}

func tokenChunk(text string) Payload {
	return Payload{
		Kind: gen.PayloadKindTokenChunk, Profile: gen.ProfileToken, Flags: gen.DescriptorPartial,
		Semantics: gen.StreamAppend, Data: unsafe.Slice(unsafe.StringData(text), len(text)), // only read
	}
}

func (p *Payload) descriptor(length int) gen.TypedPayloadDescriptor {
	d := gen.TypedPayloadDescriptor{
		ProfileID: p.Profile, PayloadKind: p.Kind, DescriptorFlags: p.Flags,
		SchemaID: p.SchemaID, SchemaVersion: p.SchemaVersion, StreamSemantics: p.Semantics, Length: uint32(length),
	}
	namesSchema := p.SchemaID != 0 || p.SchemaVersion != 0
	if p.Kind == gen.PayloadKindTokenChunk && !namesSchema {
		d.SchemaID, d.SchemaVersion = gen.TokenDeltaSchemaID, gen.TokenDeltaSchemaVersion
	}
	return d
}

// encodePayloads returns a table whose Bytes is the whole body.
func encodePayloads(payloads []Payload) (body.PayloadTable, error) {
	var size int64
	for i := range payloads {
		size += int64(len(payloads[i].Data))
	}
	table, err := body.NewPayloadTable(len(payloads), size, size)
	if err != nil {
		return table, err
	}
	for _, p := range payloads {
		if err := table.Add(p.descriptor(len(p.Data))); err != nil {
			return table, err
		}
	}
	for i := range payloads {
		table.Bytes = append(table.Bytes, payloads[i].Data...)
	}
	return table, nil
}

func readPayloads(regions body.Regions, err error) ([]Payload, error) {
	if err != nil {
		return nil, err
	}
	return body.Payloads(regions, func(d gen.TypedPayloadDescriptor, data []byte) Payload {
		return Payload{
			Kind: d.PayloadKind, Profile: d.ProfileID, Flags: d.DescriptorFlags,
			SchemaID: d.SchemaID, SchemaVersion: d.SchemaVersion, Semantics: d.StreamSemantics, Data: data,
		}
	})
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
