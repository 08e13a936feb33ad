package release

import (
	"cmp"
	"encoding/json"
	"slices"
)

// Crate holds a crate's public declarations, as the oracle read them in its source.
// native/oracle/build/source.rs says more of each part.
type Crate struct {
	Version   string
	Structs   []*Struct
	Enums     []*Enum
	Functions []*Function
	Numbers   map[string]uint64
	Texts     map[string][]string
}

// Struct is a struct with named fields.
type Struct struct {
	Name, Module, Doc string
	Fields            []*Member
	Tail              []string // the fields that give the lengths of its tail
	C                 bool     // it is laid out as C would

	Parser `json:"-"`
	Index  byte `json:"-"` // its subject in a question
}

// Parser is what the running oracle knows of a struct. The size is 0 unless nnrp-core parses it.
type Parser struct {
	Size              int
	HasRules, HasTail bool // what nnrp-core checks of a message that carries it
}

// Member is a field or a parameter.
type Member struct {
	Name, Doc, Type string
	At, Width       int  // where the parser reads it; the width is 0 if that is unknown
	Number          bool // a verdict has its value
}

// Enum is an enum without data, or a newtype of an integer.
type Enum struct {
	Name, Doc, Type string
	Newtype         bool
	Values          []Value
}

// Value is a variant of an enum, or a constant of a newtype.
type Value struct {
	Name   string
	Number uint64
}

// Function is a function or a method.
type Function struct {
	Name, Returns string
	Params        []*Member
	Exported      bool // the library has it as a C symbol
	Private       bool // Rust code cannot name it
}

func (o *Oracle) readDescription() error {
	var parsers []struct {
		Name string
		Parser
	}
	for _, into := range []any{o, &parsers} {
		line, err := o.answers.ReadBytes('\n')
		if err != nil {
			return err
		}
		if err := json.Unmarshal(line, into); err != nil {
			return err
		}
	}
	for i, p := range parsers {
		s := o.Core.Struct(p.Name)
		s.Parser, s.Index = p.Parser, byte(i)
	}
	return nil
}

// Parsed returns the structs of fixed size that nnrp-core parses.
func (o *Oracle) Parsed() []*Struct {
	return slices.DeleteFunc(slices.Clone(o.Core.Structs), func(s *Struct) bool { return s.Size == 0 })
}

// Messages returns the name and code of each message.
func (o *Oracle) Messages() []Value { return o.Core.Enum("MessageType").Values }

// Struct returns the struct with this name, or nil.
func (c *Crate) Struct(name string) *Struct {
	return first(c.Structs, func(s *Struct) bool { return s.Name == name })
}

// Enum returns the enum with this name, or nil.
func (c *Crate) Enum(name string) *Enum {
	return first(c.Enums, func(e *Enum) bool { return e.Name == name })
}

// Exported returns the function that the library exports under this symbol, or nil.
func (c *Crate) Exported(symbol string) *Function {
	return first(c.Functions, func(f *Function) bool { return f.Exported && f.Name == symbol })
}

func first[T any](list []T, wanted func(T) bool) (found T) {
	if i := slices.IndexFunc(list, wanted); i >= 0 {
		found = list[i]
	}
	return found
}

// ourNames holds the structs and fields that the schema calls something else.
var ourNames = map[string]string{"CommonHeader": "Header", "message_type": "type"}

// SchemaName returns the schema's name for a struct or a field of nnrp-core.
func SchemaName(theirs string) string { return cmp.Or(ourNames[theirs], theirs) }

// ParserOf returns nnrp-core's struct for one of the schema's, or nil.
func (o *Oracle) ParserOf(name string) *Struct {
	return first(o.Parsed(), func(s *Struct) bool { return SchemaName(s.Name) == name })
}
