package gen_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand"
	"slices"
	"strconv"
	"testing"

	"github.com/goccy/go-yaml"
	"github.com/stretchr/testify/require"
)

// revision is the SDK's schema as plain data, by file, for random edits of the kind that a release makes.
type revision struct {
	*inventor
	files map[string]object
	fresh int // makes names unique
}

func newRevision(t *testing.T, r *rand.Rand, s source, fresh int) *revision {
	v := &revision{inventor: &inventor{Rand: r}, files: map[string]object{}, fresh: fresh}
	for name, text := range s {
		if name == "abi.yaml" { // its order matters, and no edit touches it
			continue
		}
		asJSON, err := yaml.YAMLToJSON([]byte(text))
		require.NoError(t, err)
		decoder := json.NewDecoder(bytes.NewReader(asJSON))
		decoder.UseNumber()
		var file object
		require.NoError(t, decoder.Decode(&file))
		v.files[name] = file
	}
	return v
}

// over returns s with the revision's files.
func (v *revision) over(t *testing.T, s source) source {
	s = maps.Clone(s)
	for name, file := range v.files {
		text, err := json.Marshal(file)
		require.NoError(t, err)
		s[name] = string(text)
	}
	return s
}

// all returns every declaration of a section, by name.
func (v *revision) all(section string) map[string]object {
	found := map[string]object{}
	for _, file := range v.files {
		declarations, _ := file[section].(object)
		for name, d := range declarations {
			found[name] = d.(object)
		}
	}
	return found
}

func (v *revision) any(section string, fits func(object) bool) (string, object) {
	all := v.all(section)
	name := pick(v.inventor, slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool { return !fits(all[name]) })...)
	return name, all[name]
}

func (v *revision) name(stem string) string {
	v.fresh++
	return fmt.Sprint(stem, v.fresh)
}

func (v *revision) add(section, stem string, d object) string {
	name := v.name(stem)
	v.files["control.yaml"][section].(object)[name] = d
	return name
}

func integer(value any) int {
	n, _ := strconv.ParseInt(fmt.Sprint(value), 0, 64)
	return int(n)
}

func (v *revision) freeCode() int {
	for {
		code := 1 + v.Intn(255)
		if !slices.ContainsFunc(slices.Collect(maps.Values(v.all("messages"))), func(m object) bool { return integer(m["code"]) == code }) {
			return code
		}
	}
}

// grow adds a field at the end of a struct.
func grow(s object, bytes int, f object) {
	fields, _ := s["fields"].([]any)
	f["at"] = integer(s["size"])
	s["fields"], s["size"] = append(fields, f), integer(s["size"])+bytes
}

func (v *revision) addField(s object) {
	types := map[string]int{"u8": 1, "i16": 2, "u32": 4, "u64": 8, "f32": 4, "f64": 8, "bool": 1, "bytes": 11, "Stage": 2, "HeaderFlags": 4}
	name := pick(v.inventor, slices.Sorted(maps.Keys(types))...)
	f := object{"name": v.name("field"), "type": name}
	if name == "bytes" {
		f["size"] = types[name]
	}
	grow(s, types[name], f)
}

func (v *revision) addPart(s object) {
	length := v.name("length")
	grow(s, 4, object{"name": length, "type": "u32"})
	part := object{"name": v.name("part"), "doc": "a part", "length": length}
	if v.chance(40) {
		part = object{"name": part["name"], "doc": "a part", "count": length, "of": pick(v.inventor, "u16", "f32", "ObjectReferenceBlock")}
	}
	tail, _ := s["tail"].([]any)
	s["tail"] = append(tail, part)
}

// shuffle lays a struct's fields out in another order.
func (v *revision) shuffle(s object) {
	fields := s["fields"].([]any)
	slices.SortFunc(fields, func(a, b any) int { return integer(a.(object)["at"]) - integer(b.(object)["at"]) })
	starts := make([]int, len(fields), len(fields)+1)
	for i, f := range fields {
		starts[i] = integer(f.(object)["at"])
	}
	starts = append(starts, integer(s["size"]))
	at := 0
	for _, i := range v.Perm(len(fields)) {
		fields[i].(object)["at"] = at
		at += starts[i+1] - starts[i]
	}
}

// newMessage returns a message with a struct of its own, which has these fields among others.
func (v *revision) newMessage(from []string, fields ...object) object {
	s := object{"doc": "The metadata."}
	for _, f := range fields {
		grow(s, integer(f["type"].(string)[1:])/8, f)
	}
	for range 1 + v.Intn(3) {
		v.addField(s)
	}
	if v.chance(30) {
		grow(s, 8, object{"name": "sequence", "type": "u64", "is": "sequence"})
	}
	for range pick(v.inventor, 0, 1, 1, 2, 4) {
		v.addPart(s)
	}
	v.shuffle(s)
	m := object{"doc": "The message.", "code": v.freeCode(), "from": from, "metadata": v.add("structs", "Struct", s)}
	m["family"] = pick(v.inventor, "connection", "data", "control", "control", "object", "cache")
	if s["tail"] == nil && v.chance(50) {
		m["tail"] = "free"
	}
	return m
}

func (v *revision) addMessage() string {
	from, scope := pick(v.inventor, []string{"client"}, []string{"server"}, []string{"client", "server"}), pick(v.inventor, "session", "operation", "frame")
	var fields []object
	if scope == "operation" {
		fields = append(fields, object{"name": "operation_id", "type": "u64", "is": "operation"})
	}
	m, methods := v.newMessage(from, fields...), object{}
	for _, side := range from {
		receiver := map[string]string{"client": "session", "server": "operation"}[side]
		if side == "server" && scope == "session" {
			receiver = "server_session"
		}
		methods[receiver] = v.name("Send")
	}
	m["scope"], m["methods"] = scope, methods
	if v.chance(60) {
		v.setTrait(m)
	}
	return fmt.Sprint("add ", v.add("messages", "Added", m), " ", m)
}

func (v *revision) setTrait(m object) string {
	traits := map[string][]any{
		"terminal": {"success", "success", "dropped", "error"}, "ends": {"cancelled", "failed", "superseded", "completed"},
		"capabilities": {true}, "output": {true}, "for_connection": {true}, "tolerates": {"longer_metadata"},
		"family": {"connection", "data", "control", "object", "cache"},
	}
	key := pick(v.inventor, append(slices.Sorted(maps.Keys(traits)), "terminal", "ends")...)
	m[key] = pick(v.inventor, traits[key]...)
	return fmt.Sprint(key, ": ", m[key])
}

func (v *revision) addExchange() string {
	keyed, answers := v.chance(50), object{}
	key := func() []object {
		if !keyed {
			return nil
		}
		return []object{{"name": "cache_namespace", "type": "u32"}, {"name": "cache_key_hi", "type": "u64"}, {"name": "cache_key_lo", "type": "u64"}}
	}
	if keyed {
		answers["by"] = "CacheKey"
	}
	question := v.newMessage([]string{"client"}, key()...)
	question["methods"], answers["message"] = object{"session": v.name("Ask")}, v.add("messages", "Question", question)
	answer := v.newMessage([]string{"server"}, append(key(), object{"name": "verdict", "type": "u8"})...)
	if v.chance(50) {
		answers["refusal"] = object{"when": "verdict & 1 != 0", "error": v.name("Err"), "doc": "It said no."}
	}
	answer["methods"], answer["answers"] = object{"server_session": v.name("Send")}, answers
	return fmt.Sprint("add ", question, " and ", v.add("messages", "Answer", answer), " ", answer)
}

// edit makes one random edit, which need not be valid, and describes it.
func (v *revision) edit() string {
	name, m := v.any("messages", func(m object) bool { return m["metadata"] != nil })
	s := v.all("structs")[m["metadata"].(string)]
	switch v.Intn(14) {
	case 0, 1, 2:
		return v.addMessage()
	case 3:
		return v.addExchange()
	case 4, 5:
		var own object
		text, _ := json.Marshal(s)
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		_ = decoder.Decode(&own)
		v.addField(own)
		v.shuffle(own)
		m["metadata"] = v.add("structs", "Own", own)
		return "give a struct of its own to " + name
	case 6:
		v.addField(s)
		v.shuffle(s)
		return "add a field to, and reorder, the struct of " + name
	case 7:
		v.addPart(s)
		delete(m, "tail")
		return "add a part to the tail of " + name
	case 8:
		name, m = v.any("messages", func(object) bool { return true })
		m["code"] = v.freeCode()
		return "renumber " + name
	case 9:
		f := pick(v.inventor, s["fields"].([]any)...).(object)
		was := f["name"]
		f["name"] = v.name("renamed")
		return fmt.Sprint("rename ", was, " in ", name)
	case 10:
		kinds := v.all("flags")["PayloadKindBitmap"]["values"].(object)
		kinds[v.name("kind")] = 1 << len(kinds)
		return "add a payload kind"
	case 11:
		name, m = v.any("messages", func(m object) bool {
			return m["terminal"] != nil || m["ends"] != nil || m["for_connection"] != nil || m["output"] != nil
		})
		for _, trait := range []string{"terminal", "ends", "for_connection", "output"} {
			delete(m, trait)
		}
		return "take the traits from " + name
	}
	return fmt.Sprint("give ", name, " ", v.setTrait(m))
}
