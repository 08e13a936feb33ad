package gen

import (
	"cmp"
	"strings"
)

// The binding is internal, so a change to the ABI either breaks the match with the old library or is compatible.

func (d *differ) compareABI() {
	before, after := cmp.Or(d.old.abi, &abiModel{}), cmp.Or(d.new.abi, &abiModel{})
	if len(before.functions) > 0 && len(after.functions) > 0 {
		d.changed(Compatible, "abi-crate-changed", "abi", after.functions[0].pos, "the crate", before.crate, after.crate)
	}
	d.compareABIValues("", before.constants, after.constants)
	for _, e := range matchABI(d, "abi-enum", "", before.enums, after.enums, nil) {
		d.changed(ABIBreaking, "abi-enum-type-changed", e.new.name, e.new.pos, "the type", e.old.rust, e.new.rust)
		d.compareABIValues(e.new.name+".", e.old.values, e.new.values)
	}
	sameStruct := func(a, b *abiType) bool { return a.c == b.c }
	for _, s := range matchABI(d, "abi-struct", "", before.structs, after.structs, sameStruct) {
		d.compareABIStruct(s.old, s.new)
	}
	kept, removed, added := match(before.functions, after.functions, nil)
	reportAll(d, Compatible, "abi-function-removed", "", "no longer bound", removed)
	for _, fn := range added {
		// Loading needs every function that is not optional, so the old library cannot serve a binding with one more.
		reportAll(d, breaksIf(d.old.abi != nil && !fn.optional, ABIBreaking, Compatible), "abi-function-added", "", "added", []*abiFunction{fn})
	}
	for _, fn := range kept {
		d.compareABIFunction(fn.old, fn.new)
	}
}

func (d *differ) compareABIFunction(a, b *abiFunction) {
	d.changed(ABIBreaking, "abi-symbol-changed", b.name, b.pos, "the symbol", a.symbol, b.symbol)
	d.changed(ABIBreaking, "abi-signature-changed", b.name, b.pos, "the signature", a.rustSignature(), b.rustSignature())
	d.changed(breaksIf(a.optional, ABIBreaking, Compatible), "abi-optional-changed", b.name, b.pos, "optional", a.optional, b.optional)
	d.changed(Compatible, "abi-private-changed", b.name, b.pos, "private", a.private, b.private)
	if a.rustSignature() == b.rustSignature() {
		d.changed(Compatible, "abi-go-signature-changed", b.name, b.pos, "the Go signature", a.goSignature(), b.goSignature())
	}
}

// goSignature has what the Rust one leaves out: the parameters' names, and the enums that stand for integers.
func (fn *abiFunction) goSignature() string {
	params := mapped(fn.params, func(p *abiField) string { return p.name + " " + p.of.name })
	return "(" + strings.Join(params, ", ") + ") " + fn.returns.name
}

// matchABI reports what was added, removed or renamed, and returns what both schemas have.
func matchABI[T interface{ declared() *decl }](d *differ, rule, prefix string, before, after []T, renamed func(a, b T) bool) []pair[T] {
	kept, removed, added := match(before, after, renamed)
	reportAll(d, Compatible, rule+"-removed", prefix, "no longer bound", removed)
	reportAll(d, Compatible, rule+"-added", prefix, "added", added)
	for _, p := range kept {
		a, b := p.old.declared(), p.new.declared()
		d.changed(Compatible, rule+"-renamed", prefix+b.name, b.pos, "the name", a.name, b.name)
	}
	return kept
}

func (d *differ) compareABIValues(prefix string, before, after []*abiValue) {
	sameNumber := func(a, b *abiValue) bool { return a.number == b.number }
	for _, v := range matchABI(d, "abi-value", prefix, before, after, sameNumber) {
		d.changed(ABIBreaking, "abi-value-changed", prefix+v.new.name, v.new.pos, "the value", v.old.number, v.new.number)
		if v.old.name == v.new.name {
			d.changed(Compatible, "abi-native-changed", prefix+v.new.name, v.new.pos, "the name in the crate", v.old.rust, v.new.rust)
		}
	}
}

func (d *differ) compareABIStruct(a, b *abiType) {
	d.changed(ABIBreaking, "abi-struct-resized", b.name, b.pos, "the size", a.size, b.size)
	d.changed(Compatible, "abi-native-changed", b.name, b.pos, "the name in the crate", a.rust, b.rust)
	d.changed(Compatible, "abi-copy-changed", b.name, b.pos, "the copy", a.copyInWords(), b.copyInWords())
	samePlace := func(a, b *abiField) bool { return a.at == b.at && a.rustType() == b.rustType() }
	kept, removed, added := match(a.fields, b.fields, samePlace)
	reportAll(d, ABIBreaking, "abi-field-removed", b.name+".", "removed", removed)
	reportAll(d, ABIBreaking, "abi-field-added", b.name+".", "added", added)
	for _, f := range kept {
		subject := b.name + "." + f.new.name
		d.changed(Compatible, "abi-field-renamed", subject, f.new.pos, "the name", f.old.name, f.new.name)
		d.changed(ABIBreaking, "abi-field-moved", subject, f.new.pos, "the offset", f.old.at, f.new.at)
		d.changed(ABIBreaking, "abi-field-type-changed", subject, f.new.pos, "the type", f.old.rustType(), f.new.rustType())
		if f.old.rustType() == f.new.rustType() && f.new.of.fields == nil {
			d.changed(Compatible, "abi-field-go-type-changed", subject, f.new.pos, "the Go type", f.old.of.name, f.new.of.name)
		}
		d.compareWire(subject, a, b, f.old, f.new)
	}
}

// compareWire counts as a break a field that now gets another value, or none, or that refuses a value that it took.
func (d *differ) compareWire(subject string, oldOwner, newOwner *abiType, a, b *abiField) {
	narrowed := newOwner.narrows(b) && !oldOwner.narrows(a)
	if a.wire.String() != b.wire.String() {
		class := breaksIf(a.wire != nil || narrowed, ABIBreaking, Compatible)
		d.changed(class, "abi-wire-changed", subject, b.pos, "the wire field", a.wire.String(), b.wire.String())
	} else if narrowed {
		reportAll(d, ABIBreaking, "abi-wire-narrowed", newOwner.name+".", "some values no longer fit the copy of "+b.wire.String(), []*abiField{b})
	}
}
