package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// editStructs keeps the structs that some function needs, each below those that it holds, as C demands.
func (a *abiEditor) editStructs() {
	structs := a.root.child("structs", mapping)
	needed := map[*node]bool{}
	var need func(declaration *node)
	need = func(declaration *node) {
		for _, name := range typesOf(declaration) {
			if s := structs.get(name); s != nil && !needed[s] {
				needed[s] = true
				a.editStruct(s)
				need(s)
			}
		}
	}
	for _, fn := range a.root.get("functions").kids {
		need(fn)
	}
	var ordered []*node
	var place func(s *node)
	place = func(s *node) {
		if s != nil && !slices.Contains(ordered, s) {
			for _, name := range typesOf(s) {
				place(structs.get(name))
			}
			ordered = append(ordered, s)
		}
	}
	for _, s := range slices.Clone(structs.kids) {
		if needed[s] {
			place(s)
		} else {
			remove(structs, s, "no function needs it")
		}
	}
	structs.kids = ordered
}

func (a *abiEditor) editStruct(ours *node) {
	native, isNew := a.native(ours.key), ours.get("fields") == nil
	if !a.exists(native) {
		a.notef("%s is left as it is: the release has no %s that the schema can describe.", ours.key, native)
		return
	}
	offsets, size, _ := a.layOut(native)
	if !isNew && ours.num("size") != uint64(size) {
		ours.because("had %d bytes", ours.num("size"))
	}
	ours.setNum("size", number(size))
	old := ours.child("fields", list)
	var fields []*node
	var wired, unused []string
	for i, f := range a.FFI.Struct(native).Fields {
		field := old.named(f.Name)
		if field == nil {
			field = row("name", f.Name, "at", "", "type", "", "doc", cmp.Or(f.Doc, "TODO describe it."))
		}
		use{owner: ours, field: field}.change(func() {
			field.setNum("at", number(offsets[i]))
			a.setType(field, f.Type, "points_to")
		})
		switch {
		case old.named(f.Name) != nil:
		case strings.HasPrefix(f.Name, "reserved"):
			field.set("doc", word("Zero."))
		case a.wire(ours, field):
			wired = append(wired, f.Name)
		default:
			unused = append(unused, f.Name)
		}
		fields = append(fields, field)
	}
	for _, field := range old.kids {
		if !slices.Contains(fields, field) {
			ours.among("gone", field.str("name"))
		}
	}
	if len(wired) > 0 {
		a.notef("%s has new fields that got `wire` for their names alone, so check their meaning: %s.", ours.key, strings.Join(wired, ", "))
	}
	old.kids = fields
	if len(unused) > 0 {
		a.notef("%s has new fields that need `wire` or code in ffi/, or they stay zero and unread: %s.", ours.key, strings.Join(unused, ", "))
	}
}

// wire copies a new field from or to the wire field of the same name, if there is one.
func (a *abiEditor) wire(ours, field *node) bool {
	name := release.SchemaName(field.str("name"))
	if copied := cmp.Or(ours.get("takes"), ours.get("gives")); copied != nil {
		for _, wire := range append([]*node{copied}, copied.kids...) {
			if f := a.declaration("structs", wire.text).get("fields").named(name); f != nil && f.get("const") == nil {
				field.set("wire", word(name))
				return true
			}
		}
	}
	return false
}

// layOut places a type of the crate as C does on a 64-bit platform.
func (a *abiEditor) layOut(native string) (offsets []int, size, align int) {
	s := a.FFI.Struct(native)
	if _, isPointer := pointee(native); isPointer || native == "usize" {
		return nil, pointerSize, pointerSize
	} else if s == nil {
		return nil, widthOf(a.integer(native)), widthOf(a.integer(native))
	}
	roundUp := func(n, to int) int { return (n + to - 1) / to * to }
	align = 1
	for _, f := range s.Fields {
		_, bytes, boundary := a.layOut(f.Type)
		at := roundUp(size, boundary)
		offsets, size, align = append(offsets, at), at+bytes, max(align, boundary)
	}
	return offsets, roundUp(size, align), align
}
