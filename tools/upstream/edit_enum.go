package main

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// enum returns the schema's enum or flags of this name, or nil.
func (e *editor) enum(name string) *node {
	return cmp.Or(e.declaration("enums", name), e.declaration("flags", name))
}

// enumFor returns the enum or flags that a field should have, or nil for none. The schema names
// many values that the release leaves as bare numbers, so a number keeps the type that it has.
func (e *editor) enumFor(u use) *node {
	now, crates := u.field.str("type"), e.Core.Enum(u.theirs.Type)
	switch {
	case u.theirs.Type == "MessageType":
		return &node{key: u.theirs.Type} // the generator builds it from the messages
	case crates == nil && u.theirs.Type[0] != 'u':
		return nil
	case crates == nil:
		return e.enum(now)
	case crates.Newtype:
		return cmp.Or(e.enum(now), e.declaration("flags", crates.Name))
	}
	if ours := cmp.Or(e.declaration("enums", crates.Name), e.declaration("enums", now)); ours != nil {
		return ours
	}
	ours := block("doc", docOf(crates.Doc, crates.Name), "type", cmp.Or(crates.Type, unsigned(u.theirs.Width)), "values", block())
	return declare(e.fileOf(u.owner), "enums", crates.Name, ours)
}

// editEnums fits each enum and set of flags to the fields that use it, and then each field to it.
func (e *editor) editEnums() {
	for _, ours := range e.all("enums").kids {
		uses, theirs := e.uses[ours], e.Core.Enum(ours.key)
		if i := slices.IndexFunc(uses, func(u use) bool { return u.closed != nil }); i >= 0 {
			theirs = uses[i].closed
			if ours.isTrue("open") {
				ours.unset("open")
				ours.because("was open")
			}
		}
		if theirs != nil && !theirs.Newtype {
			setValues(ours, theirs.Values, !ours.isTrue("open"))
		}
		e.fitUses(ours, func(u use) bool { return !u.masked() })
	}
	for _, ours := range e.all("flags").kids {
		masked := slices.DeleteFunc(slices.Clone(e.uses[ours]), func(u use) bool { return !u.masked() })
		if agree(masked, func(u use) uint64 { return u.Mask }) && masked[0].Mask != 0 && !ours.isTrue("open") {
			setValues(ours, e.flagsIn(masked[0], ours), true)
		}
		e.fitUses(ours, func(u use) bool {
			allowsSameBits := u.Mask == maskOf(ours) && !ours.isTrue("open")
			return !u.masked() || allowsSameBits
		})
	}
}

// agree tells whether there are uses, and all have the same property.
func agree[T comparable](uses []use, property func(use) T) bool {
	return len(uses) > 0 && !slices.ContainsFunc(uses, func(u use) bool { return property(u) != property(uses[0]) })
}

// fitUses changes the type's width if all its fields have another, and makes a plain number of any that it cannot describe.
func (e *editor) fitUses(ours *node, describes func(use) bool) {
	uses, width := e.uses[ours], widthOf(ours.str("type"))
	fits := func(u use) bool {
		storedNarrower := u.closed != nil && u.theirs.Width < width // only a closed enum may be
		return u.theirs.Width == width || storedNarrower
	}
	haveOneWidth := agree(uses, func(u use) int { return u.theirs.Width })
	if haveOneWidth && slices.ContainsFunc(uses, func(u use) bool { return !fits(u) }) {
		width = uses[0].theirs.Width
		ours.because("was a %s", ours.str("type"))
		ours.set("type", word(unsigned(width)))
	}
	for _, u := range uses {
		u.change(func() {
			if !fits(u) || !describes(u) {
				e.makePlain(u)
				return
			}
			u.field.setFlag("open", u.closed == nil && !u.masked() && !ours.isTrue("open"))
			if u.theirs.Width == width {
				u.field.unset("stored")
			}
			u.store(width)
		})
	}
}

// flagsIn names each bit of a field's mask: as the schema does, or as the release does, or by its place.
func (e *editor) flagsIn(u use, ours *node) (flags []release.Value) {
	var named []release.Value
	for _, v := range ours.get("values").kids {
		named = append(named, release.Value{Name: v.key, Number: valueOf(v)})
	}
	if theirs := e.Core.Enum(u.theirs.Type); theirs != nil {
		named = append(named, theirs.Values...)
	}
	for rest := u.Mask; rest != 0; rest &= rest - 1 {
		flag := release.Value{Name: fmt.Sprint("bit", bits.TrailingZeros64(rest)), Number: rest & -rest}
		if i := slices.IndexFunc(named, func(v release.Value) bool { return v.Number == flag.Number }); i >= 0 {
			flag = named[i]
		}
		flags = append(flags, flag)
	}
	return flags
}

func maskOf(flags *node) (mask uint64) {
	for _, v := range flags.get("values").kids {
		mask |= valueOf(v)
	}
	return mask
}

// valueOf reads "name: 3" or "name: {value: 3}".
func valueOf(v *node) uint64 {
	if v.kind == scalar {
		return block("value", v.text).num("value")
	}
	return v.num("value")
}

// setValues gives an enum the release's values. Where only the names differ, the schema's stay.
func setValues(ours *node, theirs []release.Value, exactly bool) {
	values := ours.get("values")
	var matched []*node
	for _, v := range theirs {
		same := values.find(func(n *node) bool { return sameName(n.key, v.Name) })
		if same == nil {
			same = values.find(func(n *node) bool {
				claimed := slices.ContainsFunc(theirs, func(other release.Value) bool { return sameName(n.key, other.Name) })
				return valueOf(n) == v.Number && !claimed
			})
		}
		switch {
		case same == nil:
			same = hex(v.Number)
			values.set(snake(v.Name), same)
			if !slices.Contains(ours.why, "new") {
				ours.among("new", same.key)
			}
		case valueOf(same) != v.Number:
			ours.because("%s was %#x", same.key, valueOf(same))
			cmp.Or(same.get("value"), same).text = hex(v.Number).text
		}
		matched = append(matched, same)
	}
	values.keep(func(n *node) bool {
		gone := exactly && !slices.Contains(matched, n)
		if gone {
			ours.among("gone", n.key)
		}
		return !gone
	})
}
