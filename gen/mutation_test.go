package gen_test

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var allMutants = flag.Bool("mutants", false, "plant every bug in the emitters, and not just the first")

// mutants are bugs to plant in the generator, each as a replacement in one file.
var mutants = []struct{ name, file, old, new string }{
	{"a bool takes 2", "emit_struct.go", `load(f).Op(">").Lit(1)`, `load(f).Op(">").Lit(2)`},
	{"Validate checks nothing", "emit_struct.go", "\t\t\ts.checkValues(g)\n\t\t\tg.Return", "\t\t\tg.Return"},
	{"MarshalBinary checks nothing", "emit_struct.go", `s.checkValues(g, jen.Id("b"))`, ""},
	{"decoding checks no rule", "emit_struct.go", "s.loadFields(g)\n\ts.checkValues(g)", "s.loadFields(g)"},
	{"a mask lets one more bit through", "emit_struct.go", `Add(hex(field.mask))`, `Add(hex(field.mask<<1|field.mask))`},
	{"a wide reserved range is not checked", "emit_struct.go", "case f.kind == bytesField:\n\tcase !f.isWord():", "case f.kind == bytesField || !f.isWord():\n\tcase false:"},
	{"a wide reserved range is not cleared", "emit_struct.go", "return jen.Clear(bytesOf(f))", "return jen.Null()"},
	{"a byte string loses its end", "emit_struct.go", "member(f).Index(jen.Empty(), jen.Empty())", "member(f).Index(jen.Empty(), jen.Lit(f.bytes-1))"},
	{"read skips a field", "emit_struct.go", "s.loadFields(g)\n\t\tg.Return", "(&layout{fields: s.fields[1:]}).loadFields(g)\n\t\tg.Return"},
	{"Operation names nothing", "emit_struct.go", "field.goName), member(field)", "field.goName), jen.Lit(0)"},
	{"a NaN passes a range", "expr.go", "if e.x.float != 0 { // a NaN", "if false { // a NaN"},
	{"fills are swapped", "emit_packet.go", `markOperation: "OperationID", markSequence: "Sequence"`, `markOperation: "Sequence", markSequence: "OperationID"`},
	{"nothing is filled in", "emit_packet.go", "if field.mark != \"\" {\n\t\t\t\tg.If", "if false {\n\t\t\t\tg.If"},
	{"AppendHead checks no rule", "emit_packet.go", "s.checkValues(g, b)", ""},
	{"a stray body passes", "emit_packet.go", "m.tail.name == tailNone && !m.strayBody", "false"},
	{"longer metadata is refused", "emit_packet.go", "if m.longerMetadata {", "if false {"},
	{"elements are not checked", "emit_packet.go", "s.checkElements(g)", ""},
	{"Readdress keeps a sequence", "emit_packet.go", "slices.Contains(s.filled(), field.goName) {", "field.mark == \"\" && slices.Contains(s.filled(), field.goName) {"},
	{"a count is taken for bytes", "emit_tail.go", `if t.unit() > 1 {`, `if false {`},
	{"senders are swapped", "emit_message.go", `jen.Lit(m.fromClient)), keyed("FromServer", jen.Lit(m.fromServer))`, `jen.Lit(m.fromServer)), keyed("FromServer", jen.Lit(m.fromClient))`},
	{"every outcome is the first", "emit_message.go", "jen.Return(jen.Id(to.goName), jen.True())", "jen.Return(jen.Lit(0), jen.True())"},
	{"no message is a terminal", "emit_message.go", "return m.code, m.terminal", "return m.code, nil"},
	{"the state that a message ends in is lost", "emit_message.go", `keyed("Ends", jen.Id(m.ends.goName)), `, ""},
	{"traits are swapped", "emit_message.go", `"Output": m.output, "ForConnection": m.forConnection`, `"Output": m.forConnection, "ForConnection": m.output`},
	{"an answer is its question", "emit_message.go", `keyed("Answer", jen.Id(answer.code.goName))`, `keyed("Answer", jen.Id(m.code.goName))`},
	{"the header is not filled", "emit_message.go", "ifCarries(m, copies...)", `ifCarries(m, append(copies, jen.Id("h").Op("=").Id(headerStruct).Values())...)`},
	{"any metadata is accepted", "emit_message.go", `jen.Return(jen.Id("ok")),`, `jen.Return(jen.True()),`},
	{"a layout has wrong offsets", "emit_message.go", `keyed("Offset", jen.Lit(f.at))`, `keyed("Offset", jen.Lit(0))`},
	{"a refusal is inverted", "emit_answer.go", "expr(r.when)", "expr(r.when.negated())"},
	{"a key is set in part", "emit_answer.go", "Block(mapped(k.parts, func", "Block(mapped(k.parts[1:], func"},
	{"Known spans a gap", "emit_enum.go", "values[end+1].number == values[end].number+1", "values[end+1].number > values[end].number"},
	{"values have wrong names", "emit_enum.go", "jen.Lit(v.name))", "jen.Lit(v.goName))"},
	{"no extension is critical", "emit_extension.go", "jen.Lit(x.critical)", "jen.False()"},
	{"an extension shares its bytes", "emit_extension.go", "if t.counted {", "if true {"},
}

// TestGeneratedTestsCatchPlantedBugs builds the generator with a bug, and runs the tests that it then generates.
func TestGeneratedTestsCatchPlantedBugs(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	write := func(name, text string) string {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
		return filepath.Join(root, name)
	}
	write("go.mod", readFile(t, "../go.mod"))
	write("go.sum", readFile(t, "../go.sum"))
	for name, text := range mixing(t) {
		write("schema/"+name, text)
	}
	testWith := func(t *testing.T, replaced map[string]string) string {
		overlay, err := json.Marshal(map[string]any{"Replace": replaced})
		require.NoError(t, err)
		output, err := exec.Command("go", "run", "-overlay", write("overlay.json", string(overlay)), "../tools/nnrpgen",
			"generate", "--schema", filepath.Join(root, "schema"), "--out", filepath.Join(root, "codec")).CombinedOutput()
		require.NoError(t, err, string(output))
		test := exec.Command("go", "test", "-failfast", "./codec")
		test.Dir = root
		output, _ = test.CombinedOutput()
		return string(output)
	}

	require.Regexp(t, `^ok `, testWith(t, nil), "with no bug")
	for i, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			code := readFile(t, m.file)
			require.Equal(t, 1, strings.Count(code, m.old), "the bug no longer fits the emitter")
			if i == 0 || *allMutants {
				file, err := filepath.Abs(m.file)
				require.NoError(t, err)
				require.Contains(t, testWith(t, map[string]string{file: write("mutant.txt", strings.Replace(code, m.old, m.new, 1))}), "--- FAIL")
			}
		})
	}
}
