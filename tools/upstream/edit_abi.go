package main

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// abiEditor edits the part of the C ABI that the schema binds. It binds no further function or value.
type abiEditor struct {
	*editor
	root *node
}

const pointerSize = 8

var integerType = regexp.MustCompile(`^([ui](8|16|32|64)|usize)$`)

func (a *abiEditor) edit() {
	constants := a.root.get("constants")
	for _, c := range slices.Clone(constants.entries()) {
		if c.get("native") == nil {
			continue
		}
		if value, ok := a.FFI.Numbers[c.str("native")]; !ok {
			remove(constants, c, "the release has no "+c.str("native"))
		} else if value != c.num("value") {
			c.because("was %d", c.num("value"))
			c.set("value", number(value))
		}
	}
	for _, enum := range a.root.get("enums").entries() {
		a.editValues(enum)
	}
	for _, fn := range slices.Clone(a.root.get("functions").kids) {
		a.editFunction(fn)
	}
	a.editStructs()
}

// nativeValues returns the values that the crate has for an enum. It is false for one that names none.
func nativeValues(ffi *release.Crate, enum *node) (values []release.Value, ok bool) {
	if theirs := ffi.Enum(enum.str("native")); theirs != nil {
		return theirs.Values, true
	}
	prefix := enum.str("native_prefix")
	for name, value := range ffi.Numbers {
		if rest, found := strings.CutPrefix(name, prefix); found && prefix != "" {
			values = append(values, release.Value{Name: rest, Number: value})
		}
	}
	return values, prefix != "" || enum.get("native") != nil
}

func (a *abiEditor) editValues(enum *node) {
	theirs, ok := nativeValues(&a.FFI, enum)
	enum.get("values").keep(func(v *node) bool {
		i := slices.IndexFunc(theirs, func(t release.Value) bool { return sameName(t.Name, v.key) })
		if ok && i < 0 {
			enum.among("gone", v.key)
			return false
		}
		if ok && theirs[i].Number != v.num("value") {
			enum.because("%s was %s", v.key, v.str("value"))
			v.set("value", hex(theirs[i].Number))
		}
		return true
	})
}

// native returns the crate's name for a type of the schema.
func (a *abiEditor) native(name string) string {
	if s := a.root.get("structs").get(name); s != nil {
		return cmp.Or(s.str("native"), a.root.str("type_prefix")+name)
	}
	return cmp.Or(a.root.get("enums").get(name).str("type"), name)
}

// exists tells whether the schema's language can describe a type of the crate.
func (a *abiEditor) exists(native string) bool {
	if integerType.MatchString(a.integer(native)) {
		return true
	}
	isIndescribable := func(f *release.Member) bool {
		target, _ := pointee(f.Type)
		return target == native || !a.exists(target)
	}
	s := a.FFI.Struct(native)
	return s != nil && s.C && !slices.ContainsFunc(s.Fields, isIndescribable)
}

// integer returns the type that holds one of the crate's enums, and any other type as it is.
func (a *abiEditor) integer(native string) string {
	if enum := a.FFI.Enum(native); enum != nil {
		return enum.Type
	}
	return native
}

func pointee(native string) (target string, isPointer bool) {
	_, target, isPointer = strings.Cut(native, " ")
	if isPointer {
		return target, true
	}
	return native, false
}

// typeFor returns the schema's name for a type of the crate: the one given if that still fits.
// It declares a struct that the schema lacks, for editStructs to fill.
func (a *abiEditor) typeFor(native, now string) *node {
	native = a.integer(native)
	if a.native(now) == native {
		return word(now)
	}
	if integerType.MatchString(native) {
		return word(native)
	}
	if ours := a.root.get("structs").find(func(s *node) bool { return a.native(s.key) == native }); ours != nil {
		return word(ours.key)
	}
	name := strings.TrimPrefix(native, a.root.str("type_prefix"))
	ours := declare(a.root, "structs", name, block("doc", docOf(a.FFI.Struct(native).Doc, native)))
	if name == native {
		ours.set("native", word(native))
	}
	return word(name)
}

// setType gives a field or a parameter its type, under the key for pointers if it is one.
func (a *abiEditor) setType(member *node, native, pointerKey string) {
	key, other := "type", pointerKey
	target, isPointer := pointee(native)
	if isPointer {
		key, other = other, key
	}
	member.set(key, a.typeFor(target, cmp.Or(member.str(key), member.str(other))))
	member.unset(other)
}

func typeOf(member *node) string {
	return cmp.Or(member.str("type"), member.str("points_to"), member.str("out"))
}

// typesOf returns the types that a function or a struct of the schema names.
func typesOf(declaration *node) (types []string) {
	for _, member := range cmp.Or(declaration.get("params"), declaration.get("fields")).entries() {
		types = append(types, typeOf(member))
	}
	if declaration.get("returns") != nil {
		types = append(types, declaration.str("returns"))
	}
	return types
}

func (a *abiEditor) editFunction(fn *node) {
	theirs := a.FFI.Exported(a.root.str("function_prefix") + fn.key)
	if theirs == nil {
		if slices.ContainsFunc(typesOf(fn), func(name string) bool { return !a.exists(a.native(name)) }) {
			remove(a.root.get("functions"), fn, "the release has neither it nor all of its structs")
		} else if !fn.isTrue("optional") {
			fn.setFlag("optional", true)
			fn.because("the release lacks it")
			a.notef("%s is now optional: its Go name starts with Try, and its callers in ffi/ must do without it when a library lacks it.", fn.key)
		}
		return
	}
	unfit := func(p *release.Member) bool {
		target, _ := pointee(p.Type)
		return !a.exists(target) || strings.HasPrefix(p.Type, "*const")
	}
	if !a.exists(theirs.Returns) || slices.ContainsFunc(theirs.Params, unfit) {
		a.notef("%s is left as it is: the schema cannot describe %s.", fn.key, signature(theirs))
		return
	}
	before, old := fn.String(), fn.get("params").entries()
	var params []*node
	for i, p := range theirs.Params {
		param := row("name", strings.TrimPrefix(strings.TrimLeft(p.Name, "_"), "out_"))
		if len(old) == len(theirs.Params) {
			param = old[i]
		}
		a.setType(param, p.Type, "out")
		params = append(params, param)
	}
	if len(old)+len(params) > 0 {
		fn.child("params", list).kids = params
	}
	fn.set("returns", a.typeFor(theirs.Returns, fn.str("returns")))
	fn.setFlag("private", theirs.Private)
	if before != fn.String() {
		fn.because("is now %s", signature(theirs))
	}
}

func signature(f *release.Function) string {
	params := make([]string, len(f.Params))
	for i, p := range f.Params {
		params[i] = p.Name + ": " + p.Type
	}
	return fmt.Sprintf("%s(%s) -> %s", f.Name, strings.Join(params, ", "), cmp.Or(f.Returns, "()"))
}

// noteUnbound lists the functions and values that the release has added since the pinned one.
func (e *editor) noteUnbound(pinned *release.Crate) {
	abi := e.abi()
	for _, f := range e.FFI.Functions {
		bound := abi.get("functions").get(strings.TrimPrefix(f.Name, abi.str("function_prefix"))) != nil
		if f.Exported && pinned.Exported(f.Name) == nil && !bound {
			e.notef("The C ABI has a function that the pinned release lacks: %s", signature(f))
		}
	}
	for _, enum := range abi.get("enums").entries() {
		old, _ := nativeValues(pinned, enum)
		now, _ := nativeValues(&e.FFI, enum)
		slices.SortFunc(now, func(a, b release.Value) int { return cmp.Compare(a.Number, b.Number) })
		for _, v := range now {
			wasPinned := slices.ContainsFunc(old, func(o release.Value) bool { return o.Name == v.Name })
			if !wasPinned && enum.get("values").get(snake(v.Name)) == nil {
				e.notef("The C ABI's %s has a value that the pinned release lacks: %s, %#x", enum.key, snake(v.Name), v.Number)
			}
		}
	}
}
