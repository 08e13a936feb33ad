package gen

import (
	"fmt"
	"math/bits"
	"slices"
)

func (l *loader) addEnum(e *enum) {
	l.export(e.name, e.pos)
	l.enums[e.name] = e
	l.model.enums = append(l.model.enums, e)
}

// addValue gives the enum a value, which rules may then name.
func (l *loader) addValue(e *enum, v *enumValue) {
	l.export(v.goName, v.pos)
	l.operands[v.goName] = constantExpr(v.goName, v.number, e)
	e.values = append(e.values, v)
}

func (l *loader) loadEnums(n *node, flags bool) {
	for _, e := range l.entries(n) {
		l.loadEnum(e, flags)
	}
}

// loadEnum reads one enum or set of flags. It is declared even with a mistake, so that its users are not reported too.
func (l *loader) loadEnum(source entry, flags bool) {
	before := l.mistakes()
	r := l.record(source.value, source.key.text, enumForm)
	e := &enum{decl: l.declareIn(r, source.key, typeNaming), flags: flags, open: l.boolean(r["open"])}
	e.spec = l.doc(r["spec"])
	var ok bool
	e.integer, ok = l.unsigned(r["type"])
	if !ok {
		e.integer = u64
	}
	prefix := e.name
	if r["prefix"] != nil {
		prefix = l.declare(r["prefix"], nil, typeNaming).name
	}
	l.addEnum(e)

	values, numbers := l.entries(r["values"]), scope{}
	if r["values"] != nil && len(values) == 0 {
		l.errorf(r["values"].pos, "%s needs at least one value", e.name)
	}
	for _, value := range values {
		v := l.loadValue(e, value, numbers)
		v.goName = prefix + v.goName
		l.addValue(e, v)
	}
	e.unsound = l.mistakes() != before
}

// loadValue reads a bare number, or a mapping that says more.
func (l *loader) loadValue(e *enum, source entry, numbers scope) *enumValue {
	r := map[string]*node{"value": source.value}
	if source.value.kind == mapNode {
		r = l.record(source.value, "a value of "+e.name, valueForm)
	}
	if r["terminal"] != nil && e.name != stateEnum {
		l.errorf(r["terminal"].pos, `"terminal" is only for a value of %s`, stateEnum)
		delete(r, "terminal")
	}
	v := &enumValue{decl: l.declareIn(r, source.key, fieldNaming)}
	l.later(func() { v.terminal = l.valueOf(r["terminal"], l.enums[terminalEnum]) })
	if e.flags && v.name == "none" {
		l.errorf(v.pos, `"none" is the text of an empty set of flags; choose another name`)
	}
	var ok bool
	v.number, ok = l.number(r["value"], e.integer)
	if !ok {
		return v
	}
	l.claim(numbers, "value", fmt.Sprintf("%#x", v.number), r["value"].pos)
	if e.flags && bits.OnesCount64(v.number) != 1 {
		l.errorf(r["value"].pos, "a flag is a single bit, and %#x is not", v.number)
	}
	return v
}

// checkTerminalsReached makes sure that every outcome is that of some state or message.
func (l *loader) checkTerminalsReached() {
	terminals := l.enums[terminalEnum]
	if terminals == nil || l.model.state == nil || l.partial {
		return
	}
	reached := append(
		mapped(l.model.state.values, func(v *enumValue) *enumValue { return v.terminal }),
		mapped(l.model.messages, func(m *message) *enumValue { return m.terminal })...)
	for _, v := range terminals.values {
		if !slices.Contains(reached, v) {
			l.errorf(v.pos, "nothing maps to the terminal state %s; give a value of %s or a message \"terminal: %[1]s\"", v.name, stateEnum)
		}
	}
}
