package nnrp

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/body"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestTokenRequestTakesAnyNumberOfChunks(t *testing.T) {
	for chunks, payloads := range map[int]uint16{0: 1, body.MaxPayloads: body.MaxPayloads, body.MaxPayloads + 9: body.MaxPayloads} {
		r := TokenRequest(slices.Repeat([]string{"ab"}, chunks)...)
		text, err := r.Text()
		require.NoError(t, err)
		assert.Equal(t, strings.Repeat("ab", chunks), text)
		assert.Equal(t, payloads, r.Metadata.PayloadFrameCount)
	}
}

func TestPayloadResults(t *testing.T) {
	m, body := TokenResult("to ", "be")
	assert.Equal(t, gen.ResultPushMetadata{ActiveProfileID: gen.ProfileToken, PayloadKindBitmap: gen.PayloadTokenChunk, PayloadFrameCount: 2}, m)
	text, err := pushedResult(t, m, body).Text()
	require.NoError(t, err)
	assert.Equal(t, "to be", text)

	sent := []Payload{{Kind: gen.PayloadKindAudioChunk, Data: []byte{1, 2}}, {Kind: gen.PayloadKindToolDelta, Data: []byte{3}}}
	m, body, err = PayloadResult(sent...)
	require.NoError(t, err)
	assert.Equal(t, gen.PayloadAudioChunk|gen.PayloadToolDelta, m.PayloadKindBitmap)
	got, err := pushedResult(t, m, body).Payloads()
	require.NoError(t, err)
	assert.Equal(t, sent, got)
	assert.Same(t, &body[len(body)-1], &got[1].Data[0], "a view is no copy")
	assert.Equal(t, 2, cap(got[0].Data), "appending must not reach the next payload")

	_, _, err = PayloadResult()
	assert.ErrorIs(t, err, ErrInvalidBody)
}

func TestPayloadsRejectBrokenDescriptors(t *testing.T) {
	for cause, change := range map[string]func(*gen.TypedPayloadDescriptor){
		"it starts at 1, want 0":       func(d *gen.TypedPayloadDescriptor) { d.Offset = 1 },
		"run past the end":             func(d *gen.TypedPayloadDescriptor) { d.Length = 1<<32 - 1 },
		"3 bytes belong to no payload": func(d *gen.TypedPayloadDescriptor) { d.Length = 2 },
		"needs the token profile":      func(d *gen.TypedPayloadDescriptor) { d.ProfileID = 0 },
	} {
		r := TokenRequest("hello")
		encoded := r.Body[gen.BodyRegionPreludeSize:][:gen.TypedPayloadDescriptorSize]
		var d gen.TypedPayloadDescriptor
		require.NoError(t, d.UnmarshalBinary(encoded))
		change(&d)
		_, err := d.AppendBinary(encoded[:0])
		require.NoError(t, err)

		_, err = r.Payloads()
		assert.ErrorIs(t, err, ErrInvalidBody)
		assert.ErrorContains(t, err, cause)
	}
}

func BenchmarkTokenRequest(b *testing.B) {
	prompt := strings.Repeat("x", 64)
	b.ReportAllocs()
	for b.Loop() {
		TokenRequest(prompt)
	}
}

func TestATokenChunkThatNamesNoSchemaGetsTheStandardOne(t *testing.T) {
	unnamed := Payload{Kind: gen.PayloadKindTokenChunk, Profile: gen.ProfileToken, Data: []byte("a")}
	standard, own := unnamed, unnamed
	standard.SchemaID, standard.SchemaVersion = gen.TokenDeltaSchemaID, gen.TokenDeltaSchemaVersion
	own.SchemaID = 7
	audio := Payload{Kind: gen.PayloadKindAudioChunk, Data: []byte{1}}
	request, err := PayloadRequest(unnamed, own, audio)
	require.NoError(t, err)
	payloads, err := request.Payloads()
	require.NoError(t, err)
	assert.Equal(t, []Payload{standard, own, audio}, payloads)
}
