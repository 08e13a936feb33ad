package chat

import (
	"cmp"
	"strings"

	"github.com/tidwall/gjson"
)

const (
	// nodeBytes is what each field and item counts towards MaxAnswerBytes, beside its text.
	nodeBytes = 128
	// maxMergeDepth bounds the passes over one chunk. A deeper value is taken whole.
	maxMergeDepth = 16
)

// rule says what a later value means for an earlier one, which depends on where in a chunk it stands.
// Everywhere, objects merge field by field, and an empty value never replaces a full one.
type rule uint8

const (
	inChunk    rule = iota // values are restated: a string replaces, and a list gains the items that it lacks
	inChoice               // a string replaces, and a list such as logprobs grows
	inDelta                // strings and lists come in pieces
	inToolCall             // the same, but only arguments can have the same piece twice
)

// continues tells whether a string is the next piece of the text so far, as against a label
// that a backend states again.
func (r rule) continues(name string, soFar []byte, piece string) bool {
	switch name {
	case "content", "input":
		return r >= inDelta
	case "arguments": // some backends end a call by stating it whole
		restatesCall := piece == string(soFar) && isWholeObject(piece)
		return r >= inDelta && !restatesCall
	case "role", "type", "id", "format", "channel", "status", "model":
		return false
	}
	if r < inDelta || strings.HasSuffix(name, "_id") {
		return false
	}
	if piece != string(soFar) {
		return true
	}
	isStatedAgain := name == "name" || strings.HasSuffix(strings.ToLower(name), "signature")
	return r == inDelta && !isStatedAgain
}

type nodeKind uint8

const (
	literalNode nodeKind = iota // a value that is not looked into; null while raw is empty
	textNode
	objectNode
	listNode
)

// node is a JSON value that is being assembled from pieces. The zero node is null.
type node struct {
	kind     nodeKind
	full     bool
	name     string
	raw      []byte // a literal, or escaped text
	children []*node
	places   map[string]int // in children: fields by name, and items by their index or their value
}

// get returns a field, or nil. It may be called on nil.
func (n *node) get(name string) *node {
	if n != nil && n.kind == objectNode {
		if place, has := n.places[name]; has {
			return n.children[place]
		}
	}
	return nil
}

// text returns the escaped text so far, which is valid until the next merge. It may be called on nil.
func (n *node) text() []byte {
	if n == nil || n.kind != textNode {
		return nil
	}
	return n.raw
}

func (n *node) appendJSON(out []byte) []byte {
	switch n.kind {
	case textNode:
		return append(append(append(out, '"'), n.raw...), '"')
	case literalNode:
		return append(out, cmp.Or(string(n.raw), "null")...)
	}
	brackets := "[]"
	if n.kind == objectNode {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i, child := range n.children {
		if i > 0 {
			out = append(out, ',')
		}
		if n.kind == objectNode {
			out = append(gjson.AppendJSONString(out, child.name), ':')
		}
		out = child.appendJSON(out)
	}
	return append(out, brackets[1])
}

// merger merges valid JSON into nodes. It counts the memory that they take.
type merger struct{ size int }

// child gives n a new child, which key finds again unless it is empty.
func (m *merger) child(n *node, key string) *node {
	child := &node{name: strings.Clone(key)} // or it would keep its whole chunk in memory
	if key != "" || n.kind == objectNode {
		if n.places == nil {
			n.places = map[string]int{}
		}
		n.places[child.name] = len(n.children)
	}
	n.children = append(n.children, child)
	m.size += nodeBytes + len(key)
	return child
}

// field returns a field of n, which becomes an object if it is none.
func (m *merger) field(n *node, name string) *node {
	if child := n.get(name); child != nil {
		return child
	}
	n.become(objectNode)
	return m.child(n, name)
}

func (n *node) become(kind nodeKind) {
	if n.kind != kind {
		*n = node{kind: kind, name: n.name, full: n.full}
	}
}

func (m *merger) set(n *node, kind nodeKind, raw string) {
	if n.kind != kind || string(n.raw) != raw {
		m.size -= len(n.raw)
		n.become(kind)
		n.raw = n.raw[:0]
		m.extend(n, raw)
	}
}

func (m *merger) extend(n *node, raw string) {
	n.raw = append(n.raw, raw...)
	m.size += len(raw)
}

// fill gives a field a value, if the backend gave it none.
func (m *merger) fill(n *node, name, value string) {
	if child := m.field(n, name); !child.full {
		m.merge(child, gjson.Parse(value), inChunk, 0)
	}
}

func (m *merger) merge(n *node, value gjson.Result, r rule, depth int) {
	blank := Empty(value)
	wouldErase := blank && n.full
	if value.Type == gjson.Null || wouldErase {
		return
	}
	if r == inDelta && !blank {
		value = m.asParts(n, value, depth)
	}
	switch {
	case value.Type == gjson.String && n.kind == textNode && r.continues(n.name, n.raw, escaped(value)):
		m.extend(n, escaped(value))
	case value.Type == gjson.String:
		m.set(n, textNode, escaped(value))
	case value.Type != gjson.JSON || depth >= maxMergeDepth || n.name == "arguments":
		m.set(n, literalNode, value.Raw)
	case value.IsObject():
		n.become(objectNode)
		for name, inner := range value.All() {
			m.merge(m.field(n, name.Str), inner, r, depth+1)
		}
	default:
		m.mergeList(n, value, r, depth)
	}
	n.full = n.full || !blank
}

// asParts turns text into a list of parts where the two forms meet, in n or in the value that it returns.
func (m *merger) asParts(n *node, value gjson.Result, depth int) gjson.Result {
	part := func(text string) gjson.Result { return gjson.Parse(`[{"type":"text","text":"` + text + `"}]`) }
	if n.name == "content" && value.IsObject() {
		value = gjson.Parse("[" + value.Raw + "]")
	}
	switch {
	case n.full && n.kind == listNode && value.Type == gjson.String:
		return part(escaped(value))
	case n.full && n.kind == textNode && value.IsArray():
		m.size -= len(n.raw)
		m.mergeList(n, part(string(n.raw)), inDelta, depth)
	}
	return value
}

func (m *merger) mergeList(n *node, list gjson.Result, r rule, depth int) {
	n.become(listNode)
	earlier := len(n.children) // the items of one piece never continue each other
	for item := range list.Values() {
		key, place, known := "", 0, false
		switch {
		case r == inChunk:
			place, known = n.places[item.Raw]
			if !known || place >= earlier {
				m.set(m.child(n, item.Raw), literalNode, item.Raw)
			}
			continue
		case r == inChoice || !item.IsObject():
			m.set(m.child(n, ""), literalNode, item.Raw)
			continue
		case item.Get("index").Type == gjson.Number:
			key = item.Get("index").Raw
			place, known = n.places[key]
		case holdsText(item):
			place = len(n.children) - 1
			known = place >= 0 && string(n.children[place].get("type").text()) == item.Get("type").Str
		}
		if !known || place >= earlier || !n.children[place].agreesWith(item) {
			place = len(n.children)
			m.child(n, key)
		}
		m.merge(n.children[place], item, r, depth+1)
	}
}

// holdsText tells whether a part of a message's content can be cut in two.
func holdsText(part gjson.Result) bool {
	switch part.Get("type").Str {
	case "thinking", "refusal":
		return true
	case "":
		return false
	}
	return part.Get("text").Exists()
}

// agreesWith tells whether an item may be more of n: neither its type nor its id says otherwise.
func (n *node) agreesWith(item gjson.Result) bool {
	for _, label := range []string{"type", "id"} {
		ours, theirs := n.get(label).text(), item.Get(label)
		if len(ours) > 0 && theirs.Str != "" && string(ours) != escaped(theirs) {
			return false
		}
	}
	return true
}
