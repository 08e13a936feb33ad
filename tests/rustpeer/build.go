package rustpeer

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// Request is the input of one of the Rust request builders. Names and numbers are the runtime's.
type Request struct {
	Kind        string  `json:"kind"` // token, typed or tensor
	OperationID uint64  `json:"operation_id"`
	Policy      *Policy `json:"policy"` // nil for the runtime's default
	Frames      []Frame `json:"frames,omitempty"`

	SrcWidth        uint16     `json:"src_width"`
	SrcHeight       uint16     `json:"src_height"`
	TileWidth       uint16     `json:"tile_width"`
	TileHeight      uint16     `json:"tile_height"`
	TileIDs         []uint16   `json:"tile_ids,omitempty"`
	Sections        []Section  `json:"sections,omitempty"`
	CameraBlock     Hex        `json:"camera_block"`
	InputProfile    uint8      `json:"input_profile"`
	TileIndexMode   uint8      `json:"tile_index_mode"`
	TileBaseID      uint32     `json:"tile_base_id"`
	CameraRef       *Reference `json:"camera_ref"`
	TileIndexRef    *Reference `json:"tile_index_ref"`
	SectionTableRef *Reference `json:"section_table_ref"`
}

// Policy is a request's scheduling and loss policy.
type Policy struct {
	FrameClass          uint8  `json:"frame_class"`
	LatencyBudgetMS     uint16 `json:"latency_budget_ms"`
	TargetFPSX100       uint16 `json:"target_fps_x100"`
	RetryOfFrame        uint32 `json:"retry_of_frame"`
	BudgetPolicy        uint8  `json:"budget_policy"`
	LossTolerancePolicy uint8  `json:"loss_tolerance_policy"`
	DependencyFrameID   uint32 `json:"dependency_frame_id"`
}

// Frame is a typed payload. The token builder reads only its flags and payload.
type Frame struct {
	ProfileID       uint16 `json:"profile_id"`
	PayloadKind     uint32 `json:"payload_kind"`
	DescriptorFlags uint8  `json:"descriptor_flags"`
	SchemaID        uint32 `json:"schema_id"`
	SchemaVersion   uint32 `json:"schema_version"`
	StreamSemantics uint16 `json:"stream_semantics"`
	Payload         Hex    `json:"payload"`
}

// Section is one section of a tensor.
type Section struct {
	RoleID              uint16 `json:"role_id"`
	DefaultCodecID      uint8  `json:"default_codec_id"`
	DTypeID             uint8  `json:"dtype_id"`
	LayoutID            uint8  `json:"layout_id"`
	ScalePolicy         uint8  `json:"scale_policy"`
	ElementCountPerTile uint32 `json:"element_count_per_tile"`
	TilePayloads        []Hex  `json:"tile_payloads,omitempty"`
	CodecIDs            Hex    `json:"codec_ids"`
	PayloadStrideBytes  uint32 `json:"payload_stride_bytes"`
}

// Reference names a cached object that stands in for part of a tensor.
type Reference struct {
	ObjectKind     uint32 `json:"object_kind"`
	RefFlags       uint16 `json:"ref_flags"`
	CacheNamespace uint32 `json:"cache_namespace"`
	CacheKeyHi     uint64 `json:"cache_key_hi"`
	CacheKeyLo     uint64 `json:"cache_key_lo"`
}

// Encoded is what a Rust builder made of a Request: its bytes, or else an Error.
type Encoded struct {
	Metadata, Body Hex
	Error          string
}

// Build runs the Rust builders on each request.
func Build(t testing.TB, requests ...Request) []Encoded {
	t.Helper()
	var lines bytes.Buffer
	for _, request := range requests {
		require.NoError(t, json.NewEncoder(&lines).Encode(request))
	}
	built, err := run[Encoded](t.Context(), Built(t, peerProgram), &lines, "build")
	require.NoError(t, err)
	require.Len(t, built, len(requests))
	return built
}
