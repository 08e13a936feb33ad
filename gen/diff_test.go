package gen_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/gen"
)

func summarize(changes []gen.Change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, fmt.Sprint(strings.TrimSuffix(string(c.Class), "-breaking"), " ", c.Rule, " ", c.Subject))
	}
	return lines
}

func TestDiff(t *testing.T) {
	type edits = []string
	for name, test := range map[string]struct {
		edits edits
		want  string
	}{
		"docs and examples":       {edits{"doc: Stops.", "doc: Halts.", "{coats: 1}", "{coats: 2}"}, "compatible examples-changed Brush; compatible doc-changed Stop"},
		"rule respelled":          {edits{"coats <= MaxCoats", "(coats <= 0x9)"}, "compatible rule-respelled Brush.few_coats"},
		"reserved range split":    {edits{"{at: 18, reserved: 6}", "{at: 18, reserved: 2}\n      - {name: spare, at: 20, type: u32, const: 0}"}, "compatible fixed-range-changed Brush"},
		"fields swapped":          {edits{"finish, at: 10", "finish, at: 11", "coats, at: 11", "coats, at: 10"}, "wire field-moved Brush.finish; wire field-moved Brush.coats"},
		"struct grown":            {edits{"size: 24", "size: 26", "reserved: 6", "reserved: 8"}, "wire struct-resized Brush"},
		"sign dropped":            {edits{"type: i16", "type: u16"}, "wire field-encoding-changed Brush.tilt"},
		"field removed":           {edits{"{name: tilt, at: 16, type: i16}", "{at: 16, reserved: 2}"}, "wire field-removed Brush.tilt"},
		"field in reserved bytes": {edits{"{at: 18, reserved: 6}", "{name: wet, at: 18, type: bool}\n      - {at: 19, reserved: 5}"}, "compatible field-added Brush.wet"},
		"field over a constant":   {edits{"type: u8, const: 1", "type: u8"}, "wire field-inserted Header.version"},
		"fixed value":             {edits{"const: 1", "const: 2"}, "wire fixed-value-changed Header.version"},
		"field renamed":           {edits{"name: note_bytes", "name: memo_bytes", "length: note_bytes", "length: memo_bytes"}, "Go-API field-renamed Brush.memo_bytes"},
		"header field renamed":    {edits{"name: lane", "name: row", "header.lane !=", "header.row !=", "header.lane:", "header.row:"}, "Go-API field-renamed Header.row"},
		"spelling":                {edits{"[ID]", "[]"}, "Go-API field-renamed Brush.operation_id"},
		"field opened":            {edits{"type: Color}", "type: Color, open: true}"}, "compatible field-widened Brush.color"},
		"field masked":            {edits{"coats, at: 11, type: u8", "coats, at: 11, type: u8, mask: 0xf"}, "wire field-narrowed Brush.coats"},
		"flags become a mask":     {edits{"type: Finish}", "type: u8, mask: 3}"}, "Go-API field-type-changed Brush.finish"},
		"mark removed":            {edits{", is: operation", ""}, "wire scope-changed Paint; Go-API field-mark-changed Brush.operation_id"},
		"tail's length":           {edits{"length: note_bytes", "length: coats"}, "wire tail-changed Brush"},
		"struct renamed":          {edits{"  Brush:", "  Roller:", "metadata: Brush", "metadata: Roller"}, "Go-API struct-renamed Roller"},
		"rule tightened":          {edits{"coats <= MaxCoats", "coats < MaxCoats"}, "wire rule-changed Brush.few_coats"},
		"rule renamed":            {edits{"few_coats", "not_many"}, "Go-API rule-renamed Brush.not_many"},
		"rule replaced":           {edits{"on_lane, require: header.lane != 7", "low, require: header.lane < 7"}, "wire rule-added Paint.low; compatible rule-removed Paint.on_lane"},
		"constant in a rule":      {edits{"value: 9", "value: 8"}, "wire constant-changed MaxCoats; wire rule-changed Brush.few_coats"},
		"informative constant":    {edits{"text: first", "text: second"}, "compatible constant-changed Edition"},
		"constant replaced":       {edits{"Edition:", "Printing:"}, "Go-API constant-removed Edition; compatible constant-added Printing"},
		"capability replaced":     {edits{"paint.gloss", "paint.matt"}, "wire capability-removed paint.gloss; compatible capability-added paint.matt"},
		"value added":             {edits{"blue: 2", "blue: 2, pink: 3"}, "compatible value-added Color.pink"},
		"value removed":           {edits{", blue: 2", ""}, "wire value-removed Color.blue"},
		"value renumbered":        {edits{"blue: 2", "blue: 3"}, "wire value-renumbered Color.blue"},
		"value renamed":           {edits{"blue: 2", "navy: 2"}, "Go-API value-renamed Color.navy"},
		"local value renumbered":  {edits{"running: 0", "running: 5"}, "Go-API value-renumbered OperationState.running"},
		"enum renamed":            {edits{"  Color:\n", "  Hue:\n    prefix: Color\n", "type: Color", "type: Hue"}, "Go-API enum-renamed Hue"},
		"enum widened in Go":      {edits{"type: u16\n", "type: u32\n", "type: Color", "type: Color, stored: u16"}, "Go-API enum-type-changed Color"},
		"terminal mapping":        {edits{"running: 0", "running: {value: 0, terminal: success}"}, "Go-API terminal-changed OperationState.running"},
		"message renumbered":      {edits{"code: 0x02", "code: 0x03"}, "wire message-renumbered Stop"},
		"message renamed":         {edits{"  Stop:", "  Halt:"}, "Go-API message-renamed Halt"},
		"message replaced":        {edits{"  Stop:", "  Halt:", "code: 0x02", "code: 0x03"}, "wire message-removed Stop; compatible message-added Halt"},
		"senders":                 {edits{"from: [client]", "from: [server]"}, "wire sender-removed Stop; compatible sender-added Stop"},
		"body":                    {edits{"scope: frame", "scope: frame\n    tail: free"}, "Go-API message-tail-changed Stop"},
		"tolerance":               {edits{"scope: frame", "scope: frame\n    tolerates: body"}, "compatible tolerance-added Stop"},
		"outcome":                 {edits{"ends: stopped", "ends: done"}, "wire outcome-changed Stop"},
		"family":                  {edits{"family: data", "family: control"}, "Go-API family-changed Stop"},
		"metadata gained":         {edits{"    scope: frame\n", "    metadata: Brush\n"}, "wire metadata-changed Stop; wire message-tail-changed Stop; wire scope-changed Stop"},
		"method renamed":          {edits{"session: Paint", "session: Coat"}, "Go-API method-renamed Session.Coat"},
		"method moved":            {edits{"session: Paint", "operation: Paint"}, "Go-API method-removed Session.Paint; compatible method-added Operation.Paint"},
	} {
		t.Run(name, func(t *testing.T) {
			changes := gen.Diff(small(t).model(t), small(t).edited(t, test.edits...).model(t))
			assert.Equal(t, test.want, strings.Join(summarize(changes), "; "))
		})
	}
}

func TestChangeSaysWhatAndWhere(t *testing.T) {
	changes := gen.Diff(small(t).model(t), small(t).edited(t, "code: 0x02", "code: 0x30").model(t))
	assert.Equal(t, "[paint.yaml:51:3: wire-breaking: Stop: the code changed from 0x02 to 0x30 [message-renumbered]]", fmt.Sprint(changes))
}

// withStructsOf returns the schema with the structs of another file in the place of those with their names.
func withStructsOf(t *testing.T, s source, text string) source {
	replacements := decoded(t, text)[0].Value.(yaml.MapSlice).ToMap()
	return s.each(func(text string) string {
		file := decoded(t, text)
		structs, _ := file.ToMap()["structs"].(yaml.MapSlice)
		for i, item := range structs {
			if replacement := replacements[item.Key]; replacement != nil {
				structs[i].Value = replacement
			}
		}
		return encoded(t, file, yaml.JSON())
	})
}

func TestReplayOfARealRevision(t *testing.T) {
	now := whole(t)
	delete(now, "abi.yaml") // it copies fields that the old structs lack
	old := withStructsOf(t, now, readFile(t, "testdata/preview.4.0.yaml"))
	var want []string
	expect := func(change, owner, parts string) {
		for part := range strings.SplitSeq(parts, " ") {
			want = append(want, strings.TrimSuffix(change+" "+owner+"."+part, "."))
		}
	}
	for _, resized := range []string{"CachePutMetadata", "CacheAckMetadata", "CacheInvalidateMetadata", "CacheReferenceMetadata", "ObjectReferenceBlock"} {
		expect("wire struct-resized", resized, "")
	}
	for _, widened := range []string{"CachePutMetadata", "CacheAckMetadata", "CacheInvalidateMetadata", "ObjectReferenceBlock"} {
		expect("wire field-encoding-changed", widened, "cache_key_hi cache_key_lo")
	}
	expect("wire field-moved", "CachePutMetadata", "cache_key_hi cache_key_lo object_kind ttl_ms object_bytes codec_bitmap flags")
	expect("wire field-moved", "CacheAckMetadata", "cache_key_hi cache_key_lo status accepted_ttl_ms max_object_bytes detail_code")
	expect("wire field-moved", "CacheInvalidateMetadata", "cache_key_lo reason_code")
	expect("wire rule-added", "CacheInvalidateMetadata", "session_scope namespace_scope kind_scope")
	expect("wire field-moved", "CacheReferenceMetadata", "cache_key_hi cache_key_lo profile_id reuse_scope lease_id producer_trace_id expiration_hint_ms metadata_bytes flags")
	expect("wire field-inserted", "CacheReferenceMetadata", "cache_namespace")
	expect("wire field-moved", "ObjectReferenceBlock", "cache_key_lo")
	expect("wire rule-changed", "BodyRegionPrelude", "whole_references")

	// These kept their size.
	expect("wire field-moved", "CacheMissMetadata", "cache_key_hi cache_key_lo miss_reason profile_id diagnostic_bytes")
	expect("wire field-inserted", "CacheMissMetadata", "cache_namespace")
	expect("wire field-moved", "TypedPayloadDescriptor", "descriptor_flags")
	expect("wire field-encoding-changed", "TypedPayloadDescriptor", "descriptor_flags")
	expect("wire field-inserted", "TypedPayloadDescriptor", "payload_kind")
	expect("wire field-moved", "FrameSubmitMetadata", "tile_index_bytes")
	expect("wire field-narrowed", "FrameSubmitMetadata", "loss_tolerance_policy")
	expect("wire rule-added", "FrameSubmitMetadata", "operation_set")
	expect("compatible field-added", "FrameSubmitMetadata", "operation_id")
	expect("wire scope-changed", "FrameSubmit", "")

	got := summarize(slices.DeleteFunc(gen.Diff(old.model(t), now.model(t)), func(c gen.Change) bool {
		return slices.Contains([]string{"doc-changed", "examples-changed", "rule-respelled", "fixed-range-changed"}, c.Rule)
	}))
	assert.Equal(t, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
}
