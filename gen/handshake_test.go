package gen_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/gen"
)

var everyHandshakeEdit = flag.Bool("handshake.all", false, "try every edit of the constants, the header and the handshake, and not a sample")

// sampledHandshakeEdits is how many of those edits an ordinary run tries.
const sampledHandshakeEdits = 8

// handshakeEdit is one change to a constant, or to a field that every connection rests on.
type handshakeEdit struct {
	kind, subject string
	apply         func(*revision)
}

// fieldEdits change the field f of the struct s. It takes so many bytes.
var fieldEdits = map[string]func(s, f object, bytes int){
	"rename": func(s, f object, _ int) {
		old := f["name"].(string)
		f["name"] = old + "_next"
		mention := regexp.MustCompile(`\b` + old + `\b`)
		for _, key := range []string{"tail", "rules", "examples"} {
			text, _ := json.Marshal(s[key]) // it came from JSON
			s[key] = json.RawMessage(mention.ReplaceAll(text, []byte(old+"_next")))
		}
	},
	"move": func(s, f object, bytes int) { grow(s, bytes, vacate(f, bytes)) },
	"resize": func(s, f object, bytes int) {
		moved, resized := vacate(f, bytes), 2*bytes
		if bytes == 8 {
			resized = 4
		}
		moved["type"] = fmt.Sprint("u", 8*resized)
		delete(moved, "open")
		grow(s, resized, moved)
	},
	"remove": func(_, f object, bytes int) { vacate(f, bytes) },
	"fix": func(_, f object, bytes int) {
		name := vacate(f, bytes)["name"]
		delete(f, "reserved")
		f["name"], f["type"], f["const"] = name, fmt.Sprint("u", 8*bytes), 77
	},
}

// vacate makes a field a reserved range, and returns what it was.
func vacate(f object, bytes int) object {
	was := maps.Clone(f)
	clear(f)
	f["at"], f["reserved"] = was["at"], bytes
	return was
}

var constantEdits = map[string]func(number uint64, text string) (uint64, string){
	"raise":  func(n uint64, text string) (uint64, string) { return n + 1, text + "2" },
	"double": func(n uint64, text string) (uint64, string) { return max(2*n, 2), strings.ToLower(text) },
	"clear":  func(uint64, string) (uint64, string) { return 0, "" },
}

// handshakeEdits derives the edits from the schema. The handshake is the messages that a connection handles by itself.
func handshakeEdits(v *revision) (edits []handshakeEdit) {
	structs := map[string]bool{"Header": true}
	for _, m := range v.all("messages") {
		if name, ok := m["metadata"].(string); ok && m["for_connection"] == true {
			structs[name] = true
		}
	}
	for name := range structs {
		edits = append(edits, editsOfStruct(name, v.all("structs")[name])...)
	}
	for name := range v.all("constants") {
		for kind, change := range constantEdits {
			edits = append(edits, handshakeEdit{kind, name, func(v *revision) {
				c := v.all("constants")[name]
				number, _ := strconv.ParseUint(fmt.Sprint(c["value"]), 0, 64)
				text, isText := c["text"].(string)
				if isText {
					_, c["text"] = change(0, text)
				} else {
					c["value"], _ = change(number, "")
				}
			}})
		}
	}
	slices.SortFunc(edits, func(a, b handshakeEdit) int { return strings.Compare(a.kind+a.subject, b.kind+b.subject) })
	return edits
}

func editsOfStruct(name string, s object) []handshakeEdit {
	edits := []handshakeEdit{{"extend", name, func(v *revision) { grow(v.all("structs")[name], 8, object{"name": "added", "type": "u64"}) }}}
	fields, end := s["fields"].([]any), integer(s["size"])
	for i, written := range slices.Backward(fields) {
		f := written.(object)
		bytes := end - integer(f["at"])
		end -= bytes
		if f["name"] == nil {
			continue
		}
		for kind, change := range fieldEdits {
			edits = append(edits, handshakeEdit{kind, fmt.Sprint(name, ".", f["name"]), func(v *revision) {
				s := v.all("structs")[name]
				change(s, s["fields"].([]any)[i].(object), bytes)
			}})
		}
	}
	return edits
}

// TestNoEditOfTheHandshakeDriftsSilently changes constants, and fields of the header and the handshake. The generator
// must refuse each edit at its place, or hand-written code must stop compiling, or else a client and a server must work.
func TestNoEditOfTheHandshakeDriftsSilently(t *testing.T) {
	t.Parallel()
	edits := handshakeEdits(newRevision(t, nil, whole(t), 0))
	batches := map[string][]handshakeEdit{} // no two edits in one have the same subject
	if *everyHandshakeEdit {
		for _, edit := range edits {
			batches[edit.kind] = append(batches[edit.kind], edit)
		}
	} else {
		rand.New(rand.NewSource(*schemaSeed)).Shuffle(len(edits), func(i, j int) { edits[i], edits[j] = edits[j], edits[i] })
		for _, edit := range edits {
			sample := batches["sample"]
			taken := slices.ContainsFunc(sample, func(other handshakeEdit) bool { return other.subject == edit.subject })
			if !taken && len(sample) < sampledHandshakeEdits {
				batches["sample"] = append(sample, edit)
			}
		}
	}
	runtime := newSDK(t)
	for _, kind := range slices.Sorted(maps.Keys(batches)) {
		t.Run(kind, func(t *testing.T) { tryTogether(t, runtime, batches[kind]) })
	}
}

// tryTogether applies in turn each edit that nothing refuses, and then runs the SDK once.
func tryTogether(t *testing.T, runtime *sdk, edits []handshakeEdit) {
	current, kept, files := whole(t), []string(nil), gen.Files(nil)
	var refused, uncompiled int
	for _, edit := range edits {
		v, what := newRevision(t, nil, current, 0), edit.kind+" "+edit.subject
		edit.apply(v)
		edited := v.over(t, current)
		var generated gen.Files
		m, err := edited.load()
		if err == nil {
			generated, err = gen.GenerateSDK(m, os.DirFS(".."))
		}
		if err != nil {
			refused++
			var findings gen.Findings
			require.ErrorAs(t, err, &findings, what)
			t.Logf("%s: %s", what, strings.SplitN(findings[0], "\n", 2)[0])
		} else if err := runtime.check(t, generated); err != nil {
			uncompiled++
			assert.NotRegexp(t, `^\S+\.gen\.go`, err.Error(), "%s: only hand-written code may stop compiling", what)
		} else {
			current, kept, files = edited, append(kept, what), generated
		}
	}
	t.Logf("%d edits refused by the generator, %d by the compiler, and %d tried between a client and a server", refused, uncompiled, len(kept))
	if output, err := probe(t, current, files); err != nil {
		t.Errorf("after these edits:\n%s\n%s", strings.Join(kept, "\n"), output)
	}
}
