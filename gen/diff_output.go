package gen

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// This file finds the changes that break nothing, yet alter what is generated.

// note reports such a change, unless the same subject turns out to have a weightier one.
func (d *differ) note(rule, subject string, pos position, detail string) {
	d.notes = append(d.notes, Change{Class: Compatible, Rule: rule, Subject: subject, Detail: detail, Place: pos.String(), Order: AnyOrder})
}

func (d *differ) addNotes() {
	weighty := map[string]bool{}
	for _, c := range d.changes {
		weighty[c.Subject] = true
	}
	d.changes = append(d.changes, slices.DeleteFunc(d.notes, func(c Change) bool { return weighty[c.Subject] })...)
}

func (d *differ) compareDocs(subject string, a, b *decl) {
	if a.written != b.written || a.spec != b.spec {
		d.note("doc-changed", subject, b.pos, "the doc changed")
	}
	switch {
	case a.deprecated == b.deprecated:
	case b.deprecated == "":
		d.report(Compatible, "deprecation-changed", subject, b.pos, "no longer deprecated")
	default:
		d.report(Compatible, "deprecation-changed", subject, b.pos, "deprecated: %s", b.deprecated)
	}
}

// compareFiles is for a declaration whose code goes to a file named after the schema's.
func (d *differ) compareFiles(a, b *decl) {
	if a.topic() != b.topic() {
		d.note("file-changed", b.name, b.pos, "moved here from "+a.pos.file)
	}
}

func (d *differ) compareExamples(subject string, pos position, before, after []assignment) {
	describe := func(values assignment) string {
		named := map[string]uint64{}
		for f, value := range values {
			if value != 0 {
				inHeader := slices.Contains(d.old.header.fields, f) || slices.Contains(d.new.header.fields, f)
				named[fmt.Sprint(d.currentName(f), inHeader)] = value
			}
		}
		return fmt.Sprint(named)
	}
	if !slices.Equal(mapped(before, describe), mapped(after, describe)) {
		d.note("examples-changed", subject, pos, "the values that generators start from changed")
	}
}

// compareOutput is the net under the rules. For the ABI and for the rest, if no change was found, it reports each
// generated file that differs all the same, such as by the order of its declarations.
func (d *differ) compareOutput() {
	isABI := func(c Change) bool { return strings.HasPrefix(c.Rule, "abi-") }
	abiListed, restListed := slices.ContainsFunc(d.changes, isABI), slices.ContainsFunc(d.changes, func(c Change) bool { return !isABI(c) })
	if !abiListed {
		d.compareEmitted(emitABI)
	}
	if !restListed {
		d.compareEmitted(func(o *output) {
			_, _ = o.emit()
			if !o.imports {
				emitMethods(o)
				emitDocs(o)
			}
		})
	}
}

func (d *differ) compareEmitted(emit func(*output)) {
	before, after := d.old.sdkOutput(), d.new.sdkOutput()
	emit(before)
	emit(after)
	names := append(keysOf(before.files), keysOf(after.files)...)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		a, b := bytes.Split(before.files[name], []byte("\n")), bytes.Split(after.files[name], []byte("\n"))
		line := 0
		for line < min(len(a), len(b)) && bytes.Equal(a[line], b[line]) {
			line++
		}
		if line < max(len(a), len(b)) {
			text := func(lines [][]byte) []byte { return bytes.TrimSpace(append(lines, nil)[line]) }
			d.report(Compatible, "output-changed", name, position{name, line + 1, 1}, "the generated line %q becomes %q", text(a), text(b))
		}
	}
}
