package main

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/goccy/go-yaml/parser"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/schema"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// These tests need only the pinned release. They spoil the schema to make it stand for an older one,
// or change the oracle's description to make it stand for a newer one.

func editorOf(t *testing.T, files fs.FS) *editor {
	oracle, err := release.Start(rustpeer.Built(t, "nnrp-oracle"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, oracle.Close()) })
	e, err := newEditor(oracle, files)
	require.NoError(t, err)
	return e
}

var realSchema = sync.OnceValues(func() (*gen.Model, error) { return gen.Load(schema.Files, "") })

// breaks applies the edit, and lists how the result differs from the real schema on the wire or in the ABI.
func breaks(t *testing.T, e *editor) (found []string) {
	require.NoError(t, e.edit())
	_, err := parser.ParseBytes([]byte(e.changes()), 0)
	require.NoError(t, err, "the printed edit must be YAML")
	before, err := realSchema()
	require.NoError(t, err)
	after, err := gen.Load(e.edited(), "")
	require.NoError(t, err)
	for _, c := range gen.Diff(before, after) {
		if c.Class == gen.WireBreaking || c.Class == gen.ABIBreaking {
			found = append(found, c.Rule+" "+c.Subject)
		}
	}
	return found
}

func TestThePinnedReleaseNeedsNoEdit(t *testing.T) {
	e := editorOf(t, schema.Files)
	require.NoError(t, e.edit())
	assert.Empty(t, e.changes())
	assert.Empty(t, e.notes)
	for name, file := range e.files {
		assert.Equal(t, e.read[name], file.print(), name)
	}
}

func TestEveryStructIsFoundFromNothing(t *testing.T) {
	e := editorOf(t, schema.Files)
	places := func() (all []string) {
		for _, s := range e.Parsed() {
			ours := e.declaration("structs", release.SchemaName(s.Name))
			all = append(all, ours.key+" "+ours.str("size"))
			for _, f := range ours.get("fields").kids {
				if f.get("name") != nil {
					all = append(all, fmt.Sprint(ours.key, ".", f.str("name"), " ", f.num("at"), e.width(f)))
				}
			}
		}
		return all
	}
	want := places()
	for _, s := range e.Parsed() {
		if ours := e.declaration("structs", s.Name); ours != nil {
			e.fileOf(ours).get("structs").unset(s.Name)
		}
	}
	e.remove("enums", e.enum("TileIndexMode"), "")
	require.NoError(t, e.editStructs())
	e.editEnums()
	assert.Equal(t, want, places())
	for _, line := range []string{
		"{name: priority_delta, at: 18, type: i16}",
		"{name: is_fatal, at: 8, type: bool, stored: u32}",
		"{name: object_kind, at: 0, type: CacheObjectKind, stored: u16}",
		"{name: ref_flags, at: 2, type: u16, const: 0}",
		"{name: result_flags, at: 2, type: u16, mask: 0x7}",
		"{name: budget_policy, at: 53, type: BudgetPolicy}",
		"{name: diagnostic, length: diagnostic_bytes,",
		"{at: 28, reserved: 16}",
		"{operation_id: 1}",
		"delta_u16: 0x2",
	} {
		assert.Contains(t, e.changes(), line)
	}
}

func TestASpoiledSchemaIsMended(t *testing.T) {
	field := func(e *editor, s, name string) *node { return e.declaration("structs", s).get("fields").named(name) }
	abi := func(e *editor, section, name string) *node { return e.abi().get(section).get(name) }
	spoilers := map[string]func(*editor){
		"had 48 bytes":                   func(e *editor) { e.declaration("structs", "BudgetMetadata").set("size", number(48)) },
		"moved: ttl_ms":                  func(e *editor) { field(e, "CachePutMetadata", "ttl_ms").set("at", number(4)) },
		"codec_bitmap was {type: u16}":   func(e *editor) { field(e, "CachePutMetadata", "codec_bitmap").set("type", word("u16")) },
		"tile_count was tiles":           func(e *editor) { renameField(e.declaration("structs", "ResultPushMetadata"), "tile_count", "tiles") },
		"server_flags was {type: u32, m": func(e *editor) { field(e, "ServerHelloAckMetadata", "server_flags").set("mask", hex(3)) },
		"submit_mode was {type: SubmitM": func(e *editor) { field(e, "FrameSubmitMetadata", "submit_mode").setFlag("open", true) },
		"was Hint":                       func(e *editor) { e.renameEverywhere("ResultHintMetadata", "Hint") },
		"new: mixed":                     func(e *editor) { e.enum("SubmitMode").get("values").unset("mixed") },
		"gone: lazy":                     func(e *editor) { e.enum("SubmitMode").get("values").set("lazy", number(9)) },
		"bitset was 0x7":                 func(e *editor) { e.enum("TileIndexMode").get("values").set("bitset", number(7)) },
		"new: bit1":                      func(e *editor) { e.enum("CachePutFlags").get("values").unset("reusable") },
		"was a u16":                      func(e *editor) { e.enum("DescriptorFlags").set("type", word("u16")) },
		"had the code 0x7e":              func(e *editor) { e.declaration("messages", "CacheReference").set("code", hex(0x7e)) },
		"was Advice":                     func(e *editor) { e.declaration("messages", "ResultHint").key = "Advice" },
		"metadata: CacheMissMetadata":    func(e *editor) { e.remove("messages", e.declaration("messages", "CacheMiss"), "") },
		"cache.reference: TODO":          func(e *editor) { e.remove("capabilities", e.declaration("capabilities", "cache.reference"), "") },
		"was 0x1002":                     func(e *editor) { e.declaration("constants", "TokenDeltaSchemaID").set("value", hex(0x1002)) },
		"was 3":                          func(e *editor) { abi(e, "constants", "Minor").set("value", number(3)) },
		"tcp was 0x20":                   func(e *editor) { abi(e, "enums", "Slot").get("values").get("tcp").set("value", hex(0x20)) },
		"is now nnrp_client_submit(":     func(e *editor) { abi(e, "functions", "client_submit").unset("params") },
		"{name: abi_minor, at: 2, type":  func(e *editor) { abi(e, "structs", "RuntimeCapabilities").get("fields").kids = nil },
		"wire: view_id": func(e *editor) {
			abi(e, "structs", "SubmitRequest").get("fields").keep(func(f *node) bool { return f.str("name") != "view_id" })
		},
		"U32Slice:": func(e *editor) {
			e.abi().get("structs").unset("U32Slice")
			abi(e, "structs", "SessionOpenRequest").get("fields").named("cache_hints").set("type", word("u64"))
		},
	}
	e := editorOf(t, schema.Files)
	for _, spoil := range spoilers {
		spoil(e)
	}
	for _, file := range e.files {
		file.walk(func(n *node) { n.why, n.removed = nil, nil })
	}
	assert.Empty(t, breaks(t, e))
	for reason := range spoilers {
		assert.Contains(t, e.changes(), reason)
	}
}

func TestAFunctionThatTheReleaseLacksBecomesOptionalOrGoesWithItsStructs(t *testing.T) {
	e := editorOf(t, schema.Files)
	pinned := editorOf(t, schema.Files).FFI
	e.FFI.Exported("nnrp_session_id").Name = "nnrp_session_number"
	e.FFI.Exported("nnrp_client_cancel").Exported = false
	e.FFI.Struct("NnrpClientCancelRequest").Name = "Other"
	assert.Empty(t, breaks(t, e))
	assert.True(t, e.abi().get("functions").get("session_id").isTrue("optional"))
	assert.Contains(t, e.changes(), "# remove client_cancel")
	assert.Contains(t, e.changes(), "# remove ClientCancelRequest")
	e.noteUnbound(&pinned)
	assert.Contains(t, e.notes[len(e.notes)-1], "nnrp_session_number(session: NnrpHandle")
}

func TestARuleAboutAFieldThatIsGoneIsDroppedAndListed(t *testing.T) {
	e := editorOf(t, schema.Files)
	s := e.Core.Struct("ResultPushMetadata")
	s.Fields = slices.DeleteFunc(s.Fields, func(f *release.Member) bool { return f.Name == "reused_frame_id" })
	assert.Equal(t, []string{"field-removed ResultPushMetadata.reused_frame_id"}, breaks(t, e))
	require.Len(t, e.notes, 1)
	assert.Contains(t, e.notes[0], `the rule stale_names_frame no longer fits, and is dropped: unknown field or constant "reused_frame_id"`)
}

func TestARuleThatTheSchemaLacksIsListedWithAnExample(t *testing.T) {
	t.Parallel()
	e := editorOf(t, schema.Files)
	e.declaration("structs", "ResultPushMetadata").get("rules").keep(func(r *node) bool { return r.str("id") != "stale_names_frame" })
	report, agree, err := compareVerdicts(rustpeer.Root(), e.edited(), rustpeer.Built(t, "nnrp-oracle"), 1)
	require.NoError(t, err)
	assert.False(t, agree)
	assert.Regexp(t, `^ResultPushMetadata: only nnrp-core refuses: .*reused_frame_id.*\n  for example \{\w+: 0x\w+`, strings.Join(report, "\n"))
}
