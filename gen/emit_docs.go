package gen

import (
	"fmt"
	"strings"
	"unicode"
)

// page builds Markdown.
type page struct{ strings.Builder }

func (p *page) paragraph(format string, args ...any) { fmt.Fprintf(p, format+"\n\n", args...) }

// table writes nothing when there are no rows.
func (p *page) table(head []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	rule := mapped(head, func(string) string { return "---" })
	for _, row := range append([][]string{head, rule}, rows...) {
		fmt.Fprintf(p, "| %s |\n", strings.Join(row, " | "))
	}
	p.WriteString("\n")
}

var markup = strings.NewReplacer(
	`\`, `\\`, "|", `\|`, "<", "&lt;", ">", "&gt;", "&", "&amp;", "[", `\[`, "]", `\]`, "*", `\*`, "`", "\\`", "#", `\#`, "~", `\~`,
)

// prose keeps a schema's text from becoming markup.
func prose(text string) string { return markup.Replace(text) }

// quoted marks a name or a checked rule as code.
func quoted(text string) string {
	return "`" + strings.NewReplacer("|", `\|`, "`", "'").Replace(text) + "`"
}

func link(name string) string { return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name)) }

func emitDocs(o *output) {
	p := &page{}
	p.paragraph("<!-- %s -->", marker)
	p.paragraph("# Protocol reference")
	p.paragraph("Every message, layout and value of NNRP/1, as package `%s` names them. It is generated from [the schema](schema.md).", o.dir)
	p.paragraph("A packet is a %s, then the message's metadata, then its body. Numbers are little-endian and unaligned. "+
		"Each rule has an id, which a `ValidationError` reports. Besides the ids below, `%s` is a struct of the wrong length "+
		"and `%s` a body of the wrong length.", link(headerStruct), ruleSize, ruleTailLength)
	p.paragraph("[Messages](#messages) · [Layouts](#layouts) · [Enums and flags](#enums-and-flags) · [Constants](#constants)")

	p.paragraph("## Messages")
	p.table([]string{"Code", "Message", "Family", "Sent by", "Metadata"}, mapped(o.messages, func(m *message) []string {
		return []string{fmt.Sprintf("%#02x", m.code.number), link(m.code.name), m.family.name, m.senders(), m.metadataLink()}
	}))
	for _, m := range o.messages {
		p.message(m)
	}
	p.paragraph("## Layouts")
	for _, s := range o.structs {
		p.layout(s)
	}
	p.paragraph("## Enums and flags")
	for _, e := range o.enums {
		if e.pos.file != builtinFile {
			p.enum(e)
		}
	}
	p.paragraph("## Constants")
	p.table([]string{"Name", "Value", "Meaning"}, mapped(o.constants, func(c *constant) []string {
		return []string{quoted(c.goName), quoted(c.literal()), prose(c.doc)}
	}))
	p.table([]string{"Capability token", "Go name", "Stands for"}, mapped(o.capabilities, func(c *decl) []string {
		return []string{quoted(c.name), quoted(c.goName), prose(c.doc)}
	}))
	o.add("docs/protocol.md", []byte(strings.TrimSuffix(p.String(), "\n")), nil)
}

func (m *message) senders() string {
	switch {
	case m.fromClient && m.fromServer:
		return "either"
	case m.fromClient:
		return "client"
	}
	return "server"
}

func (m *message) metadataLink() string {
	if m.metadata == nil {
		return "none"
	}
	return link(m.metadata.name)
}

func (m *message) bodyInWords() string {
	switch {
	case m.tail.name == tailFree:
		return "any length"
	case m.strayBody:
		return "none; one that arrives is ignored"
	case m.tail.name == tailNone:
		return "none"
	}
	return strings.Join(mapped(m.tails(), func(t *tail) string {
		return fmt.Sprintf("%s, with its length in %s", prose(t.doc), quoted(t.length.name))
	}), "; then ")
}

func (p *page) message(m *message) {
	p.paragraph("### %s", m.code.name)
	p.paragraph("%s", prose(m.doc))
	facts := []string{"Metadata: " + m.metadataLink(), "Body: " + m.bodyInWords()}
	if m.longerMetadata {
		facts[0] += "; bytes past its end are ignored"
	}
	switch m.scope.name {
	case scopeOperation:
		facts = append(facts, "Operation: the one in "+quoted(m.metadata.operation().name))
	case scopeFrame:
		facts = append(facts, "Operation: the one of the header's frame")
	}
	if m.ends != nil {
		facts = append(facts, "Leaves the operation in the state "+quoted(m.ends.name))
	}
	if m.terminal != nil {
		facts = append(facts, "Finishes the operation with the outcome "+quoted(m.terminal.name))
	}
	var methods []string
	for _, receiver := range receivers {
		if name := m.methods[receiver]; name != "" {
			methods = append(methods, quoted(receiverTypes[receiver]+"."+name))
		}
	}
	if len(methods) > 0 {
		facts = append(facts, "Sent with "+strings.Join(methods, ", "))
	}
	p.paragraph("- %s", strings.Join(facts, "\n- "))
	p.rules(m.rules)
}

func (p *page) rules(rules []*rule) {
	p.table([]string{"Rule", "Meaning", "Condition"}, mapped(rules, func(r *rule) []string {
		return []string{quoted(r.name), prose(r.doc), quoted(r.source)}
	}))
}

func (p *page) layout(s *layout) {
	p.paragraph("### %s", s.name)
	p.paragraph("%s It takes %d bytes.", prose(s.doc), s.size)
	p.table([]string{"Offset", "Bytes", "Field", "Type", "Meaning", "Rule"}, mapped(s.slots, func(f *field) []string {
		name, typeName, meaning, id := quoted(f.name), fmt.Sprint(f.integer), f.doc, ""
		switch f.kind {
		case reservedField:
			name, typeName, meaning = "", "", "Reserved; zero."
		case enumField:
			typeName = link(f.enum.name)
		case boolField:
			typeName = "bool"
		}
		if f.kind == constField || f.mask != 0 {
			meaning += " " + withFirst(strings.TrimPrefix(f.requirement(), f.name+" "), unicode.ToUpper) + "."
		}
		if f.ruleID() != "" {
			id = quoted(f.ruleID())
		}
		return []string{fmt.Sprint(f.at), fmt.Sprint(f.bytes), name, typeName, prose(strings.TrimSpace(meaning)), id}
	}))
	p.rules(s.rules)
}

func (p *page) enum(e *enum) {
	kind := fmt.Sprint("A ", e.integer)
	if e.flags {
		kind += " of flags"
	}
	if e.open {
		kind += "; values without a name are valid too"
	}
	p.paragraph("### %s", e.name)
	p.paragraph("%s %s.", prose(e.doc), kind)
	p.table([]string{"Value", "Name", "Go name", "Notes"}, mapped(e.values, func(v *enumValue) []string {
		notes := prose(v.doc)
		if v.terminal != nil {
			notes = strings.TrimSpace(notes + " Its outcome is " + quoted(v.terminal.name) + ".")
		}
		return []string{fmt.Sprintf("%#02x", v.number), quoted(v.name), quoted(v.goName), notes}
	}))
}
