package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// use is a field of the schema beside what the release says of it.
type use struct {
	owner, field *node
	theirs       *release.Member
	release.Probe
	closed *release.Enum // the enum that the release parses it as, or nil
}

// masked tells whether the release reserves some of the field's bits.
func (u use) masked() bool { return u.closed == nil && u.Mask != 1<<(8*u.theirs.Width)-1 }

// change runs an edit of the field, and gives the reason if it made a difference.
func (u use) change(edit func()) {
	typed := func() string {
		c := u.field.clone()
		c.unset("name", "at", "doc")
		return c.String()
	}
	name, isNew, at, before := u.field.str("name"), u.field.str("at") == "", u.field.str("at"), typed()
	edit()
	switch {
	case slices.Contains(u.owner.why, "new") || u.owner.lists("new", name):
	case isNew:
		u.owner.among("new", name)
	case before != typed():
		u.owner.because("%s was %s", name, before)
	case at != u.field.str("at"):
		u.owner.among("moved", name)
	}
}

// width returns the bytes that a field of the schema takes.
func (e *editor) width(field *node) int {
	if bytes := cmp.Or(field.num("reserved"), field.num("size")); bytes > 0 {
		return int(bytes)
	}
	return widthOf(cmp.Or(field.str("stored"), e.enum(field.str("type")).str("type"), field.str("type")))
}

// allowedBits returns the bits that a field of the schema may set.
func (e *editor) allowedBits(field *node) uint64 {
	flags := e.declaration("flags", field.str("type"))
	if flags != nil && !flags.isTrue("open") && !field.isTrue("open") {
		return maskOf(flags)
	}
	return cmp.Or(field.num("mask"), math.MaxUint64)
}

// widthOf returns the bytes of a number type. A bool has one.
func widthOf(name string) int {
	bits, _ := strconv.Atoi(strings.TrimLeft(name, "uif"))
	return max(bits/8, 1)
}

func unsigned(width int) string { return fmt.Sprint("u", 8*width) }

// editType sets a field's type, unless that is an enum or flags, which editEnums settles once it knows every use.
func (e *editor) editType(u use) {
	if u.field.get("const") != nil && u.Free == 0 {
		u.field.set("type", word(unsigned(u.theirs.Width)))
		return
	}
	u.field.unset("const")
	switch enum := e.enumFor(u); {
	case enum != nil:
		u.field.set("type", word(enum.key))
		u.field.unset("mask", "size")
		e.uses[enum] = append(e.uses[enum], u)
	case u.theirs.Type == "bool":
		u.field.set("type", word("bool"))
		u.field.unset("mask", "open", "size")
		u.store(1)
	case !u.theirs.Number:
		u.field.set("type", word("bytes"))
		u.field.unset("mask", "open", "stored")
		u.field.setNum("size", number(u.theirs.Width))
	default:
		e.makePlain(u)
	}
}

func (e *editor) makePlain(u use) {
	name := u.theirs.Type
	if e.Core.Enum(name) != nil || widthOf(name) != u.theirs.Width {
		name = unsigned(u.theirs.Width)
	}
	u.field.set("type", word(name))
	u.field.unset("open", "stored", "size")
	switch {
	case !u.masked():
		u.field.unset("mask")
	case u.Mask == 0:
		u.field.unset("mask")
		u.field.set("const", number(0))
	default:
		u.field.setNum("mask", hex(u.Mask))
	}
}

// store says how wide the field is, if its type would make it another width.
func (u use) store(typeWidth int) {
	if u.theirs.Width != typeWidth || u.field.get("stored") != nil {
		u.field.set("stored", word(unsigned(u.theirs.Width)))
	}
}

// giveExamples keeps the examples valid where zero, which a field that they leave out has, is not.
func (e *editor) giveExamples(u use, isNew bool) {
	name := u.field.str("name")
	isZero := func(v release.Value) bool { return v.Number == 0 }
	lacksZero := u.closed != nil && !slices.ContainsFunc(u.closed.Values, isZero)
	zeroMayBeInvalid := isNew || lacksZero
	if u.Example == 0 || u.field.get("const") != nil || !zeroMayBeInvalid {
		return
	}
	value := number(u.Example).text
	if named := e.declaration("enums", u.field.str("type")).get("values").find(func(v *node) bool { return valueOf(v) == u.Example }); named != nil {
		value = named.key
	}
	if examples := u.owner.child("examples", list); len(examples.kids) == 0 {
		examples.kids = []*node{row()}
	}
	for _, owner := range append(e.carrying(u.owner.key), u.owner) {
		for _, example := range owner.get("examples").entries() {
			if example.get(name) == nil {
				example.set(name, word(value))
				owner.because("the examples need %s", name)
			}
		}
	}
}
