package tensor

import (
	"context"
	"errors"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Request returns a request that points into the tensors, which must not change until it is sent. Objects may.
// It is for a call that needs more than [Call] offers, such as a priority or a stream.
func (m Map) Request() (nnrp.Request, error) {
	request := nnrp.RawRequest(nil)
	table, parts, err := m.body(&request)
	if err != nil {
		return nnrp.Request{}, err
	}
	request.Body, request.BodyParts = parts[0], parts[1:]
	table.Describe(&request.Metadata)
	return request, nil
}

// Reply ends the operation with the tensors as its result, sent straight from their memory.
func (m Map) Reply(ctx context.Context, op *nnrp.Operation, extensions ...nnrp.Extension) error {
	table, parts, err := m.body(new(nnrp.Request))
	if err != nil {
		return err
	}
	parts, err = body.ExtendWith(parts, extensions)
	if err != nil {
		return err
	}
	return op.SendResultParts(ctx, table.ResultMetadata(), parts...)
}

func (m Map) body(request *nnrp.Request) (body.PayloadTable, body.Parts, error) {
	parts, err := m.parts(request)
	if err != nil {
		return body.PayloadTable{}, nil, err
	}
	// The protocol gives a schema only to a payload with a profile, and neither of its profiles fits.
	return body.OnePayload(gen.TypedPayloadDescriptor{PayloadKind: gen.PayloadKindOpaqueBytes}, parts)
}

// Read returns the tensors of a request, a result or a handler's operation. They point into its body,
// as with [Decode]. The safetensors buffer is the opaque payload that names [gen.SafetensorsSchemaID], or
// else the only opaque payload that names no schema, or else the bare body.
func Read[From nnrp.Request | nnrp.Result | *nnrp.Operation](from From) (Map, error) {
	switch from := any(from).(type) {
	case nnrp.Result:
		payloads, err := from.Payloads()
		if errors.Is(err, nnrp.ErrBareBody) && from.Err() == nil {
			return Decode(from.Body())
		}
		return decodePayloads(payloads, err)
	case nnrp.Request:
		payloads, err := from.Payloads()
		if errors.Is(err, nnrp.ErrBareBody) {
			return Decode(append(body.Parts{from.Body}, from.BodyParts...).Flat())
		}
		return decodePayloads(payloads, err)
	}
	return Read(any(from).(*nnrp.Operation).Request())
}

func decodePayloads(payloads []nnrp.Payload, err error) (Map, error) {
	if err != nil {
		return nil, err
	}
	var marked, plain *nnrp.Payload
	plainCount := 0
	for i, p := range payloads {
		switch {
		case p.Kind != gen.PayloadKindOpaqueBytes:
		case p.SchemaID == 0:
			plain = &payloads[i]
			plainCount++
		case p.SchemaID != gen.SafetensorsSchemaID:
		case p.SchemaVersion != gen.SafetensorsSchemaVersion:
			return nil, body.Invalid("version %d of the safetensors payload is unknown", p.SchemaVersion)
		case marked != nil:
			return nil, body.Invalid("it has two safetensors payloads")
		default:
			marked = &payloads[i]
		}
	}
	switch {
	case marked != nil:
		return Decode(marked.Data)
	case plainCount == 1:
		return Decode(plain.Data)
	}
	return nil, fmt.Errorf("%w: named tensors; it has %d opaque payloads with no schema, want 1", nnrp.ErrNotInBody, plainCount)
}
