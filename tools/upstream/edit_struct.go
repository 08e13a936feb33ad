package main

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

func (e *editor) editStructs() error {
	for _, theirs := range e.Parsed() {
		name := release.SchemaName(theirs.Name)
		if f := slices.IndexFunc(theirs.Fields, func(f *release.Member) bool { return !describable(f) }); f >= 0 {
			e.notef("%s is left as it is: its parser reads %s, a %s, in a way that this tool does not know.", name, theirs.Fields[f].Name, theirs.Fields[f].Type)
			continue
		}
		ours := e.declaration("structs", name)
		probes, err := e.Probe(theirs, e.blank(ours, theirs.Size))
		if err != nil {
			return err
		}
		if probes == nil {
			e.notef("%s: no valid value was found, so the fields' masks are not checked, and it needs an example.", name)
		}
		if ours == nil {
			ours = e.adopt(theirs, name)
		}
		e.editStruct(ours, theirs, probes)
	}
	return nil
}

// blank returns zeros, but for the constants that the schema knows the struct to have.
func (e *editor) blank(ours *node, size int) []byte {
	data := make([]byte, size)
	for _, f := range ours.get("fields").entries() {
		if at, width := int(f.num("at")), e.width(f); f.get("const") != nil && at+width <= size {
			named := e.declaration("constants", f.str("const"))
			value := cmp.Or(f.num("const"), named.num("value"))
			if f.str("const") == ours.key+"Size" {
				value = uint64(size)
			}
			copy(release.Put(data, at, width, value)[at:], named.str("text"))
		}
	}
	return data
}

var byteString = regexp.MustCompile(`^\[u8;\w+\]$`)

func describable(f *release.Member) bool {
	hasKnownType := f.Number || byteString.MatchString(f.Type)
	return f.Width > 0 && hasKnownType
}

// adopt finds the struct that has only changed its name, or else declares an empty one.
func (e *editor) adopt(theirs *release.Struct, name string) *node {
	renamed := e.all("structs").find(func(ours *node) bool {
		lacks := func(f *release.Member) bool { return ours.get("fields").named(f.Name) == nil }
		isGoneMetadata := e.Core.Struct(ours.key) == nil && len(e.carrying(ours.key)) > 0
		return isGoneMetadata && !slices.ContainsFunc(theirs.Fields, lacks)
	})
	if renamed != nil {
		renamed.because("was %s", renamed.key)
		e.renameEverywhere(renamed.key, name)
		return renamed
	}
	// The schema's files are mostly named as the crate's modules are.
	file := cmp.Or(e.files[theirs.Module+".yaml"], e.fileOf(e.declaration("structs", "Header")))
	e.notef("%s is a new struct: describe it, and mark with `is` the fields that the SDK should fill.", name)
	return declare(file, "structs", name, block("doc", docOf(theirs.Doc, name), "size", number(theirs.Size), "fields", &node{kind: list}))
}

func (e *editor) editStruct(ours *node, theirs *release.Struct, probes map[string]release.Probe) {
	isNew := len(ours.get("fields").kids) == 0
	if size := ours.num("size"); size != uint64(theirs.Size) {
		ours.because("had %d bytes", size)
		ours.set("size", number(theirs.Size))
	}
	e.renameFields(ours, theirs)
	fields := ours.get("fields")
	var slots []slot
	for _, f := range theirs.Fields {
		u := use{ours, fields.named(release.SchemaName(f.Name)), f, release.Probe{Mask: 1<<(8*f.Width) - 1}, nil}
		if probes != nil {
			// A bit that only a rule refused may or may not have a use, so the schema's word on it stands.
			u.Probe = probes[f.Name]
			u.Mask &= u.Free | e.allowedBits(u.field)
		}
		if enum := e.Core.Enum(f.Type); enum != nil && !enum.Newtype {
			u.closed = enum
		}
		if u.field == nil {
			u.field = row("name", release.SchemaName(f.Name), "at", "", "type", "")
			if f.Doc != "" {
				u.field.set("doc", word(f.Doc))
			}
		}
		u.change(func() {
			u.field.setNum("at", number(f.At))
			e.editType(u)
		})
		e.giveExamples(u, isNew)
		slots = append(slots, slot{u.field, f.At, f.Width})
	}
	e.arrange(ours, slots, theirs.Size)
	if ours.get("tail") == nil {
		for _, length := range theirs.Tail {
			name := strings.TrimSuffix(length, "_bytes")
			tail := ours.child("tail", list)
			tail.kids = append(tail.kids, row("name", name, "length", length, "doc", "the "+strings.ReplaceAll(name, "_", " ")))
			ours.because("has a tail")
		}
	}
}

// renameFields takes a new name in an old field's exact place for that field's.
func (e *editor) renameFields(ours *node, theirs *release.Struct) {
	for _, f := range theirs.Fields {
		name := release.SchemaName(f.Name)
		old := ours.get("fields").find(func(n *node) bool {
			kept := slices.ContainsFunc(theirs.Fields, func(f *release.Member) bool { return release.SchemaName(f.Name) == n.str("name") })
			return n.get("name") != nil && !kept && n.num("at") == uint64(f.At) && e.width(n) == f.Width
		})
		if old == nil || ours.get("fields").named(name) != nil {
			continue
		}
		from := old.str("name")
		e.notef("%s.%s lies where %s did, and is taken to be that field renamed.", ours.key, name, from)
		for _, n := range append(e.carrying(ours.key), ours) {
			before := n.String()
			renameField(n, from, name)
			if before != n.String() {
				n.because("%s was %s", name, from)
			}
		}
	}
}

// renameField spares the schema's own keys, such as "type" and "tail".
func renameField(declaration *node, from, to string) {
	for _, part := range declaration.kids {
		for _, item := range part.kids {
			switch part.key {
			case "examples":
				rename(item, from, to)
			case "rules":
				rename(item.get("require"), from, to)
				rename(item.get("broken_by"), from, to)
			case "fields", "tail":
				for _, value := range item.kids {
					if value.text == from && value.key != "is" {
						value.text = to
					}
				}
			}
		}
	}
}

// slot is a field or a reserved range in its place.
type slot struct {
	*node
	at, width int
}

// arrange makes the slots the struct's fields, in wire order. Its constants and reserved ranges stay
// where they still fit, and every other byte is reserved.
func (e *editor) arrange(ours *node, slots []slot, size int) {
	fields := ours.get("fields")
	for _, old := range fields.kids {
		s := slot{old, int(old.num("at")), e.width(old)}
		overlaps := func(other slot) bool { return s.at < other.at+other.width && other.at < s.at+s.width }
		name := old.str("name")
		isFixed := name == "" || old.get("const") != nil // a reserved range has no name
		stillFits := s.at+s.width <= size && !slices.ContainsFunc(slots, overlaps)
		switch {
		case slices.ContainsFunc(slots, func(other slot) bool { return other.node == old }):
		case isFixed && stillFits:
			slots = append(slots, s)
		case name != "":
			ours.among("gone", name)
			for _, owner := range append(e.carrying(ours.key), ours) {
				for _, example := range owner.get("examples").entries() {
					if example.get(name) != nil {
						example.unset(name)
						owner.among("gone", name)
					}
				}
			}
		}
	}
	slices.SortFunc(slots, func(a, b slot) int { return a.at - b.at })
	fields.kids = nil
	end := 0
	for _, s := range append(slots, slot{at: size}) {
		if s.at > end {
			fields.kids = append(fields.kids, row("at", number(end), "reserved", number(s.at-end)))
		}
		end = s.at + s.width
		if s.node != nil {
			fields.kids = append(fields.kids, s.node)
		}
	}
}
