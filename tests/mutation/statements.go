package mutation

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
)

// mutated returns the source of any node, with its mutants and those of its parts.
func (r *rewriter) mutated(n ast.Node) string {
	switch n := n.(type) {
	case *ast.GenDecl:
		if n.Tok != token.VAR {
			return r.original(n)
		}
	case *ast.BlockStmt, *ast.CaseClause:
		return r.withChildren(n, r.step)
	case *ast.IfStmt:
		return r.withChildren(n, func(child ast.Node) string {
			if child != n.Cond {
				return r.mutated(child)
			}
			id := r.add(child, "true", "false")
			return fmt.Sprintf("(mutantOn(%d) || !mutantOn(%d) && (%s))", id, id+1, r.mutated(child))
		})
	case *ast.ReturnStmt:
		return r.withChildren(n, r.result)
	case *ast.KeyValueExpr:
		return r.original(n.Key) + ": " + r.result(n.Value)
	case ast.Expr:
		return r.expression(n)
	}
	return r.withChildren(n, r.mutated)
}

// step mutates one of a list of statements. Any can be left out that neither declares a name nor ends a function.
func (r *rewriter) step(n ast.Node) string {
	removable := false
	switch n := n.(type) {
	case *ast.AssignStmt:
		if n.Tok != token.DEFINE {
			return fmt.Sprintf("if !mutantOn(%d) { %s }", r.add(n, "removed"), r.assignment(n))
		}
	case *ast.ExprStmt:
		call, isCall := n.X.(*ast.CallExpr)
		removable = !isCall || r.original(call.Fun) != "panic"
	case *ast.BranchStmt:
		removable = n.Tok == token.BREAK || n.Tok == token.CONTINUE
	case *ast.IncDecStmt, *ast.DeferStmt, *ast.GoStmt, *ast.SendStmt:
		removable = true
	}
	if !removable {
		return r.mutated(n)
	}
	return fmt.Sprintf("if !mutantOn(%d) { %s }", r.add(n, "removed"), r.mutated(n))
}

// assignment makes an update forget the old value, and a store keep it where the new one is zero.
func (r *rewriter) assignment(n *ast.AssignStmt) string {
	target, value := n.Lhs[0], n.Rhs[0]
	isShift := n.Tok == token.SHL_ASSIGN || n.Tok == token.SHR_ASSIGN
	isScalar := is(r.info.TypeOf(target), types.IsConstType)
	switch {
	case len(n.Lhs) > 1 || isShift || !isScalar:
	case n.Tok != token.ASSIGN:
		return fmt.Sprintf("if mutantOn(%d) { %s = %s } else { %s }", r.add(n, "="), r.original(target), r.original(value), r.mutated(n))
	case r.isBehindPointer(target) && r.info.Types[value].Value == nil:
		return fmt.Sprintf("%s = mutantStale(%d, %s, %s)", r.mutated(target), r.add(n, "skipped for zero"), r.original(target), r.mutated(value))
	}
	return r.mutated(n)
}

// isBehindPointer reports whether e is *p, p.field or p[i], and so may hold what an earlier call left there.
func (r *rewriter) isBehindPointer(e ast.Expr) bool {
	var base ast.Expr
	switch e := e.(type) {
	case *ast.StarExpr:
		base = e.X
	case *ast.SelectorExpr:
		base = e.X
	case *ast.IndexExpr:
		base = e.X
	}
	name, isName := base.(*ast.Ident)
	if !isName {
		return false
	}
	_, isPointer := r.info.TypeOf(name).(*types.Pointer)
	return isPointer
}

// result mutates a value that is returned or put in a literal, which can also be lost.
func (r *rewriter) result(n ast.Node) string {
	value := r.info.Types[n.(ast.Expr)]
	_, several := value.Type.(*types.Tuple)
	literal, isLiteral := n.(*ast.CompositeLit)
	needsContext := value.IsNil() || isLiteral && literal.Type == nil || r.hasUntypedShift(n)
	isEmpty := isLiteral && len(literal.Elts) == 0
	if value.Value != nil || several || needsContext || isEmpty {
		return r.mutated(n)
	}
	return fmt.Sprintf("mutantZero(%d, %s)", r.add(n, "zero"), r.mutated(n))
}
