package main

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/gen"
)

// This file reads a schema file into nodes, and writes them back. The YAML library's own printer
// would lose the blank lines and reflow the text.

type reader struct{ lines []string }

// parse reads a file that the schema's loader has accepted.
func parse(text string) (*node, error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	tree, err := gen.ParseYAML("", []byte(text))
	if err != nil {
		return nil, err
	}
	r, root := reader{strings.Split(strings.TrimSuffix(text, "\n"), "\n")}, editable(tree)
	r.attach(root, 0, len(r.lines))
	if len(root.kids) > 0 && !root.flow { // what heads the file stays, even if its first entry goes
		root.comments, root.kids[0].comments = r.lines[:root.kids[0].line-1], nil
	}
	root.lines, root.was = r.lines[len(root.comments):], root.String()
	return root, nil
}

func editable(from *gen.YAML) *node {
	n := &node{key: from.Key, kind: from.Kind, text: from.Text, flow: !from.Block, anchor: from.Anchor}
	for _, kid := range from.Kids {
		n.kids = append(n.kids, editable(kid))
	}
	if from.Alias != "" { // what it holds has its source elsewhere
		n = n.clone()
	}
	n.alias, n.line = from.Alias, from.Line
	if n.kind == list {
		for _, item := range n.kids {
			item.flow = true // its first key shares a line with the dash
		}
	}
	return n
}

var commentLine = regexp.MustCompile(`^\s*(#|$)`)

// attach shares the lines from start to end among n's entries.
func (r reader) attach(n *node, start, end int) {
	if n.flow {
		return
	}
	for _, kid := range slices.Backward(n.kids) {
		own := kid.line - 1
		top := own
		for top > start && commentLine.MatchString(r.lines[top-1]) {
			top--
		}
		kid.comments, kid.lines, kid.was = r.lines[top:own], r.lines[own:end], kid.String()
		kid.indent = len(r.lines[own]) - len(strings.TrimLeft(r.lines[own], " "))
		r.attach(kid, own+1, end)
		end = top
	}
}

var plainText = regexp.MustCompile(`^[\w(-][\w .;'()/=!<>&|%+*-]*$`)

func quoted(text string) string {
	if plainText.MatchString(text) && text != "null" && !strings.HasPrefix(text, "- ") {
		return text
	}
	return strconv.Quote(text)
}

// String returns the key, if there is one, and the value, on one line.
func (n *node) String() string {
	value := quoted(n.text)
	if n.kind != scalar {
		parts := make([]string, len(n.kids))
		for i, kid := range n.kids {
			parts[i] = kid.String()
		}
		value = "{" + strings.Join(parts, ", ") + "}"
		if n.kind == list {
			value = "[" + strings.Join(parts, ", ") + "]"
		}
	}
	if n.key == "" {
		return value
	}
	return quoted(n.key) + ": " + value
}

// printer writes nodes as lines.
type printer struct {
	lines   []string
	anchors map[string]bool // those written so far
}

// print returns the text of a whole file.
func (n *node) print() string {
	p := printer{slices.Clone(n.comments), map[string]bool{}}
	switch {
	case n.was == n.String():
		p.lines = append(p.lines, n.lines...)
	case n.flow:
		p.lines = append(p.lines, n.String())
	default:
		p.entries(n, 0)
	}
	return strings.Join(p.lines, "\n") + "\n"
}

// entries writes n's entries at their own indent, or at the one given if all are new.
func (p *printer) entries(n *node, indent int) {
	if old := n.find(func(kid *node) bool { return kid.lines != nil }); old != nil {
		indent = old.indent
	}
	for i, kid := range n.kids {
		if kid.lines == nil && i > 0 && indent <= 2 && kid.kind == mapping {
			p.lines = append(p.lines, "") // between declarations
		}
		p.lines = append(p.lines, kid.comments...)
		p.entry(kid, indent)
	}
}

func (p *printer) entry(n *node, indent int) {
	margin := strings.Repeat(" ", indent)
	switch {
	case p.intact(n):
		p.lines = append(p.lines, n.lines...)
		n.walk(func(kid *node) { p.anchors[kid.anchor] = true })
	case n.key == "":
		p.lines = append(p.lines, margin+"- "+n.String())
	case n.flow || len(n.kids) == 0:
		p.lines = append(p.lines, margin+n.String())
	default:
		p.lines = append(p.lines, margin+quoted(n.key)+":")
		p.entries(n, indent+2)
	}
}

// intact tells whether n's source still says the right thing: it is unchanged, and so is each anchor that it uses.
func (p *printer) intact(n *node) bool {
	intact, own := n.lines != nil && n.was == n.String(), map[string]bool{"": true}
	n.walk(func(kid *node) {
		own[kid.anchor] = true
		aliasResolves := own[kid.alias] || p.anchors[kid.alias]
		intact = intact && aliasResolves
	})
	return intact
}

// changes writes the declarations below n that were changed, each whole and after its reasons.
func (p *printer) changes(n *node, indent int) {
	margin := strings.Repeat(" ", indent)
	comment := func(reasons []string) {
		for _, reason := range reasons {
			p.lines = append(p.lines, margin+"# "+reason)
		}
	}
	comment(n.removed)
	for _, kid := range n.kids {
		comment(kid.why)
		if len(kid.why) > 0 {
			p.anchors = map[string]bool{}
			p.entry(kid, indent)
			continue
		}
		var below printer
		below.changes(kid, indent+2)
		if len(below.lines) > 0 {
			p.lines = append(append(p.lines, margin+kid.key+":"), below.lines...)
		}
	}
}
