package gen

import "slices"

// loadKeys reads each key, and gives it to the structs that have its fields.
func (l *loader) loadKeys(n *node) {
	for _, e := range l.entries(n) {
		r := l.record(e.value, e.key.text, keyForm)
		k := &key{decl: l.declareIn(r, e.key, typeNaming)}
		l.export(k.name, k.pos)
		l.model.keys = append(l.model.keys, k)
		before, goNames, sources := l.mistakes(), scope{}, scope{}
		for _, part := range l.entries(r["fields"]) {
			p := &keyPart{decl: l.declare(part.key, nil, fieldNaming)}
			p.source, _ = l.text(part.value)
			l.claim(goNames, "Go name", p.goName, p.pos)
			l.claim(sources, "field", p.source, part.value.pos)
			k.parts = append(k.parts, p)
		}
		switch {
		case r["fields"] == nil || l.mistakes() != before:
		case len(k.parts) == 0:
			l.errorf(k.pos, "%s needs at least one field", k.name)
		default:
			l.findHolders(k)
		}
	}
}

// findHolders finds the structs that have the key, and makes sure that they agree on its types.
func (l *loader) findHolders(k *key) {
	for _, s := range l.model.structs {
		if slices.ContainsFunc(k.parts, func(p *keyPart) bool { return p.in(s) == nil }) {
			continue
		}
		k.structs = append(k.structs, s)
		l.claim(s.members, "Go name", k.name, k.pos)
		l.claim(s.members, "Go name", "Set"+k.name, k.pos)
		for _, p := range k.parts {
			f, first := p.in(s), p.in(k.structs[0])
			bothTyped := !f.untyped && !first.untyped
			if bothTyped && f.typeName() != first.typeName() {
				l.errorf(f.pos, "%s is part of %s, so it must have the same type as at %s", f.name, k.name, first.pos)
			} else if f.kind == floatField {
				l.errorf(f.pos, "%s is part of %s, so it cannot be a float, which may differ from itself", f.name, k.name)
			}
		}
	}
	if len(k.structs) == 0 && !l.partial {
		l.errorf(k.pos, "no struct has all the fields of %s", k.name)
	}
}
