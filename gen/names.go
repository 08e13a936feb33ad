package gen

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// naming is a way to spell a name in the schema.
type naming struct {
	pattern *regexp.Regexp
	example string
}

var (
	typeNaming  = naming{regexp.MustCompile(`^[A-Z][A-Za-z0-9]*$`), "LikeThis"}
	fieldNaming = naming{regexp.MustCompile(`^[a-z][a-z0-9]*(_[a-z0-9]+)*$`), "like_this"}
	tokenNaming = naming{regexp.MustCompile(`^[a-z0-9]+([._-][a-z0-9]+)*$`), "like.this_one"}

	words     = regexp.MustCompile(`\w+`)
	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
)

// declare reads the name of a declaration. Its Go name is the same for a type, and derived for anything else.
func (l *loader) declare(name, doc *node, style naming) decl {
	text, ok := l.text(name)
	d := decl{name: text, goName: text, doc: l.doc(doc)}
	d.written = d.doc
	if !ok {
		return d
	}
	d.pos = name.pos
	if !style.pattern.MatchString(text) {
		l.errorf(name.pos, "the name %q must be spelled %s", text, style.example)
	}
	if style != typeNaming {
		d.goName = l.camel(text)
	}
	return d
}

// declareIn is declare for a record, which has the doc and may have a deprecation and a capability.
func (l *loader) declareIn(r map[string]*node, name *node, style naming) decl {
	d := l.declare(name, r["doc"], style)
	d.deprecated = l.doc(r["deprecated"])
	if strings.EqualFold(d.deprecated, "true") || strings.EqualFold(d.deprecated, "false") {
		l.errorf(r["deprecated"].pos, `"deprecated" takes a sentence that says what to use instead`)
	}
	d.needs = l.capability(r["needs"])
	return d
}

// capability reads a token that the schema declares.
func (l *loader) capability(n *node) string {
	token, ok := l.text(n)
	if ok && !slices.Contains(l.model.tokens(), token) {
		l.unknown(n.pos, "capability", token, l.model.tokens())
		return ""
	}
	return token
}

// camel turns a name such as session_id into SessionID, with the schema's spellings.
func (l *loader) camel(name string) string {
	var out strings.Builder
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune("._-", r) }) {
		if spelling, ok := l.spellings[word]; ok {
			out.WriteString(spelling)
		} else {
			out.WriteString(withFirst(word, unicode.ToUpper))
		}
	}
	return out.String()
}

func (l *loader) lowerCamel(name string) string {
	first, rest, _ := strings.Cut(name, "_")
	return first + l.camel(rest)
}

func withFirst(s string, convert func(rune) rune) string {
	first, size := utf8.DecodeRuneInString(s)
	if size == 0 {
		return s
	}
	return string(convert(first)) + s[size:]
}

// upperSnake turns a name such as FrameSubmit into FRAME_SUBMIT.
func upperSnake(name string) string {
	return strings.ToUpper(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}"))
}

// scope holds names that must differ. A name that the generated code itself uses has no place.
type scope map[string]position

// reserved returns a scope in which these names are taken by the generated code itself.
func reserved(names ...string) scope {
	s := scope{}
	for _, name := range names {
		s[name] = position{}
	}
	return s
}

// claim takes a name in a scope, and reports both places when it is taken already.
func (l *loader) claim(s scope, what, name string, pos position) {
	first, taken := s[name]
	switch {
	case name == "":
	case !taken:
		s[name] = pos
	case first.file == "" || first.file == builtinFile:
		l.errorf(pos, "the %s %s is one that the generated code needs; choose another", what, name)
	default:
		l.errorf(pos, "the %s %s is already taken at %s", what, name, first)
	}
}

// export claims a name in the generated package.
func (l *loader) export(name string, pos position) { l.claim(l.exported, "Go name", name, pos) }
