package codec_test

import (
	"slices"
	"testing"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/prop"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// smallestFailure returns the value that gopter reports for a property that does not hold.
func smallestFailure[T any](t *testing.T, values gopter.Gen, holds func(T) bool) T {
	t.Helper()
	result := prop.ForAll(holds, values).Check(gopter.DefaultTestParametersWithSeed(1))
	require.Equal(t, gopter.TestFailed, result.Status)
	return result.Args[0].Arg.(T)
}

func TestValuesShrinkToTheEdgeOfAFailure(t *testing.T) {
	assert.Equal(t, gen.SchedulingMetadata{PriorityDelta: -100, DeadlineUnixMs: 12345},
		smallestFailure(t, gentest.ValidSchedulingMetadata(), func(m gen.SchedulingMetadata) bool {
			return m.PriorityDelta > -100 || m.DeadlineUnixMs < 12345
		}))
}

func TestValuesStayValidAsTheyShrink(t *testing.T) {
	assert.Equal(t, gen.ResultPushMetadata{PayloadKindBitmap: gen.PayloadTensor, TileCount: 3, CoveredTileCount: 3},
		smallestFailure(t, gentest.ValidResultPushMetadata(), func(m gen.ResultPushMetadata) bool {
			require.NoError(t, m.Validate())
			return m.CoveredTileCount < 3
		}))
}

func TestPacketsShrinkWithTheirBodiesAndStayAsBroken(t *testing.T) {
	for rule, packets := range map[string]gopter.Gen{
		"": gentest.Packets(gen.MessageCancel), "role_assigned": gentest.BadPackets(gen.MessageCancel, "role_assigned"),
	} {
		p := smallestFailure(t, packets, func(p gentest.Packet) bool {
			_, err := gen.CheckMessage(&p.Header, p.Meta, p.Body)
			require.Equal(t, rule == "", err == nil)
			return len(p.Body) < 5
		})
		assert.Equal(t, make([]byte, 5), p.Body)
		assert.Equal(t, gen.Header{Type: gen.MessageCancel, MetaLen: gen.ControlRequestMetadataSize, BodyLen: 5}, p.Header)
		assert.Equal(t, rule, p.Rule)
	}
}

func TestEveryBrokenRuleIsListed(t *testing.T) {
	meta := make([]byte, gen.ProgressMetadataSize)
	meta[19] = 0x80 // the percentage
	p := gentest.Packet{Header: gen.Header{Type: gen.MessageProgress}, Meta: meta, Body: []byte{1}}
	assert.Equal(t, []string{"percent_in_range", "operation_set", "tail_length"}, gentest.RulesBrokenBy(p))
}

// view is a request or a result.
type view interface {
	Payloads() ([]nnrp.Payload, error)
	Tensor() (nnrp.Tensor, error)
}

func requireContents(t *testing.T, b gentest.Body, v view) {
	var contents [][]byte
	if b.Submit.PayloadKindBitmap == gen.PayloadTensor {
		tensor, err := v.Tensor()
		require.NoError(t, err)
		require.Equal(t, b.TileIDs, tensor.TileIDs)
		for _, section := range tensor.Sections {
			contents = append(contents, section.Tiles...)
		}
	} else {
		payloads, err := v.Payloads()
		require.NoError(t, err)
		for _, p := range payloads {
			contents = append(contents, p.Data)
		}
	}
	require.True(t, slices.EqualFunc(b.Contents, contents, slices.Equal), "%v", b)
}

func TestTheSDKReadsGeneratedBodies(t *testing.T) {
	random := gopter.DefaultGenParameters().CloneWithSeed(1)
	for range 500 {
		b := gentest.Bodies()(random).Result.(gentest.Body)
		b.Submit.OperationID = 1
		require.NoError(t, b.Submit.Validate())
		requireContents(t, b, nnrp.Request{Metadata: b.Submit, Body: b.Data})
		if b.Result != nil {
			event, err := nnrp.NewEvent(1, gen.MessageResultPush, *b.Result, b.Data)
			require.NoError(t, err)
			result, _ := event.Result()
			requireContents(t, b, result)
		}
	}
}

func TestBodiesShrink(t *testing.T) {
	b := smallestFailure(t, gentest.TokenBodies(), func(b gentest.Body) bool {
		text, err := nnrp.Request{Metadata: b.Submit, Body: b.Data}.Text()
		require.NoError(t, err)
		return !slices.Contains([]byte(text), 0)
	})
	assert.Equal(t, [][]byte{{0}}, b.Contents)

	b = smallestFailure(t, gentest.TensorBodies(), func(b gentest.Body) bool { return len(b.TileIDs) < 2 })
	assert.Equal(t, []uint16{0, 1}, b.TileIDs)
	assert.Equal(t, [][]byte{{0}, {0}}, b.Contents)
}
