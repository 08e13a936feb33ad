package gen

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/scanner"
	"go/token"
	"go/types"
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxRuleLength bounds one rule, in bytes. The longest in NNRP/1 takes 250.
const maxRuleLength = 4096

// ruleChecker turns Go's syntax tree of one rule into an expr, and refuses what the rule language lacks or what would
// mix types. Its methods return nil for a part with a mistake.
type ruleChecker struct {
	*loader
	fields map[string]*field
	source string
	node   *node
}

// parseCondition parses and checks source, which is the text of n. It returns nil after a mistake.
func (c *conditions) parseCondition(source string, n *node) *expr {
	checker := &ruleChecker{c.loader, c.visible(), source, n}
	if len(source) > maxRuleLength {
		return checker.fail(1, "the rule is longer than the limit of %d bytes; split it", maxRuleLength)
	}
	// Go's keywords are fine names for fields, so they are disguised, at the same length, while the rule is parsed.
	disguised := words.ReplaceAllStringFunc(source, func(word string) string {
		if token.IsKeyword(word) {
			return "_" + word[1:]
		}
		return word
	})
	tree, err := parser.ParseExpr(disguised)
	if list, ok := errors.AsType[scanner.ErrorList](err); ok {
		return checker.fail(token.Pos(list[0].Pos.Offset+1), "the rule is not a Go expression: %s", list[0].Msg)
	}
	e := checker.check(tree)
	if e != nil && !e.boolean {
		return checker.fail(1, "the rule is a number, not a condition; compare it with something")
	}
	return e
}

// place finds a part of the rule in the file. Folding changes only white space, so it counts the other characters.
func (c *ruleChecker) place(at token.Pos) position {
	before := c.source[:min(int(at)-1, len(c.source))]
	skip := utf8.RuneCountInString(before) - strings.Count(before, " ")
	lines := c.lines[c.node.pos.file]
	for pos := c.node.start; pos.line <= len(lines); pos.line, pos.column = pos.line+1, 1 {
		for line := []rune(lines[pos.line-1]); pos.column <= len(line); pos.column++ {
			if unicode.IsSpace(line[pos.column-1]) {
				continue
			}
			skip--
			if skip < 0 {
				return pos
			}
		}
	}
	return c.node.pos
}

func (c *ruleChecker) fail(at token.Pos, format string, args ...any) *expr {
	c.errorf(c.place(at), format, args...)
	return nil
}

func (c *ruleChecker) textOf(n ast.Node) string { return c.source[n.Pos()-1 : n.End()-1] }

func (c *ruleChecker) check(n ast.Expr) *expr {
	switch n := n.(type) {
	case *ast.ParenExpr:
		return c.check(n.X)
	case *ast.Ident, *ast.SelectorExpr:
		return c.name(n)
	case *ast.BasicLit:
		return c.literal(n)
	case *ast.BinaryExpr:
		return c.binary(n)
	case *ast.UnaryExpr:
		if _, literal := n.X.(*ast.BasicLit); literal && n.Op == token.SUB {
			return c.literal(n)
		}
		if n.Op != token.NOT {
			break
		}
		x := c.check(n.X)
		if x == nil {
			return nil
		}
		if !x.boolean {
			return c.fail(n.Pos(), "! needs a condition, and %s is a number", c.textOf(n.X))
		}
		return &expr{op: token.NOT, x: x, boolean: true}
	}
	return c.fail(n.Pos(), "a rule holds only fields, constants and operators, so not %s", types.ExprString(n))
}

// name resolves a field or a constant.
func (c *ruleChecker) name(n ast.Expr) *expr {
	name := c.textOf(n)
	if f := c.fields[name]; f != nil && f.untyped {
		c.unresolved++
		return nil
	} else if f != nil {
		e := &expr{
			op: token.IDENT, field: f, inHeader: strings.HasPrefix(name, headerPrefix),
			boolean: f.kind == boolField, signed: f.signed, wide: f.valueType() == u64, enum: f.enum,
		}
		if f.kind == floatField {
			e.float = f.bytes
		}
		return e
	}
	if constant, declared := c.operands[name]; declared {
		ofUnsoundEnum := constant != nil && constant.enum != nil && constant.enum.unsound
		if constant == nil || ofUnsoundEnum {
			c.unresolved++
		}
		return constant
	}
	if c.constants[name] != nil {
		return c.fail(n.Pos(), "%s is text, and a rule can only use numbers", name)
	}
	c.unknown(c.place(n.Pos()), "field or constant", name, slices.Concat(keysOf(c.fields), keysOf(c.operands)))
	return nil
}

func (c *ruleChecker) literal(n ast.Expr) *expr {
	text := c.textOf(n)
	digits := n
	if negative, ok := n.(*ast.UnaryExpr); ok {
		digits = negative.X
	}
	if digits.(*ast.BasicLit).Kind == token.FLOAT { // its bits depend on the field that it is compared with
		return &expr{op: token.INT, constant: true, float: u64.bytes, text: text}
	}
	value, err := parseNumber(text)
	if err != nil {
		return c.fail(n.Pos(), "%v", err)
	}
	if !u64.holds(value) && !value.IsInt64() {
		return c.fail(n.Pos(), "%s does not fit in 64 bits", text)
	}
	e := constantExpr(text, bitsOf(value), nil)
	if value.Sign() < 0 {
		e.signed, e.wide = true, false
	}
	return e
}

func (c *ruleChecker) binary(n *ast.BinaryExpr) *expr {
	x, y := c.check(n.X), c.check(n.Y)
	if x == nil || y == nil {
		return nil
	}
	if x.isSpecial() || y.isSpecial() {
		return c.special(n, x, y)
	}
	if n.Op == token.SHL {
		return c.shift(n, x, y)
	}
	if problem := mismatch(n.Op, x, y); problem != "" {
		return c.fail(n.OpPos, "in %s: %s", c.textOf(n), problem)
	}
	e := &expr{op: n.Op, x: x, y: y, constant: x.constant && y.constant}
	if _, compares := opposites[n.Op]; compares || x.boolean {
		e.boolean = true
		return e
	}
	e.signed, e.wide = x.signed || y.signed, x.wide || y.wide
	if isBitwise(n.Op) {
		e.enum = cmp.Or(x.enum, y.enum)
	}
	return e
}

// shift works out a constant such as 1 << WireFormat, so that nothing after the loader meets the operator.
func (c *ruleChecker) shift(n *ast.BinaryExpr, x, y *expr) *expr {
	if !x.constant || !y.constant || x.signed || y.signed {
		return c.fail(n.OpPos, "in %s: << needs a constant that is not negative on each side", c.textOf(n))
	}
	number, by := x.eval(nil), y.eval(nil)
	if by > uint64(bits.LeadingZeros64(number)) {
		return c.fail(n.OpPos, "%s does not fit in 64 bits", c.textOf(n))
	}
	return constantExpr(fmt.Sprint(number<<by), number<<by, nil)
}

func isBitwise(op token.Token) bool { return op == token.AND || op == token.OR || op == token.AND_NOT }

func isArithmetic(op token.Token) bool { return op == token.ADD || op == token.SUB || op == token.MUL }

// mismatch says why an operator cannot join two operands, or returns "".
func mismatch(op token.Token, x, y *expr) string {
	_, compares := opposites[op]
	logical := op == token.LAND || op == token.LOR
	computes := isBitwise(op) || isArithmetic(op) || op == token.REM
	takesConditions := logical || op == token.EQL || op == token.NEQ
	bothConditions := x.boolean && y.boolean
	hasPositiveDivisor := op == token.REM && y.constant && y.number().Sign() > 0
	switch {
	case !compares && !logical && !computes:
		return fmt.Sprintf("rules do not have the operator %s", op)
	case logical && !bothConditions:
		return fmt.Sprintf("%s joins conditions, not numbers", op)
	case x.boolean != y.boolean:
		return "one side is a condition and the other a number"
	case bothConditions && !takesConditions:
		return fmt.Sprintf("%s needs numbers, not conditions", op)
	case x.enum != nil && y.enum != nil && x.enum != y.enum:
		return fmt.Sprintf("one side is a %s and the other a %s", x.enum.name, y.enum.name)
	case x.signed && y.wide, x.wide && y.signed:
		return "a signed number cannot meet a u64"
	case x.constant && y.constant && op != token.OR:
		return "both sides are constant; write the result instead"
	case op == token.REM && !hasPositiveDivisor:
		return "% needs a positive constant on its right"
	case compares:
		return cmp.Or(outOfRange(x, y), outOfRange(y, x))
	}
	return ""
}

// outOfRange says why the field f can never equal the constant, or returns "".
func outOfRange(f, constant *expr) string {
	if f.field == nil || !constant.constant || f.field.valueType().holds(constant.number()) {
		return ""
	}
	return fmt.Sprintf("%s does not fit in %s, which is %s", constant.number(), f.fieldName(), f.field.valueType())
}
