package gen_test

import (
	"bytes"
	"encoding/json"
	"math/rand"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/nnrpgo/nnrp-go/gen"
)

// editor checks files as an editor would: with a YAML parser that is not the loader's, and the JSON Schema.
type editor struct{ schema *jsonschema.Schema }

func newEditor(t *testing.T) editor {
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(gen.JSONSchema()[gen.JSONSchemaFile]))
	require.NoError(t, err)
	compiler := jsonschema.NewCompiler()
	require.NoError(t, compiler.AddResource(gen.JSONSchemaFile, document))
	schema, err := compiler.Compile(gen.JSONSchemaFile)
	require.NoError(t, err)
	return editor{schema}
}

func (e editor) check(t *testing.T, s source) error {
	for _, text := range s {
		var data any
		require.NoError(t, yaml.Unmarshal([]byte(strings.ReplaceAll(text, "-.inf", "-1e300")), &data)) // JSON has no infinity
		asJSON, err := json.Marshal(data)
		require.NoError(t, err)
		value, err := jsonschema.UnmarshalJSON(bytes.NewReader(asJSON))
		require.NoError(t, err)
		if err := e.schema.Validate(value); err != nil {
			return err
		}
	}
	return nil
}

func TestTheJSONSchemaTakesWhatTheLoaderDoes(t *testing.T) {
	t.Parallel()
	spelled := small(t).edited(t, "code: 0x02", `code: "0b10"`, "informative: true", `informative: "TRUE"`, "from: [client]", "from: client",
		"{name: tilt,", "&tilt {name: tilt,", "{name: coats,", "{<<: {at: 0}, name: coats,", "spellings: [ID]", "spellings: [ID]\nkeys:", "text: first", "text: 1.5")
	spelled["empty.yaml"] = "# nothing yet\n"
	valid := []source{whole(t), gated(t), spelled, readSource(t, os.DirFS("../tests/extension/testdata/schema"))}
	for _, dir := range releasedLanguages {
		valid = append(valid, readSource(t, os.DirFS(dir)))
	}
	r := rand.New(rand.NewSource(*schemaSeed))
	for range *compiledSchemas {
		valid = append(valid, randomSchema(t, r))
	}
	e := newEditor(t)
	for _, s := range valid {
		s.model(t)
		assert.NoError(t, e.check(t, s))
	}
}

func TestTheJSONSchemaRefusesTypicalMistakes(t *testing.T) {
	e := newEditor(t)
	for _, test := range []struct{ old, new, want string }{
		{"capabilities:\n", "capability:\n", "'capability' not allowed"},
		{"    code: 0x02\n", "", "missing property 'code'"},
		{"code: 0x02", "code: two", "/messages/Stop/code"},
		{"  Stop:", "  stop:", "invalid propertyName 'stop'"},
		{"from: [client, server]", "from: [client, peer]", "/messages/Paint/from/1"},
		{"family: data\n    from: [client]", "family: date\n    from: [client]", "/messages/Stop/family"},
		{"go_only: true", "go_only: yes", "/messages/Mix/go_only"},
		{"type: f64", "type: double", "/structs/Recipe/fields/5/type"},
		{"name: tilt", "name: Tilt", "/structs/Brush/fields/5/name"},
		{"{at: 18, reserved: 6}", "{at: 18, reserved: 6, name: spare}", "'name' not allowed"},
		{"doc: The most coats.", "doc: The most, or nearly", "'or nearly' not allowed"},
		{"blue: 2", "blue: {doc: Blue.}", "missing property 'value'"},
		{"{red: 0, green: 1, blue: 2}", "[red, green]", "/enums/Color/values"},
		{"{session: Paint}", "{client: Paint}", "'client' not allowed"},
		{"ends: stopped", "needs: [paint.gloss]", "/messages/Stop/needs"},
	} {
		s := mixing(t).edited(t, test.old, test.new)
		assert.NotEmpty(t, s.findings(t))
		assert.ErrorContains(t, e.check(t, s), test.want)
	}
}

// TestTheJSONSchemaAndTheLoaderAgreeOnEveryKey misspells each key of a schema in turn.
func TestTheJSONSchemaAndTheLoaderAgreeOnEveryKey(t *testing.T) {
	t.Parallel()
	e, original, unknown := newEditor(t), gated(t), 0
	for name, text := range original {
		for _, at := range regexp.MustCompile(`\w: |\w:\n`).FindAllStringIndex(text, -1) {
			edited := original.each(func(text string) string { return text })
			edited[name] = text[:at[0]+1] + "q" + text[at[0]+1:]
			_, err := edited.load()
			byEditor := e.check(t, source{name: edited[name]})
			if err == nil {
				assert.NoError(t, byEditor)
			} else if regexp.MustCompile(`unknown key "\w+" in`).MatchString(err.Error()) {
				unknown++
				assert.Error(t, byEditor, "%v", err)
			}
		}
	}
	assert.Greater(t, unknown, 200)
}

func TestOurFilesPointEditorsAtTheJSONSchema(t *testing.T) {
	for name, text := range whole(t) {
		assert.True(t, strings.HasPrefix(text, gen.Modeline), "start %s with %s", name, gen.Modeline)
	}
}
