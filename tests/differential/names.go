package differential

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// ourNames holds the structs and fields that the schema calls something else.
var ourNames = map[string]string{"CommonHeader": "Header", "message_type": "type"}

// unparsed lists the schema's structs that nnrp-core has no parser for.
var unparsed = []string{"ExtensionFrameDescriptor", "TensorProfilePatchBlock", "TicketHeader"}

// survey pairs the oracle's structs and messages with ours, and notes whatever does not pair.
type survey struct {
	subjects    []subject
	differences []string
}

func (o *Oracle) survey() (s survey) {
	for _, layout := range gen.Layouts() {
		if !slices.Contains(unparsed, layout.Name) {
			s.addStruct(layout, o.structs)
		}
	}
	for _, theirs := range o.structs {
		if gen.LayoutOf(ourName(theirs.name)) == nil {
			s.notef("%s: the schema has no such struct", theirs.name)
		}
	}
	known := slices.Clone(o.messages)
	for _, t := range gen.MessageTypes() {
		i := slices.IndexFunc(known, func(m coreMessage) bool {
			return strings.EqualFold(m.name, strings.ReplaceAll(t.String(), "_", ""))
		})
		if i < 0 {
			s.notef("%v: nnrp-core has no such message", t)
			continue
		}
		s.addMessage(t.Info(), known[i])
		known = slices.Delete(known, i, i+1)
	}
	for _, theirs := range known {
		s.notef("%s: the schema has no such message (code %#02x)", theirs.name, theirs.code)
	}
	return s
}

func ourName(theirs string) string { return cmp.Or(ourNames[theirs], theirs) }

func (s *survey) notef(format string, args ...any) {
	s.differences = append(s.differences, fmt.Sprintf(format, args...))
}

func (s *survey) addStruct(layout *gen.Layout, structs []coreStruct) {
	index := slices.IndexFunc(structs, func(c coreStruct) bool { return ourName(c.name) == layout.Name })
	if index < 0 {
		s.notef("%s: nnrp-core has no such struct", layout.Name)
		return
	}
	theirs := structs[index]
	alike := theirs.size == layout.Size
	if !alike {
		s.notef("%s: %d bytes in the schema, %d in nnrp-core", layout.Name, layout.Size, theirs.size)
	}
	fields := make([]string, len(theirs.fields))
	for i, name := range theirs.fields {
		if fields[i] = ourName(name); readerOf(layout, fields[i]) == nil {
			s.notef("%s.%s: the schema has no such field", layout.Name, name)
			alike = false
		}
	}
	for _, field := range layout.Fields {
		if !slices.Contains(fields, field.Name) {
			s.notef("%s.%s: nnrp-core has no such field, or not of this type", layout.Name, field.Name)
		}
	}
	if alike {
		s.subjects = append(s.subjects, structSubject(layout, index, fields))
	}
}

func (s *survey) addMessage(info *gen.MessageInfo, theirs coreMessage) {
	if theirs.code != int(info.Type) {
		s.notef("%s: code %#02x in the schema, %#02x in nnrp-core", info.Name, int(info.Type), theirs.code)
		return
	}
	alike := info.Metadata == nil ||
		slices.ContainsFunc(s.subjects, func(s subject) bool { return s.name == info.Metadata.Name })
	if alike && (theirs.hasRules || theirs.hasTail) {
		s.subjects = append(s.subjects, messageSubject(info, theirs.hasTail))
	}
}
