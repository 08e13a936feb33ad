package gen_test

import (
	"fmt"
	"math/rand"
	"strings"
)

// inventor writes random schemas. It picks names and texts that are awkward for Go on purpose, and does not avoid
// every mistake: telling a schema that compiles from one that does not is the loader's job.
type inventor struct {
	*rand.Rand
	enums   []inventedEnum
	structs []inventedStruct
}

type inventedEnum struct {
	name   string
	bytes  int
	values []string // their Go names
}

type inventedField struct {
	name     string
	largest  uint64 // the largest value that the inventor may give it
	boolean  bool
	signed   bool
	special  bool   // a float or a byte string, which can only be compared
	constant string // a Go constant of its type
}

type inventedStruct struct {
	name   string
	fields []inventedField
}

type object = map[string]any

var (
	awkwardTypes = strings.Fields(`A B M T X Err Error String Main Test Fuzz Valid Broken Sample Packet Packets Seeds Shape Slot
		Values Len Type Size Names Of Gen Le Bit Message Messages Info Unsigned Properties Struct Layout Fill Codec C Init Linux`)
	awkwardFields = strings.Fields(`a b m h w v n f t s op ctx err data meta body type func range map len nil true string byte
		uint64 le size header gen context id x_1 x1 validate operation append_to known send_for parts event x whole`)
	awkwardDocs = []string{
		"The plain one.", "Ends */ here /* and starts.", "Two\nlines.\n\npackage evil\nfunc init() {}", "//go:build ignore",
		"+build ignore", strings.Repeat("+build x ", 40), "go:generate rm", "`tick` \"quote\" \\ %d %!s 100%", "line x.go:1",
		"é 世界 \u2028 after", "| a | <b> [c](d)", "PACKAGE IMPORT_PATH", "Deprecated: no.", "- item", "# Heading",
	}
	awkwardFiles = []string{"a.yaml", "x_test.yaml", "x_windows.yaml", "_x.yml", "Ünï.yaml", "codec.yaml", "builtin.YAML"}
)

func pick[T any](r *inventor, list ...T) T { return list[r.Intn(len(list))] }

func (r *inventor) chance(percent int) bool { return r.Intn(100) < percent }

func (r *inventor) typeName() string {
	return pick(r, awkwardTypes...) + pick(r, "", "", pick(r, awkwardTypes...))
}

func (r *inventor) doc() string { return pick(r, awkwardDocs...) }

// schema returns a file that, with testdata/small/base.yaml, may be a valid schema.
func (r *inventor) schema() object {
	file := map[string]object{"enums": {}, "flags": {}, "structs": {}, "messages": {}, "constants": {}, "capabilities": {}, "extensions": {}}
	for range r.Intn(4) {
		kind, name := pick(r, "enums", "flags"), r.typeName()
		file[kind][name] = r.enum(name, kind == "flags")
	}
	for range r.Intn(3) {
		file["constants"][r.typeName()] = pick(r, object{"doc": r.doc(), "value": r.Uint64() >> r.Intn(64)}, object{"doc": r.doc(), "text": r.doc()})
		file["capabilities"][pick(r, awkwardFields...)+".x"] = r.doc()
	}
	for range 1 + r.Intn(3) {
		name := r.typeName()
		file["structs"][name] = r.layout(name)
	}
	last := ""
	for code := range 1 + r.Intn(3) {
		name, m := r.typeName(), r.message(1+code*127)
		if last != "" && r.chance(40) {
			m["answers"] = object{"message": last}
		}
		file["messages"][name], last = m, name
	}
	if name := r.typeName(); r.chance(40) {
		x := r.layout(name)
		x["type"], x["critical"] = r.Intn(1<<16), r.chance(50)
		file["extensions"][name] = x
	}
	schema := object{"spellings": []string{pick(r, "ID", "TYPE", "LEN", "X1")}}
	for key, section := range file {
		schema[key] = section
	}
	return schema
}

func (r *inventor) enum(name string, flags bool) object {
	e, values := inventedEnum{name: name, bytes: 1 << r.Intn(4)}, object{}
	for i := range 1 + r.Intn(5) {
		number := uint64(i)
		if flags {
			number = 1 << (i + r.Intn(2)*(8*e.bytes-5))
		} else if i > 1 && r.chance(30) {
			number = ^uint64(0)>>(64-8*e.bytes) - uint64(i-2)
		}
		values[fmt.Sprint("v", i)] = pick[any](r, number, object{"value": number, "doc": r.doc()})
		e.values = append(e.values, fmt.Sprint(name, "V", i))
	}
	r.enums = append(r.enums, e)
	return object{"doc": r.doc(), "type": fmt.Sprint("u", 8*e.bytes), "open": r.chance(30), "values": values}
}

func (r *inventor) layout(name string) object {
	s, at := inventedStruct{name: name}, 0
	var fields, tails []object
	for _, i := range r.Perm(len(awkwardFields))[:1+r.Intn(7)] {
		f, bytes := object{"name": awkwardFields[i], "at": at, "doc": r.doc()}, 1<<r.Intn(4)
		f["type"] = fmt.Sprint("u", 8*bytes)
		visible := inventedField{name: awkwardFields[i], largest: 200}
		switch kind := r.Intn(14); {
		case kind == 10:
			bytes = pick(r, 4, 8)
			f["type"], visible.special = fmt.Sprint("f", 8*bytes), true
		case kind == 11:
			bytes = 1 + r.Intn(20)
			f["type"], f["size"], visible.special = "bytes", bytes, true
		case kind == 0:
			bytes = 1 + r.Intn(20)
			f, visible.name = object{"at": at, "reserved": bytes}, ""
		case kind == 1:
			f["const"], visible.name = r.Uint64()>>(64-8*bytes), ""
		case kind == 2:
			f["type"], f["stored"], visible.boolean = "bool", f["type"], true
		case kind == 3:
			f["type"], visible.signed, visible.largest = fmt.Sprint("i", 8*bytes), true, 100
		case kind == 4:
			f["mask"], visible.largest = pick(r, 0x3, 0xff), 3
		case kind <= 6 && len(r.enums) > 0:
			e := pick(r, r.enums...)
			f["type"], f["open"], visible.constant, visible.largest = e.name, r.chance(30), pick(r, e.values...), 1
			if bytes < e.bytes && r.chance(20) {
				f["stored"] = fmt.Sprint("u", 8*bytes)
			} else {
				bytes = e.bytes
			}
		case bytes == 8:
			f["is"] = pick(r, "operation", "sequence")
		case r.chance(40):
			tails = append(tails, object{"name": pick(r, awkwardFields...), "length": f["name"], "doc": r.doc()})
		case r.chance(60):
			element := pick(r, "u8", "i16", "u64", "f32", "f64")
			if len(r.structs) > 0 && r.chance(60) {
				element = pick(r, r.structs...).name
			}
			tails = append(tails, object{"name": pick(r, awkwardFields...), "count": f["name"], "of": element, "doc": r.doc()})
		}
		if visible.name != "" && r.chance(10) {
			f["deprecated"] = r.doc()
		}
		fields, at = append(fields, f), at+bytes
		if visible.name != "" {
			s.fields = append(s.fields, visible)
		}
	}
	r.structs = append(r.structs, s)
	return object{"doc": r.doc(), "size": at, "fields": fields, "tail": tails, "rules": r.rules("own", s.fields)}
}

func (r *inventor) message(code int) object {
	m := object{"doc": r.doc(), "code": code, "family": "control", "from": []string{"client", "server"}}
	m["methods"] = object{pick(r, "session", "server_session"): r.typeName()}
	fields := []inventedField{{name: "header.lane", largest: 200}}
	if r.chance(80) {
		s := pick(r, r.structs...)
		m["metadata"], fields = s.name, append(fields, s.fields...)
	}
	if r.chance(20) {
		m[pick(r, "tail", "scope", "tolerates")] = pick(r, "free", "frame", "body", "longer_metadata")
	}
	m["rules"] = r.rules("extra", fields)
	return m
}

// rules returns at most one rule, which zeros satisfy: a field is zero, or else both it is not and something random holds.
func (r *inventor) rules(id string, fields []inventedField) []object {
	if len(fields) == 0 || r.chance(25) {
		return nil
	}
	guard := pick(r, fields...)
	isZero, broken := guard.name+" == 0", any(1+r.Uint64()%max(guard.largest, 1))
	if guard.boolean {
		isZero, broken = "!"+guard.name, true
	}
	return []object{{
		"id": id, "doc": r.doc(), "broken_by": object{guard.name: broken},
		"require": fmt.Sprintf("%s || %s", isZero, r.condition(fields, 2)),
	}}
}

func (r *inventor) condition(fields []inventedField, depth int) string {
	f := pick(r, fields...)
	switch {
	case depth > 0 && r.chance(50):
		return fmt.Sprintf("%s((%s) %s (%s))", pick(r, "", "!"), r.condition(fields, depth-1), pick(r, "&&", "&&", "||", "==", "!="), r.condition(fields, depth-1))
	case f.special:
		return f.name + pick(r, " == 0", " != 0", " != 0", " < 0.5", " >= -1e3")
	case f.boolean:
		return pick(r, "", "!") + f.name
	}
	return fmt.Sprint(r.number(f, fields, 2), pick(r, " == ", " != ", " < ", " <= ", " > ", " >= "), r.operand(f, fields))
}

func (r *inventor) number(f inventedField, fields []inventedField, depth int) string {
	if depth == 0 || r.chance(40) {
		return f.name
	}
	x, y := r.number(f, fields, depth-1), r.operand(f, fields)
	if r.chance(30) {
		x, y = y, x
	}
	return fmt.Sprint("(", x, pick(r, " + ", " - ", " * ", " & ", " | ", " &^ ", " % "), y, ")")
}

func (r *inventor) operand(f inventedField, fields []inventedField) string {
	switch other := pick(r, fields...); {
	case f.constant != "" && r.chance(50):
		return pick(r, f.constant, "("+f.constant+" | 0x100)")
	case !other.boolean && !other.special && r.chance(40):
		return other.name
	case f.signed || r.chance(5):
		return pick(r, "-1", "-128", "5", "-9223372036854775808")
	}
	return pick(r, "1", "2", "7", "255", "HeaderSize", "(1 | 2)", "0x10000", "0xffffffffffffffff")
}
