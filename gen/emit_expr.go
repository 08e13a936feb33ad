package gen

import (
	"go/token"

	"github.com/dave/jennifer/jen"
)

// This file writes a rule as Go. Rules are evaluated in 64 bits, so it converts operands wherever Go would refuse
// or overflow, and nowhere else.

// operand is Go code for part of a rule, with the type that Go gives it.
type operand struct {
	code       *jen.Statement
	typeName   string // empty for an untyped constant or a condition
	integer    integer
	precedence int
}

// leaf writes a field or a constant. The codecs and package gentest hold their values differently, so each has its own.
type leaf func(*expr) operand

// typedLeaf writes fields of the metadata m and the header h, and constants by name.
func typedLeaf(e *expr) operand {
	o := operand{code: jen.Id(e.text), precedence: token.HighestPrec}
	switch {
	case e.field != nil && e.inHeader:
		o.code, o.typeName, o.integer = jen.Id("h").Dot(e.field.goName), e.field.typeName(), e.field.valueType()
	case e.field != nil:
		o.code, o.typeName, o.integer = member(e.field), e.field.typeName(), e.field.valueType()
	case e.zeros != nil:
		o.code = jen.Parens(jen.Id(e.zeros.typeName()).Values())
	case e.enum != nil:
		o.typeName, o.integer = e.enum.goName, e.enum.integer
	}
	return o
}

// expr writes a whole expression, with brackets only where Go or the reader needs them.
func (write leaf) expr(e *expr) operand {
	switch e.op {
	case token.IDENT, token.INT:
		return write(e)
	case token.NOT:
		return operand{code: jen.Op("!").Add(write.expr(e.x).above(token.UnaryPrec)), precedence: token.UnaryPrec}
	}
	x, y := write.expr(e.x), write.expr(e.y)
	if mustWiden(e, x, y) {
		wide := integer{8, e.x.signed || e.y.signed}
		x, y = x.converted(wide), y.converted(wide)
	}

	result := x
	if x.typeName == "" {
		result = y
	}
	if e.boolean {
		result = operand{}
	}
	result.precedence = e.op.Precedence()
	left := result.precedence - 1
	if _, compares := opposites[e.op]; compares {
		left++ // (a == b) == c would be hard to read without its brackets
	}
	result.code = x.above(left).Op(e.op.String()).Add(y.above(result.precedence))
	return result
}

// mustWiden reports whether x and y, which are e's operands, must be converted to 64 bits.
func mustWiden(e *expr, x, y operand) bool {
	onIntegers := !e.x.boolean && !e.x.isSpecial() && !e.y.isSpecial()
	if !onIntegers {
		return false
	}
	if isArithmetic(e.op) { // it could overflow a narrower type
		return true
	}
	return !x.accepts(y, e.y) && !y.accepts(x, e.x)
}

// accepts reports whether the other operand can take this one's type without a conversion.
func (o operand) accepts(other operand, e *expr) bool {
	if o.typeName == other.typeName {
		return true
	}
	meetsUntyped := o.typeName != "" && other.typeName == ""
	return meetsUntyped && o.integer.holds(e.number())
}

func (o operand) converted(to integer) operand {
	if o.typeName == "" || o.typeName == to.goType() {
		return o
	}
	return operand{jen.Id(to.goType()).Call(o.code), to.goType(), to, token.HighestPrec}
}

// above returns the code, in brackets unless it binds more tightly than the given precedence.
func (o operand) above(precedence int) *jen.Statement {
	if o.precedence > precedence {
		return o.code
	}
	return jen.Parens(o.code)
}
