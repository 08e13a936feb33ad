package mutation

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
)

// rewriter turns the files of one package into source that holds their mutants.
type rewriter struct {
	fset    *token.FileSet
	pkg     *types.Package
	info    *types.Info
	mutants []Mutant

	// Where it is.
	file   *ast.File
	source string
	decl   string
}

// rewrite mutates the bodies of a file's functions and the values of its variables.
func (r *rewriter) rewrite(file *ast.File, source string) string {
	r.file, r.source = file, source
	var code []ast.Node
	names := map[ast.Node]string{}
	for n := range ast.Preorder(file) {
		if len(code) > 0 && n.Pos() < code[len(code)-1].End() {
			continue
		}
		switch n := n.(type) {
		case *ast.FuncDecl:
			if n.Body != nil {
				code, names[n.Body] = append(code, n.Body), funcName(n)
			}
		case *ast.GenDecl:
			if n.Tok == token.VAR {
				code, names[n] = append(code, n), n.Specs[0].(*ast.ValueSpec).Names[0].Name
			}
		}
	}
	return r.splice(file.FileStart, file.FileEnd, code, func(n ast.Node) string {
		r.decl = names[n]
		return r.mutated(n)
	})
}

func funcName(f *ast.FuncDecl) string {
	if f.Recv == nil {
		return f.Name.Name
	}
	return strings.TrimPrefix(types.ExprString(f.Recv.List[0].Type), "*") + "." + f.Name.Name
}

func (r *rewriter) between(from, to token.Pos) string {
	return r.source[from-r.file.FileStart : to-r.file.FileStart]
}

func (r *rewriter) original(n ast.Node) string { return r.between(n.Pos(), n.End()) }

// splice returns a range of the source with some of its nodes replaced.
func (r *rewriter) splice(from, to token.Pos, nodes []ast.Node, replace func(ast.Node) string) string {
	var text strings.Builder
	for _, n := range nodes {
		text.WriteString(r.between(from, n.Pos()))
		text.WriteString(replace(n))
		from = n.End()
	}
	return text.String() + r.between(from, to)
}

// withChildren returns the source of a node with each of its children replaced.
func (r *rewriter) withChildren(parent ast.Node, replace func(ast.Node) string) string {
	var children []ast.Node
	ast.Inspect(parent, func(n ast.Node) bool {
		if n != nil && n != parent {
			children = append(children, n)
		}
		return n == parent
	})
	return r.splice(parent.Pos(), parent.End(), children, replace)
}

// add declares a mutant of the node for each change, and returns the id of the first.
func (r *rewriter) add(n ast.Node, changes ...string) int {
	const context = 60 // bytes on each side
	at := r.fset.Position(n.Pos())
	before := strings.TrimLeft(r.source[at.Offset-min(at.Column-1, context):at.Offset], "\t")
	after, _, _ := strings.Cut(r.between(n.End(), min(n.End()+context, r.file.FileEnd)), "\n")
	code := strings.Join(strings.Fields(before+"«"+r.original(n)+"»"+after), " ")
	place := fmt.Sprintf("%s:%d:%d", filepath.Base(at.Filename), at.Line, at.Column)
	first := len(r.mutants) + 1
	for i, change := range changes {
		r.mutants = append(r.mutants, Mutant{ID: first + i, Place: place, Decl: r.decl, Code: code, Change: change})
	}
	return first
}

// is reports whether every type that t stands for is of one of the kinds.
func is(t types.Type, kinds types.BasicInfo) bool {
	if t == nil {
		return false
	}
	all := true
	switch t := t.Underlying().(type) {
	case *types.Basic:
		return t.Info()&kinds != 0
	case *types.Union:
		for term := range t.Terms() {
			all = all && is(term.Type(), kinds)
		}
		return all
	case *types.Interface: // a type parameter's constraint
		for embedded := range t.EmbeddedTypes() {
			if is(embedded, kinds) {
				return true
			}
		}
	}
	return false
}

// bitsOf returns the width that an integer type is sure to have.
func bitsOf(t types.Type) int {
	basic, ok := t.Underlying().(*types.Basic)
	if !ok {
		return 8
	}
	return 8 * int(types.SizesFor("gc", "386").Sizeof(basic))
}

// spell returns a type as the file can write it, if it can.
func (r *rewriter) spell(t types.Type) (name string, ok bool) {
	ok = true
	name = types.TypeString(types.Default(t), func(p *types.Package) string {
		if p == r.pkg {
			return ""
		}
		for _, spec := range r.file.Imports {
			if spec.Name == nil && spec.Path.Value == `"`+p.Path()+`"` {
				return p.Name()
			}
		}
		ok = false
		return ""
	})
	return name, ok
}
