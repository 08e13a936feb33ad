//go:build conformance

package conformance

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// golden says what each case's bytes hold: a struct, or a header and then its metadata.
var golden = map[string][]gen.Codec{
	"l0.header.fixed_shape.golden": {&gen.Header{
		Type: gen.MessageFrameSubmit, Flags: gen.HeaderAckRequired | gen.HeaderKeyframe,
		MetaLen: 48, BodyLen: 4096, SessionID: 7, FrameID: 11, ViewID: 2, TraceID: 123456789,
	}},
	"l0.control.client_hello.golden": {&gen.ClientHelloMetadata{
		MinVersionMajor: 1, MaxVersionMajor: 1, SupportedWireFormatBitmap: 1, SupportedProfileBitmap: 1,
		SupportedPayloadKindBitmap: gen.PayloadTensor, SupportedCodecBitmap: 3, SupportedCompressionBitmap: 3,
		SupportedDTypeBitmap: 0x21, SupportedLayoutBitmap: 3, CacheDigestBitmap: 1, CacheObjectBitmap: 7,
		CacheNamespaceCount: 1, MaxLaneCount: 2, MaxCacheEntries: 64, MaxCacheBytes: 65536,
		TargetCadenceX100: 6000, LatencyBudgetMs: 100, QualityTier: 2, AuthBytes: 96,
	}},
	"l0.control.session_patch_ack.golden": {&gen.SessionPatchAckMetadata{
		AckStatus: gen.PatchStatusPartiallyApplied, RejectReason: gen.PatchRejectUnsupportedStrategy,
		AppliedPatchMask: gen.PatchTargetCadence | gen.PatchPreferredCodec, RejectedPatchMask: gen.PatchDegradePolicy | gen.PatchProfile,
		EffectiveProfileID: gen.ProfileToken, EffectiveTargetCadenceX100: 9000, EffectiveQualityTier: 360, EffectiveDegradePolicy: 5,
		EffectiveLaneMask: 3, EffectiveCodecBitmap: 1, EffectiveCompressionBitmap: 3, ProfilePatchAckBytes: 16,
	}},
	"l0.flow_update.packet.golden": {
		&gen.Header{Type: gen.MessageFlowUpdate, MetaLen: 32, SessionID: 21, RouteID: 6, TraceID: 13},
		&gen.FlowUpdateMetadata{
			ScopeKind: gen.FlowScopeSession, UpdateReason: gen.FlowReasonCongestion, BackpressureLevel: gen.BackpressureHard,
			SessionCredit: 1, RetryAfterMs: 40, CreditEpoch: 5, FlowFlags: gen.FlowCreditValid | gen.FlowRetryAfterValid,
		},
	},
	"l0.result_hint.packet.golden": {
		&gen.Header{Type: gen.MessageResultHint, MetaLen: 16, SessionID: 21, FrameID: 303, RouteID: 7, TraceID: 14},
		&gen.ResultHintMetadata{
			AppliedBudgetPolicy: gen.HintBudgetStaleReuse, CongestionState: gen.CongestionSaturated,
			Reason: gen.HintReasonBudgetExceeded, RetryAfterMs: 60,
		},
	},
	"l0.frame_submit.metadata.golden": {&gen.FrameSubmitMetadata{
		SrcWidth: 640, SrcHeight: 360, TileWidth: 32, TileHeight: 32, TileCount: 84, SectionCount: 2,
		FrameClass: gen.FrameClassDelta, InputProfile: gen.InputDenseLumaFrame, LatencyBudgetMs: 100, TargetFPSX100: 6000,
		RetryOfFrame: 7, CameraBytes: 192, OperationID: 0x0102030405060708, SubmitMode: gen.SubmitMixed,
		BudgetPolicy: gen.BudgetAllowPartial | gen.BudgetAllowDegraded, LossTolerancePolicy: gen.LossInheritSession,
		ObjectRefMask: gen.RefCameraBlock | gen.RefTileIndexBlock, DependencyFrameID: 41,
		PayloadKindBitmap: gen.PayloadTensor | gen.PayloadStructuredEvent, PayloadFrameCount: 2,
	}},
	"l0.result_push.metadata.golden": {&gen.ResultPushMetadata{
		ResultFlags: gen.ResultStale | gen.ResultPartial, SectionCount: 1, TileCount: 84, ActiveProfileID: gen.ProfileToken,
		InferenceMs: 843, QueueMs: 2, ServerTotalMs: 846, TileIndexBytes: 16, ResultClass: gen.ResultClassPartial,
		AppliedBudgetPolicy: gen.BudgetAllowPartial, ReusedFrameID: 41, CoveredTileCount: 53, DroppedTileCount: 31,
		PayloadKindBitmap: gen.PayloadTensor | gen.PayloadTokenChunk, PayloadFrameCount: 3,
	}},
	"l0.body_region.prelude.golden": {&gen.BodyRegionPrelude{
		InlineObjectBytes: 24, ObjectReferenceBytes: 24, TypedPayloadDescriptorBytes: 24, TypedPayloadFrameBytes: 14,
		ExtensionDescriptorBytes: 16, ExtensionPayloadBytes: 5,
	}},
	"l0.object_reference.block.golden": {&gen.ObjectReferenceBlock{
		ObjectKind: gen.CacheTileIndexBlock, CacheNamespace: 7, CacheKeyHi: 0x11223344, CacheKeyLo: 0x55667788,
	}},
	"l0.typed_payload.descriptor.current.golden": {&gen.TypedPayloadDescriptor{
		ProfileID: gen.ProfileToken, PayloadKind: gen.PayloadKindTokenChunk, DescriptorFlags: gen.DescriptorPartial,
		SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion, StreamSemantics: gen.StreamAppend, Offset: 8, Length: 24,
	}},
}

// superseded are the cases that use the 16-byte descriptor, which Preview4 replaced.
var superseded = []string{"l0.typed_payload.descriptor.golden", "l0.typed_payload.frame_regions.golden"}

func layoutOf(c gen.Codec) *gen.Layout {
	return gen.LayoutOf(strings.TrimPrefix(fmt.Sprintf("%T", c), "*gen."))
}

func TestGoldenBytes(t *testing.T) {
	checked := 0
	for _, file := range Read(t, "cases/*.json") {
		var manifest struct {
			Cases []struct {
				ID         string
				Parameters map[string]string
			}
		}
		require.NoError(t, json.Unmarshal(file, &manifest))
		for _, c := range manifest.Cases {
			for _, text := range c.Parameters {
				if !slices.Contains(superseded, c.ID) {
					checked++
					t.Run(c.ID, func(t *testing.T) { checkGolden(t, text, golden[c.ID]) })
				}
			}
		}
	}
	assert.Equal(t, len(golden), checked)
}

func checkGolden(t *testing.T, text string, parts []gen.Codec) {
	data, err := hex.DecodeString(text)
	require.NoError(t, err)
	var again []byte
	for _, want := range parts {
		layout := layoutOf(want)
		got := layout.New()
		require.NoError(t, got.UnmarshalBinary(data[len(again):][:layout.Size]))
		assert.Equal(t, want, got)
		again, err = got.AppendBinary(again)
		require.NoError(t, err)
	}
	assert.Equal(t, data, again)
	if len(parts) == 2 {
		_, err := gen.CheckMessage(parts[0].(*gen.Header), data[gen.HeaderSize:], nil)
		assert.NoError(t, err)
	}
}

// recipeLayouts gives the structs that each type of recipe fills.
var recipeLayouts = map[string][]string{
	"header":                       {"Header"},
	"flow_update_packet":           {"Header", "FlowUpdateMetadata"},
	"typed_payload_descriptor_v4":  {"TypedPayloadDescriptor"},
	"object_reference_block_v4":    {"ObjectReferenceBlock"},
	"cache_put_metadata_v4":        {"CachePutMetadata"},
	"cache_ack_metadata_v4":        {"CacheAckMetadata"},
	"cache_invalidate_metadata_v4": {"CacheInvalidateMetadata"},
	"cache_reference_metadata_v4":  {"CacheReferenceMetadata"},
	"cache_miss_metadata_v4":       {"CacheMissMetadata"},
	"session_open_metadata":        {"SessionOpenMetadata"},
	"session_open_ack_metadata":    {"SessionOpenAckMetadata"},
	"session_close_metadata":       {"SessionCloseMetadata"},
	"session_close_ack_metadata":   {"SessionCloseAckMetadata"},
	"schema_descriptor_header":     {"SchemaDescriptorHeader"},
}

// recipeKeys holds the keys that recipes spell in their own way.
var recipeKeys = map[string]string{"message_type": "type", "flow_update_flags": "flow_flags"}

// A recipe has no bytes to compare with. It does list a struct's fields in wire order, with valid values.
func TestRecipes(t *testing.T) {
	for _, file := range Read(t, "vectors/*.json") {
		var manifest struct{ Vectors []yaml.MapSlice }
		require.NoError(t, yaml.Unmarshal(file, &manifest))
		require.NotEmpty(t, manifest.Vectors)
		for _, recipe := range manifest.Vectors {
			keys := recipe.ToMap()
			t.Run(keys["name"].(string), func(t *testing.T) {
				if keys["recipe_type"] == "u32_value" {
					checkCode(t, keys["kind"].(string), keys["value"].(uint64))
					return
				}
				checkRecipe(t, recipe)
			})
		}
	}
}

func checkCode(t *testing.T, kind string, value uint64) {
	switch kind {
	case "cache_error_code", "schema_error_code":
		assert.Regexp(t, "^"+strings.TrimSuffix(kind, "error_code"), gen.ErrorCode(value).String())
	default:
		assert.Contains(t, []string{"control_frame", "object_frame", "result_drop_reason"}, kind, "only the suite's own ids may go unchecked")
	}
}

func checkRecipe(t *testing.T, recipe yaml.MapSlice) {
	names := recipeLayouts[recipe.ToMap()["recipe_type"].(string)]
	require.NotEmpty(t, names)
	items := slices.DeleteFunc(slices.Clone(recipe), func(item yaml.MapItem) bool {
		return slices.Contains([]any{"recipe_type", "name", "description", "version_major", "wire_format", "ref_flags"}, item.Key)
	})
	var header gen.Header
	for i, name := range names {
		layout := gen.LayoutOf(name)
		value := layout.New()
		if name == "Header" {
			header.Type, value = gen.MessageFlowUpdate, &header // unless the recipe says otherwise
		}
		items = fill(t, layout, value, items)
		data, err := value.MarshalBinary()
		require.NoError(t, err)
		decoded := layout.New()
		require.NoError(t, decoded.UnmarshalBinary(data))
		assert.Equal(t, value, decoded)
		if i == 1 {
			_, err := gen.CheckMessage(&header, data, nil)
			assert.NoError(t, err)
		}
	}
	assert.Empty(t, items, "these keys are not fields, or are out of wire order")
}

// fill sets fields from the items at the start of a recipe, in wire order, and returns the rest.
func fill(t *testing.T, layout *gen.Layout, value gen.Codec, items yaml.MapSlice) yaml.MapSlice {
	for _, field := range layout.Fields {
		if len(items) == 0 || items[0].Key != field.Name && recipeKeys[items[0].Key.(string)] != field.Name {
			require.Equal(t, "Header", layout.Name, "the recipe does not give %s next", field.Name)
			continue
		}
		text := strings.Join(strings.Fields(strings.Trim(fmt.Sprint(items[0].Value), "[]")), "|")
		if json.Unmarshal(fmt.Appendf(nil, `{%q: %s}`, field.Name, text), value) != nil { // enums and flags are strings
			require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{%q: %q}`, field.Name, text), value))
		}
		items = items[1:]
	}
	return items
}

// The golden descriptor is that of 24 bytes of tokens which follow 8 others.
func TestTokenRequestWritesTheGoldenDescriptor(t *testing.T) {
	file := Read(t, "cases/typed-payload-core.json")["typed-payload-core.json"]
	var manifest struct {
		Cases []struct {
			Parameters struct {
				Descriptor rustpeer.Hex `json:"descriptor_hex"`
			}
		}
	}
	require.NoError(t, json.Unmarshal(file, &manifest))
	require.Len(t, manifest.Cases, 1)

	body := nnrp.TokenRequest(strings.Repeat("a", 8), strings.Repeat("b", 24)).Body
	second := body[gen.BodyRegionPreludeSize+gen.TypedPayloadDescriptorSize:][:gen.TypedPayloadDescriptorSize]
	assert.Equal(t, []byte(manifest.Cases[0].Parameters.Descriptor), second)
}
