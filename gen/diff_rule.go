package gen

import (
	"fmt"
	"go/token"
	"slices"
)

// ruleSet is the rules of a struct or a message in one schema, with the struct that they are about.
type ruleSet struct {
	rules  []*rule
	layout *layout // nil for a message without metadata
}

// compareRules counts a rule as a break unless all that an old peer may send is shown to meet it.
func (d *differ) compareRules(owner string, before, after ruleSet, t traffic) {
	oldSender, newSender := d.proverFor(before, after.layout), d.proverFor(after, before.layout)
	kept, removed, added := match(before.rules, after.rules, func(a, b *rule) bool { return d.form(a.require) == d.form(b.require) })
	for _, r := range removed {
		d.forcing(t.receiversFirst().onlyIf(!newSender.meets(r.require)), func() {
			d.report(Compatible, "rule-removed", owner+"."+r.name, r.pos, "the rule is gone")
		})
	}
	for _, r := range added {
		tighter := !oldSender.meets(r.require)
		d.forcing(t.sendersFirst().onlyIf(tighter), func() {
			d.report(breaksIf(tighter, WireBreaking, Compatible), "rule-added", owner+"."+r.name, r.pos, "now requires %s", r.source)
		})
	}
	for _, r := range kept {
		subject := owner + "." + r.new.name
		d.renamed("rule-renamed", subject, &r.old.decl, &r.new.decl)
		if d.form(r.old.require) != d.form(r.new.require) {
			tighter, looser := !oldSender.meets(r.new.require), !newSender.meets(r.old.require)
			d.forcing(t.sendersFirst().onlyIf(tighter).and(t.receiversFirst().onlyIf(looser)), func() {
				d.report(breaksIf(tighter, WireBreaking, Compatible), "rule-changed", subject, r.new.pos, "required %s, and now requires %s",
					r.old.require.describe((*expr).fieldName), r.new.require.describe((*expr).fieldName))
			})
		} else if r.old.source != r.new.source && d.sameNames(r.old.require) {
			d.note("rule-respelled", subject, r.new.pos, "now written "+r.new.source)
		}
		d.compareExamples(subject, r.new.pos, []assignment{r.old.brokenBy}, []assignment{r.new.brokenBy})
	}
}

// form writes an expression of either schema so that equal ones have equal text.
func (d *differ) form(e *expr) string {
	return e.describe(func(e *expr) string { return fmt.Sprint(e.inHeader, d.currentName(e.field)) })
}

// sameNames reports whether no field in an old condition was renamed.
func (d *differ) sameNames(e *expr) bool {
	return !slices.ContainsFunc(e.operands(), func(e *expr) bool { return d.currentName(e.field) != e.field.name })
}

// prover tells whether all that the senders of one schema may send meets a condition of the other. It goes by the
// conditions' form: "&&", "||", and comparisons with constants. So it can miss a proof, but gives no false one.
type prover struct {
	form   func(*expr) string
	facts  *expr           // what holds for all that they send; nil if nothing is known
	zero   map[*field]bool // the other schema's fields in whose place they send zeros
	proved map[[2]*expr]bool
}

func (d *differ) proverFor(sender ruleSet, other *layout) *prover {
	p := &prover{form: d.form, zero: map[*field]bool{}, proved: map[[2]*expr]bool{}}
	for _, r := range sender.rules {
		p.assume(r.require)
	}
	if sender.layout == nil || other == nil {
		return p
	}
	for _, f := range sender.layout.fields {
		if f.isInteger() && !f.signed {
			p.assume(&expr{op: token.LEQ, x: &expr{op: token.IDENT, field: f}, y: constantExpr("", f.allowedBits(), nil)})
		}
	}
	for _, f := range other.fields {
		p.zero[f] = d.isReservedIn(sender.layout, f)
	}
	return p
}

func (p *prover) assume(fact *expr) {
	if p.facts != nil {
		fact = &expr{op: token.LAND, x: p.facts, y: fact}
	}
	p.facts = fact
}

func (p *prover) meets(goal *expr) bool { return p.implies(p.facts, goal) }

func (p *prover) implies(fact, goal *expr) bool {
	step := [2]*expr{fact, goal}
	holds, tried := p.proved[step]
	if !tried {
		holds = p.prove(fact, goal)
		p.proved[step] = holds
	}
	return holds
}

func (p *prover) prove(fact, goal *expr) bool {
	switch {
	case !slices.ContainsFunc(goal.operands(), func(e *expr) bool { return !p.zero[e.field] }):
		return goal.eval(nil) == 1
	case goal.op == token.LAND:
		return p.implies(fact, goal.x) && p.implies(fact, goal.y)
	case goal.op == token.LOR && (p.implies(fact, goal.x) || p.implies(fact, goal.y)):
		return true
	case fact == nil:
		return false
	case fact.op == token.LOR:
		return p.implies(fact.x, goal) && p.implies(fact.y, goal)
	case fact.op == token.LAND:
		return p.implies(fact.x, goal) || p.implies(fact.y, goal)
	}
	return p.form(fact) == p.form(goal) || p.boundImplies(fact, goal)
}

// boundImplies is for two comparisons of one number with a constant, such as n < 5 and n <= 9.
func (p *prover) boundImplies(fact, goal *expr) bool {
	if !fact.isBound() || !goal.isBound() || p.form(fact.x) != p.form(goal.x) {
		return false
	}
	if fact.x.signed != goal.x.signed || fact.y.float != goal.y.float { // the field has another type now
		return false
	}
	if fact.y.wide && goal.y.signed || goal.y.wide && fact.y.signed { // no Go type holds both constants
		return false
	}
	constantsAre := func(op token.Token) bool { return (&expr{op: op, x: fact.y, y: goal.y}).eval(nil) == 1 }
	switch fact.op {
	case token.EQL:
		return constantsAre(goal.op)
	case token.LSS:
		return slices.Contains([]token.Token{token.LSS, token.LEQ, token.NEQ}, goal.op) && constantsAre(token.LEQ)
	case token.GTR:
		return slices.Contains([]token.Token{token.GTR, token.GEQ, token.NEQ}, goal.op) && constantsAre(token.GEQ)
	case token.LEQ:
		return (goal.op == token.LSS || goal.op == token.NEQ) && constantsAre(token.LSS) || goal.op == token.LEQ && constantsAre(token.LEQ)
	case token.GEQ:
		return (goal.op == token.GTR || goal.op == token.NEQ) && constantsAre(token.GTR) || goal.op == token.GEQ && constantsAre(token.GEQ)
	}
	return false
}

// isBound reports whether the condition compares a number with a constant.
func (e *expr) isBound() bool {
	_, compares := opposites[e.op]
	return compares && e.y.constant && !e.x.boolean
}
