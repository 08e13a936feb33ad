package gen_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

const easelABI = `abi:
  crate: easel
  type_prefix: Easel
  function_prefix: easel_
  constants:
    Edition: {value: 3, doc: The edition.}
  enums:
    Verdict:
      doc: The outcome.
      type: u32
      values:
        fine: {value: 0, doc: Fine.}
        smudged: {value: 1, doc: Smudged.}
  structs:
    Canvas:
      doc: A canvas.
      size: 16
      fields:
        - {name: grain, at: 0, type: u8, doc: The grain.}
        - {name: pixels, at: 8, points_to: u8, doc: The pixels.}
  functions:
    prime:
      doc: Primes a canvas.
      params:
        - {name: canvas, type: Canvas}
        - {name: coats, out: u32}
      returns: Verdict
`

func withABI(t *testing.T, edits ...string) source {
	s := small(t)
	s["abi.yaml"] = source{"": easelABI}.edited(t, edits...)[""]
	return s
}

func TestTheBindingFollowsTheSchema(t *testing.T) {
	files := withABI(t).generate(t)
	assert.Contains(t, string(files["ffi/internal/abi/types.gen.go"]), "Prime(canvas Canvas, coats *uint32) Verdict")
	calls := string(files["ffi/internal/abi/calls.gen.go"])
	assert.Contains(t, calls, "typedef uint32_t (*easel_prime_fn)(EaselCanvas canvas, uint32_t *coats);")
	assert.Contains(t, calls, "_Static_assert(offsetof(EaselCanvas, pixels) == 8")
	assert.Contains(t, string(files["native/layout/src/main.gen.rs"]), `fn(EaselCanvas, *mut u32) -> u32 = easel_prime;`)
	assert.NotContains(t, small(t).generate(t), "ffi/internal/abi/types.gen.go")
}

func TestEachMistakeInTheABIIsReportedOnce(t *testing.T) {
	for want, edits := range map[string][]string{
		"abi.yaml:20:18: C puts Canvas.pixels at 8, not 1":                {"at: 8", "at: 1"},
		"abi.yaml:17:13: C gives Canvas 16 bytes, not 24":                 {"size: 16", "size: 24"},
		`unknown ABI type "Canvs"; did you mean "Canvas"?`:                {"type: Canvas", "type: Canvs"},
		`want either "type" or "points_to"`:                               {"points_to: u8", "points_to: u8, type: u64"},
		"the name grain is already taken at abi.yaml:19:18":               {"name: pixels", "name: grain"},
		"the name static is one that the generated code needs":            {"name: pixels", "name: static"},
		"the value 0x00 is already taken":                                 {"smudged: {value: 1", "smudged: {value: 0"},
		"the Go name Library is one that the generated code":              {"Edition:", "Library:"},
		`the name "easel(); //" must be spelled as in C`:                  {"crate: easel", `crate: "easel(); //"`},
		`"wire" needs "takes" or "gives"`:                                 {"type: u8", "type: u8, wire: type"},
		`unknown struct "Heder"`:                                          {"size: 16", "size: 16\n      takes: [Header, Heder]", "type: u8", "type: u8, wire: typo"},
		"the struct Header is already taken":                              {"size: 16", "size: 16\n      takes: [Header, Header]"},
		`unknown Header field "typo"`:                                     {"size: 16", "size: 16\n      takes: Header", "type: u8", "type: u8, wire: typo"},
		"only an integer, an enum or a bool can be copied between pixels": {"size: 16", "size: 16\n      takes: Header", "points_to: u8", "points_to: u8, wire: type"},
	} {
		findings := withABI(t, edits...).findings(t)
		require.Len(t, findings, 1, "%v", findings)
		assert.ErrorContains(t, findings, want)
	}
}

func TestChangesToTheABI(t *testing.T) {
	for want, edits := range map[string][]string{
		"compatible output-changed ffi/internal/abi/types.gen.go": {"The grain.", "The weave."},
		"compatible abi-function-added wipe":                      {"  functions:\n", "  functions:\n    wipe: {doc: Wipes., returns: u8, optional: true}\n"},
		"compatible abi-optional-changed prime":                   {"returns: Verdict", "returns: Verdict\n      optional: true"},
		"compatible abi-private-changed prime":                    {"returns: Verdict", "returns: Verdict\n      private: true"},
		"compatible abi-go-signature-changed prime":               {"returns: Verdict", "returns: u32"},
		"compatible abi-crate-changed abi":                        {"crate: easel", "crate: stand"},
		"compatible abi-native-changed Edition":                   {"value: 3", "value: 3, native: EDITION"},
		"ABI abi-value-changed Edition":                           {"value: 3", "value: 4"},
		"ABI abi-value-changed Verdict.fine":                      {"fine: {value: 0", "fine: {value: 2"},
		"ABI abi-field-added Canvas.tooth":                        {"        - {name: pixels", "        - {name: tooth, at: 1, type: u8, doc: Tooth.}\n        - {name: pixels"},
		"ABI abi-signature-changed prime":                         {"out: u32", "out: u64"},
		"ABI abi-symbol-changed prime":                            {"function_prefix: easel_", "function_prefix: stand_"},
		"ABI abi-function-added wipe":                             {"  functions:\n", "  functions:\n    wipe: {doc: Wipes., returns: u8}\n"},
		"compatible abi-value-renamed Verdict.blotted":            {"smudged:", "blotted:"},
		"compatible abi-field-renamed Canvas.weave":               {"name: grain", "name: weave"},
		"ABI abi-field-type-changed Canvas.grain":                 {"type: u8", "type: u16"},
		"ABI abi-struct-resized Canvas; ABI abi-field-removed Canvas.grain; ABI abi-field-moved Canvas.pixels": {
			"size: 16", "size: 8", "        - {name: grain, at: 0, type: u8, doc: The grain.}\n", "", "at: 8", "at: 0",
		},
	} {
		changes := gen.Diff(withABI(t).model(t), withABI(t, edits...).model(t))
		assert.Equal(t, want, strings.Join(summarize(changes), "; "))
	}
}

func TestNeedingAnOptionalFunctionBreaksTheABI(t *testing.T) {
	optional := withABI(t, "returns: Verdict", "returns: Verdict\n      optional: true")
	assert.Equal(t, []string{"ABI abi-optional-changed prime"}, summarize(gen.Diff(optional.model(t), withABI(t).model(t))))
}
