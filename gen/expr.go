package gen

import (
	"cmp"
	"fmt"
	"go/token"
	"math"
	"math/big"
	"slices"
)

// expr is a rule's condition, or a part of one, as a tree whose leaves are fields and constants. Its types are checked
// already, so it can be evaluated on an example and written as Go without fail. Numbers are evaluated in 64 bits.
type expr struct {
	op   token.Token // IDENT for a field, INT for a constant, else an operator
	x, y *expr       // the operands; y is nil under a "!"

	// What a leaf is.
	field    *field
	inHeader bool   // the field is the header's, not the metadata's
	text     string // how a constant is written
	value    uint64 // of a constant, sign-extended

	float int    // the width of a float, whose value is its bits
	zeros *field // the byte string that this constant is the zero value of

	// Its type.
	constant bool // it names no field
	boolean  bool // it is a condition, not a number
	signed   bool
	wide     bool  // it may not fit in an int64
	enum     *enum // the enum that its value belongs to, if any
}

func constantExpr(text string, value uint64, e *enum) *expr {
	return &expr{op: token.INT, text: text, value: value, constant: true, wide: value > math.MaxInt64, enum: e}
}

// number returns the value of a constant expression.
func (e *expr) number() *big.Int {
	if e.signed {
		return big.NewInt(int64(e.eval(nil)))
	}
	return new(big.Int).SetUint64(e.eval(nil))
}

func truth(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// opposites holds every comparison, with the one that is true when it is false.
var opposites = map[token.Token]token.Token{
	token.EQL: token.NEQ, token.NEQ: token.EQL,
	token.LSS: token.GEQ, token.GEQ: token.LSS,
	token.GTR: token.LEQ, token.LEQ: token.GTR,
}

// eval computes the expression for these values of its fields. A condition gives 1 or 0.
func (e *expr) eval(values assignment) uint64 {
	switch e.op {
	case token.INT:
		return e.value
	case token.IDENT:
		return values[e.field]
	case token.NOT:
		return 1 - e.x.eval(values)
	}
	x, y := e.x.eval(values), e.y.eval(values)
	if e.x.float != 0 {
		return truth(compareFloats(e.op, floatOf(x, e.x.float), floatOf(y, e.y.float)))
	}
	if e.x.signed || e.y.signed {
		return apply(e.op, int64(x), int64(y))
	}
	return apply(e.op, x, y)
}

// apply computes one binary operator on integers.
func apply[T int64 | uint64](op token.Token, x, y T) uint64 {
	switch op {
	case token.ADD:
		return uint64(x + y)
	case token.SUB:
		return uint64(x - y)
	case token.MUL:
		return uint64(x * y)
	case token.REM:
		return uint64(x % y)
	case token.AND, token.LAND:
		return uint64(x & y)
	case token.OR, token.LOR:
		return uint64(x | y)
	case token.AND_NOT:
		return uint64(x &^ y)
	}
	holdsWhen := [...][]token.Token{
		{token.LSS, token.LEQ, token.NEQ}, {token.EQL, token.LEQ, token.GEQ}, {token.GTR, token.GEQ, token.NEQ},
	}
	return truth(slices.Contains(holdsWhen[cmp.Compare(x, y)+1], op))
}

// negated returns the condition that holds when e does not, written without a leading "!" where it can be.
func (e *expr) negated() *expr {
	switch e.op {
	case token.NOT:
		return e.x
	case token.IDENT:
		return &expr{op: token.NOT, x: e, boolean: true}
	case token.LAND:
		return &expr{op: token.LOR, x: e.x.negated(), y: e.y.negated(), boolean: true}
	case token.LOR:
		return &expr{op: token.LAND, x: e.x.negated(), y: e.y.negated(), boolean: true}
	}
	if e.x.float != 0 { // a NaN fails both a comparison and its opposite
		return &expr{op: token.NOT, x: e, boolean: true}
	}
	return &expr{op: opposites[e.op], x: e.x, y: e.y, boolean: true}
}

// parts yields the expression and all that is in it, from left to right.
func (e *expr) parts(yield func(*expr) bool) { e.walk(yield) }

func (e *expr) walk(yield func(*expr) bool) bool {
	if e == nil {
		return true
	}
	return yield(e) && e.x.walk(yield) && e.y.walk(yield)
}

// operands returns the first mention of each field.
func (e *expr) operands() (found []*expr) {
	for e := range e.parts {
		if e.field != nil && !slices.ContainsFunc(found, func(seen *expr) bool { return seen.field == e.field }) {
			found = append(found, e)
		}
	}
	return found
}

// fieldName returns a field operand as a rule spells it.
func (e *expr) fieldName() string {
	if e.inHeader {
		return headerPrefix + e.field.name
	}
	return e.field.name
}

// describe writes the expression with numbers for constants, and whatever name returns for fields.
func (e *expr) describe(name func(*expr) string) string {
	switch {
	case e.constant && e.float != 0:
		return e.text
	case e.constant:
		return e.number().String()
	case e.op == token.IDENT:
		return name(e)
	case e.op == token.NOT:
		return "!" + e.x.describe(name)
	}
	return fmt.Sprintf("(%s %s %s)", e.x.describe(name), e.op, e.y.describe(name))
}
