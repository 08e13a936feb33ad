package gen

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/dave/jennifer/jen"
)

const (
	abiDir           = "ffi/internal/abi"
	libraryInterface = "Library"
	takeMethod       = "Take"
	giveMethod       = "Wire"

	// abiPlatforms leaves out the 32-bit ones, where the schema's offsets do not hold.
	abiPlatforms = "cgo && unix && !(386 || arm || mips || mipsle)"
)

func emitABI(o *output) {
	if o.abi == nil {
		return
	}
	o.addGo(abiDir+"/types.gen.go", o.abiTypes())
	o.addGo(abiDir+"/calls.gen.go", o.abi.calls())
	o.add("native/layout/src/main.gen.rs", []byte(o.abi.rustProgram()), nil)
}

func abiFile() *jen.File { return newFile(SDKModule+"/"+abiDir, "abi") }

// abiTypes is the Go face of the ABI, which builds without cgo.
func (o *output) abiTypes() *jen.File {
	f := abiFile()
	f.ImportName(o.importPath, o.pkg)
	for _, c := range o.abi.constants {
		f.Add(comment(c.sentence())).Const().Id(c.goName).Op("=").Lit(int(c.number))
	}
	for _, e := range o.abi.enums {
		emitABIEnum(f, e)
	}
	for _, s := range o.abi.structs {
		f.Add(comment(s.sentence())).Type().Id(s.goName).StructFunc(func(g *jen.Group) {
			g.Id("_").Qual("structs", "HostLayout")
			for _, field := range s.fields {
				g.Id(field.goName).Add(field.goType()).Comment(inert(field.doc))
			}
		})
		o.emitWireCopy(f, s)
	}
	f.Add(comment(libraryInterface + " is one loaded copy of the native library. No call can be interrupted.")).
		Type().Id(libraryInterface).InterfaceFunc(func(g *jen.Group) {
		for _, fn := range o.abi.functions {
			g.Add(comment(fn.sentence())).Add(fn.signature())
		}
	})
	return f
}

func emitABIEnum(f *jen.File, e *abiType) {
	f.Add(comment(e.sentence())).Type().Id(e.goName).Id(e.base.goName)
	f.Add(comment("The values of " + e.goName + ".")).Const().DefsFunc(func(g *jen.Group) {
		for _, v := range e.values {
			g.Id(v.goName).Id(e.goName).Op("=").Add(hex(v.number)).Comment(inert(v.doc))
		}
	})
	f.Add(comment("String returns the value's name, or else its number.")).Func().Params(jen.Id("v").Id(e.goName)).Id("String").Params().String().Block(
		jen.Switch(jen.Id("v")).BlockFunc(func(g *jen.Group) {
			for _, v := range e.values {
				g.Case(jen.Id(v.goName)).Block(jen.Return(jen.Lit(v.name)))
			}
		}),
		jen.Return(jen.Qual("strconv", "FormatUint").Call(jen.Uint64().Call(jen.Id("v")), jen.Lit(10))),
	)
}

func (o *output) emitWireCopy(f *jen.File, s *abiType) {
	var copies []jen.Code
	for _, field := range s.fields {
		own := jen.Id("s").Dot(field.goName)
		switch {
		case field.wire == nil:
		case s.takes != nil:
			copies = append(copies, own.Op("=").Add(o.converted(member(field.wire), field, jen.Id(field.of.goName))))
		default:
			copies = append(copies, keyed(field.wire.goName, o.converted(own, field, o.wireType(field.wire))))
		}
	}
	method := jen.Func().Params(jen.Id("s").Op("*").Id(s.goName))
	if s.takes != nil {
		f.Add(comment(takeMethod + " fills the fields that m also has.")).Add(method).
			Id(takeMethod).Params(jen.Id("m").Op("*").Qual(o.importPath, s.takes.goName)).Block(copies...)
	} else if s.gives != nil {
		wire := jen.Qual(o.importPath, s.gives.goName)
		f.Add(comment(giveMethod + " returns the fields that travel on the wire.")).Add(method).
			Id(giveMethod).Params().Add(wire).Block(jen.Return(wire.Clone().Add(lines(copies...))))
	}
}

func (o *output) wireType(f *field) *jen.Statement {
	if f.enum != nil {
		return jen.Qual(o.importPath, f.enum.goName)
	}
	return jen.Id(f.goType())
}

// converted casts value to a type, unless the field has one type on both sides.
func (o *output) converted(value jen.Code, f *abiField, to *jen.Statement) jen.Code {
	if f.wire.enum == nil && f.wire.goType() == f.of.goName {
		return value
	}
	return to.Call(value)
}

func (f *abiField) goType() *jen.Statement {
	if f.pointer {
		return jen.Op("*").Id(f.of.goName)
	}
	return jen.Id(f.of.goName)
}

func (fn *abiFunction) signature() *jen.Statement {
	params := mapped(fn.params, func(p *abiField) jen.Code { return jen.Id(p.goName).Add(p.goType()) })
	return jen.Id(fn.goName).Params(params...).Id(fn.returns.goName)
}

// slot names the field that holds the function's address.
func (fn *abiFunction) slot() string { return withFirst(fn.goName, unicode.ToLower) + "At" }

// calls is the cgo side: the C declarations, a wrapper for each function and the layout assertions.
func (a *abiModel) calls() *jen.File {
	f := abiFile()
	f.HeaderComment("//\n//go:build " + abiPlatforms)
	f.CgoPreamble(a.cDeclarations())
	address := jen.Qual("unsafe", "Pointer")
	f.Add(comment("library holds the address of each function.")).Type().Id("library").StructFunc(func(g *jen.Group) {
		for _, fn := range a.functions {
			g.Id(fn.slot()).Add(address)
		}
	})
	f.Add(comment("bind looks up every function.")).Func().Id("bind").
		Params(jen.Id("find").Func().Params(jen.Id("symbol").String()).Add(address)).Op("*").Id("library").
		Block(jen.Return(jen.Op("&").Id("library").Add(lines(mapped(a.functions, func(fn *abiFunction) jen.Code {
			return keyed(fn.slot(), jen.Id("find").Call(jen.Lit(fn.symbol)))
		})...))))
	for _, fn := range a.functions {
		args := append([]jen.Code{jen.Id("l").Dot(fn.slot())}, mapped(fn.params, (*abiField).cArgument)...)
		f.Line().Func().Params(jen.Id("l").Op("*").Id("library")).Add(fn.signature()).Block(
			jen.Id("result").Op(":=").Qual("C", "call_"+fn.symbol).Call(args...),
			jen.Return(jen.Op("*").Add(recast(jen.Id(fn.returns.goName), jen.Op("&").Id("result")))),
		)
	}
	f.Add(comment("These compile only if Go lays each struct out as the schema says, and so as C does.")).Var().DefsFunc(func(g *jen.Group) {
		assert := func(want int, measure string, of jen.Code) {
			g.Id("_").Index(jen.Lit(want)).Byte().Op("=").Index(jen.Qual("unsafe", measure).Call(of)).Byte().Values()
		}
		for _, s := range a.structs {
			assert(s.size, "Sizeof", jen.Id(s.goName).Values())
			for _, field := range s.fields {
				assert(field.at, "Offsetof", jen.Id(s.goName).Values().Dot(field.goName))
			}
		}
	})
	return f
}

// recast views what pointer points at as another type of the same layout.
func recast(to, pointer jen.Code) *jen.Statement {
	return jen.Parens(jen.Op("*").Add(to)).Call(jen.Qual("unsafe", "Pointer").Call(pointer))
}

func (f *abiField) cArgument() jen.Code {
	cType := jen.Qual("C", f.of.c)
	switch {
	case f.pointer:
		return recast(cType, jen.Id(f.goName))
	case f.of.fields != nil:
		return jen.Op("*").Add(recast(cType, jen.Op("&").Id(f.goName)))
	}
	return cType.Call(jen.Id(f.goName))
}

func (f *abiField) cDeclaration() string {
	if f.pointer {
		return f.of.c + " *" + f.name
	}
	return f.of.c + " " + f.name
}

// cDeclarations has a trampoline for each function, since cgo cannot call through a pointer.
func (a *abiModel) cDeclarations() string {
	var c strings.Builder
	c.WriteString("#include <stddef.h>\n#include <stdint.h>\n")
	for _, s := range a.structs {
		c.WriteString("\ntypedef struct {\n")
		for _, f := range s.fields {
			fmt.Fprintf(&c, "\t%s;\n", f.cDeclaration())
		}
		fmt.Fprintf(&c, "} %s;\n_Static_assert(sizeof(%[1]s) == %d, \"size\");\n", s.c, s.size)
		for _, f := range s.fields {
			fmt.Fprintf(&c, "_Static_assert(offsetof(%s, %s) == %d, \"offset\");\n", s.c, f.name, f.at)
		}
	}
	for _, fn := range a.functions {
		params := mapped(fn.params, (*abiField).cDeclaration)
		declared := strings.Join(params, ", ")
		if declared == "" {
			declared = "void"
		}
		fmt.Fprintf(&c, "\ntypedef %s (*%s_fn)(%s);\n", fn.returns.c, fn.symbol, declared)
		fmt.Fprintf(&c, "static %s call_%s(%s) {\n\treturn ((%[2]s_fn)function)(%[4]s);\n}\n",
			fn.returns.c, fn.symbol, strings.Join(append([]string{"void *function"}, params...), ", "), strings.Join(namesOf(fn.params), ", "))
	}
	return c.String()
}

const rustPreamble = `
//! Prints how the crate lays out each struct that Go binds, under the Go names.
//! It compiles only if the schema's fields, constants and signatures are the crate's.

use %s::*;
use std::mem::{offset_of, size_of};

fn size_of_field<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

macro_rules! report {
    ($name:literal, $struct:ident, $($field_name:literal $field:ident),*) => {
        let _every_field = |$struct { $($field: _),* }: $struct| ();
        println!("{} {}", $name, size_of::<$struct>());
        $(println!("{}.{} {} {}", $name, $field_name, offset_of!($struct, $field), size_of_field(|s: &$struct| &s.$field));)*
    };
}

`

// rustProgram checks the schema against the crate that the library is built from.
func (a *abiModel) rustProgram() string {
	var r strings.Builder
	fmt.Fprintf(&r, "// %s\n"+rustPreamble, marker, a.crate)
	for _, v := range a.values() {
		if v.rust != "" {
			fmt.Fprintf(&r, "const _: () = assert!(%s as u64 == %#x);\n", v.rust, v.number)
		}
	}
	r.WriteString("\n")
	for _, fn := range a.functions {
		if !fn.private {
			fmt.Fprintf(&r, "const _: unsafe extern \"C\" fn%s = %s;\n", fn.rustSignature(), fn.symbol)
		}
	}
	r.WriteString("\nfn main() {\n")
	for _, s := range a.structs {
		fields := mapped(s.fields, func(f *abiField) string { return fmt.Sprintf("%q %s", f.goName, f.name) })
		fmt.Fprintf(&r, "    report!(%q, %s, %s);\n", s.goName, s.rust, strings.Join(fields, ", "))
	}
	return r.String() + "}\n"
}

func (a *abiModel) values() []*abiValue {
	all := append([]*abiValue{}, a.constants...)
	for _, e := range a.enums {
		all = append(all, e.values...)
	}
	return all
}

func (f *abiField) rustType() string {
	if f.pointer {
		return "*mut " + f.of.rust
	}
	return f.of.rust
}

func (fn *abiFunction) rustSignature() string {
	return fmt.Sprintf("(%s) -> %s", strings.Join(mapped(fn.params, (*abiField).rustType), ", "), fn.returns.rust)
}
