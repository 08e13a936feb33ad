package gen

import (
	"fmt"
	"strings"
	"unicode"
)

// page builds one Markdown document. Text from the schema must go through prose or quoted on its way in.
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

// prose returns the doc, with any deprecation and the capability that is needed.
func (d *decl) prose() string { return d.withNeeds(prose(d.withDeprecation(d.doc)), "It") }

// withNeeds adds to text, which is already Markdown, that the subject needs a capability.
func (d *decl) withNeeds(text, subject string) string {
	if d.needs != "" {
		text += fmt.Sprintf(" %s needs the capability %s.", subject, quoted(d.needs))
	}
	return strings.TrimSpace(text)
}

func (d *decl) withDeprecation(doc string) string {
	if d.deprecated != "" {
		doc += " Deprecated: " + d.deprecated
	}
	return strings.TrimSpace(doc)
}

// quoted marks a name or a checked rule as code.
func quoted(text string) string {
	return "`" + strings.NewReplacer("|", `\|`, "`", "'").Replace(text) + "`"
}

func link(name string) string { return fmt.Sprintf("[%s](#%s)", name, strings.ToLower(name)) }

// emitDocs writes the protocol's reference, docs/protocol.md.
func emitDocs(o *output) {
	p := &page{}
	p.paragraph("<!-- %s -->", marker)
	p.paragraph("# Protocol reference")
	p.paragraph("Every message, layout and value of NNRP/1, as package `%s` names them. It is generated from [the schema](schema.md).", o.dir)
	p.paragraph("A packet is a %s, then the message's metadata, then its body. Numbers are little-endian and unaligned. "+
		"Each rule has an id, which a `ValidationError` reports. Besides the ids below, `%s` is a struct of the wrong length "+
		"and `%s` a body of the wrong length. What cites no page of the specification comes from the authors' runtime.", link(headerStruct), ruleSize, ruleTailLength)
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
	if len(o.keys) > 0 {
		p.paragraph("## Keys")
	}
	p.table([]string{"Key", "Meaning", "Fields", "In"}, mapped(o.keys, func(k *key) []string {
		fields := mapped(k.parts, func(p *keyPart) string { return quoted(p.source) })
		return []string{quoted(k.name), k.prose(), strings.Join(fields, ", "), strings.Join(mapped(namesOf(k.structs), link), ", ")}
	}))
	if len(o.extensions) > 0 {
		p.paragraph("## Extensions")
	}
	p.table([]string{"Type", "Extension", "Meaning", "Critical", "Payload"}, mapped(o.extensions, func(x *extension) []string {
		return []string{fmt.Sprintf("%#04x", x.number), quoted(x.name), x.prose(), fmt.Sprint(x.critical), link(x.layout.name)}
	}))
	p.paragraph("## Enums and flags")
	for _, e := range o.enums {
		if e.pos.file != builtinFile {
			p.enum(e)
		}
	}
	p.paragraph("## Constants")
	p.table([]string{"Name", "Value", "Meaning"}, mapped(o.constants, func(c *constant) []string {
		return []string{quoted(c.goName), quoted(c.literal()), c.prose()}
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
	return m.metadata.tailInWords()
}

func (s *layout) tailInWords() string {
	return strings.Join(mapped(s.tails, func(t *tail) string {
		switch {
		case t.element != nil:
			return fmt.Sprintf("%s, as %s times a %s (rule %s)", prose(t.doc), quoted(t.length.name), link(t.element.name), quoted(t.ruleID()))
		case t.number != nil:
			return fmt.Sprintf("%s, as %s times a %s", prose(t.doc), quoted(t.length.name), t.number.encoding())
		}
		return fmt.Sprintf("%s, with its length in %s", prose(t.doc), quoted(t.length.name))
	}), "; then ")
}

func (p *page) message(m *message) {
	p.paragraph("### %s", m.code.name)
	p.paragraph("%s", m.prose())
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
	facts = append(facts, m.traitsInWords()...)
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

func (m *message) traitsInWords() (facts []string) {
	if m.output {
		facts = append(facts, "Is output: dropped once its operation has been called off")
	}
	if m.forConnection {
		facts = append(facts, "Handled by the connection, whatever session its header names")
	}
	if m.goOnly {
		facts = append(facts, "Cannot be sent on the Rust runtime")
	}
	for _, c := range m.copies {
		facts = append(facts, fmt.Sprintf("The sender copies %s to the header's %s", quoted(c.from.name), quoted(c.to.name)))
	}
	if answer := m.answer(); answer != nil {
		facts = append(facts, "Answered by "+link(answer.code.name))
	}
	if question := m.question(); question != nil {
		fact := "Answers the oldest unanswered " + link(question.code.name)
		if k := m.exchange.key; k != nil {
			fact += " with the same " + quoted(k.name)
		}
		if r := m.exchange.refusal; r != nil {
			fact += fmt.Sprintf("; it is a refusal, %s, when %s", quoted(r.name), quoted(r.source))
		}
		facts = append(facts, fact)
	}
	return facts
}

func (p *page) rules(rules []*rule) {
	p.table([]string{"Rule", "Meaning", "Condition", "Specification"}, mapped(rules, func(r *rule) []string {
		return []string{quoted(r.name), prose(r.doc), quoted(r.source), prose(r.spec)}
	}))
}

// citation is a sentence to add to a declaration's text, if the specification has it.
func (d *decl) citation() string {
	if d.spec == "" {
		return ""
	}
	return " Specification: " + prose(d.spec) + "."
}

func (p *page) layout(s *layout) {
	p.paragraph("### %s", s.name)
	p.paragraph("%s It takes %d bytes.%s", s.prose(), s.size, s.citation())
	p.paragraph("```text\n%s\n```", s.diagram())
	if len(s.tails) > 0 {
		p.paragraph("It is followed by %s.", s.tailInWords())
	}
	p.table([]string{"Offset", "Bytes", "Field", "Type", "Meaning", "Rule"}, mapped(s.slots, func(f *field) []string {
		name, typeName, meaning, id := quoted(f.name), f.encoding(), f.withDeprecation(f.doc), ""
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
		return []string{fmt.Sprint(f.at), fmt.Sprint(f.bytes), name, typeName, f.withNeeds(prose(meaning), "Unless zero, it"), id}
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
	p.paragraph("%s %s.%s", e.prose(), kind, e.citation())
	p.table([]string{"Value", "Name", "Go name", "Notes"}, mapped(e.values, func(v *enumValue) []string {
		notes := v.prose()
		if v.terminal != nil {
			notes = strings.TrimSpace(notes + " Its outcome is " + quoted(v.terminal.name) + ".")
		}
		return []string{fmt.Sprintf("%#02x", v.number), quoted(v.name), quoted(v.goName), notes}
	}))
}
