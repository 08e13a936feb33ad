package mutation

import (
	"fmt"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// replacements holds what each operator becomes.
var replacements = map[string][]string{
	"<": {"<=", ">="}, "<=": {"<", "==", ">"}, ">": {">=", "<="}, ">=": {">", "==", "<"}, "==": {"!=", "<=", ">="}, "!=": {"==", "<", ">"},
	"+": {"-", "left", "right"}, "-": {"+", "left"}, "*": {"+", "left", "right"}, "/": {"*", "left"}, "%": {"/", "left"},
	"&": {"|", "left", "right"}, "|": {"&", "^", "left", "right"}, "^": {"|", "&"}, "&^": {"&", "left"},
	"min": {"left", "right"}, "max": {"left", "right"},
}

func (r *rewriter) expression(e ast.Expr) string {
	value := r.info.Types[e]
	switch {
	case value.IsType():
		return r.original(e)
	case value.Value != nil:
		return r.constant(e, value)
	}
	switch e := e.(type) {
	case *ast.BinaryExpr:
		return r.binary(e)
	case *ast.CallExpr:
		return r.call(e)
	case *ast.UnaryExpr:
		if e.Op == token.NOT {
			return r.negatable(e)
		}
	case *ast.SliceExpr:
		if !e.Slice3 && r.info.Types[e.Low].Value != nil && r.info.Types[e.High].Value != nil {
			return r.window(e)
		}
	}
	return r.withChildren(e, r.mutated)
}

func (r *rewriter) constant(e ast.Expr, value types.TypeAndValue) string {
	name, ok := r.spell(value.Type)
	replaced := func(other string) string {
		return fmt.Sprintf("mutantReplace[%s](%d, %s, %s)", name, r.add(e, other), r.original(e), other)
	}
	switch {
	case !ok:
	case is(value.Type, types.IsInteger|types.IsFloat):
		return fmt.Sprintf("mutantStep[%s](%d, %s)", name, r.add(e, "+1", "-1"), r.original(e))
	case value.Value.Kind() == constant.Bool:
		return replaced(fmt.Sprint(!constant.BoolVal(value.Value)))
	case value.Value.Kind() == constant.String && constant.StringVal(value.Value) == "":
		return replaced(`"mutant"`)
	case value.Value.Kind() == constant.String:
		return replaced(`""`)
	}
	return r.original(e)
}

// window moves a range with constant ends as a whole. Most of its readers would ignore a longer one.
func (r *rewriter) window(e *ast.SliceExpr) string {
	id := r.add(e, "moved up", "moved down", "shortened")
	return fmt.Sprintf("%s[mutantStep[int](%d, int(%s)):mutantStep[int](%[2]d, int(%[4]s))-mutantReplace(%d, 0, 1)]",
		r.mutated(e.X), id, r.original(e.Low), r.original(e.High), id+2)
}

func (r *rewriter) negatable(e ast.Expr) string {
	return fmt.Sprintf("((%s) != mutantOn(%d))", r.withChildren(e, r.mutated), r.add(e, "negated"))
}

func (r *rewriter) binary(e *ast.BinaryExpr) string {
	operator := e.Op.String()
	both := func(kinds types.BasicInfo) bool {
		return is(r.info.TypeOf(e.X), kinds) && is(r.info.TypeOf(e.Y), kinds) && !r.hasUntypedShift(e)
	}
	compares := e.Op.Precedence() == token.EQL.Precedence()
	switch {
	case e.Op == token.LAND:
		return fmt.Sprintf("((mutantOn(%d) || %s) && (mutantOn(%d) || %s))", r.add(e.X, "true"), r.mutated(e.X), r.add(e.Y, "true"), r.mutated(e.Y))
	case e.Op == token.LOR:
		return fmt.Sprintf("(!mutantOn(%d) && (%s) || !mutantOn(%d) && (%s))", r.add(e.X, "false"), r.mutated(e.X), r.add(e.Y, "false"), r.mutated(e.Y))
	case compares && both(types.IsNumeric) && both(types.IsOrdered):
		others := replacements[operator]
		if r.comparesSizeWithZero(e) { // which has only two outcomes
			others = others[:1]
		}
		return r.operation("mutantCompare", e, e.X, e.Y, operator, others)
	case compares:
		return r.negatable(e)
	case replacements[operator] == nil || !both(types.IsInteger):
		return r.withChildren(e, r.mutated)
	}
	code := r.operation("mutantCompute", e, e.X, e.Y, operator, replacements[operator])
	canOverflow := e.Op == token.ADD || e.Op == token.SUB || e.Op == token.MUL
	if bits := r.bitsBeforeWidening(e); canOverflow && bits < bitsOf(r.info.TypeOf(e)) {
		code = fmt.Sprintf("mutantCut(%d, %s, %d)", r.add(e, fmt.Sprintf("wraps at %d bits", bits)), code, bits)
	}
	return code
}

func (r *rewriter) operation(function string, whole, x, y ast.Expr, operator string, others []string) string {
	return fmt.Sprintf(`%s(%d, %s, %s, "%s", "%s")`, function, r.add(whole, others...), r.mutated(x), r.mutated(y), operator, strings.Join(others, `", "`))
}

func (r *rewriter) call(e *ast.CallExpr) string {
	name := r.original(e.Fun)
	choosesOfTwo := r.info.Types[e.Fun].IsBuiltin() && replacements[name] != nil && len(e.Args) == 2
	switch {
	case r.hasUntypedShift(e):
	case choosesOfTwo && is(r.info.TypeOf(e), types.IsInteger):
		return r.operation("mutantCompute", e, e.Args[0], e.Args[1], name, replacements[name])
	case r.convertsInteger(e):
		bits := min(bitsOf(r.info.TypeOf(e)), bitsOf(r.info.TypeOf(e.Args[0]))) / 2
		return fmt.Sprintf("mutantCut(%d, %s, %d)", r.add(e, fmt.Sprintf("keeps %d bits", bits)), r.withChildren(e, r.mutated), bits)
	}
	return r.withChildren(e, r.mutated)
}

func (r *rewriter) convertsInteger(e *ast.CallExpr) bool {
	if !r.info.Types[e.Fun].IsType() {
		return false
	}
	from := r.info.Types[e.Args[0]]
	return from.Value == nil && is(from.Type, types.IsInteger) && is(r.info.TypeOf(e), types.IsInteger)
}

// bitsBeforeWidening returns the width in which e would be computed without its conversions.
func (r *rewriter) bitsBeforeWidening(e ast.Expr) int {
	if r.info.Types[e].Value != nil {
		return 0
	}
	switch e := ast.Unparen(e).(type) {
	case *ast.BinaryExpr:
		return max(r.bitsBeforeWidening(e.X), r.bitsBeforeWidening(e.Y))
	case *ast.CallExpr:
		if r.convertsInteger(e) {
			return bitsOf(r.info.TypeOf(e.Args[0]))
		}
	}
	return bitsOf(r.info.TypeOf(e))
}

// comparesSizeWithZero reports whether e asks if something that cannot be negative is zero.
func (r *rewriter) comparesSizeWithZero(e *ast.BinaryExpr) bool {
	right := r.info.Types[e.Y].Value
	call, isCall := e.X.(*ast.CallExpr)
	isSize := is(r.info.TypeOf(e.X), types.IsUnsigned) || isCall && r.original(call.Fun) == "len"
	return isSize && right != nil && constant.Sign(right) == 0 && slices.Contains([]token.Token{token.EQL, token.NEQ}, e.Op)
}

// hasUntypedShift reports whether n holds a shift such as 1<<i, whose type would change inside a call.
func (r *rewriter) hasUntypedShift(n ast.Node) bool {
	for part := range ast.Preorder(n) {
		e, ok := part.(*ast.BinaryExpr)
		isShift := ok && (e.Op == token.SHL || e.Op == token.SHR)
		if isShift && r.info.Types[e].Value == nil && r.info.Types[e.X].Value != nil {
			return true
		}
	}
	return false
}
