package gen

import (
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// The readers in this file report a mistake and return a zero value, so that loading goes on and finds the rest.
// They all take nil, for a value that is absent.

// errorf notes a mistake at pos.
func (l *loader) errorf(pos position, format string, args ...any) {
	found := finding{pos: pos, message: fmt.Sprintf(format, args...)}
	if lines := l.lines[pos.file]; pos.line >= 1 && pos.line <= len(lines) {
		found.source = lines[pos.line-1]
	}
	l.findings = append(l.findings, found)
}

// unknown reports a reference to nothing, unless an unreadable file may hold what it refers to.
func (l *loader) unknown(pos position, what, name string, candidates []string) {
	l.unresolved++
	if !l.partial {
		l.errorf(pos, "unknown %s %q%s", what, name, suggest(name, candidates))
	}
}

// mistakes counts what has gone wrong so far. A check that would only echo an earlier mistake compares two counts.
func (l *loader) mistakes() int { return len(l.findings) + l.unresolved }

func keysOf[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// is reports whether n is of this kind. If it is of another, that is a mistake, which want puts into words.
func (l *loader) is(n *node, kind nodeKind, want string) bool {
	switch {
	case n == nil:
	case n.kind == brokenNode:
		l.unresolved++
	case n.kind == kind:
		return true
	case n.kind != emptyNode:
		l.errorf(n.pos, "want %s here", want)
	case kind == scalarNode:
		l.errorf(n.pos, "the value is missing; want %s", want)
	}
	return false
}

func (l *loader) entries(n *node) []entry {
	if !l.is(n, mapNode, "keys and values") {
		return nil
	}
	return n.entries
}

func (l *loader) items(n *node) []*node {
	if !l.is(n, listNode, "a list") {
		return nil
	}
	return n.items
}

// oneOrMany reads a list, or a single value as a list of one.
func (l *loader) oneOrMany(n *node) []*node {
	if n == nil || n.kind == listNode || n.kind == emptyNode {
		return l.items(n)
	}
	return []*node{n}
}

// record reads a mapping with fixed keys.
func (l *loader) record(n *node, what string, f *form) map[string]*node {
	values := map[string]*node{}
	known := mapped(f.keys, func(key formKey) string { return key.name })
	misspelt := ""
	for _, e := range l.entries(n) {
		if slices.Contains(known, e.key.text) {
			values[e.key.text] = e.value
			continue
		}
		hint := suggest(e.key.text, known)
		misspelt += hint
		if hint == "" && e.value.kind == emptyNode {
			hint = "; inside { }, text with a comma needs quotes"
		} else if hint == "" {
			hint = "; the keys are " + strings.Join(known, ", ")
		}
		l.errorf(e.key.pos, "unknown key %q in %s%s", e.key.text, what, hint)
	}
	if n == nil {
		return values
	}
	if n.kind != mapNode && n.kind != emptyNode { // entries has reported that
		return values
	}
	for _, key := range f.keys {
		suggested := strings.Contains(misspelt, `"`+key.name+`"`)
		if key.required && values[key.name] == nil && !suggested {
			l.errorf(n.pos, "%s needs the key %q", what, key.name)
		}
	}
	return values
}

func (l *loader) text(n *node) (string, bool) {
	if !l.is(n, scalarNode, "a word or text") {
		return "", false
	}
	return n.text, true
}

// doc reads prose as one line, which is all that keeps it inside a comment.
func (l *loader) doc(n *node) string {
	text, ok := l.text(n)
	text = strings.Join(strings.Fields(text), " ")
	if ok && text == "" {
		l.errorf(n.pos, "the text is empty")
	}
	for _, r := range text {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\ufeff' {
			l.errorf(n.pos, "the text holds the invisible character %U; remove it", r)
			break
		}
	}
	return text
}

// choice reads one of a few words.
func (l *loader) choice(n *node, words ...string) string {
	word, ok := l.text(n)
	if ok && !slices.Contains(words, word) {
		l.errorf(n.pos, "%q is not one of %s%s", word, strings.Join(words, ", "), suggest(word, words))
		return ""
	}
	return word
}

// choices reads a list of words, or a single one.
func (l *loader) choices(n *node, words ...string) map[string]bool {
	chosen := map[string]bool{}
	for _, item := range l.oneOrMany(n) {
		chosen[l.choice(item, words...)] = true
	}
	return chosen
}

func (l *loader) boolean(n *node) bool {
	if n != nil && n.kind == scalarNode {
		n = &node{kind: scalarNode, pos: n.pos, text: strings.ToLower(n.text)}
	}
	return l.choice(n, "true", "false") == "true"
}

var leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

// parseNumber reads a whole number as Go writes it, except with a bare leading zero.
func parseNumber(text string) (*big.Int, error) {
	if leadingZero.MatchString(text) {
		return nil, fmt.Errorf("the number %s is ambiguous, since a leading zero can mean octal; drop the zero, or write 0x or 0o", text)
	}
	const longest = 100
	if len(text) <= longest {
		if n, ok := new(big.Int).SetString(text, 0); ok {
			return n, nil
		}
	}
	return nil, fmt.Errorf("%q is not a whole number", text)
}

// bitsOf returns n in two's complement.
func bitsOf(n *big.Int) uint64 {
	if n.Sign() < 0 {
		return uint64(n.Int64())
	}
	return n.Uint64()
}

// number reads a whole number that fits t.
func (l *loader) number(n *node, t integer) (uint64, bool) {
	if !l.is(n, scalarNode, "a number") {
		return 0, false
	}
	value, err := parseNumber(n.text)
	if err != nil {
		l.errorf(n.pos, "%v", err)
		return 0, false
	}
	if !t.holds(value) {
		l.errorf(n.pos, "%s does not fit in %s", n.text, t)
		return 0, false
	}
	return bitsOf(value), true
}

// extent reads an offset or a size.
func (l *loader) extent(n *node) (int, bool) {
	value, ok := l.number(n, integers["u16"])
	return int(value), ok
}

// unsigned reads the name of an unsigned integer type.
func (l *loader) unsigned(n *node) (integer, bool) {
	t, ok := integers[l.choice(n, unsignedTypes...)]
	return t, ok
}

// valueOf reads the name of one of an enum's values.
func (l *loader) valueOf(n *node, e *enum) *enumValue {
	name, ok := l.text(n)
	if !ok || e == nil {
		return nil
	}
	value := find(e.values, name)
	if value == nil {
		l.unknown(n.pos, e.name+" value", name, namesOf(e.values))
	}
	return value
}
