package gen

import (
	"cmp"
	"go/token"
	"regexp"
	"strings"
	"unicode"
)

var nativeNaming = naming{regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`), "as in C"}

// nativeKeywords are the words of C and Rust that one might take for a field's name.
var nativeKeywords = strings.Fields("as auto case char const default double enum float fn for if in int long loop match mod ref " +
	"register return self short signed static struct switch type union unsigned use void while")

// abiLoader loads the section abi. Its names are apart from the rest of the schema's, since they go to another package.
type abiLoader struct {
	*loader
	abi   *abiModel
	types map[string]*abiType
	names scope // of the generated package
}

func (l *loader) loadABI(n *node) {
	if n == nil {
		return
	}
	if l.model.abi != nil {
		l.errorf(n.pos, "another file describes the ABI already")
		return
	}
	r := l.record(n, "the ABI", abiForm)
	a := &abiLoader{loader: l, abi: &abiModel{}, types: abiIntegers(), names: reserved(libraryInterface, "Open", "C")}
	l.model.abi, a.abi.crate = a.abi, a.native(r["crate"])
	typePrefix, functionPrefix := a.native(r["type_prefix"]), a.native(r["function_prefix"])
	for _, e := range l.entries(r["constants"]) {
		a.loadConstant(e)
	}
	for _, e := range l.entries(r["enums"]) {
		a.loadEnum(e)
	}
	for _, e := range l.entries(r["structs"]) {
		a.loadStruct(e, typePrefix)
	}
	methods := scope{}
	for _, e := range l.entries(r["functions"]) {
		a.loadFunction(e, functionPrefix, methods)
	}
}

func abiIntegers() map[string]*abiType {
	types := map[string]*abiType{
		"usize": {decl: decl{name: "usize", goName: "uintptr"}, c: "size_t", rust: "usize", size: pointerSize, align: pointerSize, number: u64},
	}
	for name, t := range integers {
		types[name] = &abiType{decl: decl{name: name, goName: t.goType()}, c: t.goType() + "_t", rust: name, size: t.bytes, align: t.bytes, number: t}
	}
	return types
}

func (a *abiLoader) native(n *node) string { return a.declare(n, nil, nativeNaming).name }

func (a *abiLoader) loadConstant(source entry) {
	r := a.record(source.value, "a constant", abiConstantForm)
	v := &abiValue{decl: a.declare(source.key, r["doc"], typeNaming), rust: a.native(r["native"])}
	v.number, _ = a.number(r["value"], u32)
	a.claim(a.names, "Go name", v.goName, v.pos)
	a.abi.constants = append(a.abi.constants, v)
}

func (a *abiLoader) loadEnum(source entry) {
	r := a.record(source.value, source.key.text, abiEnumForm)
	stored, ok := a.unsigned(r["type"])
	if !ok {
		stored = u64
	}
	base := a.types[stored.String()]
	e := &abiType{decl: a.declare(source.key, r["doc"], typeNaming), base: base, c: base.c, rust: base.rust, size: base.size, align: base.align, number: stored}
	a.claim(a.names, "Go name", e.goName, e.pos)
	rustEnum, rustPrefix, numbers := a.native(r["native"]), a.native(r["native_prefix"]), scope{}
	for _, value := range a.entries(r["values"]) {
		keys := a.record(value.value, "a value", abiValueForm)
		v := &abiValue{decl: a.declare(value.key, keys["doc"], fieldNaming)}
		if rustEnum != "" {
			v.rust = rustEnum + "::" + new(loader).camel(v.name) // Rust has no special spellings
		} else if rustPrefix != "" {
			v.rust = rustPrefix + strings.ToUpper(v.name)
		}
		v.goName = e.goName + v.goName
		a.claim(a.names, "Go name", v.goName, v.pos)
		v.number, ok = a.number(keys["value"], stored)
		if ok {
			a.claim(numbers, "value", hex(v.number).GoString(), keys["value"].pos)
		}
		e.values = append(e.values, v)
	}
	a.types[e.name], a.abi.enums = e, append(a.abi.enums, e)
}

func (a *abiLoader) loadStruct(source entry, prefix string) {
	before := a.mistakes()
	r := a.record(source.value, source.key.text, abiStructForm)
	s := &abiType{decl: a.declare(source.key, r["doc"], typeNaming), align: 1}
	a.claim(a.names, "Go name", s.goName, s.pos)
	s.c = cmp.Or(a.native(r["native"]), prefix+s.name)
	s.rust = s.c
	s.size, _ = a.extent(r["size"])
	copies := a.loadWires(s, r["takes"], r["gives"])
	names := reserved(append(nativeKeywords, takeMethod, giveMethod)...)
	for _, item := range a.items(r["fields"]) {
		keys := a.record(item, "a field", abiFieldForm)
		f := a.loadMember(item, keys, "points_to", names)
		f.at, _ = a.extent(keys["at"])
		if copies {
			a.loadWireField(s, f, keys["wire"])
		}
		_, align := f.extent()
		s.fields, s.align = append(s.fields, f), max(s.align, align)
	}
	if a.mistakes() == before {
		a.checkPlaces(s, r["size"].pos)
	}
	a.types[s.name], a.abi.structs = s, append(a.abi.structs, s)
}

// loadMember reads the name and the type of a field or a parameter.
func (a *abiLoader) loadMember(n *node, keys map[string]*node, pointerKey string, names scope) *abiField {
	f := &abiField{decl: a.declare(keys["name"], keys["doc"], fieldNaming), pointer: keys[pointerKey] != nil}
	before := a.mistakes()
	a.claim(names, "name", f.name, f.pos)
	if a.mistakes() == before {
		a.claim(names, "Go name", f.goName, f.pos)
	}
	if f.pointer == (keys["type"] != nil) {
		a.errorf(n.pos, `want either "type" or %q`, pointerKey)
	}
	f.of = a.typeOf(cmp.Or(keys["type"], keys[pointerKey]))
	return f
}

// typeOf resolves a type that is declared above, as C demands. For a mistake it returns a stand-in.
func (a *abiLoader) typeOf(n *node) *abiType {
	name, ok := a.text(n)
	if ok && a.types[name] == nil {
		a.unknown(n.pos, "ABI type", name, keysOf(a.types))
	}
	return cmp.Or(a.types[name], a.types[u8.String()])
}

// checkPlaces compares the written offsets and size with those that a C compiler chooses.
func (a *abiLoader) checkPlaces(s *abiType, sizePos position) {
	roundUp := func(n, align int) int { return (n + align - 1) / align * align }
	end := 0
	for _, f := range s.fields {
		size, align := f.extent()
		if at := roundUp(end, align); f.at != at {
			a.errorf(f.pos, "C puts %s.%s at %d, not %d", s.name, f.name, at, f.at)
			return
		}
		end = f.at + size
	}
	if size := roundUp(end, s.align); size == 0 {
		a.errorf(s.pos, "%s needs at least one field", s.name)
	} else if s.size != size {
		a.errorf(sizePos, "C gives %s %d bytes, not %d", s.name, size, s.size)
	}
}

func (a *abiLoader) loadFunction(source entry, prefix string, methods scope) {
	r := a.record(source.value, source.key.text, abiFunctionForm)
	f := &abiFunction{decl: a.declare(source.key, r["doc"], fieldNaming), returns: a.typeOf(r["returns"])}
	f.symbol, f.private, f.optional = prefix+f.name, a.boolean(r["private"]), a.boolean(r["optional"])
	if f.optional { // under the same name, a caller that drops the result would go on compiling
		f.goName = "Try" + f.goName
	}
	a.claim(methods, "Go name", f.goName, f.pos)
	names := reserved(append(nativeKeywords, "l", "result", "ok", "unsafe", "function")...)
	for _, item := range a.items(r["params"]) {
		p := a.loadMember(item, a.record(item, "a parameter", abiParamForm), "out", names)
		p.goName = a.lowerCamel(p.name)
		if token.IsKeyword(p.goName) {
			p.goName = "the" + withFirst(p.goName, unicode.ToUpper)
		}
		f.params = append(f.params, p)
	}
	a.abi.functions = append(a.abi.functions, f)
}
