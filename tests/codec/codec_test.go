package codec

import (
	"encoding"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/leanovate/gopter"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

func TestAppendHeadFillsInWhatIsZero(t *testing.T) {
	for _, test := range []struct {
		code        gen.MessageType
		tail        [2]int
		given, want gen.Metadata
	}{
		{gen.MessageCancel, [2]int{7}, gen.ControlRequestMetadata{}, gen.ControlRequestMetadata{OperationID: 5, ControlSequence: 6, SourceRole: gen.RoleClient, DiagnosticBytes: 7}},
		{gen.MessageCancel, [2]int{7}, gen.ControlRequestMetadata{OperationID: 1, ControlSequence: 2, SourceRole: gen.RoleTool, DiagnosticBytes: 7}, gen.ControlRequestMetadata{OperationID: 1, ControlSequence: 2, SourceRole: gen.RoleTool, DiagnosticBytes: 7}},
		{gen.MessageSupersede, [2]int{7}, gen.SupersedeMetadata{NewOperationID: 9}, gen.SupersedeMetadata{OldOperationID: 5, NewOperationID: 9, ControlSequence: 6, DiagnosticBytes: 7}},
		{gen.MessageObjectPatch, [2]int{7, 8}, gen.ObjectDeltaMetadata{ObjectID: 1}, gen.ObjectDeltaMetadata{ObjectID: 1, MetadataBytes: 7, DeltaBytes: 8}},
		{gen.MessageResultDrop, [2]int{}, gen.NoMetadata{}, nil},
	} {
		fill := gen.Fill{Header: gen.Header{Type: test.code}, OperationID: 5, Sequence: 6, Sender: gen.RoleClient, Tail: test.tail}
		data, err := test.given.AppendHead(nil, &fill)
		require.NoError(t, err)
		var header gen.Header
		require.NoError(t, header.UnmarshalBinary(data[:gen.HeaderSize]))
		assert.Equal(t, gen.Header{Type: test.code, MetaLen: uint32(len(data) - gen.HeaderSize), BodyLen: uint32(test.tail[0] + test.tail[1])}, header)
		got, err := gen.DecodeMetadata(test.code, data[gen.HeaderSize:])
		require.NoError(t, err)
		assert.Equal(t, test.want, got)
	}
}

func TestAppendHeadRefusesAWrongTail(t *testing.T) {
	b, err := gen.ProgressMetadata{BodyBytes: 3}.AppendHead([]byte("kept"), &gen.Fill{Header: gen.Header{Type: gen.MessageProgress}, Tail: [2]int{4}})
	assert.EqualError(t, err, "invalid ProgressMetadata: body_bytes must give the tail's length, but it is 3 and the tail has 4 bytes (rule tail_length)")
	assert.Equal(t, "kept", string(b))
	if tooLong := math.MaxInt; uint64(tooLong) > math.MaxUint32 {
		for code, m := range map[gen.MessageType]gen.Metadata{gen.MessageProgress: gen.ProgressMetadata{}, gen.MessageResultPush: gen.ResultPushMetadata{}} {
			_, err = m.AppendHead(nil, &gen.Fill{Header: gen.Header{Type: code}, OperationID: 1, Tail: [2]int{tooLong}})
			assert.ErrorContains(t, err, "tail_length")
		}
	}
}

func TestAStructServesOnlyItsOwnMessages(t *testing.T) {
	const refusal = "invalid PING: it must have its own kind of metadata, but it has a ProgressMetadata (rule size)"
	m, header := gen.ProgressMetadata{OperationID: 1}, gen.Header{Type: gen.MessagePing}
	_, err := m.AppendHead(nil, &gen.Fill{Header: header})
	assert.EqualError(t, err, refusal)
	meta, err := m.MarshalBinary()
	require.NoError(t, err)
	assert.EqualError(t, m.UnmarshalMessage(&header, meta, nil), refusal)
}

func TestErrorsNameTheRuleAndTheValue(t *testing.T) {
	var invalid *gen.ValidationError
	require.ErrorAs(t, gen.ProgressMetadata{PercentX100: 10001}.Validate(), &invalid)
	assert.Equal(t, gen.ValidationError{
		Struct: "ProgressMetadata", Rule: "percent_in_range",
		Want: "the percentage must be at most 10000, or 0xffff for unknown", Value: "percent_x100 = 10001",
	}, *invalid)
	assert.ErrorContains(t, new(gen.Header).UnmarshalBinary(fmt.Appendf(nil, "%-40s", "GET / HTTP/1.1")), `magic must be "NNRP", but magic = "GET "`)
	_, err := gen.CheckMessage(&gen.Header{Type: 0xee}, nil, nil)
	assert.ErrorContains(t, err, "type = 0xee")
}

func TestMessageTable(t *testing.T) {
	assert.Nil(t, gen.MessageType(0xee).Info())
	assert.Nil(t, gen.MessageResultDrop.NewMetadata())
	assert.Equal(t, &gen.SchedulingMetadata{}, gen.MessageDeadline.NewMetadata())
	assert.False(t, gen.MessageCancel.Accepts(gen.SchedulingMetadata{}))
	assert.False(t, gen.MessageCancel.Accepts(nil))
	assert.False(t, gen.MessagePing.Accepts(gen.SchedulingMetadata{}))
	assert.True(t, slices.IsSorted(gen.CapabilityTokens()))
}

// The mappings are those of the client contract.
func TestTerminalMappings(t *testing.T) {
	got := map[any]gen.ResultTerminalState{}
	for n := range 256 {
		for _, source := range []interface {
			Terminal() (gen.ResultTerminalState, bool)
		}{gen.MessageType(n), gen.OperationState(n)} {
			if terminal, ok := source.Terminal(); ok {
				got[source] = terminal
			}
		}
	}
	assert.Equal(t, map[any]gen.ResultTerminalState{
		gen.MessageResultPush: gen.TerminalSuccess, gen.MessageResultDrop: gen.TerminalDropped, gen.MessageResultDropReason: gen.TerminalDropped,
		gen.OperationCompleted: gen.TerminalSuccess, gen.OperationCancelled: gen.TerminalCancelled,
		gen.OperationSuperseded: gen.TerminalDropped, gen.OperationFailed: gen.TerminalError,
	}, got)
}

func TestText(t *testing.T) {
	type text interface {
		encoding.TextUnmarshaler
		fmt.Stringer
	}
	for _, test := range []struct {
		into        text
		typed, want string
	}{
		{new(gen.MessageType), " partial_result ", "PARTIAL_RESULT"},
		{new(gen.DropReason), "010", "0xa"},
		{new(gen.DropReason), "0X2", "superseded"},
		{new(gen.HeaderFlags), "0x40 | EOS,stale", "stale|eos|0x40"},
		{new(gen.HeaderFlags), "", "none"},
	} {
		require.NoError(t, test.into.UnmarshalText([]byte(test.typed)))
		assert.Equal(t, test.want, test.into.String())
	}
	assert.EqualError(t, new(gen.InFlightPolicy).UnmarshalText([]byte("256")), `"256" is not a valid InFlightPolicy: want one of drain, abort, or a number up to 0xff`)
}

// Properties prove little if the generators keep to their examples.
func TestGeneratorsVaryEveryField(t *testing.T) {
	parameters := gopter.DefaultGenParameters().CloneWithSeed(1)
	for _, layout := range gen.Layouts() {
		samples, seen := gentest.Samples(layout), map[string]map[string]bool{}
		for range 200 {
			data := samples(parameters).Result.(gentest.Sample).Data
			for _, f := range layout.Fields {
				if seen[f.Name] == nil {
					seen[f.Name] = map[string]bool{}
				}
				seen[f.Name][string(data[f.Offset:][:f.Width])] = true
			}
		}
		for name, values := range seen {
			assert.Greater(t, len(values), 1, "%s.%s", layout.Name, name)
		}
	}
}

func TestEncodingDoesNotAllocate(t *testing.T) {
	for _, p := range gentest.PacketSeeds() {
		m, err := gen.DecodeMetadata(p.Header.Type, p.Meta)
		if err != nil || m == nil || p.Rule != "" {
			continue
		}
		buffer := make([]byte, 0, len(p.Data))
		assert.Zero(t, testing.AllocsPerRun(5, func() {
			b, _ := p.Header.AppendBinary(buffer)
			_, _ = m.AppendBinary(b)
		}), p.Header.Type)
	}
}

// One recipe sets ref_flags to 3. The release refuses that, and on bytes the release wins.
func TestReferenceFlagsMustBeZero(t *testing.T) {
	data, err := gen.ObjectReferenceBlock{ObjectKind: gen.CacheCameraBlock}.MarshalBinary()
	require.NoError(t, err)
	data[2] = 3
	assert.ErrorContains(t, new(gen.ObjectReferenceBlock).UnmarshalBinary(data), "ref_flags must be 0, but ref_flags = 3")
}
