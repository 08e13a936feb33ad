package gen

import (
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"unicode"
)

// The names that generated methods use, which the parameter for a part therefore cannot have.
var (
	methodLocals  = []string{"ctx", "m", "s", "op", "gen", "context", "operationID", "sendFor"}
	countedLocals = []string{"parts", "err", "notSent"}
	waitingLocals = []string{"event", "answer", "err", "why", "refused", "fmt"}
)

// loadTails reads the parts that follow a struct. Each has a length field of its own, but lists may share a count.
func (l *loader) loadTails(s *layout, n *node) {
	params, lengths := reserved(methodLocals...), scope{}
	for _, item := range l.items(n) {
		r := l.record(item, "a tail", tailForm)
		t := &tail{decl: l.declare(r["name"], r["doc"], fieldNaming), counted: r["count"] != nil}
		t.exported, t.goName = t.goName, l.lowerCamel(t.name)
		t.doc = strings.TrimSuffix(withFirst(t.doc, unicode.ToLower), ".")
		if token.IsKeyword(t.goName) || types.Universe.Lookup(t.goName) != nil {
			params[t.goName] = position{}
		}
		l.claim(params, "Go name", t.goName, t.pos)
		if t.counted == (r["length"] != nil) || t.counted != (r["of"] != nil) {
			l.errorf(item.pos, `a part of a tail needs either "length", or "count" and "of"`)
			continue
		}
		measure, doc := r["length"], "Bytes of %s in the body."
		if t.counted {
			measure, doc = r["count"], "How many elements of %s the body holds."
			l.later(func() { l.loadElement(t, r["of"]) })
		}
		t.length = l.lengthField(s, measure)
		if t.length == nil {
			continue
		}
		sharesCount := func(other *tail) bool { return t.counted && other.counted && other.length == t.length }
		if !slices.ContainsFunc(s.tails, sharesCount) {
			l.claim(lengths, "length field", t.length.name, measure.pos)
		}
		if t.length.doc == "" {
			t.length.doc = fmt.Sprintf(doc, strings.ReplaceAll(t.name, "_", " "))
		}
		s.tails = append(s.tails, t)
	}
	if s.hasCounted() {
		l.avoidLocals(s, countedLocals)
	}
}

// avoidLocals makes sure that no tail, as a method's parameter, has the name of one of that method's variables.
func (l *loader) avoidLocals(s *layout, locals []string) {
	for _, t := range s.tails {
		l.claim(reserved(locals...), "Go name", t.goName, t.pos)
	}
}

// lengthField reads the name of the field that measures a tail. It returns nil after a mistake.
func (l *loader) lengthField(s *layout, n *node) *field {
	f := l.fieldOf(s, n)
	if f == nil {
		return nil
	}
	isSmallUnsigned := f.kind == numberField && !f.signed && f.bytes <= u32.bytes
	hasOtherMeaning := f.mask != 0 || f.mark != ""
	if !isSmallUnsigned || hasOtherMeaning {
		l.errorf(n.pos, "a tail's length is a plain u8, u16 or u32, and %s is not", f.name)
		return nil
	}
	return f
}

// loadElement reads the type of a list's elements, once every struct is known.
func (l *loader) loadElement(t *tail, n *node) {
	name, ok := l.text(n)
	t.number, t.element = numberOf(name), l.structs[name]
	switch {
	case !ok, t.number != nil:
	case l.enums[name] != nil || name == "bool" || name == bytesType:
		l.errorf(n.pos, "a part repeats a number or a struct; put the %s in a struct", name)
	case t.element == nil:
		l.unknown(n.pos, "number type or struct", name, slices.Concat(numberTypes(), keysOf(l.structs)))
	case len(t.element.tails) > 0:
		l.errorf(n.pos, "%s has a tail, so its size varies and it cannot be repeated", name)
	}
}
