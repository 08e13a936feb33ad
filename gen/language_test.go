package gen_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

// mixing is the small schema, and a file that uses the rest of the language.
func mixing(t testing.TB) source {
	s := small(t)
	s["mixing.yaml"] = readFile(t, "testdata/mixing.yaml")
	return s
}

// mixingMistakes are edits of that schema which each cause exactly one finding.
var mixingMistakes = []mistake{
	{"byte string without a size", "type: bytes, size: 20", "type: ‸bytes", `a byte string needs a "size"`},
	{"size of a number", "type: f64}", "type: f64, size: ‸8}", `"size" is only for a byte string`},
	{"unknown float", "type: f64}", "type: ‸f16}", "f32 or f64"},
	{"float arithmetic", "share <= 1.0", "share ‸+ 1 <= 2", "a float field can only be compared"},
	{"fraction with an integer", "waste < -3", "waste ‸< 0.5", "a float field can only be compared"},
	{"float out of range", "share <= 1.0", "share ‸<= 1e39", "1e39 does not fit in f32"},
	{"float example", "{share: 1.5}", "{share: ‸much}", `"much" is not a number that fits in f32`},
	{"byte string in order", "digest != 0", "digest ‸> 0", "whether a byte string is all zeros"},
	{"count without elements", "{name: speeds, count: step_count, of: f32,", "{‸name: speeds, count: step_count,", `either "length", or "count" and "of"`},
	{"repeated enum", "of: i16", "of: ‸Color", "put the Color in a struct"},
	{"repeated struct with a tail", "of: i16", "of: ‸Brush", "Brush has a tail"},
	{"unknown element", "of: i16", "of: ‸Pigmint", `did you mean "Pigment"?`},
	{"length shared with a count", "{name: turns, count: step_count, of: i16,", "{name: turns, length: ‸step_count,", "the length field step_count is already taken"},
	{"part named as a local", "name: turns,", "name: ‸answer,", "the Go name answer is one that the generated code needs"},
	{"deprecated without a reason", "deprecated: Use curdled.", "deprecated: ‸true", "says what to use instead"},
	{"key of two types", "{name: tin, at: 0, type: u32}", "{‸name: tin, at: 0, type: i32}", "tin is part of TinKey, so it must have the same type"},
	{"key in no struct", "keys:\n", "keys:\n  ‸Lid: {doc: A lid., fields: {lid: lid}}\n", "no struct has all the fields of Lid"},
	{"answer to nothing", "message: Mix", "message: ‸Mux", `did you mean "Mix"?`},
	{"answer from the asker", "from: [client]\n    metadata: Recipe", "from: [client, server]\n    metadata: Recipe⁞message: Mix⁞message: ‸Mix", "each side that receives Mix must be able to send MixAck"},
	{"answer to an operation's message", "message: Mix", "message: ‸Stop", "name no operation"},
	{"name of an error", "error: ErrSpoiled", "error: ‸Spoiled", "starts with Err"},
	{"header field of another type", "{lane: shop}", "{lane: ‸tin}", "tin is a uint32, and the header's lane a uint16"},
	{"header length", "{lane: shop}", "{‸body_len: tin}", "follows from the message"},
	{"value without a bit", "spilled: {value: 5", "‸spilled: {value: 17⁞shop, at: 0, type: u16⁞shop, at: 0, type: u16, bitmap_of: Verdict", "spilled has no bit in shop"},
	{"part named as a field", "{name: name, length", "{name: ‸gloss, length", "the Go name Gloss is already taken"},
	{"bad value is no bad example", "mixed: 0,", "mixed: 3, raw: ‸0x100,", "does not fit in u8"},
	{"bad value in a rule", "blue: 2", "blue: ‸two⁞coats <= MaxCoats⁞color != ColorBlue⁞    examples:\n      - {coats: 1}\n⁞", "not a whole number"},
	{"repeated value is no bad example", "red: 0, green: 1", "red: 1, green: ‸1", "is already taken"},
}

func TestEachMistakeInTheRestOfTheLanguage(t *testing.T) { checkMistakes(t, mixing(t), mixingMistakes) }

// releasedLanguages are the folders that hold this SDK's schema as each earlier language had it.
var releasedLanguages = []string{"testdata/language1", "testdata/language2"}

func TestTheReleasedSchemasStillLoad(t *testing.T) {
	t.Parallel()
	c := newCompiler(t)
	for _, dir := range releasedLanguages {
		files := readSource(t, os.DirFS(dir)).generate(t)
		assert.Contains(t, string(files["nnrp/session_methods.gen.go"]), "func (s *Session) NegotiateCapabilities(", dir)
		assert.NoError(t, c.compile(files), dir)
	}
}

func TestMethodsAndCommentsOfTheRestOfTheLanguage(t *testing.T) {
	t.Parallel()
	files := mixing(t).generate(t)
	for name, wants := range map[string][]string{
		"nnrp/session_methods.gen.go": {
			"Mix(ctx context.Context, m gen.Recipe, label []byte, pigments []gen.Pigment, speeds []float32, turns []int16) (gen.Receipt, []byte, error)",
			`var ErrSpoiled = errors.New("the mix is spoiled")`,
		},
		"nnrp/server_methods.gen.go":   {"//\n// Deprecated: Paint again instead.\n//\n//go:noinline\nfunc (op *Operation) SendCoated("},
		"nnrp/gen/messages.gen.go":     {"// Deprecated: Paint again instead.\n\tMsgCoated"},
		"nnrp/gen/mixing_types.gen.go": {"// Deprecated: Lanes are chosen by the shop.\n\tRow ", "// It is on the floor.\n\t//\n\t// Deprecated: Use curdled.\n\tVerdictSpilled"},
		"docs/protocol.md": {"Deprecated: Use curdled.", `
       +0         +1         +2         +3         +4         +5         +6         +7
      +---------------------+-------------------------------------------+----------+----------+
    0 |shop                 |tin                                        |who       |pigment_  |
      |                     |                                           |          |count     |
      +---------------------+-------------------------------------------+----------+----------+
    8 |turn                                                                                   |
      +---------------------------------------------------------------------------------------+
   16 |litres                                                                                 |
      +---------------------------------------------------------------------------------------+
   24 |digest, 2 rows                                                                         |
      +-------------------------------------------+---------------------+---------------------+
   40 |...digest                                  |label_bytes          |step_count           |
`},
	} {
		for _, want := range wants {
			assert.Contains(t, string(files[name]), want, name)
		}
	}
	assert.NoError(t, newCompiler(t).compile(files))
}

func TestWhatTheRuntimeCannotHonour(t *testing.T) {
	runtime := fstest.MapFS{"internal/link/a.go": {Data: []byte("package link\nvar _ = gen.MsgStop")}}
	check := func(edits ...string) error { return gen.Check(mixing(t).edited(t, edits...).fs(), "", runtime) }
	const stop, mix = "family: data\n    from: [client]\n    scope: frame\n    ends: stopped", "family: control\n    from: [client]\n"
	require.NoError(t, check(stop, "family: connection\n    from: [client]"), "the runtime names it")
	require.NoError(t, check(mix, "family: connection\n    from: [client]\n"), "it is a question")
	for want, edits := range map[string][]string{
		"choose one":                        {"terminal: success\n    dep", "terminal: success\n    ends: stopped\n    dep"},
		"only a server finishes":            {"{operation: SendCoated}", "{server_session: SendCoated}"},
		"succeeds only with a result":       {"ends: stopped", "ends: done"},
		"takes the whole body":              {"go_only: true", "capabilities: true"},
		"only for the family connection":    {"go_only: true", "for_connection: true"},
		"never reaches an operation":        {stop, strings.Replace(stop, "data", "connection", 1)},
		"handled only by hand-written code": {"  Stop:", "  Halt:", stop, "family: connection\n    from: [client]"},
	} {
		assert.ErrorContains(t, check(edits...), want)
	}
}

func TestTheRuntimesAssumptionsHold(t *testing.T) {
	runtime := fstest.MapFS{"nnrp/a.go": {Data: []byte("package nnrp\r\n//nnrpgen:assumes Stop from=client ends=stopped\r\n")}}
	check := func(edits ...string) error { return gen.Check(small(t).edited(t, edits...).fs(), "", runtime) }
	assert.NoError(t, check("from: [client]", "from: [client, server]", "family: data", "family: control"))
	assert.ErrorContains(t, check("from: [client]", "from: [server]"), "paint.yaml:51:3: the runtime assumes at nnrp/a.go:2:1 that Stop has from=client")
	assert.ErrorContains(t, check("scope: frame", "scope: frame\n    output: true"), "that Stop does not have output")
	assert.ErrorContains(t, check("  Stop:", "  Halt:"), `nnrp/a.go:2:1: unknown message "Stop"`)
}

func TestAssumptionsOfFieldsAndConstantsHold(t *testing.T) {
	runtime := fstest.MapFS{"nnrp/a.go": {Data: []byte(`package nnrp
//nnrpgen:assumes Header.version at=1 type=u8 const=HeaderSize
//nnrpgen:requires MaxCoats < 1<<4 && len(Edition) == 5
`)}}
	valid := small(t).edited(t, "const: 1", "const: HeaderSize")
	check := func(edits ...string) error { return gen.Check(valid.edited(t, edits...).fs(), "", runtime) }
	assert.NoError(t, check("size: 16", "size: 20", "reserved: 4", "reserved: 8"))
	assert.NoError(t, check("const: HeaderSize", "const: 16"))
	assert.ErrorContains(t, check("const: HeaderSize", "const: 17"), "assumes at nnrp/a.go:2:1 that Header.version has const=HeaderSize")
	assert.ErrorContains(t, check("name: version", "name: edition"), "that Header has the field version")
	assert.ErrorContains(t, check("text: first", "text: second"), "paint.yaml:4:3: the runtime requires at nnrp/a.go:3:1 that MaxCoats < 1<<4")
	assert.ErrorContains(t, check("  Edition:", "  Print:"), "undefined: Edition")
}

func TestAShiftFollowsItsConstant(t *testing.T) {
	shifted := small(t).edited(t, "coats <= MaxCoats", "coats <= 1 << MaxCoats", "value: 9", "value: 3")
	assert.Contains(t, string(shifted.generate(t)["nnrp/gen/paint_types.gen.go"]), "m.Coats > 8")
	checkMistakes(t, shifted, []mistake{
		{"of a field", "1 << MaxCoats", "1 ‸<< coats", "<< needs a constant"},
		{"too far", "1 << MaxCoats", "2 ‸<< 63", "does not fit in 64 bits"},
	})
}

func TestCheckListsTakenNamesWithOtherMistakes(t *testing.T) {
	sdk := fstest.MapFS{"nnrp/a.go": {Data: []byte("package nnrp\nvar ErrSpoiled error\nfunc (s *Session) Paint() {}")}}
	var findings gen.Findings
	require.ErrorAs(t, gen.Check(mixing(t).edited(t, "type: f64", "type: double").fs(), "", sdk), &findings)
	require.Len(t, findings, 3, "%v", findings)
	assert.Contains(t, findings[1], "the Go name ErrSpoiled is already taken at nnrp/a.go:2:5")
	assert.Contains(t, findings[2], "the Go name Session.Paint is already taken")
}

func TestMistakesOfASchemaThatImportsOurs(t *testing.T) {
	const vendor = "imports: [nnrp]\nextensions:\n  Mine: {doc: Mine., type: 0x8001, size: 2, fields: [{name: profile, at: 0, type: ProfileID}]}\n"
	checkMistakes(t, source{"a.yaml": vendor}, []mistake{
		{"unknown import", "[nnrp]", "[‸nnrpp]", `did you mean "nnrp"?`},
		{"the SDK's own type", "0x8001", "‸0xbf07", "are the SDK's own"},
		{"the SDK's name", "  Mine:", "  ‸Stage:", "the Go name Stage is already taken at <nnrp>"},
		{"a message", "extensions:", "messages: ‸[]\nextensions:", "cannot add messages"},
	})
}

// TestDiffExplainsEveryEdit deletes each line of a schema, and changes each word and number. A diff must list
// whatever still loads and generates other code, and by a rule that says what changed.
func TestDiffExplainsEveryEdit(t *testing.T) {
	t.Parallel()
	original := mixing(t)
	before, tried := original.model(t), 0
	edits := map[*regexp.Regexp]func(string) string{
		regexp.MustCompile(`(?m)^ +.*\n`):          func(string) string { return "" },
		regexp.MustCompile(`, \w+: [\w.]+`):        func(string) string { return "" },
		regexp.MustCompile(`\b\d\b`):               func(digit string) string { return string(digit[0] ^ 1) },
		regexp.MustCompile(`(doc|\bof|name): \w+`): func(pair string) string { return strings.Replace(pair+"x", "i16x", "u16", 1) },
	}
	for _, name := range []string{"paint.yaml", "mixing.yaml"} {
		text := original[name]
		for pattern, change := range edits {
			for _, at := range pattern.FindAllStringIndex(text, -1) {
				edited := original.each(func(text string) string { return text })
				edited[name] = text[:at[0]] + change(text[at[0]:at[1]]) + text[at[1]:]
				if after, err := edited.load(); err == nil {
					tried++
					assert.NotContains(t, strings.Join(summarize(gen.Diff(before, after)), "; "), "output-changed", "%q in %s", text[at[0]:at[1]], name)
				}
			}
		}
	}
	assert.Greater(t, tried, 100)
}

func TestDiffOfTheRestOfTheLanguage(t *testing.T) {
	for want, edits := range map[string][]string{
		"wire field-encoding-changed SwatchLayout.gloss": {"gloss, at: 0, type: f32", "gloss, at: 0, type: u32"},
		"compatible rule-changed Pigment.share_in_range": {"share <= 1.0", "share <= 1.25"},
		"wire part-type-changed Recipe.speeds":           {"of: f32", "of: u32"},
		"wire tail-changed Recipe":                       {"of: f32", "of: f64"},
		"compatible part-renamed Recipe.rates":           {"name: speeds", "name: rates"},
		"Go-API part-renamed SwatchLayout.title":         {"name: name,", "name: title,"},
		"compatible deprecation-changed Coated":          {"    deprecated: Paint again instead.\n", ""},
		"wire extension-renumbered Swatch":               {"0x8001", "0x8002"},
		"Go-API extension-critical-changed Swatch":       {"critical: true", "critical: false"},
		"Go-API key-changed TinKey":                      {"number: tin", "id: tin"},
		"wire answer-changed MixAck":                     {"      by: TinKey\n", ""},
		"Go-API refusal-changed MixAck":                  {"waste < -3", "waste < -4"},
		"Go-API refusal-renamed ErrRuined":               {"ErrSpoiled", "ErrRuined"},
		"Go-API header-fill-changed Mix":                 {"{lane: shop}", "{lane: row}"},
		"compatible trait-changed Mix":                   {"go_only: true", "go_only: false"},
	} {
		assert.Equal(t, want, strings.Join(summarize(gen.Diff(mixing(t).model(t), mixing(t).edited(t, edits...).model(t))), "; "))
	}
	reordered := mixing(t).edited(t, "{red: 0, green: 1,", "{green: 1, red: 0,")
	assert.Contains(t, summarize(gen.Diff(mixing(t).model(t), reordered.model(t))), "compatible output-changed nnrp/gen/paint_types.gen.go")
}
