package gen_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/gen"
)

// Edits of testdata/small that several tests share.
var (
	addPink       = []string{"blue: 2", "blue: 2, pink: 3"}
	addWet        = []string{"{at: 18, reserved: 6}", "{name: wet, at: 18, type: u8}\n      - {at: 19, reserved: 5}"}
	addCapability = []string{"  paint.gloss:", "  paint.new: New paint.\n  paint.gloss:"}
	tolerateMore  = []string{"    metadata: Brush\n", "    metadata: Brush\n    tolerates: [longer_metadata]\n"}
)

func tiltAs(text string) []string {
	return []string{"{name: tilt, at: 16, type: i16}\n      - {at: 18, reserved: 6}", strings.ReplaceAll(text, "; ", "\n      - ")}
}

func addRule(text string) []string {
	return []string{"broken_by: {coats: 10}}", "broken_by: {coats: 10}}\n      - " + text}
}

func addMessages(text string) []string { return []string{"  Stop:\n", text + "\n  Stop:\n"} }

// sentBy returns testdata/small with these senders for the message that carries Brush.
func sentBy(t *testing.T, senders string) source {
	return small(t).edited(t, "from: [client, server]", "from: ["+senders+"]", "    methods: {session: Paint}\n", "")
}

// An effect is what an edit of Brush does to the bytes that are valid.
type effect int

const (
	sameBytes effect = iota
	moreBytes
	fewerBytes
	otherBytes
)

// TestOrderFollowsFromTheEffectAndTheSenders also undoes each edit, which must turn the order round.
func TestOrderFollowsFromTheEffectAndTheSenders(t *testing.T) {
	unsigned := tiltAs("{name: tilt, at: 16, type: u16}; {at: 18, reserved: 6}")
	wider := func(to string) []string {
		return []string{"type: u16}\n      - {at: 18, reserved: 6}", "type: " + to + "}\n      - {at: 20, reserved: 4}"}
	}
	for name, test := range map[string]struct {
		start, edits []string
		effect       effect
		want         string
	}{
		"renamed":                {nil, []string{"name: tilt", "name: lean"}, sameBytes, "Go-API field-renamed Brush.lean"},
		"value added":            {nil, addPink, moreBytes, "compatible value-added Color.pink"},
		"value of an open field": {[]string{"type: Color}", "type: Color, open: true}"}, addPink, sameBytes, "compatible value-added Color.pink"},
		"flag added":             {nil, []string{"dry: 0x2", "dry: 0x2, wet: 0x4"}, moreBytes, "compatible value-added Finish.wet"},
		"reserved to field":      {nil, addWet, moreBytes, "compatible field-added Brush.wet"},
		"constant to field":      {tiltAs("{name: tilt, at: 16, type: u16, const: 5}; {at: 18, reserved: 6}"), []string{", const: 5", ""}, moreBytes, "wire field-inserted Brush.tilt"},
		"widened":                {unsigned, wider("u32"), moreBytes, "Go-API field-type-changed Brush.tilt; compatible field-widened Brush.tilt"},
		"widened with a sign":    {unsigned, wider("i32"), moreBytes, "Go-API field-type-changed Brush.tilt; compatible field-widened Brush.tilt"},
		"widened and renamed": {
			unsigned, append(wider("u32"), "name: tilt", "name: lean"), moreBytes,
			"Go-API field-renamed Brush.lean; Go-API field-type-changed Brush.lean; compatible field-widened Brush.lean",
		},
		"signed widened": {nil, tiltAs("{name: tilt, at: 16, type: i32}; {at: 20, reserved: 4}"), otherBytes, "wire field-encoding-changed Brush.tilt"},
		"sign dropped":   {nil, unsigned, otherBytes, "wire field-encoding-changed Brush.tilt"},
		"float widened": {
			tiltAs("{name: tilt, at: 16, type: f32}; {at: 20, reserved: 4}"), []string{"f32}\n      - {at: 20, reserved: 4}", "f64}"},
			otherBytes, "wire field-encoding-changed Brush.tilt",
		},
		"widened over a field": {
			tiltAs("{name: tilt, at: 16, type: u16}; {name: lean, at: 18, type: u16}; {at: 20, reserved: 4}"),
			[]string{"u16}\n      - {name: lean, at: 18, type: u16}", "u32}"},
			otherBytes, "wire field-removed Brush.lean; wire field-encoding-changed Brush.tilt",
		},
		"bytes lengthened": {
			tiltAs("{name: tilt, at: 16, type: bytes, size: 2}; {at: 18, reserved: 6}"), []string{"size: 2}\n      - {at: 18, reserved: 6}", "size: 8}"},
			moreBytes, "Go-API field-type-changed Brush.tilt; compatible field-widened Brush.tilt",
		},
		"bool stored wider": {
			tiltAs("{name: tilt, at: 16, type: bool, stored: u16}; {at: 18, reserved: 6}"), []string{"u16}\n      - {at: 18, reserved: 6}", "u64}"},
			sameBytes, "compatible field-resized Brush.tilt",
		},
		"rule loosened":        {nil, []string{"coats <= MaxCoats", "coats <= MaxCoats || tilt < 0"}, moreBytes, "compatible rule-changed Brush.few_coats"},
		"bound lowered":        {nil, []string{"coats <= MaxCoats", "coats < 5"}, fewerBytes, "wire rule-changed Brush.few_coats"},
		"rule shifted":         {nil, []string{"coats <= MaxCoats", "coats != 0 && coats != 10"}, otherBytes, "wire rule-changed Brush.few_coats"},
		"rule added":           {nil, addRule("{id: upright, require: tilt >= 0, broken_by: {tilt: -1}}"), fewerBytes, "wire rule-added Brush.upright"},
		"rule for a new field": {nil, append(addRule("{id: damp, require: wet < 3, broken_by: {wet: 3}}"), addWet...), moreBytes, "compatible field-added Brush.wet; compatible rule-added Brush.damp"},
		"new field required": {
			nil, slices.Concat(addRule("{id: damp, require: wet > 0, broken_by: {wet: 0}}"), addWet, []string{"{coats: 1}", "{coats: 1, wet: 1}"}),
			otherBytes, "wire rule-added Brush.damp; compatible field-added Brush.wet; compatible examples-changed Brush",
		},
		"rule for a wider field": {
			unsigned, append(wider("u32"), addRule("{id: low, require: tilt <= 70000, broken_by: {tilt: 70001}}")...), moreBytes,
			"Go-API field-type-changed Brush.tilt; compatible field-widened Brush.tilt; compatible rule-added Brush.low",
		},
		"part added": {
			nil, append([]string{"doc: a note}", "doc: a note}\n      - {name: stain, length: wet, doc: a stain}"}, addWet...), moreBytes,
			"Go-API part-added Brush.stain; compatible field-added Brush.wet",
		},
		"grown": {nil, []string{"size: 24", "size: 26", "reserved: 6", "reserved: 8"}, otherBytes, "wire struct-resized Brush"},
		"grown where that is tolerated": {
			tolerateMore, []string{"size: 24", "size: 25", "reserved: 6}", "reserved: 6}\n      - {name: wet, at: 24, type: u8}"}, fewerBytes,
			"wire struct-resized Brush; wire field-inserted Brush.wet",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for senders, orders := range map[string][4]gen.Order{
				"client":         {gen.AnyOrder, gen.ServersFirst, gen.ClientsFirst, gen.AllAtOnce},
				"server":         {gen.AnyOrder, gen.ClientsFirst, gen.ServersFirst, gen.AllAtOnce},
				"client, server": {gen.AnyOrder, gen.AllAtOnce, gen.AllAtOnce, gen.AllAtOnce},
			} {
				start := sentBy(t, senders).edited(t, test.start...)
				before, after := start.model(t), start.edited(t, test.edits...).model(t)
				changes := gen.Diff(before, after)
				assert.Equal(t, test.want, strings.Join(summarize(changes), "; "))
				assert.Equal(t, orders[test.effect], gen.Rollout(changes), "from %s", senders)
				undone := [...]effect{sameBytes, fewerBytes, moreBytes, otherBytes}[test.effect]
				assert.Equal(t, orders[undone], gen.Rollout(gen.Diff(after, before)), "undone, from %s", senders)
			}
		})
	}
}

func TestOrderOfMessagesAndCapabilities(t *testing.T) {
	const question = "  Ask: {doc: Asks., code: 3, family: control, from: [client]}\n"
	const answer = "  Tell: {doc: Tells., code: 4, family: control, from: [server], answers: {message: Ask}}"
	gatedPink := append([]string{"blue: 2", "blue: 2, pink: {value: 3, needs: paint.new}"}, addCapability...)
	for name, test := range map[string]struct {
		start, edits []string
		want         gen.Order
	}{
		"a client's message":        {nil, addMessages(question), gen.ServersFirst},
		"a server's message":        {nil, addMessages("  Tell: {doc: Tells., code: 4, family: control, from: [server]}"), gen.ClientsFirst},
		"a question and its answer": {nil, addMessages(question + answer), gen.ServersFirst},
		"an answer to an old one":   {addMessages(question), addMessages(answer), gen.AllAtOnce},
		"an exchange removed":       {addMessages(question + answer), []string{question + answer, ""}, gen.ClientsFirst},
		"one more sender":           {nil, []string{"from: [client]", "from: [client, server]"}, gen.ClientsFirst},
		"a body":                    {nil, []string{"scope: frame", "scope: frame\n    tail: free"}, gen.ServersFirst},
		"a field of the header":     {nil, []string{"{at: 12, reserved: 4}", "{name: shop, at: 12, type: u32}"}, gen.AllAtOnce},
		"a value that nothing sent": {nil, []string{"running: 0", "running: 0\n      idle: 9"}, gen.AnyOrder},

		"a message with a new capability":  {nil, append(addMessages(strings.Replace(question, "}", ", needs: paint.new}", 1)), addCapability...), gen.AnyOrder},
		"a message with an old capability": {nil, addMessages(strings.Replace(question, "}", ", needs: paint.gloss}", 1)), gen.ServersFirst},
		"a field with a new capability":    {nil, slices.Concat(addWet, addCapability, []string{"name: wet,", "name: wet, needs: paint.new,"}), gen.AnyOrder},
		"a value with a new capability":    {nil, gatedPink, gen.AnyOrder},
		"the same in the handshake":        {[]string{"    metadata: Brush\n", "    metadata: Brush\n    for_connection: true\n"}, gatedPink, gen.AllAtOnce},
		"an old message needs a new one":   {nil, append([]string{"scope: frame", "scope: frame\n    needs: paint.new"}, addCapability...), gen.ServersFirst},
		"an old value needs a new one":     {nil, append([]string{"blue: 2", "blue: {value: 2, needs: paint.new}"}, addCapability...), gen.AllAtOnce},
		"an old message needs an old one":  {nil, []string{"scope: frame", "scope: frame\n    needs: paint.gloss"}, gen.AnyOrder},
	} {
		t.Run(name, func(t *testing.T) {
			start := small(t).edited(t, test.start...)
			changes := gen.Diff(start.model(t), start.edited(t, test.edits...).model(t))
			assert.Equal(t, test.want, gen.Rollout(changes), "%v", changes)
			assert.NotContains(t, strings.Join(summarize(changes), "; "), "output-changed")
		})
	}
}

func TestTheRolloutNamesWhatForcesIt(t *testing.T) {
	start := sentBy(t, "server")
	edits := slices.Concat(addPink, addWet, addCapability, []string{"name: wet,", "name: wet, needs: paint.new,", "doc: Stops.", "doc: Halts."},
		addMessages("  Ask: {doc: Asks., code: 3, family: control, from: [client]}"))
	assert.Equal(t, `A new client may fail with an old server, because of:
  Ask: added
An old client may fail with a new server, because of:
  Color.pink: added
Send these only to a peer that has the capability paint.new:
  Brush.wet: added in byte 18, which had to be zero
Rollout: all at once
`, gen.ExplainRollout(gen.Diff(start.model(t), start.edited(t, edits...).model(t))))
}
