package fuzz

import (
	"bytes"
	"reflect"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A packet that meets every rule of the schema may still be one that a server can rightly hang up on.
// This file knows which, so that they are no findings.

// refusableFields are those whose other values a server may refuse, though the schema has no rule for them. They announce
// a part of the body that an edge does not build, or the specification lists values for them and the runtime does not.
var refusableFields = map[gen.MessageType][]string{
	gen.MessageClientHello:    {"auth_bytes", "control_extension_bytes", "degrade_policy"},
	gen.MessageSessionOpen:    {"auth_bytes", "session_extension_bytes"},
	gen.MessageSessionPatch:   {"profile_patch_bytes", "degrade_policy"},
	gen.MessagePriorityUpdate: {"priority_class"},
	gen.MessageFrameSubmit:    {"view_id", "route_id"},
}

// offers are the fields of a hello that may leave a server with nothing in common, if they lack a bit of the twin's.
var offers = []string{"supported_profile_bitmap", "supported_payload_kind_bitmap"}

// wantOfValid tells what a server must do with a valid packet, given that it takes the twin.
func wantOfValid(twin, p rawpacket.Packet) Want {
	info := p.Type().Info()
	isOnlyTolerated := len(p.Meta()) != info.MetadataSize || info.Tail == gen.TailNone && len(p.Body()) > 0
	if isOnlyTolerated || hasReservedValue(p) {
		return Survive
	}
	for _, field := range differing(packetSlots(info.Type), twin, p) {
		offersLess := slices.Contains(offers, field.Name) && rawpacket.Get(twin, field)&^rawpacket.Get(p, field) != 0
		namesNoFrame := field == frameField && info.Type == gen.MessageFrameSubmit && p.Header().FrameID == 0
		if offersLess || namesNoFrame || slices.Contains(refusableFields[info.Type], field.Name) {
			return Survive
		}
	}
	return Accept
}

// hasReservedValue looks for a value of an open enum that has no name and is not private, as the upper half of a range is.
// The runtime takes such a value, and the specification has a receiver refuse it.
func hasReservedValue(p rawpacket.Packet) bool {
	layout := p.Type().Info().Metadata
	if layout == nil {
		return false
	}
	for i, field := range layout.Fields {
		value := rawpacket.Value(p.Meta(), layout, i)
		enum, isEnum := value.(interface{ Known() bool })
		if !isEnum || enum.Known() {
			continue
		}
		isFlags := reflect.ValueOf(value).MethodByName("Has").IsValid()
		isPrivate := rawpacket.Get(p.Meta(), field)>>(8*field.Width-1) == 1
		if isFlags || !isPrivate {
			return true
		}
	}
	return false
}

// fieldsAboutBody are those of a submit that say what its body holds.
var fieldsAboutBody = []string{
	"src_width", "src_height", "tile_width", "tile_height", "tile_count", "section_count", "input_profile", "tile_index_mode",
	"tile_base_id", "camera_bytes", "tile_index_bytes", "submit_mode", "object_ref_mask", "payload_kind_bitmap", "payload_frame_count",
}

// misdescribesBody tells whether a case is a submit whose metadata and body may not agree. Only a server that does not compare the two must take it.
func (s *suite) misdescribesBody(c Case) bool {
	twin, p := s.twins[gen.MessageFrameSubmit], c.Packets[0].raw()
	isAboutBody := func(field gen.LayoutField) bool { return slices.Contains(fieldsAboutBody, field.Name) }
	if p.Type() != gen.MessageFrameSubmit {
		return false
	}
	return !bytes.Equal(twin.Body(), p.Body()) || slices.ContainsFunc(differing(packetSlots(p.Type()), twin, p), isAboutBody)
}

// contradictions are submits that show whether a server compares metadata and body. One that takes them all does not.
func (s *suite) contradictions() (cases []Case) {
	twin := s.twins[gen.MessageFrameSubmit]
	field := func(name string) gen.LayoutField {
		return inMetadata(rawpacket.Field(twin.Type().Info().Metadata, name))
	}
	for _, p := range []rawpacket.Packet{
		with(twin, field("payload_frame_count"), rawpacket.Get(twin, field("payload_frame_count"))+1),
		with(twin, field("payload_kind_bitmap"), uint64(gen.PayloadAudioChunk)),
		with(twin, field("payload_kind_bitmap"), uint64(gen.PayloadTensor)),
		with(twin, field("object_ref_mask"), uint64(gen.RefCameraBlock)),
		twin.With(twin.Meta(), []byte("no structure")),
	} {
		cases = append(cases, sequence("", Survive, AfterOpen, p))
	}
	return cases
}
