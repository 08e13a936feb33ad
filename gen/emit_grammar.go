package gen

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file describes the language itself, to editors and to readers.

const (
	// JSONSchemaFile is the name of the [JSONSchema], in a schema's folder.
	JSONSchemaFile = "nnrp.schema.json"
	// Modeline is the first line of a schema's file, which points an editor at that.
	Modeline = "# yaml-language-server: $schema=./" + JSONSchemaFile
)

// JSONSchema returns the JSON Schema of one file of a schema, by which editors complete and check it.
func JSONSchema() Files {
	forms, definitions := fileForm().andNested(), jsonObject{}
	for _, f := range forms[1:] {
		definitions[f.anchor()] = f.jsonSchema()
	}
	root := forms[0].jsonSchema()
	root["$schema"], root["title"], root["definitions"] = "http://json-schema.org/draft-07/schema#", "NNRP schema", definitions
	text, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // it holds only maps, lists and text
	}
	return Files{JSONSchemaFile: fmt.Appendf(nil, "{ \"$comment\": %q,%s\n", marker, text[1:])}
}

func (f *form) jsonSchema() jsonObject {
	properties, mandatory := jsonObject{}, []string(nil)
	for _, key := range f.keys {
		properties[key.name] = key.jsonSchema()
		if key.required {
			mandatory = append(mandatory, key.name)
		}
	}
	schema := jsonObject{"title": f.title, "type": orEmpty("object"), "properties": properties, "additionalProperties": false}
	if len(mandatory) > 0 {
		schema["type"], schema["required"] = "object", mandatory
	}
	return schema
}

func (k formKey) jsonSchema() jsonObject {
	schema := maps.Clone(k.value.schema)
	if schema["$ref"] != nil { // draft 7 ignores whatever stands beside a reference
		schema = jsonObject{"allOf": []jsonObject{schema}}
	}
	schema["description"] = k.doc
	return schema
}

// emitGrammar writes the JSON Schema beside the SDK's schema, and the manual's tables of keys.
func emitGrammar(o *output) {
	o.add("schema/"+JSONSchemaFile, JSONSchema()[JSONSchemaFile], nil)
	p := &page{}
	p.paragraph("<!-- %s -->", marker)
	p.paragraph("# Keys of the schema language")
	p.paragraph("Every key that a file of [the schema](../docs/schema.md) may have. Those in bold are required.")
	for _, f := range fileForm().andNested() {
		p.paragraph("## %s", f.title)
		p.table([]string{"Key", "Meaning", "Takes"}, mapped(f.keys, formKey.row))
	}
	o.add("schema/KEYS.md", []byte(strings.TrimSuffix(p.String(), "\n")), nil)
}

func (k formKey) row() []string {
	name := quoted(k.name)
	if k.required {
		name = "**" + name + "**"
	}
	links := mapped(k.value.forms, func(f *form) string { return fmt.Sprintf("[%s](#%s)", f.title, f.anchor()) })
	return []string{name, k.doc, strings.Join(slices.Concat(mapped(k.value.words, quoted), links), ", ")}
}
