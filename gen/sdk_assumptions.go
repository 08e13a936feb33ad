package gen

import (
	"fmt"
	"go/ast"
	goconstant "go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// The directives by which a line of hand-written code says what it takes for granted.
const (
	assumesDirective  = "//nnrpgen:assumes "  // names a message or a struct's field, and then traits that it must have
	requiresDirective = "//nnrpgen:requires " // gives a Go condition on the schema's constants
)

// actingTraits change what the runtime does with a message, so an assumption that leaves one out rules it out.
var actingTraits = []string{"ends", "terminal", "output", "capabilities", "for_connection"}

// checkAssumptions reports all that is no longer what a directive in this hand-written file assumes.
func (l *loader) checkAssumptions(file string, source []byte) {
	for i, line := range strings.Split(string(source), "\n") {
		place := position{file, i + 1, 1}
		if condition, ok := strings.CutPrefix(line, requiresDirective); ok {
			l.checkRequirement(place, strings.TrimSpace(condition))
		}
		rest, ok := strings.CutPrefix(line, assumesDirective)
		assumed := strings.Fields(rest)
		if !ok || len(assumed) == 0 {
			continue
		}
		if owner, name, isField := strings.Cut(assumed[0], "."); isField {
			l.checkAssumedField(place, owner, name, assumed[1:])
		} else {
			l.checkAssumedMessage(place, assumed[0], assumed[1:])
		}
	}
}

func (l *loader) checkTraits(place position, subject *decl, name string, assumed, traits []string) {
	for _, trait := range assumed {
		if !slices.Contains(traits, trait) {
			l.errorf(subject.pos, "the runtime assumes at %s that %s has %s", place, name, trait)
		}
	}
}

func (l *loader) checkAssumedMessage(place position, name string, assumed []string) {
	m := find(l.model.messages, name)
	if m == nil {
		l.unknown(place, "message", name, namesOf(l.model.messages))
	}
	if m == nil || m.family == nil || m.scope == nil {
		return
	}
	traits := strings.Fields(m.traits())
	l.checkTraits(place, &m.decl, name, assumed, traits)
	for _, trait := range traits {
		key, _, _ := strings.Cut(trait, "=")
		if slices.Contains(actingTraits, key) && !slices.Contains(assumed, trait) {
			l.errorf(m.pos, "the runtime assumes at %s that %s does not have %s", place, name, trait)
		}
	}
}

func (l *loader) checkAssumedField(place position, owner, name string, assumed []string) {
	s := find(l.model.structs, owner)
	if s == nil {
		l.unknown(place, "struct", owner, namesOf(l.model.structs))
		return
	}
	f := find(s.slots, name)
	if f == nil {
		l.errorf(s.pos, "the runtime assumes at %s that %s has the field %s", place, owner, name)
		return
	}
	traits := []string{fmt.Sprint("at=", f.at), "type=" + f.encoding()}
	for _, c := range l.model.allConstants() {
		if f.kind == constField && (c == f.source || !c.isText && c.number == f.fixed) {
			traits = append(traits, "const="+c.name)
		}
	}
	l.checkTraits(place, &f.decl, owner+"."+name, assumed, traits)
}

// allConstants returns the schema's constants, and those of its structs' sizes.
func (m *Model) allConstants() []*constant {
	return slices.Concat(m.constants, mapped(m.structs, (*layout).sizeConstant))
}

// checkRequirement has Go's own checker work out the condition. It reports a false one at the first constant that it names.
func (l *loader) checkRequirement(place position, condition string) {
	parsed, err := parser.ParseExpr(condition)
	if err != nil {
		l.errorf(place, "the condition is not a Go expression: %v", err)
		return
	}
	constants, blamed := types.NewPackage("schema", "schema"), place
	for n := range ast.Preorder(parsed) {
		name, _ := n.(*ast.Ident)
		if c := find(l.model.allConstants(), name.String()); c != nil {
			constants.Scope().Insert(c.object(constants))
			if blamed == place {
				blamed = c.pos
			}
		}
	}
	result, err := types.Eval(token.NewFileSet(), constants, token.NoPos, condition)
	switch {
	case err != nil:
		l.errorf(blamed, "the runtime requires at %s that %s: %v", place, condition, err)
	case result.Value == nil || result.Value.ExactString() != "true":
		l.errorf(blamed, "the runtime requires at %s that %s", place, condition)
	}
}

// object returns the constant as the generated package would declare it.
func (c *constant) object(in *types.Package) types.Object {
	if c.isText {
		return types.NewConst(token.NoPos, in, c.name, types.Typ[types.UntypedString], goconstant.MakeString(c.text))
	}
	return types.NewConst(token.NoPos, in, c.name, types.Typ[types.UntypedInt], goconstant.MakeUint64(c.number))
}
