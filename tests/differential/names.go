package differential

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
)

// survey pairs the oracle's structs and messages with ours, and notes whatever does not pair.
type survey struct {
	subjects    []subject
	differences []string
	unparsed    []string
}

func surveyOf(o *release.Oracle) (s survey) {
	for _, layout := range gen.Layouts() {
		carries := func(t gen.MessageType) bool { return t.Info().Metadata == layout }
		if theirs := o.ParserOf(layout.Name); theirs != nil {
			s.addStruct(layout, theirs)
		} else if slices.ContainsFunc(gen.MessageTypes(), carries) {
			s.notef("%s: nnrp-core has no such struct", layout.Name)
		} else {
			s.unparsed = append(s.unparsed, layout.Name) // other code than nnrp-core may well read it
		}
	}
	for _, theirs := range o.Parsed() {
		if gen.LayoutOf(release.SchemaName(theirs.Name)) == nil {
			s.notef("%s: the schema has no such struct", theirs.Name)
		}
	}
	known := slices.Clone(o.Messages())
	for _, t := range gen.MessageTypes() {
		i := slices.IndexFunc(known, func(m release.Value) bool { return strings.EqualFold(m.Name, strings.ReplaceAll(t.String(), "_", "")) })
		if i < 0 {
			s.notef("%v: nnrp-core has no such message", t)
			continue
		}
		s.addMessage(t.Info(), known[i], o)
		known = slices.Delete(known, i, i+1)
	}
	for _, theirs := range known {
		s.notef("%s: the schema has no such message (code %#02x)", theirs.Name, theirs.Number)
	}
	return s
}

func (s *survey) notef(format string, args ...any) {
	s.differences = append(s.differences, fmt.Sprintf(format, args...))
}

func (s *survey) addStruct(layout *gen.Layout, theirs *release.Struct) {
	before := len(s.differences)
	if theirs.Size != layout.Size {
		s.notef("%s: %d bytes in the schema, %d in nnrp-core", layout.Name, layout.Size, theirs.Size)
	}
	slots := slices.Concat(layout.Fields, layout.Fixed)
	var numbers []string
	for _, f := range theirs.Fields {
		name := release.SchemaName(f.Name)
		if i := slices.IndexFunc(slots, func(slot gen.LayoutField) bool { return slot.Name == name }); i < 0 {
			s.notef("%s.%s: the schema has no such field", layout.Name, name)
		} else if ours := slots[i]; f.Width != 0 && (f.At != ours.Offset || f.Width != ours.Width) {
			s.notef("%s.%s: %d bytes at %d in the schema, %d at %d in nnrp-core", layout.Name, name, ours.Width, ours.Offset, f.Width, f.At)
		}
		if f.Number {
			numbers = append(numbers, name)
		}
	}
	for _, ours := range layout.Fields {
		if !slices.ContainsFunc(theirs.Fields, func(f *release.Member) bool { return release.SchemaName(f.Name) == ours.Name }) {
			s.notef("%s.%s: nnrp-core has no such field", layout.Name, ours.Name)
		}
	}
	if len(s.differences) == before {
		s.subjects = append(s.subjects, structSubject(layout, theirs.Index, numbers))
	}
}

func (s *survey) addMessage(info *gen.MessageInfo, theirs release.Value, o *release.Oracle) {
	switch {
	case theirs.Number != uint64(info.Type):
		s.notef("%s: code %#02x in the schema, %#02x in nnrp-core", info.Name, int(info.Type), theirs.Number)
	case info.Metadata == nil:
		s.subjects = append(s.subjects, messageSubject(info, release.NoStruct, true))
	case slices.ContainsFunc(s.subjects, func(s subject) bool { return s.name == info.Metadata.Name }):
		if parser := o.ParserOf(info.Metadata.Name); parser.HasRules || parser.HasTail {
			s.subjects = append(s.subjects, messageSubject(info, parser.Index, parser.HasTail))
		}
	}
}
