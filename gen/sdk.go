package gen

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"strings"
)

// checkSDK reports, as [Findings], the schema's methods whose names the hand-written SDK under root has taken.
func (m *Model) checkSDK(root fs.FS) error {
	names, err := fs.Glob(root, sdkDir+"/*.go")
	if err != nil {
		return err
	}
	l, fset := &loader{lines: m.lines}, token.NewFileSet()
	for _, name := range names {
		source, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		if isGenerated(source) || strings.HasSuffix(name, "_test.go") {
			continue
		}
		// A file that does not parse is the compiler's to report, and must not keep the generator from running.
		file, _ := parser.ParseFile(fset, name, source, parser.SkipObjectResolution)
		for n := range ast.Preorder(file) {
			owner, members := membersOf(n)
			for _, member := range members {
				for receiver, typeName := range receiverTypes {
					if pos, taken := m.methods[receiver][member.Name]; taken && typeName == owner {
						l.errorf(pos, "the Go name %s.%s is already taken at %s", owner, member.Name, fset.Position(member.Pos()))
					}
				}
			}
		}
	}
	return l.err()
}

// membersOf returns the method or the fields that a node declares, and the type that has them.
func membersOf(n ast.Node) (owner string, members []*ast.Ident) {
	switch n := n.(type) {
	case *ast.FuncDecl:
		if n.Recv.NumFields() == 1 {
			return strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*"), []*ast.Ident{n.Name}
		}
	case *ast.TypeSpec:
		if s, ok := n.Type.(*ast.StructType); ok {
			for _, f := range s.Fields.List {
				members = append(members, f.Names...)
			}
			return n.Name.Name, members
		}
	}
	return "", nil
}
