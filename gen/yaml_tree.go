package gen

// YAMLKind tells what a [YAML] value is.
type YAMLKind int

// The kinds of YAML. A key with nothing after it holds an empty mapping.
const (
	YAMLScalar YAMLKind = iota
	YAMLList
	YAMLMapping
)

// YAML is a value of a schema file as [Load] reads it, with aliases and merge keys resolved. It keeps enough of the way
// it was written for a tool to edit the file in place.
type YAML struct {
	Kind   YAMLKind
	Key    string // within a mapping
	Text   string
	Kids   []*YAML
	Line   int    // of its key, or of its dash
	Block  bool   // it is a collection whose kids each start a line below it
	Anchor string // the name that it is given
	Alias  string // the anchor that it was copied or merged from
}

// ParseYAML reads a file that [Load] has accepted. It copies what each alias stands for. Its error is a [Findings].
func ParseYAML(name string, data []byte) (*YAML, error) {
	l := &loader{lines: map[string][]string{}}
	root := l.parseFile(name, data)
	if err := l.err(); err != nil {
		return nil, err
	}
	if root == nil {
		root = &node{}
	}
	return root.tree("", 1), nil
}

func (n *node) tree(key string, line int) *YAML {
	y := &YAML{Kind: YAMLMapping, Key: key, Text: n.text, Line: line, Block: !n.inline, Anchor: n.anchor, Alias: n.alias}
	switch n.kind {
	case scalarNode:
		y.Kind = YAMLScalar
	case listNode:
		y.Kind = YAMLList
	}
	for _, item := range n.items {
		y.Kids = append(y.Kids, item.tree("", item.dashLine))
	}
	for _, e := range n.entries {
		y.Kids = append(y.Kids, e.value.tree(e.key.text, e.key.pos.line))
	}
	return y
}
