package gen

import (
	"maps"

	"github.com/dave/jennifer/jen"
)

// This file says where the specification has each check, for the reports of the fuzzers.

// ruleSender is the id under which a message cites who may send it. No generated check reports it.
const ruleSender = "sender"

// specs returns the citation of each of the struct's checks, by rule id.
func (s *layout) specs() map[string]string {
	cited := ruleSpecs(s.rules)
	cited[ruleSize] = s.spec
	if len(s.tails) > 0 {
		cited[ruleTailLength] = s.spec
	}
	for _, f := range s.slots {
		switch {
		case f.isFixed(), f.kind == boolField:
			cited[f.ruleID()] = s.spec
		case f.closed && f.enum.name == messageTypeEnum: // which is made from the messages, and so cites nothing
			cited[f.ruleID()] = s.spec
		case f.closed:
			cited[f.ruleID()] = f.enum.spec
		}
	}
	return cited
}

// specs returns the citations that a message adds to those of its metadata.
func (m *message) specs() map[string]string {
	cited := ruleSpecs(m.rules)
	cited[ruleSender], cited[ruleTailLength] = m.senderSpec, m.bodySpec
	return cited
}

func ruleSpecs(rules []*rule) map[string]string {
	cited := map[string]string{}
	for _, r := range rules {
		cited[r.name] = r.spec
	}
	return cited
}

// specsKey writes the citations as a key of a table of package gentest, or nothing if there are none.
func specsKey(cited map[string]string) []jen.Code {
	maps.DeleteFunc(cited, func(_, spec string) bool { return spec == "" })
	if len(cited) == 0 {
		return nil
	}
	entries := mapped(keysOf(cited), func(id string) jen.Code { return jen.Lit(id).Op(":").Lit(cited[id]) })
	return []jen.Code{keyed("specs", jen.Map(jen.String()).String().Add(lines(entries...)))}
}
