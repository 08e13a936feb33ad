package gen_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

const copyingABI = `structs:
  Nib:
    doc: A nib.
    size: 20
    fields:
      - {name: width, at: 0, type: u64}
      - {name: tilt, at: 8, type: i16}
      - {name: wet, at: 10, type: bool}
      - {name: role, at: 11, type: RuntimeRole, open: true}
      - {name: body_len, at: 12, type: u32}
      - {name: load, at: 16, type: u32}
abi:
  crate: easel
  type_prefix: Easel
  function_prefix: easel_
  structs:
    Request:
      doc: A request.
      takes: [Header, Nib]
      size: 20
      fields:
        - {name: width, at: 0, type: u16, wire: width, doc: Narrower.}
        - {name: tilt, at: 4, type: u32, wire: tilt, doc: Wider but unsigned.}
        - {name: wet, at: 8, type: u8, wire: wet, doc: From a bool.}
        - {name: role, at: 9, type: u8, wire: role, doc: From an enum.}
        - {name: length, at: 12, type: u32, wire: Header.body_len, doc: From the header.}
        - {name: load, at: 16, type: i32, wire: load, doc: As wide but signed.}
    Report:
      doc: A report.
      gives: Nib
      size: 12
      fields:
        - {name: lean, at: 0, type: i32, wire: tilt, doc: Wider.}
        - {name: damp, at: 4, type: u8, wire: wet, doc: To a bool.}
        - {name: who, at: 8, type: u32, wire: role, doc: To an enum.}
  functions:
    dab: {doc: Dabs., returns: Report, params: [{name: request, type: Request}]}
`

func withCopies(t *testing.T, edits ...string) source {
	s := small(t)
	s["abi.yaml"] = source{"": copyingABI}.edited(t, edits...)[""]
	return s
}

const copyingProgram = `package main

import (
	"fmt"

	"` + gen.SDKModule + `/ffi/internal/abi"
	"` + gen.SDKModule + `/nnrp/gen"
)

func main() {
	var r abi.Request
	for _, nib := range []gen.Nib{
		{Width: 65535, Tilt: 32767, Wet: true, Role: 2, BodyLen: 1, Load: 1<<31 - 1}, {}, {Width: 65536}, {Tilt: -1}, {Load: 1 << 31},
	} {
		if err := r.Take(&gen.Header{BodyLen: 9}, &nib); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(r.Width, r.Tilt, r.Wet, r.Role, r.Length, r.Load)
		}
	}
	for _, report := range []abi.Report{{Lean: -32768, Damp: 1, Who: 255}, {Lean: -32769}, {Lean: 32768}, {Damp: 2}, {Who: 256}} {
		if nib, err := report.Wire(); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(nib.Tilt, nib.Wet, uint8(nib.Role))
		}
	}
}
`

func TestACopyKeepsTheValueOrRefusesIt(t *testing.T) {
	t.Parallel()
	files, dir := withCopies(t).generate(t), t.TempDir()
	files["go.mod"] = []byte("module " + gen.SDKModule + "\n\ngo 1.26\n")
	files["ffi/copy/main.go"] = []byte(copyingProgram)
	delete(files, "ffi/internal/abi/calls.gen.go") // it needs a C compiler
	_, err := files.Write(dir)
	require.NoError(t, err)
	out, err := exec.CommandContext(t.Context(), "go", "run", "-C", dir, "-trimpath", "./ffi/copy").CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, `65535 32767 1 2 9 2147483647
0 0 0 0 9 0
Nib.width is 65536, and the Rust runtime's Request.width holds only 0 to 65535
Nib.tilt is -1, and the Rust runtime's Request.tilt holds only 0 to 4294967295
Nib.load is 2147483648, and the Rust runtime's Request.load holds only -2147483648 to 2147483647
-32768 true 255
the Rust runtime's Report.lean is -32769, and Nib.tilt holds only -32768 to 32767
the Rust runtime's Report.lean is 32768, and Nib.tilt holds only -32768 to 32767
the Rust runtime's Report.damp is 2, and Nib.wet holds only 0 to 1
the Rust runtime's Report.who is 256, and Nib.role holds only 0 to 255
`, string(out))
}

func TestEachMistakeInACopyIsReportedOnce(t *testing.T) {
	for want, edits := range map[string][]string{
		"body_len is ambiguous; write Header.body_len or Nib.body_len": {"Header.body_len", "body_len"},
		`unknown Header or Nib field "widht"; did you mean "width"?`:   {"wire: width", "wire: widht"},
		"another field gives Nib.tilt already":                         {"wire: wet, doc: To", "wire: tilt, doc: To"},
		"want a word or text here":                                     {"gives: Nib", "gives: [Header, Nib]"},
	} {
		findings := withCopies(t, edits...).findings(t)
		require.Len(t, findings, 1, "%v", findings)
		assert.ErrorContains(t, findings, want)
	}
}

func TestChangesToACopy(t *testing.T) {
	unwired, unwiredNarrow := []string{"wire: role, doc: From", "doc: From"}, []string{"wire: width, ", ""}
	for _, test := range []struct {
		before, after []string
		want          string
	}{
		{nil, []string{"wire: width", "wire: Nib.width"}, ""},
		{nil, []string{"Header.body_len", "Nib.body_len"}, "ABI abi-wire-changed Request.length"},
		{nil, unwired, "ABI abi-wire-changed Request.role"},
		{unwired, nil, "compatible abi-wire-changed Request.role"},
		{unwiredNarrow, nil, "ABI abi-wire-changed Request.width"},
		{nil, []string{"[Header, Nib]", "[Nib, Header]"}, "compatible abi-copy-changed Request"},
		{[]string{"type: i32, wire: load", "type: u32, wire: load"}, nil, "ABI abi-field-type-changed Request.load; ABI abi-wire-narrowed Request.load"},
	} {
		changes := gen.Diff(withCopies(t, test.before...).model(t), withCopies(t, test.after...).model(t))
		assert.Equal(t, test.want, strings.Join(summarize(changes), "; "))
	}
}
