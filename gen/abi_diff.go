package gen

import "cmp"

// The binding is internal, so a change to the ABI either breaks the match with the old library or is compatible.

func (d *differ) compareABI() {
	before, after := cmp.Or(d.old.abi, &abiModel{}), cmp.Or(d.new.abi, &abiModel{})
	d.compareABIValues("", before.constants, after.constants)
	for _, e := range matchABI(d, "abi-enum", "", Compatible, before.enums, after.enums, nil) {
		d.changed(ABIBreaking, "abi-enum-type-changed", e.new.name, e.new.pos, "the type", e.old.rust, e.new.rust)
		d.compareABIValues(e.new.name+".", e.old.values, e.new.values)
	}
	sameStruct := func(a, b *abiType) bool { return a.c == b.c }
	for _, s := range matchABI(d, "abi-struct", "", Compatible, before.structs, after.structs, sameStruct) {
		d.compareABIStruct(s.old, s.new)
	}
	// Loading needs every function, so the old library cannot serve a binding that has one more.
	addition := breaksIf(d.old.abi != nil, ABIBreaking, Compatible)
	for _, fn := range matchABI(d, "abi-function", "", addition, before.functions, after.functions, nil) {
		d.changed(ABIBreaking, "abi-symbol-changed", fn.new.name, fn.new.pos, "the symbol", fn.old.symbol, fn.new.symbol)
		d.changed(ABIBreaking, "abi-signature-changed", fn.new.name, fn.new.pos, "the signature", fn.old.rustSignature(), fn.new.rustSignature())
	}
}

// matchABI reports what was added, removed or renamed, and returns what both schemas have.
func matchABI[T interface{ declared() *decl }](d *differ, rule, prefix string, addition Class, before, after []T, renamed func(a, b T) bool) []pair[T] {
	kept, removed, added := match(before, after, renamed)
	reportAll(d, Compatible, rule+"-removed", prefix, "no longer bound", removed)
	reportAll(d, addition, rule+"-added", prefix, "added", added)
	for _, p := range kept {
		a, b := p.old.declared(), p.new.declared()
		d.changed(Compatible, rule+"-renamed", prefix+b.name, b.pos, "the name", a.name, b.name)
	}
	return kept
}

func (d *differ) compareABIValues(prefix string, before, after []*abiValue) {
	sameNumber := func(a, b *abiValue) bool { return a.number == b.number }
	for _, v := range matchABI(d, "abi-value", prefix, Compatible, before, after, sameNumber) {
		d.changed(ABIBreaking, "abi-value-changed", prefix+v.new.name, v.new.pos, "the value", v.old.number, v.new.number)
	}
}

func (d *differ) compareABIStruct(a, b *abiType) {
	d.changed(ABIBreaking, "abi-struct-resized", b.name, b.pos, "the size", a.size, b.size)
	samePlace := func(a, b *abiField) bool { return a.at == b.at && a.rustType() == b.rustType() }
	kept, removed, added := match(a.fields, b.fields, samePlace)
	reportAll(d, ABIBreaking, "abi-field-removed", b.name+".", "removed", removed)
	reportAll(d, ABIBreaking, "abi-field-added", b.name+".", "added", added)
	for _, f := range kept {
		subject := b.name + "." + f.new.name
		d.changed(Compatible, "abi-field-renamed", subject, f.new.pos, "the name", f.old.name, f.new.name)
		d.changed(ABIBreaking, "abi-field-moved", subject, f.new.pos, "the offset", f.old.at, f.new.at)
		d.changed(ABIBreaking, "abi-field-type-changed", subject, f.new.pos, "the type", f.old.rustType(), f.new.rustType())
	}
}
