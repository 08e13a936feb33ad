package gen_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

// caret marks, in an edit, the place that the finding must point at.
const caret = "‸"

// mistake is an edit, and what it must be told. The new text may go on with further pairs of old and new, each after a ⁞.
type mistake struct{ name, old, new, want string }

// mistakes are edits of testdata/small that each cause exactly one finding.
var mistakes = []mistake{
	{"overlap", "{name: tilt, at: 16, type: i16}\n      - {at: 18", "{name: tilt, at: 16, type: i32}\n      - {‸at: 18", "reserved_18 (bytes 18-23) overlaps tilt (bytes 16-19) at paint.yaml:32:10"},
	{"gap", "{at: 18, reserved: 6}", "{‸at: 20, reserved: 4}", "Brush has a gap at bytes 18-19; add a field or {at: 18, reserved: 2}"},
	{"gap at the end", "size: 24", "size: ‸25", "Brush has a gap at byte 24"},
	{"past the end", "{at: 18, reserved: 6}", "{‸at: 18, reserved: 7}", "runs past the end of Brush, whose size is 24"},
	{"duplicate code", "code: 0x02", "code: ‸1", "the message code 0x01 is already taken at paint.yaml:44:11"},
	{"duplicate value", "blue: 2", "blue: ‸1", "the value 0x1 is already taken at paint.yaml:14:29"},
	{"duplicate key", "blue: 2", "‸red: 2", `"red" is already given at paint.yaml:14:14`},
	{"duplicate rule id", "id: on_lane", "id: ‸few_coats", "the rule id few_coats is already taken at paint.yaml:39:14"},
	{"implied rule id", "id: few_coats", "id: ‸color_known", "the rule id color_known is one that the generated code needs"},
	{"duplicate method", "    ends: stopped", "    methods: {session: ‸Paint}", "the session method Paint is already taken at paint.yaml:48:24"},
	{"unknown key", "    family: data", "    ‸famly: data", `unknown key "famly" in Stop; did you mean "family"?`},
	{"unknown section", "capabilities:", "‸capability:", `did you mean "capabilities"?`},
	{"missing key", "    doc: Stops.\n    code: 0x02", "    ‸code: 0x02", `Stop needs the key "doc"`},
	{"unquoted comma", "doc: The most coats.", "doc: The most, ‸or nearly", "text with a comma needs quotes"},
	{"unknown type", "type: Color}", "type: ‸Colour}", `unknown type "Colour"; did you mean "Color"?`},
	{"unknown struct", "metadata: Brush", "metadata: ‸Brash", `unknown struct "Brash"; did you mean "Brush"?`},
	{"unknown value", "{coats: 1}", "{color: ‸gren}", `unknown Color value "gren"; did you mean "green"?`},
	{"unknown field", "{coats: 1}", "{‸cots: 1}", `unknown field "cots"; did you mean "coats"?`},
	{"unknown sender", "from: [client]", "from: [‸clint]", `did you mean "client"?`},
	{"unknown anchor", "{coats: 1}", "‸*coats", `no anchor "coats" comes before this`},
	{"value too large", "blue: 2", "blue: ‸0x10000", "0x10000 does not fit in u16"},
	{"value past 64 bits", "value: 9,", "value: ‸18446744073709551625,", "does not fit in u64"},
	{"code too large", "code: 0x02", "code: ‸256", "256 does not fit in u8"},
	{"negative offset", "at: 11,", "at: ‸-11,", "-11 does not fit in u16"},
	{"signed example", "{coats: 1}", "{tilt: ‸-32769}", "-32769 does not fit in i16"},
	{"octal or decimal", "at: 10,", "at: ‸010,", "the number 010 is ambiguous"},
	{"fraction", "at: 10,", "at: ‸10.9,", `"10.9" is not a whole number`},
	{"empty number", "    size: 24", "    ‸size:", "the value is missing; want a number"},
	{"two bits", "dry: 0x2", "dry: ‸0x6", "a flag is a single bit"},
	{"stored too wide", "type: i16}", "type: Finish, stored: ‸u16}", "Finish is only u8"},
	{"mark on the wrong type", "type: u8}\n      - {name: note", "type: u8, is: ‸sequence}\n      - {name: note", `"is" is only for a u64`},
	{"signed length", "length: note_bytes", "length: ‸tilt", "a tail's length is a plain u8, u16 or u32"},
	{"rule syntax", "coats <= MaxCoats", "coats <= ‸) 1", "the rule is not a Go expression"},
	{"rule name", "coats <= MaxCoats", "coats <= ‸MaxCoat", `did you mean "MaxCoats"?`},
	{"quoted rule name", "coats <= MaxCoats", `"coats <= ‸MaxCoat"`, `did you mean "MaxCoats"?`},
	{"header in a struct's rule", "coats <= MaxCoats", "‸header.lane == 0", `unknown field or constant "header.lane"`},
	{"text in a rule", "coats <= MaxCoats", "coats <= ‸Edition", "Edition is text"},
	{"folded rule", "{id: on_lane, require: header.lane != 7, broken_by: {header.lane: 7}}", "id: x\n        broken_by: {}\n        require: >-\n          coats == 1 ||\n          ‸tlt == 1", `did you mean "tilt"?`},
	{"unknown type in a rule and an example", "coats, at: 11, type: u8", "coats, at: 11, type: ‸uint8", `unknown type "uint8"; a number is u8, u16`},
	{"tab", "    code: 0x02", "‸\tcode: 0x02", "cannot be indented with tabs"},
	{"no-break space", "code: 0x02", "code:‸\u00a00x02", "only looks like a space"},
	{"fence", "spellings:", "‸```yaml\nspellings:", "a Markdown fence"},
	{"rule is a number", "coats <= MaxCoats", "‸coats & 1", "the rule is a number, not a condition"},
	{"and of numbers", "coats <= MaxCoats", "coats ‸&& tilt", "&& joins conditions, not numbers"},
	{"two enums", "coats <= MaxCoats", "color ‸== FinishDry", "one side is a Color and the other a Finish"},
	{"signed and u64", "coats <= MaxCoats", "tilt ‸< operation_id", "a signed number cannot meet a u64"},
	{"out of range", "coats <= MaxCoats", "coats ‸< 256", "256 does not fit in coats, which is u8"},
	{"remainder by a field", "coats <= MaxCoats", "9 ‸% coats == 0", "% needs a positive constant"},
	{"division", "coats <= MaxCoats", "coats ‸/ 2 == 0", "rules do not have the operator /"},
	{"call", "coats <= MaxCoats", "‸len(coats) == 0", "a rule holds only fields, constants and operators"},
	{"octal in a rule", "coats <= MaxCoats", "coats <= ‸011", "the number 011 is ambiguous"},
	{"tag", "require: coats <= MaxCoats", "require: ‸!(coats > 9)", "put the value in quotes"},
	{"rule not broken", "id: few_coats, require: coats <= MaxCoats", "id: ‸few_coats, require: coats <= 10", "broken_by does not break the rule few_coats"},
	{"earlier rule broken", "id: on_lane, require: header.lane != 7, broken_by: {", "id: ‸on_lane, require: header.lane != 7, broken_by: {coats: 10, ", "breaks the rule few_coats, which is checked first"},
	{"invalid example", "{coats: 1}", "{‸coats: 11}", "this example of Brush breaks the rule few_coats"},
	{"clashing values", "{gloss: 0x1, dry: 0x2}", "{‸red: 0x1}\n    prefix: Color", "the Go name ColorRed is already taken at paint.yaml:14:14"},
	{"clash with a built-in type", "  Stop:", "  ‸Type:", "the Go name MessageType is one that the generated code needs"},
	{"clash with support", "  Edition:", "  ‸Metadata:", "the Go name Metadata is one that the generated code needs"},
	{"clashing fields", "{name: tilt,", "{‸name: operation_i_d,", "the Go name OperationID is already taken at paint.yaml:27:10"},
	{"field named as a method", "{name: tilt,", "{‸name: validate,", "the Go name Validate is one that the generated code needs"},
	{"tail named as a keyword", "name: note,", "name: ‸range,", "the Go name range is one that the generated code needs"},
	{"bad name", "  Stop:", "  ‸stop-it:", `the name "stop-it" must be spelled LikeThis`},
	{"state with no mapping", "ends: stopped", "ends: ‸running", `the state running, which has no "terminal" mapping at base.yaml:10:7`},
	{"terminal with no mapping", "cancelled: 1}", "cancelled: 1, ‸lost: 2}", "nothing maps to the terminal state lost"},
	{"method for the wrong side", "    ends: stopped", "    methods: {operation: ‸SendStop}", "Stop is not from the server"},
	{"tail without a length", "    ends: stopped", "    tail: ‸declared", `the tail is "declared" exactly when`},
	{"control character", "doc: Stops.", `doc: ‸"Stops\e[2J."`, "the invisible character U+001B"},
	{"second document", "    ends: stopped\n", "    ends: stopped\n---\n‸enums: {}\n", "a schema file holds one YAML document"},
	{"unclosed bracket", "from: [client]", "from: [client\n    ‸x: 1", "invalid YAML"},
}

func TestEachMistakeIsReportedOnceAtItsPlace(t *testing.T) { checkMistakes(t, small(t), mistakes) }

func checkMistakes(t *testing.T, valid source, mistakes []mistake) {
	for _, test := range mistakes {
		t.Run(test.name, func(t *testing.T) {
			marked, want := valid.edited(t, strings.Split(test.old+"⁞"+test.new, "⁞")...), ""
			for name, text := range marked {
				if before, _, found := strings.Cut(text, caret); found {
					line := before[strings.LastIndex(before, "\n")+1:]
					want = fmt.Sprintf("%s:%d:%d", name, strings.Count(before, "\n")+1, utf8.RuneCountInString(line)+1)
				}
			}
			saved := marked.edited(t, caret, "")
			for _, s := range []source{saved, saved.each(forWindows)} {
				findings := s.findings(t)
				require.Len(t, findings, 1, "%v", findings)
				head, _, _ := strings.Cut(findings[0], "\n")
				place, message, _ := strings.Cut(head, ": ")
				assert.Contains(t, message, test.want)
				assert.Equal(t, want, place)
			}
		})
	}
}

func forWindows(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

func TestAllMistakesAreReportedInOneRun(t *testing.T) {
	s := small(t).edited(t, "type: Color}", "type: Colour}", "code: 0x02", "code: 1", "coats <= MaxCoats", "cots <= 1", "nobody: 0", "nobody: 00")
	assert.Equal(t, `base.yaml:3:72: the number 00 is ambiguous, since a leading zero can mean octal; drop the zero, or write 0x or 0o
      RuntimeRole: {doc: A role., type: u8, prefix: Role, values: {nobody: 00, client: 1}}
                                                                           ^
paint.yaml:28:36: unknown type "Colour"; did you mean "Color"?
          - {name: color, at: 8, type: Colour}
                                       ^
paint.yaml:39:34: unknown field or constant "cots"; did you mean "coats"?
          - {id: few_coats, require: cots <= 1, broken_by: {coats: 10}}
                                     ^
paint.yaml:53:11: the message code 0x01 is already taken at paint.yaml:44:11
        code: 1
              ^`, s.findings(t).Error())
}

func TestAnUnknownTypeHidesNoOverlap(t *testing.T) {
	findings := small(t).edited(t, "type: Color}", "type: Colour}", "at: 11,", "at: 10,").findings(t)
	require.Len(t, findings, 2, "%v", findings)
	assert.Contains(t, findings[1], "coats (byte 10) overlaps")
}

func TestAnUnreadableFileHidesOnlyWhatDependsOnIt(t *testing.T) {
	s := small(t).edited(t, "code: 0x02", "code: 1")
	s["base.yaml"] = "\xff\xfee\x00n\x00"
	findings := s.findings(t)
	require.Len(t, findings, 2, "%v", findings)
	assert.Contains(t, findings[0], "save it as UTF-8")
	assert.Contains(t, findings[1], "already taken")
}

func TestWhatEverySchemaNeeds(t *testing.T) {
	assert.ErrorContains(t, source{"a.yaml": "# nothing\n"}.findings(t), "a.yaml:1:1: the schema needs the struct Header")
	assert.ErrorContains(t, small(t).edited(t, "meta_len, at: 4, type: u32", "meta_len, at: 4, type: i32").findings(t), `needs a plain field "meta_len" of type u32`)
	_, err := source{"notes.txt": "", ".hidden.yaml": ""}.load()
	assert.ErrorContains(t, err, "holds no .yaml file")
}

func TestSpellingsOfOneSchemaGenerateTheSameBytes(t *testing.T) {
	original := whole(t)
	want := original.generate(t)
	offsets := regexp.MustCompile(`\b(at|size|code|value): (\w+)`)
	for name, respell := range map[string]func(string) string{
		"BOM and CRLF":                  forWindows,
		"quoted numbers":                func(text string) string { return offsets.ReplaceAllString(text, `$1: "$2"`) },
		"document markers":              func(text string) string { return "%YAML 1.2\n---\n" + text + "...\n" },
		"block, decimal and no anchors": func(text string) string { return encoded(t, decoded(t, text)) },
		"flow":                          func(text string) string { return encoded(t, decoded(t, text), yaml.JSON()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			respelled := original.each(respell)
			require.NotEqual(t, original, respelled)
			got := respelled.generate(t)
			require.Len(t, got, len(want))
			for file := range want {
				assert.Equal(t, string(want[file]), string(got[file]), file)
			}
		})
	}
}

func TestMergeKeys(t *testing.T) {
	merged := small(t).edited(t,
		"{name: coats, at: 11, type: u8}", "&coats {name: coats, at: 11, type: u8}",
		"{name: tilt, at: 16, type: i16}", "{at: 16, <<: [{name: tilt, type: i16}, *coats]}")
	assert.Equal(t, small(t).generate(t), merged.generate(t))
}

func TestMethodNamesTakenByTheSDK(t *testing.T) {
	m := small(t).model(t)
	beside := func(code string) error {
		_, err := gen.GenerateSDK(m, fstest.MapFS{"nnrp/a.go": {Data: []byte(code)}})
		return err
	}
	assert.ErrorContains(t, beside("package nnrp\nfunc (s *Session) Paint() {}"), "paint.yaml:48:24: the Go name Session.Paint is already taken at nnrp/a.go:2:19")
	assert.ErrorContains(t, beside("package nnrp\ntype Session struct{ Paint int }"), "Session.Paint is already taken")
	assert.NoError(t, beside("package nnrp\nfunc (o *Operation) Paint() {}\nfunc broken("))
}

// FuzzLoad checks that any text gives either findings with real places or a model that generates.
func FuzzLoad(f *testing.F) {
	base := small(f)
	f.Add(base["paint.yaml"])
	f.Add(strings.NewReplacer("Color", "Verdict", "Finish", "Verdict", "0x10", "0x01").Replace(readFile(f, "testdata/mixing.yaml")))
	for _, m := range mistakes {
		f.Add(strings.Replace(base["paint.yaml"], m.old, strings.ReplaceAll(m.new, caret, ""), 1))
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := source{"base.yaml": base["base.yaml"], "paint.yaml": text}
		if m, err := s.load(); err == nil {
			assert.Empty(t, gen.Diff(m, s.model(t)))
			assert.NoError(t, gen.Check(s.fs(), "", nil))
			return
		}
		assert.Error(t, gen.Check(s.fs(), "", fstest.MapFS{}))
		for _, finding := range s.findings(t) {
			file, _, _ := strings.Cut(finding, ":")
			assert.Contains(t, s, file, finding)
			assert.NotContains(t, finding, "\x1b")
		}
	})
}

// BenchmarkGenerate loads and generates the schema, then the schema with nine more copies of each enum and struct.
func BenchmarkGenerate(b *testing.B) {
	for _, times := range []int{1, 10} {
		s := whole(b)
		for name, text := range whole(b) {
			for i := 1; i < times; i++ {
				s[fmt.Sprint("copy", i, name)] = copyOfTypes(b, text, fmt.Sprint("Copy", i))
			}
		}
		b.Run(fmt.Sprint("times=", times), func(b *testing.B) {
			for b.Loop() {
				s.generate(b)
			}
		})
	}
}

// copyOfTypes returns a file's enums, flags and structs under other names.
func copyOfTypes(t testing.TB, text, suffix string) string {
	var copies yaml.MapSlice
	for _, section := range decoded(t, text) {
		if section.Key != "enums" && section.Key != "flags" && section.Key != "structs" {
			continue
		}
		var kept yaml.MapSlice
		for _, item := range section.Value.(yaml.MapSlice) {
			keys := item.Value.(yaml.MapSlice)
			for i := range keys {
				if keys[i].Key == "prefix" {
					keys[i].Value = fmt.Sprint(keys[i].Value, suffix)
				}
			}
			if item.Key != "OperationState" { // only the real one may have terminal mappings
				kept = append(kept, yaml.MapItem{Key: fmt.Sprint(item.Key, suffix), Value: keys})
			}
		}
		copies = append(copies, yaml.MapItem{Key: section.Key, Value: kept})
	}
	return encoded(t, copies, yaml.JSON())
}
