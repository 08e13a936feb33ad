package gen_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

// gated is the mixing schema, with a capability needed in every place that can need one.
func gated(t testing.TB) source {
	return mixing(t).edited(t,
		"  paint.gloss: Gloss paint.", "  paint.gloss: Gloss.\n  paint.stop: Stops.\n  paint.blue: Blue.\n  paint.lanes: Lanes.\n  paint.exact: Digests.\n  paint.bulk: Bulk.",
		"blue: 2", "blue: {value: 2, needs: paint.blue}",
		"gloss: 0x1", "gloss: {value: 0x1, needs: paint.gloss}",
		"{name: tilt,", "{name: tilt, needs: paint.gloss,",
		"{name: lane,", "{name: lane, needs: paint.lanes,",
		"{name: name_bytes,", "{name: name_bytes, needs: paint.lanes,",
		"{name: digest,", "{name: digest, needs: paint.exact,",
		"{name: litres,", "{name: litres, needs: paint.bulk,",
		"{name: opaque,", "{name: opaque, needs: paint.bulk,",
		"critical: true", "critical: true\n    needs: paint.exact",
		"ends: stopped", "ends: stopped\n    needs: paint.stop",
	)
}

func TestGeneratedCodeTellsWhatIsNeeded(t *testing.T) {
	t.Parallel()
	files, err := gen.Generate(gated(t).model(t), "example.com/wire", "wire")
	require.NoError(t, err)
	root := t.TempDir()
	written := map[string]string{"go.mod": "module example.com/wire\ngo 1.26\n", "needs_test.go": readFile(t, "testdata/needs/needs_test.go")}
	for name, text := range files {
		if !strings.Contains(name, "test") {
			written[name] = string(text)
		}
	}
	for name, text := range written {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(text), 0o600))
	}
	test := exec.Command("go", "test", "-trimpath", ".")
	test.Dir = root
	output, err := test.CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestTheReferenceTellsWhatIsNeeded(t *testing.T) {
	reference := string(gated(t).generate(t)["docs/protocol.md"])
	assert.Contains(t, reference, "Stops. It needs the capability `paint.stop`.")
	assert.Contains(t, reference, "`ColorBlue` | It needs the capability `paint.blue`.")
	assert.Contains(t, reference, "`tilt` | i16 | Unless zero, it needs the capability `paint.gloss`.")
}

func TestMistakesInNeeds(t *testing.T) {
	checkMistakes(t, gated(t), []mistake{
		{"of a message", "needs: paint.stop", "needs: ‸paint.stp", `unknown capability "paint.stp"; did you mean "paint.stop"?`},
		{"of a field", "lane, needs: paint.lanes", "lane, needs: ‸roads", `unknown capability "roads"`},
		{"of a value", "needs: paint.blue", "needs: ‸sky", `unknown capability "sky"`},
		{"of a constant", "const: 1", "const: 1, needs: ‸paint.blue", "only for a field that is not constant"},
		{"of a struct", "doc: One pigment.", "doc: One pigment.\n    ‸needs: paint.blue", `unknown key "needs"`},
		{"the method's name", "{name: tilt,", "{‸name: append_needs,", "the Go name AppendNeeds is one that the generated code needs"},
	})
}

func TestAnExtensionSchemaAddsTokens(t *testing.T) {
	t.Parallel()
	vendor := source{"a.yaml": `
imports: [nnrp]
capabilities: {acme.routing: Routing.}
extensions:
  Route:
    doc: A route.
    type: 0x8001
    needs: acme.routing
    size: 2
    fields: [{name: cost, at: 0, type: u16, needs: object.cost}]
`}
	files, err := gen.Generate(vendor.model(t), "example.com/acme", "acme")
	require.NoError(t, err)
	code := string(files["capabilities.gen.go"])
	assert.Contains(t, code, "CapabilityAcmeRouting,\n\t\t\"cache.reference\",")
	assert.Contains(t, code, "if x.Cost != 0 {\n\t\ttokens = addToken(tokens, \"object.cost\")")
	checkMistakes(t, vendor, []mistake{{"our token", "{acme.routing: Routing.}", "{acme.routing: Routing., ‸object.cost: Mine.}", "is already taken at <nnrp>"}})
}
