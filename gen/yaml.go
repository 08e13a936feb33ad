package gen

import (
	"cmp"
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// This file is the first stage: it turns a file's text into nodes, and knows nothing of what a schema holds.

// nodeKind says which of a node's fields hold its value.
type nodeKind int

const (
	emptyNode nodeKind = iota
	scalarNode
	listNode
	mapNode
	brokenNode // already reported
)

// node is a YAML value with its place, so that any later mistake can point at it. Aliases and merge keys are resolved.
// Scalars stay text, because the library's own conversions lose mistakes. A nil node is a value that is absent.
type node struct {
	kind    nodeKind
	pos     position
	text    string
	start   position // where a scalar's text begins, past any quote or block marker
	items   []*node
	entries []entry

	// How it was written, which only ParseYAML passes on.
	anchor, alias string
	inline        bool // its entries or items do not each start a line of their own
	dashLine      int  // for an item of a list that is not inline
}

// aliased returns n as it appears where it is named by an anchor. The copy shares what n holds.
func (n *node) aliased(anchor string) *node {
	alias := *n
	alias.anchor, alias.alias, alias.inline = "", anchor, true
	return &alias
}

// entry is one key of a mapping, with its value. A mapping keeps them in the order written, and has no key twice.
type entry struct{ key, value *node }

// get returns the value of a mapping's key, or nil.
func (n *node) get(key string) *node {
	for _, e := range n.entries {
		if e.key.text == key {
			return e.value
		}
	}
	return nil
}

// maxNesting bounds how deeply brackets may nest. The language needs six levels.
const maxNesting = 32

// parseFile returns the file's one document, or nil when it has none that can be read.
func (l *loader) parseFile(name string, data []byte) *node {
	start := position{name, 1, 1}
	if !utf8.Valid(data) {
		l.unreadable(start, "the file is not UTF-8 text; save it as UTF-8")
		return nil
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(string(data), "\ufeff"))
	l.lines[name] = strings.Split(text, "\n")

	r := &yamlReader{loader: l, file: name, anchors: map[string]*node{}}
	tokens := lexer.Tokenize(text)
	if !r.checkLines() || !r.checkTokens(tokens) {
		return nil
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		l.unreadable(r.posOf(syntax.GetToken()), "invalid YAML: "+syntax.GetMessage())
		return nil
	} else if err != nil {
		l.unreadable(start, "invalid YAML: "+err.Error())
		return nil
	}
	return r.onlyDocument(file)
}

// unreadable reports a mistake that hides part of the schema, after which an unknown name proves nothing.
func (l *loader) unreadable(pos position, message string) {
	l.partial = true
	l.errorf(pos, "%s", message)
}

// yamlReader converts the YAML library's syntax tree of one file into nodes.
type yamlReader struct {
	*loader
	file    string
	anchors map[string]*node
}

func (r *yamlReader) posOf(t *token.Token) position {
	if t == nil || t.Position == nil {
		return position{r.file, 1, 1}
	}
	return position{r.file, max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

// lookalikes are what pasting or an editor leaves in a file, and YAML would report as something else.
var lookalikes = []struct {
	pattern *regexp.Regexp // its group is the culprit
	message string
}{
	{regexp.MustCompile(`^ *(\t)\s*[^\s#]`), "YAML cannot be indented with tabs; use spaces"},
	{regexp.MustCompile(`^(?: *-?|[^#"']*?\w:)([\x{a0}\x{202f}\x{3000}])`), "this only looks like a space; type a plain one"},
	{regexp.MustCompile("^(```)"), "this is a Markdown fence, not YAML; remove the line"},
}

// checkLines reports the first of each kind of lookalike, since they come by the hundred.
func (r *yamlReader) checkLines() bool {
	before := r.mistakes()
	for _, lookalike := range lookalikes {
		for i, line := range r.lines[r.file] {
			if at := lookalike.pattern.FindStringSubmatchIndex(line); at != nil {
				r.unreadable(position{r.file, i + 1, utf8.RuneCountInString(line[:at[2]]) + 1}, lookalike.message)
				break
			}
		}
	}
	return r.mistakes() == before
}

// checkTokens refuses tags and deep nesting, before the parser meets them.
func (r *yamlReader) checkTokens(tokens token.Tokens) bool {
	ok, depth := true, 0
	for _, t := range tokens {
		switch t.Type {
		case token.TagType:
			r.unreadable(r.posOf(t), "YAML reads a leading ! as a tag; put the value in quotes")
			ok = false
		case token.SequenceStartType, token.MappingStartType:
			depth++
			if depth > maxNesting {
				r.unreadable(r.posOf(t), "brackets nest too deeply; is one left open?")
				return false
			}
		case token.SequenceEndType, token.MappingEndType:
			depth--
		}
	}
	return ok
}

func (r *yamlReader) onlyDocument(file *ast.File) (root *node) {
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if n := r.convert(doc.Body); root == nil {
			root = n
		} else {
			r.unreadable(n.pos, "a schema file holds one YAML document; remove the --- or use another file")
		}
	}
	return root
}

func (r *yamlReader) convert(from ast.Node) *node {
	n := &node{pos: r.posOf(from.GetToken())}
	switch from := from.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		n = r.convert(from.Value)
		n.anchor = from.Name.GetToken().Value
		r.anchors[n.anchor] = n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if target := r.anchors[name]; target != nil {
			return target.aliased(name)
		}
		r.errorf(n.pos, "no anchor %q comes before this in the file%s", name, suggest(name, keysOf(r.anchors)))
		n.kind = brokenNode
	case *ast.MappingKeyNode:
		return r.convert(from.Value)
	case *ast.MappingNode:
		n.inline = from.IsFlowStyle
		r.convertMap(n, from.Values)
	case *ast.MappingValueNode:
		r.convertMap(n, []*ast.MappingValueNode{from})
	case *ast.SequenceNode:
		n.kind, n.items = listNode, mapped(from.Values, r.convert)
		n.inline = from.IsFlowStyle
		for i := 0; i < len(n.items) && !n.inline; i++ {
			n.items[i].dashLine = r.posOf(from.Entries[i].Start).line
		}
	case *ast.LiteralNode:
		n.kind, n.text, n.start = scalarNode, from.Value.Value, position{r.file, n.pos.line + 1, 1}
	default:
		t := from.GetToken()
		n.kind, n.text, n.start = scalarNode, t.Value, n.pos
		if t.Type == token.DoubleQuoteType || t.Type == token.SingleQuoteType {
			n.start.column++
		}
	}
	return n
}

// convertMap fills n with the pairs. As in YAML, a key that is written out wins over one that is merged in.
func (r *yamlReader) convertMap(n *node, pairs []*ast.MappingValueNode) {
	n.kind = mapNode
	seen := map[string]*node{}
	var merged []entry
	for i, pair := range pairs {
		key, value := r.convert(pair.Key), r.convert(pair.Value)
		if i == 0 {
			n.pos = key.pos
		}
		if value.kind == emptyNode {
			value = &node{pos: key.pos}
		}
		switch first := seen[key.text]; {
		case pair.Key.IsMergeKey():
			n.inline, merged = true, append(merged, r.mergedFrom(value)...)
		case key.kind != scalarNode:
			r.errorf(key.pos, "a key must be a word; put it in quotes")
		case first != nil:
			r.errorf(key.pos, "%q is already given at %s", key.text, first.pos)
		default:
			seen[key.text] = key
			n.entries = append(n.entries, entry{key, value})
		}
	}
	for _, e := range merged {
		if seen[e.key.text] == nil {
			seen[e.key.text] = e.key
			n.entries = append(n.entries, e)
		}
	}
}

// mergedFrom returns the entries that a merge key with this value brings.
func (r *yamlReader) mergedFrom(value *node) (merged []entry) {
	for _, source := range r.oneOrMany(value) {
		anchor := cmp.Or(value.alias, source.alias)
		for _, e := range r.entries(source) {
			if anchor != "" {
				e.value = e.value.aliased(anchor)
			}
			merged = append(merged, e)
		}
	}
	return merged
}
