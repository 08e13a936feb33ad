package nnrp_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// adapter is a vendor's extension, as nnrpgen would generate it.
type adapter struct{ ID uint32 }

func (adapter) ExtensionType() uint16   { return 0x8001 }
func (adapter) ExtensionCritical() bool { return true }

func (a adapter) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint32(b, a.ID), nil
}

func (a *adapter) UnmarshalBinary(data []byte) error {
	_, err := binary.Decode(data, binary.LittleEndian, a)
	return err
}

// frame is an extension of any type, which readers may skip.
type frame struct {
	kind uint16
	data []byte
}

func (f frame) ExtensionType() uint16                 { return f.kind }
func (frame) ExtensionCritical() bool                 { return false }
func (f frame) AppendBinary(b []byte) ([]byte, error) { return append(b, f.data...), nil }

func withAdapter(ctx context.Context, op *nnrp.Operation) error {
	var chosen adapter
	if err := op.Request().Extension(&chosen); err != nil && !errors.Is(err, nnrp.ErrNotInBody) {
		return err
	}
	prompt, err := op.Request().Knowing(adapter{}).Text()
	if err != nil {
		return err
	}
	metadata, body := nnrp.TokenResult(strings.ToUpper(prompt))
	body, err = nnrp.Extend(body, chosen)
	if err != nil {
		return err
	}
	return op.SendResult(ctx, metadata, body)
}

func ExampleRequest_SetExtension() {
	session, stop := sessionWith(withAdapter)
	defer stop()

	request := nnrp.TokenRequest("hello")
	if err := request.SetExtension(adapter{ID: 7}); err != nil {
		log.Fatal(err)
	}
	result, err := session.Submit(context.Background(), request)
	if err != nil {
		log.Fatal(err)
	}
	var used adapter
	err = result.Extension(&used)
	fmt.Println(used, err)
	fmt.Println(result.Knowing(used).Text())
	_, err = result.Text()
	fmt.Println(err)
	// Output:
	// {7} <nil>
	// HELLO <nil>
	// unknown critical extension 0x8001
}

func ExampleRequest_SetLabel() {
	session, stop := sessionWith(func(_ context.Context, op *nnrp.Operation) error {
		labels, err := op.Request().Labels()
		fmt.Println(labels["tenant"], "sent", string(op.Body()))
		return err
	})
	defer stop()

	request := nnrp.RawRequest([]byte("hello"))
	if err := request.SetLabel("tenant", "acme"); err != nil {
		log.Fatal(err)
	}
	if _, err := session.Submit(context.Background(), request); err != nil {
		log.Fatal(err)
	}
	// Output: acme sent hello
}

// delivered is the request as a server's handler sees it.
func delivered(t *testing.T, request nnrp.Request) (got nnrp.Request) {
	session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(_ context.Context, op *nnrp.Operation) error {
		got = op.Request()
		assert.Equal(t, got.Body, op.Body())
		return nil
	}))
	_, err := nnrp.Call(t.Context(), session, request)
	require.NoError(t, err)
	return got
}

func TestLabelsLeaveABareBodyAsItWas(t *testing.T) {
	upload, err := nnrp.Extend(nnrp.TokenRequest("structured").Body, nnrp.Labels{"admin": "yes"})
	require.NoError(t, err)
	bareTensor := nnrp.RawRequest([]byte("pixels"))
	bareTensor.Metadata.PayloadKindBitmap, bareTensor.Metadata.TileCount = gen.PayloadTensor|gen.PayloadAudioChunk, 3
	for _, sent := range []nnrp.Request{
		nnrp.RawRequest(nil), nnrp.RawRequest([]byte("hello")), nnrp.RawRequest(bytes.Repeat([]byte{1}, 1<<20)),
		nnrp.RawRequest(make([]byte, gen.BodyRegionPreludeSize)), nnrp.RawRequest(upload), bareTensor,
	} {
		require.NoError(t, sent.SetLabel("tenant", "acme"))
		viaGateway := delivered(t, sent)
		require.NoError(t, viaGateway.SetLabel("hop", "1"))
		got := delivered(t, viaGateway)

		assert.True(t, bytes.Equal(sent.Body, got.Body))
		assert.Equal(t, sent.Metadata, got.Metadata)
		labels, err := got.Labels()
		require.NoError(t, err)
		assert.Equal(t, nnrp.Labels{"tenant": "acme", "hop": "1"}, labels)
	}
}

func TestExtensionsJoinThoseOfAStructuredBody(t *testing.T) {
	sent := nnrp.Dense[int8]{Data: []int8{1, 2, 3}, Shape: []int{3, 1, 1}}
	request, err := sent.Request()
	require.NoError(t, err)
	require.NoError(t, request.SetExtension(adapter{1}, nnrp.Labels{"a": "1", "b": ""}))
	other := request
	require.NoError(t, other.SetExtension(adapter{9}))

	viaGateway := delivered(t, request)
	require.NoError(t, viaGateway.SetLabel("a", "2"))
	got := delivered(t, viaGateway)

	var chosen adapter
	require.NoError(t, got.Extension(&chosen))
	assert.Equal(t, adapter{1}, chosen)
	labels, err := got.Labels()
	require.NoError(t, err)
	assert.Equal(t, nnrp.Labels{"a": "2", "b": ""}, labels)
	dense, err := nnrp.ReadDense[int8](got.Knowing(chosen))
	require.NoError(t, err)
	assert.Equal(t, sent, dense)
}

func TestEveryViewRefusesAnUnknownCriticalExtension(t *testing.T) {
	unsent := nnrp.TokenRequest("hello")
	require.NoError(t, unsent.SetExtension(adapter{1}))
	for _, r := range []nnrp.Request{unsent, delivered(t, unsent)} {
		r = r.Knowing(frame{kind: 5})
		var errs [4]error
		_, errs[0] = r.Text()
		_, errs[1] = r.Payloads()
		_, errs[2] = r.Tensor()
		_, errs[3] = r.References()
		for _, err := range errs {
			assert.ErrorIs(t, err, nnrp.ErrUnknownExtension)
		}
	}

	bare := nnrp.RawRequest([]byte("hello"))
	require.NoError(t, bare.SetExtension(adapter{1}))
	_, err := nnrptest.NewSession(t, nnrp.HandlerFunc(withAdapter)).Submit(t.Context(), bare)
	assert.ErrorIs(t, err, nnrp.ErrBareBody)
	assert.ErrorIs(t, err, nnrp.ErrNotSent)
}

func TestMiddlewareCanKnowAnExtensionForACachedTensor(t *testing.T) {
	session, stop := sessionWith(func(ctx context.Context, op *nnrp.Operation) error {
		op.SetRequest(op.Request().Knowing(adapter{}))
		return brightest(ctx, op)
	})
	defer stop()
	tensor, err := nnrp.DenseTensor([]float32{1, 2}, []int{2}, gen.LayoutNHWC)
	require.NoError(t, err)
	object, err := tensor.Object(gen.CacheTensorSectionTable)
	require.NoError(t, err)
	_, err = session.PutCache(t.Context(), gen.CachePutMetadata{ObjectKind: gen.CacheTensorSectionTable}, object)
	require.NoError(t, err)
	tensor.SectionsRef = &gen.ObjectReferenceBlock{ObjectKind: gen.CacheTensorSectionTable}
	request, err := nnrp.TensorRequest(tensor)
	require.NoError(t, err)
	require.NoError(t, request.SetExtension(adapter{1}))
	_, err = nnrp.Call(t.Context(), session, request)
	assert.NoError(t, err)
}

func TestSettersRefuseWhatReadersWould(t *testing.T) {
	r := nnrp.TokenRequest("hello")
	assert.ErrorIs(t, r.SetLabel("", "v"), nnrp.ErrInvalidBody)
	assert.ErrorIs(t, r.SetLabel("k", "\xff"), nnrp.ErrInvalidBody)
	assert.ErrorIs(t, r.SetLabel("k", strings.Repeat("v", 64<<10)), nnrp.ErrLimit)
	assert.ErrorIs(t, r.SetExtension(frame{kind: uint16(gen.ExtensionBareBody)}), nnrp.ErrInvalidBody)
	assert.Equal(t, nnrp.TokenRequest("hello"), r)

	_, err := nnrp.Extend([]byte("bare"), adapter{})
	assert.ErrorIs(t, err, nnrp.ErrBareBody)
	many := make([]nnrp.Extension, 1025)
	for i := range many {
		many[i] = frame{kind: uint16(i)}
	}
	_, err = nnrp.Extend(r.Body, many...)
	assert.ErrorIs(t, err, nnrp.ErrLimit)
}

func TestReadersNameBrokenFrames(t *testing.T) {
	labelsFrom := func(data string) nnrp.Request {
		r := nnrp.TokenRequest("")
		var err error
		r.Body, err = nnrp.Extend(r.Body, frame{1, []byte("ab")}, frame{uint16(gen.ExtensionLabels), []byte(data)})
		require.NoError(t, err)
		return r
	}
	for cause, data := range map[string]string{
		"runs past its frame":      "\x01\x00\x05\x00kv",
		"repeated or out of order": "\x01\x00\x00\x00k\x01\x00\x00\x00k",
		"not UTF-8":                "\x01\x00\x00\x00\xff",
	} {
		_, err := labelsFrom(data).Labels()
		assert.ErrorContains(t, err, cause)
	}
	for cause, change := range map[string]func(*gen.ExtensionFrameDescriptor){
		"the one before ends at 2": func(d *gen.ExtensionFrameDescriptor) { d.PayloadLength = 2 },
		"runs past the end":        func(d *gen.ExtensionFrameDescriptor) { d.PayloadOffset = 1<<32 - 1 },
		"given twice":              func(d *gen.ExtensionFrameDescriptor) { d.ExtensionKind = uint16(gen.ExtensionLabels) },
	} {
		r := labelsFrom("")
		d := gen.ExtensionFrameDescriptor{}
		change(&d)
		first, err := d.MarshalBinary()
		require.NoError(t, err)
		second, err := gen.ExtensionFrameDescriptor{ExtensionKind: uint16(gen.ExtensionLabels), PayloadOffset: 1}.MarshalBinary()
		require.NoError(t, err)
		copy(r.Body[len(nnrp.TokenRequest("").Body):], slices.Concat(first, second))
		_, err = r.Labels()
		assert.ErrorIs(t, err, nnrp.ErrInvalidBody)
		assert.ErrorContains(t, err, cause)
	}
}
