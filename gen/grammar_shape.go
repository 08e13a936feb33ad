package gen

import (
	"slices"
	"strings"
)

// jsonObject is an object of a JSON Schema, draft 7, which is the one that editors know best.
type jsonObject = map[string]any

// shape is what the value of a key may look like. It allows all that the loader does, which goes on to check names
// and numbers against one another.
type shape struct {
	schema jsonObject
	words  []string // the choices that the manual lists
	forms  []*form  // those that it may hold
}

// The loader reads every scalar as text, so each of these also takes what YAML makes of other spellings.
var (
	textShape   = shape{schema: jsonObject{"type": []string{"string", "number", "boolean"}}}
	numberShape = shape{schema: jsonObject{
		"type": []string{"integer", "string"}, "pattern": `^[-+]?(0|[1-9][0-9_]*|0[xX][0-9a-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+)$`,
	}}
	boolShape = shape{schema: jsonObject{"type": []string{"boolean", "string"}, "pattern": `^([tT][rR][uU][eE]|[fF][aA][lL][sS][eE])$`}}

	// valuesShape is that of an example: fields, each with a value or a list of flags.
	valuesShape = shape{schema: jsonObject{"type": orEmpty("object"), "additionalProperties": oneOrListOf(textShape).schema}}
)

// orEmpty is the type of a collection. A key with nothing after it holds an empty one.
func orEmpty(collection string) []string { return []string{collection, "null"} }

func named(style naming) shape {
	return shape{schema: jsonObject{"type": "string", "pattern": style.pattern.String()}}
}

func oneOf(words ...string) shape { return shape{schema: jsonObject{"enum": words}, words: words} }

// typeOr is the name of a type that the schema declares, or one of the language's own.
func typeOr(builtin ...string) shape { return anyOf(oneOf(builtin...), named(typeNaming)) }

func is(f *form) shape {
	return shape{schema: jsonObject{"$ref": "#/definitions/" + f.anchor()}, forms: []*form{f}}
}

func listOf(item shape) shape {
	item.schema = jsonObject{"type": orEmpty("array"), "items": item.schema}
	return item
}

func mapOf(names naming, value shape) shape {
	value.schema = jsonObject{"type": orEmpty("object"), "propertyNames": named(names).schema, "additionalProperties": value.schema}
	return value
}

// combined is a shape with this schema, and the words and forms of its parts.
func combined(schema jsonObject, parts ...shape) shape {
	whole := shape{schema: schema}
	for _, part := range parts {
		whole.words, whole.forms = append(whole.words, part.words...), append(whole.forms, part.forms...)
	}
	return whole
}

func anyOf(choices ...shape) shape {
	return combined(jsonObject{"anyOf": mapped(choices, func(s shape) jsonObject { return s.schema })}, choices...)
}

func oneOrListOf(item shape) shape { return combined(anyOf(item, listOf(item)).schema, item) }

// branch picks a shape as the loader does, so that an editor reports the mistakes of that one only.
func branch(condition jsonObject, then, otherwise shape) shape {
	return combined(jsonObject{"if": condition, "then": then.schema, "else": otherwise.schema}, otherwise, then)
}

func numberOr(f *form) shape { return branch(jsonObject{"type": "object"}, is(f), numberShape) }

// either is the first form if the mapping has the key, and otherwise the second.
func either(key string, with, without *form) shape {
	return branch(jsonObject{"required": []string{key}}, is(with), is(without))
}

// anchor is the form's name in a link.
func (f *form) anchor() string { return strings.ToLower(strings.ReplaceAll(f.title, " ", "-")) }

// andNested returns f and every form that it may hold, each once, and after the first that holds it.
func (f *form) andNested() []*form {
	all := []*form{f}
	for _, key := range f.keys {
		for _, held := range key.value.forms {
			fresh := slices.DeleteFunc(held.andNested(), func(nested *form) bool { return slices.Contains(all, nested) })
			all = append(all, fresh...)
		}
	}
	return all
}

// builtinValues returns the names in one of the enums that every schema has.
func builtinValues(enumName string) []string {
	l := &loader{lines: map[string][]string{}}
	n := l.parseFile(builtinFile, support("builtin.yaml"))
	for _, key := range []string{"enums", enumName, "values"} {
		n = n.get(key)
	}
	return mapped(n.entries, func(e entry) string { return e.key.text })
}
