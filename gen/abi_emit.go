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

// emitABI writes the binding's Go types, its cgo calls, and the Rust program that checks them against the crate.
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
			doc := fn.sentence()
			if fn.optional {
				doc += " If the library lacks this function, nothing is called and ok is false."
			}
			g.Add(comment(doc)).Add(fn.signature())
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

func (f *abiField) goType() *jen.Statement {
	if f.pointer {
		return jen.Op("*").Id(f.of.goName)
	}
	return jen.Id(f.of.goName)
}

func (fn *abiFunction) signature() *jen.Statement {
	params := mapped(fn.params, func(p *abiField) jen.Code { return jen.Id(p.goName).Add(p.goType()) })
	if fn.optional {
		return jen.Id(fn.goName).Params(params...).Params(jen.Id("_").Id(fn.returns.goName), jen.Id("ok").Bool())
	}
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
		Params(jen.Id("find").Func().Params(jen.Id("symbol").String(), jen.Id("needed").Bool()).Add(address)).Op("*").Id("library").
		Block(jen.Return(jen.Op("&").Id("library").Add(lines(mapped(a.functions, func(fn *abiFunction) jen.Code {
			return keyed(fn.slot(), jen.Id("find").Call(jen.Lit(fn.symbol), jen.Lit(!fn.optional)))
		})...))))
	for _, fn := range a.functions {
		f.Line().Func().Params(jen.Id("l").Op("*").Id("library")).Add(fn.signature()).BlockFunc(fn.wrapper)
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

// wrapper is the body of the Go method that calls fn.
func (fn *abiFunction) wrapper(g *jen.Group) {
	address, returns := jen.Id("l").Dot(fn.slot()), jen.Id(fn.returns.goName)
	results := []jen.Code{jen.Op("*").Add(recast(returns, jen.Op("&").Id("result")))}
	if fn.optional {
		g.If(address.Clone().Op("==").Nil()).Block(jen.Return())
		results = append(results, jen.True())
	}
	args := append([]jen.Code{address}, mapped(fn.params, (*abiField).cArgument)...)
	g.Id("result").Op(":=").Qual("C", "call_"+fn.symbol).Call(args...)
	g.Return(results...)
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
