package main

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/gen"
)

type kind = gen.YAMLKind

const (
	scalar  = gen.YAMLScalar
	list    = gen.YAMLList
	mapping = gen.YAMLMapping
)

// node is a YAML value that can be edited. It remembers its source, so that whatever an edit leaves
// alone is written back as it was. The methods that only read take nil, for a value that is absent.
type node struct {
	key  string // within a mapping
	kind kind
	text string
	kids []*node
	flow bool // once changed, it is written on one line

	// These are set on an entry that starts a line of its own.
	comments, lines []string // the lines above it, and its own
	line, indent    int
	was             string // its value when it was read

	anchor, alias string

	why     []string // the reasons for changing it
	removed []string // and for removing some of its entries
}

func word(text string) *node { return &node{text: text} }

func number[T int | uint64](n T) *node { return word(strconv.FormatUint(uint64(n), 10)) }

func hex(n uint64) *node { return word("0x" + strconv.FormatUint(n, 16)) }

// block returns a mapping of alternating keys and values. A value is a string or a *node.
func block(pairs ...any) *node {
	n := &node{kind: mapping}
	for pair := range slices.Chunk(pairs, 2) {
		value, isNode := pair[1].(*node)
		if !isNode {
			value = word(pair[1].(string))
		}
		n.set(pair[0].(string), value)
	}
	return n
}

// row is a block that is written on one line.
func row(pairs ...any) *node {
	n := block(pairs...)
	n.flow = true
	return n
}

func (n *node) entries() []*node {
	if n == nil {
		return nil
	}
	return n.kids
}

func (n *node) find(wanted func(*node) bool) *node {
	if i := slices.IndexFunc(n.entries(), wanted); i >= 0 {
		return n.kids[i]
	}
	return nil
}

func (n *node) get(key string) *node {
	return n.find(func(kid *node) bool { return kid.key == key })
}

// named returns the item of a list that has this name.
func (n *node) named(name string) *node {
	return n.find(func(kid *node) bool { return kid.str("name") == name })
}

func (n *node) str(key string) string {
	if value := n.get(key); value != nil {
		return value.text
	}
	return ""
}

func (n *node) isTrue(key string) bool { return strings.EqualFold(n.str(key), "true") }

// num reads a number, which the loader has already checked.
func (n *node) num(key string) uint64 {
	value, _ := strconv.ParseUint(n.str(key), 0, 64)
	return value
}

// set replaces a key's value where it stands. A new key goes last, but before the doc of a row.
func (n *node) set(key string, value *node) {
	n.kind, value.key = mapping, key
	if old := n.get(key); old != nil {
		old.kind, old.text, old.kids = value.kind, value.text, value.kids
	} else if last := len(n.kids) - 1; n.flow && last >= 0 && n.kids[last].key == "doc" {
		n.kids = slices.Insert(n.kids, last, value)
	} else {
		n.kids = append(n.kids, value)
	}
}

// setNum leaves a number that is right already as it is written.
func (n *node) setNum(key string, value *node) {
	if n.str(key) == "" || n.num(key) != block(key, value).num(key) {
		n.set(key, value)
	}
}

// setFlag writes "key: true", or leaves the key out.
func (n *node) setFlag(key string, on bool) {
	if on && !n.isTrue(key) {
		n.set(key, word("true"))
	} else if !on && n.isTrue(key) {
		n.unset(key)
	}
}

// child returns a key's collection, which it adds if need be.
func (n *node) child(key string, k kind) *node {
	if n.get(key) == nil {
		n.set(key, &node{})
	}
	n.get(key).kind = k
	return n.get(key)
}

func (n *node) keep(wanted func(*node) bool) {
	if n != nil {
		n.kids = slices.DeleteFunc(n.kids, func(kid *node) bool { return !wanted(kid) })
	}
}

func (n *node) unset(keys ...string) {
	n.keep(func(kid *node) bool { return !slices.Contains(keys, kid.key) })
}

// walk visits n and all below it.
func (n *node) walk(visit func(*node)) {
	visit(n)
	for _, kid := range n.kids {
		kid.walk(visit)
	}
}

// clone copies the value, without its source.
func (n *node) clone() *node {
	c := &node{key: n.key, kind: n.kind, text: n.text, flow: true}
	for _, kid := range n.kids {
		c.kids = append(c.kids, kid.clone())
	}
	return c
}
