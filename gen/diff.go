package gen

import (
	"cmp"
	"fmt"
	"slices"
)

// Class is how much a change between two schemas matters. A change has the most severe class that fits it.
type Class string

// The classes of change.
const (
	WireBreaking Class = "wire-breaking"   // bytes that were valid are refused, or mean something else
	ABIBreaking  Class = "ABI-breaking"    // the binding no longer matches the old native library
	APIBreaking  Class = "Go-API-breaking" // the bytes are the same, but Go code may need editing
	Compatible   Class = "compatible"
)

var severity = []Class{WireBreaking, ABIBreaking, APIBreaking, Compatible}

// Change is one difference between two schemas.
type Change struct {
	Class   Class  `json:"class"`
	Rule    string `json:"rule"`    // the kind of change; these ids are stable
	Subject string `json:"subject"` // such as a struct, or "Struct.field"
	Detail  string `json:"detail"`
	Place   string `json:"place"` // file:line:column in the new schema, or in the old one for something removed

	// Order is the rollout that this change alone forces. What is only added forces it once a new peer sends that.
	Order Order `json:"order"`
	// Needs is a new capability that takes the place of an order: a peer must be asked for it before the addition is sent.
	Needs string `json:"needs,omitempty"`
}

// String returns the change as one line.
func (c Change) String() string {
	return printable(fmt.Sprintf("%s: %s: %s: %s [%s]", c.Place, c.Class, c.Subject, c.Detail, c.Rule))
}

// comparisons run in this order, since the later ones use what the earlier ones matched up.
var comparisons = []func(*differ){
	(*differ).compareConstants,
	(*differ).compareCapabilities,
	(*differ).compareEnums,
	(*differ).compareStructs,
	(*differ).compareExtensions,
	(*differ).compareKeys,
	(*differ).compareMessages,
	(*differ).compareABI,
	(*differ).addNotes,
	(*differ).compareOutput,
}

// differ compares two models, one kind of declaration after another. It remembers which old declaration became which
// new one, so that a rename is reported once, and not again wherever the name is used.
type differ struct {
	old, new *Model
	changes  []Change
	notes    []Change // those that are listed only for a subject with no other

	// What each old declaration has become.
	enums   map[*enum]*enum
	structs map[*layout]*layout
	fields  map[*field]*field
}

// Diff lists what changed from one schema to another, the most severe first.
// The list is empty only if both generate the same files.
func Diff(before, after *Model) []Change {
	d := &differ{
		old: before, new: after, changes: []Change{},
		enums: map[*enum]*enum{}, structs: map[*layout]*layout{}, fields: map[*field]*field{},
	}
	for _, compare := range comparisons {
		compare(d)
	}
	slices.SortStableFunc(d.changes, func(a, b Change) int {
		return cmp.Compare(slices.Index(severity, a.Class), slices.Index(severity, b.Class))
	})
	return d.changes
}

// report lists a change. Unless its caller knows better, a break of the wire leaves no order that works.
func (d *differ) report(class Class, rule, subject string, pos position, format string, args ...any) {
	d.changes = append(d.changes, Change{
		Class: class, Rule: rule, Subject: subject, Detail: fmt.Sprintf(format, args...), Place: pos.String(),
		Order: AllAtOnce.onlyIf(class == WireBreaking),
	})
}

// last returns the change that was just reported.
func (d *differ) last() *Change { return &d.changes[len(d.changes)-1] }

// changed reports a value that differs.
func (d *differ) changed(class Class, rule, subject string, pos position, what string, before, after any) {
	if before != after {
		d.report(class, rule, subject, pos, "%s changed from %v to %v", what, before, after)
	}
}

// breaksIf returns the class if the condition holds, and otherwise the milder one.
func breaksIf(condition bool, class, milder Class) Class {
	if condition {
		return class
	}
	return milder
}

// pair is one declaration as the old schema and the new one have it.
type pair[T any] struct{ old, new T }

// match pairs declarations by name. Of the rest, it pairs those that renamed says are one thing under two names.
func match[T interface{ declared() *decl }](before, after []T, renamed func(a, b T) bool) (kept []pair[T], removed, added []T) {
	byName, known := map[string]T{}, map[string]bool{}
	for _, a := range before {
		known[a.declared().name] = true
	}
	for _, b := range after {
		byName[b.declared().name] = b
		if !known[b.declared().name] {
			added = append(added, b)
		}
	}
	for _, a := range before {
		if b, ok := byName[a.declared().name]; ok {
			kept = append(kept, pair[T]{a, b})
		} else if i := slices.IndexFunc(added, func(b T) bool { return renamed != nil && renamed(a, b) }); i >= 0 {
			kept, added = append(kept, pair[T]{a, added[i]}), slices.Delete(added, i, i+1)
		} else {
			removed = append(removed, a)
		}
	}
	return kept, removed, added
}

// reportAll reports each of a list of declarations. The prefix is what owns them.
func reportAll[T interface{ declared() *decl }](d *differ, class Class, rule, prefix, detail string, list []T) {
	for _, item := range list {
		d.report(class, rule, prefix+item.declared().name, item.declared().pos, "%s", detail)
	}
}

// renamed compares what all declarations have: the name, and with it the doc and the deprecation.
func (d *differ) renamed(rule, subject string, a, b *decl) {
	d.compareDocs(subject, a, b)
	if a.name != b.name {
		d.report(APIBreaking, rule, subject, b.pos, "renamed from %s", a.name)
	} else {
		d.changed(APIBreaking, rule, subject, b.pos, "the Go name", a.goName, b.goName)
	}
}

func (d *differ) compareConstants() {
	kept, removed, added := match(d.old.constants, d.new.constants, nil)
	reportAll(d, APIBreaking, "constant-removed", "", "removed", removed)
	reportAll(d, Compatible, "constant-added", "", "added", added)
	for _, c := range kept {
		d.compareDocs(c.new.name, &c.old.decl, &c.new.decl)
		d.compareFiles(&c.old.decl, &c.new.decl)
		class := breaksIf(!c.old.informative, WireBreaking, breaksIf(c.old.isText != c.new.isText, APIBreaking, Compatible))
		d.changed(class, "constant-changed", c.new.name, c.new.pos, "the value", c.old.literal(), c.new.literal())
	}
}

func (d *differ) compareCapabilities() {
	kept, removed, added := match(d.old.capabilities, d.new.capabilities, nil)
	reportAll(d, WireBreaking, "capability-removed", "", "removed", removed)
	reportAll(d, Compatible, "capability-added", "", "added", added)
	for _, c := range kept {
		d.renamed("capability-renamed", c.new.name, c.old, c.new)
	}
}

func (d *differ) compareEnums() {
	stored, checked := map[*enum]bool{}, map[*enum]bool{}
	for _, s := range d.old.structs {
		for _, f := range s.fields {
			stored[f.enum], checked[f.enum] = true, checked[f.enum] || f.closed
		}
	}
	kept, removed, added := match(d.old.enums, d.new.enums, func(a, b *enum) bool {
		sameValue := func(a, b *enumValue) bool { return a.name == b.name && a.number == b.number }
		return a.flags == b.flags && slices.EqualFunc(a.values, b.values, sameValue)
	})
	reportAll(d, APIBreaking, "enum-removed", "", "removed", removed)
	reportAll(d, Compatible, "enum-added", "", "added", added)
	for _, e := range kept {
		d.enums[e.old] = e.new
		if e.old != d.old.messageType {
			d.compareEnum(e.old, e.new, stored[e.old], checked[e.old])
		}
	}
}

func (e *enum) kind() string {
	if e.flags {
		return fmt.Sprint(e.integer, " flags")
	}
	return fmt.Sprint(e.integer, " enum")
}

// compareEnum is told whether some field holds the enum, and whether some field refuses its unnamed values.
func (d *differ) compareEnum(a, b *enum, stored, checked bool) {
	d.renamed("enum-renamed", b.name, &a.decl, &b.decl)
	d.compareFiles(&a.decl, &b.decl)
	if a.open != b.open {
		d.note("enum-openness-changed", b.name, b.pos, fmt.Sprintf(`"open" changed from %v to %v`, a.open, b.open))
	}
	d.changed(breaksIf(stored && a.flags != b.flags, WireBreaking, APIBreaking), "enum-type-changed", b.name, b.pos, "the type", a.kind(), b.kind())
	kept, removed, added := match(a.values, b.values, func(a, b *enumValue) bool { return a.number == b.number })
	d.forcing(AnyOrder, func() { // until orderValues meets a field that holds the enum
		reportAll(d, breaksIf(checked && !b.open, WireBreaking, APIBreaking), "value-removed", b.name+".", "removed", removed)
	})
	reportAll(d, Compatible, "value-added", b.name+".", "added", added)
	for _, v := range kept {
		subject := b.name + "." + v.new.name
		d.renamed("value-renamed", subject, &v.old.decl, &v.new.decl)
		d.compareNeeds(subject, &v.old.decl, &v.new.decl, traffic{})
		d.changed(breaksIf(stored, WireBreaking, APIBreaking), "value-renumbered", subject, v.new.pos, "the number", v.old.number, v.new.number)
		d.valueChanged(APIBreaking, "terminal-changed", subject, v.new.pos, "the terminal state", v.old.terminal, v.new.terminal)
	}
}

// valueChanged reports a reference that now means another value. One that was only renamed or renumbered is the same.
func (d *differ) valueChanged(class Class, rule, subject string, pos position, what string, a, b *enumValue) {
	if a != nil && b != nil && a.number == b.number {
		return
	}
	nothing := &enumValue{decl: decl{name: "nothing"}}
	d.changed(class, rule, subject, pos, what, cmp.Or(a, nothing).name, cmp.Or(b, nothing).name)
}
