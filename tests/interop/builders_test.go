package interop

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// bodyDice makes builder inputs, of which some break a rule.
type bodyDice struct{ *rand.Rand }

func newBodyDice() bodyDice { return bodyDice{rand.New(rand.NewPCG(4, 26))} }

func (d bodyDice) oneIn(n int) bool { return d.IntN(n) == 0 }
func (d bodyDice) u16() uint16      { return uint16(d.Uint32()) }

func (d bodyDice) bytes(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(d.Uint32())
	}
	return b
}

func (d bodyDice) payloads() []nnrp.Payload {
	payloads := make([]nnrp.Payload, d.IntN(5))
	for i := range payloads {
		payloads[i] = nnrp.Payload{
			Kind: 2 << d.IntN(6), Profile: gen.ProfileToken, Flags: gen.DescriptorFlags(d.IntN(17)), SchemaID: d.Uint32(),
			SchemaVersion: d.Uint32(), Semantics: gen.StreamSemantics(d.u16()), Data: d.bytes(d.IntN(40)),
		}
		if d.oneIn(3) {
			payloads[i].Profile = gen.ProfileID(d.IntN(9))
		}
		if d.oneIn(30) {
			payloads[i].Kind = gen.PayloadKind(d.IntN(4))
		}
	}
	return payloads
}

func (d bodyDice) tensor() nnrp.Tensor {
	t := nnrp.Tensor{
		Width: d.u16(), Height: d.u16(), TileWidth: d.u16(), TileHeight: d.u16(), Input: gen.InputProfile(d.IntN(3)),
		IndexMode: gen.TileIndexMode(d.IntN(4)), TileBaseID: d.Uint32N(3000), Camera: d.bytes(d.IntN(3) * d.IntN(11)),
		CameraRef: d.reference(gen.CacheCameraBlock), TileIndexRef: d.reference(gen.CacheTileIndexBlock), SectionsRef: d.reference(gen.CacheTensorSectionTable),
	}
	id := uint16(t.TileBaseID)
	for range d.IntN(6) {
		t.TileIDs = append(t.TileIDs, id)
		id++
		if t.IndexMode != gen.TileIndexDenseRange || d.oneIn(30) {
			id += uint16(d.IntN(40) - 2)
		}
	}
	for i := range d.IntN(4) {
		t.Sections = append(t.Sections, d.section(uint16(i*10+d.IntN(13)), len(t.TileIDs)+d.IntN(41)/40))
	}
	return t
}

func (d bodyDice) section(role uint16, tiles int) nnrp.Section {
	s := nnrp.Section{
		Role: role, DType: gen.TensorDType(d.IntN(10)), Layout: gen.TensorLayout(d.IntN(3)), Scale: gen.ScalePolicy(d.IntN(3)),
		ElementsPerTile: d.Uint32(), Codec: uint8(d.IntN(2)), Stride: uint32(d.IntN(2) * (18 + d.IntN(9))),
	}
	for range tiles {
		s.Tiles = append(s.Tiles, d.bytes(d.IntN(20)))
	}
	for range d.IntN(2) * (tiles + d.IntN(21)/20) {
		s.TileCodecs = append(s.TileCodecs, uint8(d.IntN(2)))
	}
	return s
}

func (d bodyDice) reference(kind gen.CacheObjectKind) *gen.ObjectReferenceBlock {
	if !d.oneIn(4) {
		return nil
	}
	if d.oneIn(20) {
		kind = gen.CachePayloadLayoutTemplate
	}
	return &gen.ObjectReferenceBlock{ObjectKind: kind, CacheNamespace: d.Uint32(), CacheKeyHi: d.Uint64(), CacheKeyLo: d.Uint64()}
}

func tensorForRust(t nnrp.Tensor) rustpeer.Request {
	reference := func(b *gen.ObjectReferenceBlock) *rustpeer.Reference {
		if b == nil {
			return nil
		}
		return &rustpeer.Reference{ObjectKind: uint32(b.ObjectKind), CacheNamespace: b.CacheNamespace, CacheKeyHi: b.CacheKeyHi, CacheKeyLo: b.CacheKeyLo}
	}
	r := rustpeer.Request{
		Kind: "tensor", OperationID: 1, SrcWidth: t.Width, SrcHeight: t.Height, TileWidth: t.TileWidth, TileHeight: t.TileHeight,
		TileIDs: t.TileIDs, CameraBlock: t.Camera, InputProfile: uint8(t.Input), TileIndexMode: uint8(t.IndexMode), TileBaseID: t.TileBaseID,
		CameraRef: reference(t.CameraRef), TileIndexRef: reference(t.TileIndexRef), SectionTableRef: reference(t.SectionsRef),
	}
	for _, s := range t.Sections {
		section := rustpeer.Section{
			RoleID: s.Role, DefaultCodecID: s.Codec, DTypeID: uint8(s.DType), LayoutID: uint8(s.Layout), ScalePolicy: uint8(s.Scale),
			ElementCountPerTile: s.ElementsPerTile, CodecIDs: s.TileCodecs, PayloadStrideBytes: s.Stride,
		}
		for _, tile := range s.Tiles {
			section.TilePayloads = append(section.TilePayloads, tile)
		}
		r.Sections = append(r.Sections, section)
	}
	return r
}

// matchRustBuilder checks that both builders refuse the same inputs and give the same bytes for the
// rest, which it hands to read. It returns how many were refused.
func matchRustBuilder[In any](t *testing.T, roll func() In, forRust func(In) rustpeer.Request, build func(In) (nnrp.Request, error), read func(In, nnrp.Request)) (refused int) {
	inputs, requests := make([]In, 1000), make([]rustpeer.Request, 1000)
	for i := range inputs {
		inputs[i] = roll()
		requests[i] = forRust(inputs[i])
	}
	for i, want := range rustpeer.Build(t, requests...) {
		got, err := build(inputs[i])
		if want.Error != "" {
			require.ErrorIs(t, err, nnrp.ErrInvalidBody, "input %d, of which Rust says: %s", i, want.Error)
			refused++
			continue
		}
		require.NoError(t, err, "input %d", i)
		got.Metadata.OperationID = 1
		metadata, err := got.Metadata.MarshalBinary()
		require.NoError(t, err)
		require.Equal(t, []byte(want.Metadata), metadata, "input %d", i)
		require.Equal(t, []byte(want.Body), got.Body, "input %d", i)
		read(inputs[i], got)
	}
	require.Less(t, refused, len(inputs)*2/3)
	return refused
}

func TestTokenRequestMatchesRust(t *testing.T) {
	d := newBodyDice()
	refused := matchRustBuilder(t,
		func() (chunks []string) {
			for range 1 + d.IntN(7) {
				chunks = append(chunks, string(d.bytes(d.IntN(30))))
			}
			return chunks
		},
		func(chunks []string) rustpeer.Request {
			r := rustpeer.Request{Kind: "token", OperationID: 1}
			for _, chunk := range chunks {
				r.Frames = append(r.Frames, rustpeer.Frame{DescriptorFlags: 2, Payload: []byte(chunk)})
			}
			return r
		},
		func(chunks []string) (nnrp.Request, error) { return nnrp.TokenRequest(chunks...), nil },
		func(chunks []string, r nnrp.Request) {
			text, err := r.Text()
			require.NoError(t, err)
			require.Equal(t, strings.Join(chunks, ""), text)
		})
	assert.Zero(t, refused)
}

func TestPayloadRequestMatchesRust(t *testing.T) {
	refused := matchRustBuilder(t, newBodyDice().payloads,
		func(payloads []nnrp.Payload) rustpeer.Request {
			r := rustpeer.Request{Kind: "typed", OperationID: 1}
			for _, p := range payloads {
				r.Frames = append(r.Frames, rustpeer.Frame{
					ProfileID: uint16(p.Profile), PayloadKind: uint32(p.Kind), DescriptorFlags: uint8(p.Flags),
					SchemaID: p.SchemaID, SchemaVersion: p.SchemaVersion, StreamSemantics: uint16(p.Semantics), Payload: p.Data,
				})
			}
			return r
		},
		func(payloads []nnrp.Payload) (nnrp.Request, error) { return nnrp.PayloadRequest(payloads...) },
		func(want []nnrp.Payload, r nnrp.Request) {
			got, err := r.Payloads()
			require.NoError(t, err)
			require.Equal(t, want, got)
		})
	assert.Greater(t, refused, 100)
}

func TestTensorRequestMatchesRust(t *testing.T) {
	refused := matchRustBuilder(t, newBodyDice().tensor, tensorForRust, nnrp.TensorRequest, func(sent nnrp.Tensor, r nnrp.Request) {
		references, err := r.References()
		require.NoError(t, err)
		slots := []*gen.ObjectReferenceBlock{sent.CameraRef, sent.TileIndexRef, sent.SectionsRef}
		require.Len(t, references, len(slices.DeleteFunc(slots, func(b *gen.ObjectReferenceBlock) bool { return b == nil })))

		inline := inlineRequest(t, sent)
		got, err := inline.Tensor()
		require.NoError(t, err)
		require.Equal(t, inline, inlineRequest(t, got))

		got, err = r.Tensor()
		require.NoError(t, err)
		require.Equal(t, [...]any{sent.CameraRef, sent.TileIndexRef, sent.SectionsRef}, [...]any{got.CameraRef, got.TileIndexRef, got.SectionsRef})
	})
	assert.Greater(t, refused, 100)
}

func inlineRequest(t *testing.T, tensor nnrp.Tensor) nnrp.Request {
	tensor.CameraRef, tensor.TileIndexRef, tensor.SectionsRef = nil, nil, nil
	r, err := nnrp.TensorRequest(tensor)
	require.NoError(t, err)
	return r
}
