package gen

import (
	"fmt"
	"strings"
)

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

// rustOptional checks a function only if the crate has it: the inner import then hides the stand-in.
const rustOptional = `#[allow(dead_code, improper_ctypes, unused_imports)]
const _: () = {
    extern "C" { fn %[2]s(%[4]s) -> %[5]s; }
    { use %[1]s::*; const _: unsafe extern "C" fn%[3]s = %[2]s; }
};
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
		switch {
		case fn.private:
		case fn.optional:
			params := mapped(fn.params, func(p *abiField) string { return "_: " + p.rustType() })
			fmt.Fprintf(&r, rustOptional, a.crate, fn.symbol, fn.rustSignature(), strings.Join(params, ", "), fn.returns.rust)
		default:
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
