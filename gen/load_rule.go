package gen

import (
	"maps"
	"slices"
	"strings"
)

// headerPrefix starts the name of a header's field, in a message's rules and examples.
const headerPrefix = "header."

// conditions loads the rules and examples of one struct or message, and tries the one on the other: every example must
// meet every rule, and each rule's broken_by must break that rule first. So generated tests start from values that are known.
type conditions struct {
	*loader
	owner     *decl
	layout    *layout
	header    *layout // nil for a struct, whose rules cannot see the header
	inherited []*rule // the rules of a message's metadata
	sound     bool    // no earlier mistake would make a trial misleading
}

// load reads the rules, and the examples or else takes the defaults. It returns no examples when they could not be tried.
func (c *conditions) load(ruleList, exampleList *node, defaults []assignment) ([]*rule, []assignment) {
	before := c.mistakes()
	examples, places := defaults, slices.Repeat([]position{c.owner.pos}, len(defaults))
	written := c.items(exampleList)
	if len(written) > 0 {
		examples, places = mapped(written, c.assignment), mapped(written, func(n *node) position { return n.pos })
	}
	ids := c.impliedIDs()
	rules := mapped(c.items(ruleList), func(n *node) *rule { return c.rule(n, ids) })
	if !c.sound || c.seesUnsoundEnum() || c.partial || c.mistakes() != before {
		return rules, nil
	}

	all := slices.Concat(c.inherited, rules)
	for i, example := range examples {
		if id := c.firstBroken(all, example); id != "" && len(written) > 0 {
			c.errorf(places[i], "this example of %s breaks the rule %s", c.owner.name, id)
		} else if id != "" {
			c.errorf(places[i], `%s needs "examples" of valid values, since the default one breaks the rule %s`, c.owner.name, id)
		}
	}
	if c.mistakes() != before {
		return rules, nil
	}
	for _, r := range rules {
		c.tryBreaking(r, all, examples[0])
	}
	return rules, examples
}

func (c *conditions) seesUnsoundEnum() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.visible())), (*field).hasUnsoundEnum)
}

// impliedIDs returns the ids that no rule may take, since other checks report them.
func (c *conditions) impliedIDs() scope {
	ids := reserved(append(mapped(c.layout.slots, (*field).ruleID), mapped(c.layout.tails, (*tail).ruleID)...)...)
	ids[ruleSize], ids[ruleTailLength] = position{}, position{}
	for _, r := range c.inherited {
		ids[r.name] = r.pos
	}
	return ids
}

func (c *conditions) rule(n *node, ids scope) *rule {
	source := c.record(n, "a rule", ruleForm)
	r := &rule{decl: c.declare(source["id"], source["doc"], fieldNaming), brokenBy: c.assignment(source["broken_by"])}
	r.broken, r.spec = r.brokenBy, c.doc(source["spec"])
	c.claim(ids, "rule id", r.name, r.pos)
	r.source = c.doc(source["require"])
	if r.source != "" {
		r.require = c.parseCondition(r.source, source["require"])
	}
	if r.doc == "" {
		r.doc = "It must hold that " + r.source + "."
	}
	return r
}

// tryBreaking completes the rule's broken_by values from an example, and makes sure that they single the rule out.
func (c *conditions) tryBreaking(r *rule, all []*rule, example assignment) {
	values := maps.Clone(example)
	maps.Copy(values, r.brokenBy)
	r.broken = values
	if r.require.eval(values) != 0 {
		c.errorf(r.pos, "broken_by does not break the rule %s, when applied to the first example of %s", r.name, c.owner.name)
	} else if id := c.firstBroken(all, values); id != r.name {
		c.errorf(r.pos, "broken_by of %s breaks the rule %s, which is checked first", r.name, id)
	}
}

// firstBroken returns the id that the generated code reports for the values, or "".
func (c *conditions) firstBroken(rules []*rule, values assignment) string {
	for _, f := range c.layout.fields {
		if !f.allows(values[f]) {
			return f.ruleID()
		}
	}
	for _, r := range rules {
		if r.require.eval(values) == 0 {
			return r.name
		}
	}
	return ""
}

// visible returns the fields that rules and examples may name.
func (c *conditions) visible() map[string]*field {
	fields := map[string]*field{}
	for _, f := range c.layout.fields {
		fields[f.name] = f
	}
	if c.header != nil {
		for _, f := range c.header.fields {
			if framing[f.name] == "" {
				fields[headerPrefix+f.name] = f
			}
		}
	}
	return fields
}

// assignment reads an example, or a rule's broken_by.
func (c *conditions) assignment(n *node) assignment {
	values, fields := assignment{}, c.visible()
	for _, e := range c.entries(n) {
		f := fields[e.key.text]
		if f == nil {
			c.unknown(e.key.pos, "field", e.key.text, keysOf(fields))
			continue
		}
		values[f] = c.fieldValue(f, e.value)
		if strings.HasPrefix(e.key.text, headerPrefix) && !f.hasUnsoundEnum() && !f.allows(values[f]) {
			c.errorf(e.value.pos, "this value breaks the header's rule %s", f.ruleID())
		}
	}
	return values
}

// fieldValue reads a number, true or false, the name of an enum's value, or a list of flags.
// For a byte string, the number is its first bytes.
func (c *conditions) fieldValue(f *field, n *node) (value uint64) {
	switch {
	case f.untyped:
		c.unresolved++
	case f.kind == boolField:
		return truth(c.boolean(n))
	case f.kind == floatField:
		text, ok := c.text(n)
		var err error
		value, err = parseFloat(strings.NewReplacer(".inf", "inf", ".nan", "nan").Replace(strings.ToLower(text)), f.bytes)
		if ok && err != nil {
			c.errorf(n.pos, "%q is not a number that fits in %s", text, f.encoding())
		}
	case f.kind == bytesField:
		value, _ = c.number(n, integer{bytes: min(f.bytes, u64.bytes)})
	case f.kind == enumField && f.enum.flags && n.kind == listNode:
		for _, item := range n.items {
			value |= c.fieldValue(f, item)
		}
	case f.kind == enumField && n.text != "" && n.text[0] > '9':
		if f.enum == c.model.messageType {
			n = &node{kind: scalarNode, pos: n.pos, text: strings.ToUpper(n.text)}
		}
		if v := c.valueOf(n, f.enum); v != nil {
			value = v.number
		}
	default:
		value, _ = c.number(n, f.integer)
	}
	return value
}
