package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/nnrpgo/nnrp-go/gen"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// editor changes a schema, in memory, to describe the release that an oracle was built from.
type editor struct {
	*release.Oracle
	files map[string]*node  // by name
	read  map[string]string // their text before the edit
	notes []string          // what a person has to decide
	uses  map[*node][]use   // of each enum or set of flags
}

func newEditor(oracle *release.Oracle, schema fs.FS) (*editor, error) {
	if _, err := gen.Load(schema, schemaDir); err != nil {
		return nil, fmt.Errorf("mend the schema first:\n%w", err)
	}
	listing, err := fs.ReadDir(schema, ".")
	if err != nil {
		return nil, err
	}
	e := &editor{Oracle: oracle, files: map[string]*node{}, read: map[string]string{}, uses: map[*node][]use{}}
	for _, file := range listing {
		if name := file.Name(); !file.IsDir() && gen.IsSchemaFile(name) {
			text, err := fs.ReadFile(schema, name)
			if err != nil {
				return nil, err
			}
			e.read[name] = string(text)
			e.files[name], err = parse(e.read[name])
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	return e, nil
}

// edit makes every change that the release's source and parsers reveal.
func (e *editor) edit() error {
	e.editConstants()
	if err := e.editStructs(); err != nil {
		return err
	}
	e.editEnums()
	e.editMessages()
	e.editCapabilities()
	if abi := e.abi(); abi != nil {
		(&abiEditor{e, abi}).edit()
	}
	return e.dropWhatNoLongerFits()
}

func (e *editor) notef(format string, args ...any) {
	e.notes = append(e.notes, fmt.Sprintf(format, args...))
}

func (e *editor) fileNames() []string { return slices.Sorted(maps.Keys(e.files)) }

// sections returns one section of every file that has it.
func (e *editor) sections(key string) (found []*node) {
	for _, name := range e.fileNames() {
		if section := e.files[name].get(key); section != nil {
			found = append(found, section)
		}
	}
	return found
}

func (e *editor) abi() *node { return cmp.Or(e.sections("abi")...) }

// all returns the declarations of one section, from every file, as one mapping.
func (e *editor) all(section string) *node {
	all := block()
	for _, s := range e.sections(section) {
		all.kids = append(all.kids, s.kids...)
	}
	return all
}

func (e *editor) declaration(section, name string) *node { return e.all(section).get(name) }

// fileOf returns the file that holds a declaration.
func (e *editor) fileOf(declaration *node) *node {
	for _, file := range e.files {
		if file.find(func(section *node) bool { return slices.Contains(section.kids, declaration) }) != nil {
			return file
		}
	}
	panic("no file holds " + declaration.key)
}

func declare(file *node, section, name string, declaration *node) *node {
	file.child(section, mapping).set(name, declaration)
	declaration.because("new")
	return declaration
}

// remove takes a declaration out of its section.
func remove(section, declaration *node, reason string) {
	section.unset(declaration.key)
	section.removed = append(section.removed, fmt.Sprintf("remove %s: %s", declaration.key, reason))
}

func (e *editor) remove(section string, declaration *node, reason string) {
	remove(e.fileOf(declaration).get(section), declaration, reason)
}

// rename replaces a name throughout n, in keys, values and conditions, but not in prose.
func rename(n *node, from, to string) {
	name := regexp.MustCompile(`(^|[^\w.])` + from + `(Size)?\b`)
	n.walk(func(kid *node) {
		if kid.key == from {
			kid.key = to
		}
		if kid.key != "doc" {
			kid.text = name.ReplaceAllString(kid.text, "${1}"+to+"${2}")
		}
	})
}

// docOf returns the crate's own words, or a line that stands in until a person writes one.
func docOf(doc, name string) string {
	return cmp.Or(doc, "The crate's "+name+". TODO describe it.")
}

var wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)

func snake(name string) string { return strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2")) }

// sameName compares names however they are spelled.
func sameName(a, b string) bool {
	return strings.EqualFold(strings.ReplaceAll(a, "_", ""), strings.ReplaceAll(b, "_", ""))
}

// edited returns the schema as it now stands.
func (e *editor) edited() fstest.MapFS {
	files := fstest.MapFS{}
	for name, file := range e.files {
		text, before := file.print(), e.read[name]
		if file.was == file.String() {
			text = before
		} else if strings.Contains(before, "\r\n") {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

// changes returns the edit as YAML, with a document for each file.
func (e *editor) changes() string {
	var text strings.Builder
	for _, name := range e.fileNames() {
		var p printer
		p.changes(e.files[name], 0)
		if len(p.lines) > 0 {
			fmt.Fprintf(&text, "--- # %s/%s\n%s\n", schemaDir, name, strings.Join(p.lines, "\n"))
		}
	}
	return text.String()
}
