package gen

import (
	"go/ast"
	"go/token"
	"math"
	"strconv"
)

// Floats and byte strings take part in rules only through comparisons, which this file checks and evaluates.

// parseFloat returns the bits of a float of this width.
func parseFloat(text string, bytes int) (uint64, error) {
	value, err := strconv.ParseFloat(text, 8*bytes)
	if bytes == 4 {
		return uint64(math.Float32bits(float32(value))), err
	}
	return math.Float64bits(value), err
}

func floatOf(bits uint64, bytes int) float64 {
	if bytes == 4 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}

// compareFloats follows IEEE 754, as Go does: with a NaN, only != holds.
func compareFloats(op token.Token, x, y float64) bool {
	return map[token.Token]bool{
		token.EQL: x == y, token.NEQ: x != y, token.LSS: x < y, token.LEQ: x <= y, token.GTR: x > y, token.GEQ: x >= y,
	}[op]
}

func (e *expr) is(kind fieldKind) bool { return e.field != nil && e.field.kind == kind }

// isSpecial reports whether the operand is a float or a byte string.
func (e *expr) isSpecial() bool { return e.float != 0 || e.is(bytesField) }

// special checks an operator of which one operand is special.
func (c *ruleChecker) special(n *ast.BinaryExpr, x, y *expr) *expr {
	e := &expr{op: n.Op, x: x, y: y, boolean: true}
	subject, other := x, &e.y
	if x.constant {
		subject, other = y, &e.x
	}
	_, compares := opposites[n.Op]
	otherFits := (*other).constant || (*other).float == subject.float
	switch {
	case x.is(bytesField) || y.is(bytesField):
		isZero := (*other).constant && (*other).float == 0 && (*other).eval(nil) == 0
		asksEquality := n.Op == token.EQL || n.Op == token.NEQ
		if !isZero || !asksEquality {
			return c.fail(n.OpPos, "in %s: a rule can only ask whether a byte string is all zeros, with == 0 or != 0", c.textOf(n))
		}
		*other = &expr{op: token.INT, constant: true, zeros: subject.field}
	case !compares || !subject.is(floatField) || !otherFits:
		return c.fail(n.OpPos, "in %s: a float field can only be compared, with a constant or a field of its own type", c.textOf(n))
	case (*other).constant:
		text := (*other).text
		if (*other).float == 0 {
			text = (*other).number().String()
		}
		bits, err := parseFloat(text, subject.float)
		if err != nil {
			return c.fail(n.OpPos, "in %s: %s does not fit in %s", c.textOf(n), text, subject.field.encoding())
		}
		text = strconv.FormatFloat(floatOf(bits, subject.float), 'g', -1, 8*subject.float)
		*other = &expr{op: token.INT, constant: true, float: subject.float, value: bits, text: text}
	}
	return e
}
