package gen_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// This file has the edits whose verdicts are tried between an old peer and a new one.

var exportedName = regexp.MustCompile(`\b[A-Z]\w*`)

// withSpecimens returns the SDK's schema with more messages, which no hand-written code names and so any edit may
// change. Unlike most of ours, many go only one way. They are the same every time, so the build cache has their SDK.
func withSpecimens(t *testing.T) source {
	v := newRevision(t, rand.New(rand.NewSource(1)), whole(t), 0)
	for range 32 {
		metadata, scoped := v.specimenStruct()
		for range pick(v.inventor, 1, 1, 1, 2) {
			v.add("messages", "Specimen", v.specimen(metadata, scoped, v.freeCode()))
		}
	}
	return v.over(t, whole(t))
}

func (v *revision) specimenStruct() (name string, scoped bool) {
	s, scoped := object{"doc": "The metadata."}, v.chance(50)
	if scoped {
		grow(s, 8, object{"name": "operation_id", "type": "u64", "is": "operation"})
	}
	kind := v.add("enums", "SpecimenKind", object{"doc": "A kind.", "type": "u8", "open": v.chance(25), "values": object{"a": 0, "b": 1, "c": 2}})
	bits := v.add("flags", "SpecimenBits", object{"doc": "The bits.", "type": "u8", "values": object{"a": 1, "b": 2, "c": 4}})
	grow(s, 1, object{"name": "specimen_kind", "type": kind})
	grow(s, 1, object{"name": "specimen_bits", "type": bits})
	grow(s, 2, object{"name": "specimen_level", "type": "u16"})
	grow(s, 4, object{"name": "specimen_width", "type": "u32"})
	grow(s, 4, object{"name": "specimen_height", "type": "u32"})
	grow(s, 2, object{"name": "specimen_depth", "type": pick(v.inventor, "u16", "u16", "i16")})
	grow(s, 6, object{"reserved": 6})
	s["rules"] = []any{atMost("specimen_level", 100)}
	return v.add("structs", "SpecimenMetadata", s), scoped
}

func (v *revision) specimen(metadata string, scoped bool, code int) object {
	m := object{"doc": "The message.", "code": code, "family": "control", "metadata": metadata, "from": []any{}, "methods": object{}}
	for _, side := range pick(v.inventor, []string{"client"}, []string{"client"}, []string{"server"}, []string{"server"}, []string{"client", "server"}) {
		v.addSender(m, side, scoped)
	}
	if v.chance(30) {
		m["tail"] = "free"
	}
	if v.chance(40) {
		m["tolerates"] = []any{"longer_metadata"}
	}
	return m
}

func (v *revision) addSender(m object, side string, scoped bool) {
	receiver := "session"
	if side == "server" {
		receiver = map[bool]string{true: "operation", false: "server_session"}[scoped]
	}
	m["from"] = append(m["from"].([]any), side)
	m["methods"].(object)[receiver] = v.name("SendSpecimen")
}

func atMost(field any, limit int) object {
	return object{"id": fmt.Sprint(field, "_low"), "require": fmt.Sprint(field, " <= ", limit), "broken_by": object{field.(string): limit + 1}}
}

func (v *revision) codes() (codes []int) {
	for _, m := range v.all("messages") {
		codes = append(codes, integer(m["code"]))
	}
	return codes
}

// wireRevision is a revision in the course of one edit, which is of a struct or of one message that carries it.
type wireRevision struct {
	*revision
	named   map[string]bool // the runtime's words
	taken   map[string]bool // the messages that earlier edits touched
	retired []int           // the old revision's codes, which a new message must not take

	layout   object
	message  string
	touched  []string // the messages that the edit changes: at first, those that carry the struct
	invented bool     // the struct is a specimen's
}

// apply tries an edit on one struct after another, and returns the messages that it touched, or nil if it fits none.
// An edit that does not fit changes nothing.
func (v *wireRevision) apply(edit func(*wireRevision) bool) []string {
	structs := v.all("structs")
	names := slices.Sorted(maps.Keys(structs))
	for _, i := range v.Perm(len(names)) {
		v.layout, v.touched, v.invented = structs[names[i]], v.carriers(names[i]), strings.HasPrefix(names[i], "Specimen")
		if !v.canTry(v.touched) {
			continue
		}
		v.message = pick(v.inventor, v.touched...)
		if edit(v) {
			return v.touched
		}
	}
	return nil
}

func (v *wireRevision) carriers(layout string) (names []string) {
	for name, m := range v.all("messages") {
		if m["metadata"] == layout {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// canTry reports whether the messages are untouched, and a program can send each of them from each of its senders.
func (v *wireRevision) canTry(names []string) bool {
	all := v.all("messages")
	return len(names) > 0 && !slices.ContainsFunc(names, func(name string) bool {
		m := all[name]
		methods, _ := m["methods"].(object)
		clientCannot := slices.Contains(m["from"].([]any), "client") && methods["session"] == nil && name != "FrameSubmit"
		serverCannot := slices.Contains(m["from"].([]any), "server") && methods["operation"] == nil && methods["server_session"] == nil
		runtimeAnswers := m["family"] == "connection" || m["capabilities"] != nil || m["answers"] != nil
		return v.taken[name] || clientCannot || serverCannot || runtimeAnswers
	})
}

func (v *wireRevision) newCode() int {
	for {
		if code := v.freeCode(); !slices.Contains(v.retired, code) {
			return code
		}
	}
}

// field returns a random field that fits, or nil.
func (v *wireRevision) field(fits func(object) bool) object {
	fields := v.layout["fields"].([]any)
	for _, i := range v.Perm(len(fields)) {
		if f := fields[i].(object); fits(f) {
			return f
		}
	}
	return nil
}

func (v *wireRevision) put(f object) { v.layout["fields"] = append(v.layout["fields"].([]any), f) }

var integerType = regexp.MustCompile(`^[ui]\d+$`)

func bytesOf(f object) int { return integer(f["type"].(string)[1:]) / 8 }

// isPlain reports whether a field is an integer that nothing else in the schema or the runtime has to do with.
func (v *wireRevision) isPlain(f object) bool {
	if !integerType.MatchString(fmt.Sprint(f["type"])) || f["is"] != nil || f["mask"] != nil || f["const"] != nil {
		return false
	}
	all, name := v.all("messages"), f["name"].(string)
	text, _ := json.Marshal([]any{v.layout, v.all("keys")})
	for _, carrier := range v.touched {
		more, _ := json.Marshal(all[carrier])
		text = append(text, more...)
	}
	return strings.Count(string(text), name) == 1 && !v.named[strings.ReplaceAll(name, "_", "")]
}

// zerosAt returns the reserved range that starts at an offset, if it has that many bytes.
func (v *wireRevision) zerosAt(at, bytes int) object {
	return v.field(func(f object) bool { return integer(f["at"]) == at && integer(f["reserved"]) >= bytes })
}

// use takes the first bytes of a reserved range.
func (v *wireRevision) use(zeros object, bytes int) {
	zeros["at"], zeros["reserved"] = integer(zeros["at"])+bytes, integer(zeros["reserved"])-bytes
	v.layout["fields"] = slices.DeleteFunc(v.layout["fields"].([]any), func(f any) bool { return f.(object)["reserved"] == 0 })
}

// fill makes a field of a reserved byte, and returns it or nil.
func (v *wireRevision) fill(typeName string) object {
	zeros := v.field(func(f object) bool { return f["reserved"] != nil })
	if zeros == nil {
		return nil
	}
	f := object{"name": v.name("filled"), "at": zeros["at"], "type": typeName}
	v.use(zeros, 1)
	v.put(f)
	return f
}

func (v *wireRevision) addRule(rule object) {
	rules, _ := v.layout["rules"].([]any)
	v.layout["rules"] = append(rules, rule)
}

// ofField makes an edit of a plain field that fits.
func ofField(fits func(*wireRevision, object) bool, edit func(*wireRevision, object)) func(*wireRevision) bool {
	return func(v *wireRevision) bool {
		f := v.field(func(f object) bool { return v.isPlain(f) && (fits == nil || fits(v, f)) })
		if f != nil {
			edit(v, f)
		}
		return f != nil
	}
}

// ofSpecimen makes an edit that the runtime might not survive in a struct of ours.
func ofSpecimen(edit func(*wireRevision)) func(*wireRevision) bool {
	return func(v *wireRevision) bool {
		if v.invented {
			edit(v)
		}
		return v.invented
	}
}

// ofMessage makes an edit of one specimen.
func ofMessage(edit func(v *wireRevision, m object) bool) func(*wireRevision) bool {
	return func(v *wireRevision) bool { return v.invented && edit(v, v.all("messages")[v.message]) }
}

// ofEnum makes an edit of a specimen's enum or flags.
func ofEnum(edit func(enum, values object)) func(*wireRevision) bool {
	return ofSpecimen(func(v *wireRevision) {
		enums := v.all(pick(v.inventor, "enums", "flags"))
		enum := enums[v.field(func(f object) bool { return enums[fmt.Sprint(f["type"])] != nil })["type"].(string)]
		edit(enum, enum["values"].(object))
	})
}

// addValue extends an enum or flags, ours too, and returns the value or nil. It touches every message that holds it.
func (v *wireRevision) addValue() object {
	enums := v.all(pick(v.inventor, "enums", "flags"))
	f := v.field(func(f object) bool { return enums[fmt.Sprint(f["type"])] != nil })
	if f == nil {
		return nil
	}
	var touched []string
	for name, s := range v.all("structs") {
		if slices.ContainsFunc(s["fields"].([]any), func(other any) bool { return other.(object)["type"] == f["type"] }) {
			if !v.canTry(v.carriers(name)) {
				return nil
			}
			touched = append(touched, v.carriers(name)...)
		}
	}
	value := object{"value": 0x80}
	enums[f["type"].(string)]["values"].(object)[v.name("added")] = value
	v.touched = slices.Sorted(slices.Values(touched))
	return value
}

func (v *wireRevision) addSpecimen() object {
	metadata, scoped := v.specimenStruct()
	m := v.specimen(metadata, scoped, v.newCode())
	v.touched = []string{v.add("messages", "Specimen", m)}
	return m
}

// withCapability makes an addition that needs a new capability.
func withCapability(add func(*wireRevision) object) func(*wireRevision) bool {
	return func(v *wireRevision) bool {
		added := add(v)
		if added != nil {
			token := v.name("specimen.token")
			v.files["control.yaml"]["capabilities"].(object)[token], added["needs"] = "A capability.", token
		}
		return added != nil
	}
}

var wireEdits = map[string]func(*wireRevision) bool{
	"fill reserved bytes": func(v *wireRevision) bool { return v.fill(pick(v.inventor, "u8", "i8", "bool")) != nil },
	"fill reserved bytes under a rule": func(v *wireRevision) bool {
		f := v.fill("u8")
		if f != nil {
			v.addRule(atMost(f["name"], 9))
		}
		return f != nil
	},
	"widen a field": ofField(
		func(v *wireRevision, f object) bool {
			return bytesOf(f) < 8 && v.zerosAt(integer(f["at"])+bytesOf(f), bytesOf(f)) != nil
		},
		func(v *wireRevision, f object) {
			v.use(v.zerosAt(integer(f["at"])+bytesOf(f), bytesOf(f)), bytesOf(f))
			f["type"] = fmt.Sprint(pick(v.inventor, "u", "u", "i"), 16*bytesOf(f))
		}),
	"narrow a field": ofField(
		func(_ *wireRevision, f object) bool { return bytesOf(f) > 1 },
		func(v *wireRevision, f object) {
			half := bytesOf(f) / 2
			f["type"] = fmt.Sprint(pick(v.inventor, "u", "u", "i"), 8*half)
			v.put(object{"at": integer(f["at"]) + half, "reserved": half})
		}),
	"change a sign": ofField(nil, func(_ *wireRevision, f object) {
		f["type"] = strings.NewReplacer("u", "i", "i", "u").Replace(f["type"].(string))
	}),
	"rename a field": ofField(nil, func(_ *wireRevision, f object) { f["name"] = fmt.Sprint(f["name"], "_renamed") }),
	"remove a field": ofField(nil, func(_ *wireRevision, f object) {
		at, bytes := f["at"], bytesOf(f)
		clear(f)
		f["at"], f["reserved"] = at, bytes
	}),
	"mask a field": ofField(func(_ *wireRevision, f object) bool { return f["type"] == "u32" }, func(_ *wireRevision, f object) { f["mask"] = 0xff }),
	"add a rule":   ofField(nil, func(v *wireRevision, f object) { v.addRule(atMost(f["name"], 100)) }),

	"swap two fields": ofSpecimen(func(v *wireRevision) {
		width, height := v.field(isNamed("specimen_width")), v.field(isNamed("specimen_height"))
		width["at"], height["at"] = height["at"], width["at"]
	}),
	"grow a struct":  ofSpecimen(func(v *wireRevision) { grow(v.layout, 4, object{"name": v.name("grown"), "type": "u32"}) }),
	"loosen a rule":  ofSpecimen(func(v *wireRevision) { v.layout["rules"] = []any{atMost("specimen_level", 200)} }),
	"tighten a rule": ofSpecimen(func(v *wireRevision) { v.layout["rules"] = []any{atMost("specimen_level", 50)} }),
	"remove a rule":  ofSpecimen(func(v *wireRevision) { delete(v.layout, "rules") }),
	"add a part": ofMessage(func(v *wireRevision, m object) bool {
		if len(v.touched) > 1 || m["tail"] != nil {
			return false
		}
		v.layout["tail"] = []any{object{"name": "part", "doc": "a part", "length": v.fill("u8")["name"]}}
		return true
	}),

	"add a value":      func(v *wireRevision) bool { return v.addValue() != nil },
	"remove a value":   ofEnum(func(_, values object) { delete(values, "c") }),
	"rename a value":   ofEnum(func(_, values object) { values["d"] = values["c"]; delete(values, "c") }),
	"open or close it": ofEnum(func(enum, _ object) { enum["open"] = enum["open"] != true }),

	"add a message":       func(v *wireRevision) bool { return v.addSpecimen() != nil },
	"add a gated message": withCapability((*wireRevision).addSpecimen),
	"add a gated value":   withCapability((*wireRevision).addValue),
	"add a gated field":   withCapability(func(v *wireRevision) object { return v.fill("u8") }),
	"add an exchange": func(v *wireRevision) bool {
		metadata := v.add("structs", "Asked", object{"doc": "The metadata.", "size": 1, "fields": []any{object{"name": "n", "at": 0, "type": "u8"}}})
		add := func(side string) (string, object) {
			m := object{"doc": "The message.", "code": v.newCode(), "family": "control", "metadata": metadata, "from": []any{}, "methods": object{}}
			v.addSender(m, side, false)
			return v.add("messages", "Exchanged", m), m
		}
		question, _ := add("client")
		_, answer := add("server")
		answer["answers"], v.touched = object{"message": question}, []string{question}
		return true
	},
	"remove a message": ofMessage(func(v *wireRevision, _ object) bool {
		delete(v.files["control.yaml"]["messages"].(object), v.message)
		return true
	}),
	"renumber a message": ofMessage(func(v *wireRevision, m object) bool {
		m["code"] = v.newCode()
		return true
	}),
	"add a sender": ofMessage(func(v *wireRevision, m object) bool {
		from := m["from"].([]any)
		if len(from) == 1 {
			v.addSender(m, map[any]string{"client": "server", "server": "client"}[from[0]], v.field(isNamed("operation_id")) != nil)
		}
		return len(from) == 1
	}),
	"remove a sender": ofMessage(func(_ *wireRevision, m object) bool {
		if len(m["from"].([]any)) == 1 {
			return false
		}
		m["from"] = []any{"server"}
		delete(m["methods"].(object), "session")
		return true
	}),
	"give or take a body": ofMessage(func(_ *wireRevision, m object) bool {
		m["tail"] = map[any]string{nil: "free", "free": "none"}[m["tail"]]
		return true
	}),
}

func isNamed(name string) func(object) bool {
	return func(f object) bool { return f["name"] == name }
}
