package gen

import "slices"

// This file says which keys each mapping of the language has, and what they mean. The loader accepts exactly these, and
// the JSON Schema and schema/KEYS.md are made from them. A doc is Markdown.

// form is a mapping with fixed keys.
type form struct {
	title string // its heading in the manual, which also names it in the JSON Schema
	keys  []formKey
}

type formKey struct {
	name     string
	required bool
	value    shape
	doc      string
}

func required(name string, value shape, doc string) formKey { return formKey{name, true, value, doc} }

func optional(name string, value shape, doc string) formKey { return formKey{name, false, value, doc} }

func newForm(title string, keys ...formKey) *form { return &form{title, keys} }

// with returns a form that has these keys ahead of f's.
func (f *form) with(title string, keys ...formKey) *form {
	return &form{title, slices.Concat(keys, f.keys)}
}

// The words that a key may choose from.
var (
	unsignedTypes = []string{"u8", "u16", "u32", "u64"}
	fieldMarks    = []string{markOperation, markSequence, markSender, markCapabilities}
	senders       = []string{"client", "server"}
	tailKinds     = []string{tailNone, tailFree, tailDeclared}
	scopes        = []string{scopeSession, scopeOperation, scopeFrame}
	tolerances    = []string{"longer_metadata", "body"}
)

// The keys that several forms share.
var (
	docKey        = required("doc", textShape, `What it is. The doc of a type or a message starts with "The", "A" or "An", or with a verb such as "Changes".`)
	commentKey    = optional("doc", textShape, "Its comment.")
	deprecatedKey = optional("deprecated", textShape, "What to use instead, as a sentence. It becomes Go's `Deprecated:` comment.")
	offsetKey     = required("at", numberShape, "Its offset in the struct, in bytes.")
	fieldNameKey  = required("name", named(fieldNaming), "Its name, `like_this`.")
	examplesKey   = optional("examples", listOf(valuesShape), "Valid values, which the generated tests vary. Give one for each distinct way to be valid.")
)

func needsKey(when string) formKey {
	return optional("needs", named(tokenNaming), "The token of `capabilities` that a peer must have "+when+".")
}

// specKey cites the specification. A check with no citation is taken to be only the authors' runtime's.
func specKey(name, what string) formKey {
	return optional(name, textShape, "The page and section of the specification that "+what+".")
}

var constantForm = newForm("Constant",
	docKey,
	optional("value", numberShape, "Its number. A constant has this or `text`."),
	optional("text", textShape, "Its text."),
	optional("informative", boolShape, "`true` when peers need not agree on it, so that a change is not a break."),
	deprecatedKey,
)

var enumForm = newForm("Enum or flags",
	docKey,
	required("type", oneOf(unsignedTypes...), "The integer that holds it."),
	required("values", mapOf(fieldNaming, numberOr(valueForm)), "Each is `name: 3`, or `name: {value: 3, doc: ...}`. A flag is a single bit."),
	optional("prefix", named(typeNaming), "What each Go constant starts with. The default is the type's name."),
	optional("open", boolShape, "`true` makes unnamed values valid."),
	specKey("spec", "lists its values"),
	deprecatedKey,
)

var valueForm = newForm("Value",
	required("value", numberShape, "Its number."),
	commentKey,
	needsKey("when a field holds this value or flag"),
	optional("terminal", named(fieldNaming), "Only in `"+stateEnum+"`: the `"+terminalEnum+"` that is this final state's outcome."),
	deprecatedKey,
)

// reservedKey tells a reserved range from a field.
const reservedKey = "reserved"

var structForm = newForm("Struct",
	docKey,
	required("size", numberShape, "Its length without the tail, from 1 to 65,535 bytes."),
	required("fields", listOf(either(reservedKey, reservedForm, fieldForm)), "Its fields and reserved ranges. Every byte belongs to exactly one."),
	optional("tail", listOf(is(tailForm)), "The parts that follow it, in order."),
	examplesKey,
	optional("rules", listOf(is(ruleForm)), "Conditions that apply wherever the struct is encoded or decoded."),
	specKey("spec", "gives its size, constants, reserved ranges and tail"),
	deprecatedKey,
)

var fieldForm = newForm("Field",
	fieldNameKey,
	offsetKey,
	required("type", typeOr(append(numberTypes(), "bool", bytesType)...), "A number, `bool`, `bytes`, or the name of an enum or flags. Numbers are little-endian."),
	commentKey,
	optional("stored", oneOf(unsignedTypes...), "The width on the wire of a `bool` (by default `u8`), or of a closed enum that is stored narrower than its type."),
	optional("open", boolShape, "`true` makes the enum's unnamed values valid in this field."),
	optional("mask", numberShape, "The only bits that an unsigned number may set."),
	optional("const", anyOf(numberShape, named(typeNaming)),
		"What it always holds: a number, a constant's name, or its own struct's size, as in `HeaderSize`. A text constant stands for its bytes. It is not a Go field."),
	optional("is", oneOf(fieldMarks...), "What the SDK fills in when the field is zero. Tail lengths are filled in too."),
	optional("size", numberShape, "The length of `bytes`. With 16, the Go type is `[16]byte`."),
	optional("bitmap_of", named(typeNaming), "An enum whose value n is bit n-1 of this number. A value with no bit is then a mistake."),
	needsKey("when the field is not zero"),
	deprecatedKey,
)

var reservedForm = newForm("Reserved range",
	offsetKey,
	required(reservedKey, numberShape, "How many bytes must be zero."),
	commentKey,
)

var tailForm = newForm("Part of a tail",
	fieldNameKey,
	required("doc", textShape, "What it holds."),
	optional("length", named(fieldNaming), "The field that gives its length in bytes. A part has this, or `count` and `of`."),
	optional("count", named(fieldNaming), "The field that counts its elements. Several parts may share one."),
	optional("of", typeOr(numberTypes()...), "The type of each element: a number, or a struct without a tail. Each struct must be valid."),
)

var ruleForm = newForm("Rule",
	required("id", named(fieldNaming), "The name that a `ValidationError` reports."),
	required("require", textShape, "A Go condition, up to 4,096 bytes."),
	required("broken_by", valuesShape, "Values that, laid over the first example, break this rule and no earlier one."),
	optional("doc", textShape, "The rule in words, for errors and the reference."),
	specKey("spec", "states it"),
)

var extensionForm = structForm.with("Extension",
	required("type", numberShape, "The 16-bit number by which peers know it. The SDK keeps `"+firstOwnExtension+"` to `"+lastOwnExtension+"`."),
	optional("critical", boolShape, "`true` makes a receiver that does not know it refuse the body, rather than skip the frame. "+
		"The specification does not provide for private critical types, so use it only between peers of your own."),
	needsKey("to take the extension"),
)

var keyForm = newForm("Key",
	docKey,
	required("fields", mapOf(fieldNaming, named(fieldNaming)), "Each field of the key, with the field that holds it in the structs."),
	deprecatedKey,
)

var messageForm = newForm("Message",
	docKey,
	required("code", numberShape, "The byte by which peers know it."),
	required("family", oneOf(builtinValues("Family")...), "The part of the protocol that it belongs to."),
	required("from", oneOrListOf(oneOf(senders...)), "Who may send it."),
	optional("metadata", named(typeNaming), "Its struct, if it has one."),
	optional("tail", oneOf(tailKinds...), "`free` for a body of any length. It is `declared` when the struct has a tail, and otherwise `none`."),
	optional("scope", oneOf(scopes...),
		"`frame` when only the header's frame id names the operation. It is `operation` when a field has `is: operation`, and otherwise `session`."),
	optional("ends", named(fieldNaming), "The `"+stateEnum+"` in which sending or receiving it leaves the operation."),
	optional("terminal", named(fieldNaming), "The `"+terminalEnum+"` of the operation that it finishes."),
	optional("capabilities", boolShape, "`true` when the tail is a list of capability tokens."),
	optional("tolerates", oneOrListOf(oneOf(tolerances...)), "What a receiver ignores: bytes past the metadata's end, or a body where there is no tail."),
	optional("methods", is(methodsForm), "The Go methods that send it."),
	examplesKey,
	optional("rules", listOf(is(ruleForm)), "Conditions that `CheckMessage` applies after the struct's."),
	optional("output", boolShape, "`true` when it is of no use once its operation has been called off. `terminal: success` implies it."),
	optional("for_connection", boolShape, "`true` when the connection handles it, whatever session its header names."),
	optional("go_only", boolShape, "`true` when the Rust runtime's C ABI cannot send it."),
	optional("header", mapOf(fieldNaming, named(fieldNaming)), "Fields of the header that a sender copies from the metadata, as in `{trace_id: trace_id}`."),
	optional("answers", is(answersForm), "The question that it answers."),
	optional("spec", is(messageSpecForm), "Where the specification describes it."),
	needsKey("to take the message"),
	deprecatedKey,
)

var messageSpecForm = newForm("Spec of a message",
	specKey("from", "says who may send it"),
	specKey("body", "says that it has no body"),
)

var methodsForm = newForm("Methods",
	optional(onSession, named(typeNaming), "The name of its method on a client's `Session`."),
	optional(onOperation, named(typeNaming), "The name of its method on a server's `Operation`."),
	optional(onServerSession, named(typeNaming), "The name of its method on a `ServerSession`."),
)

var answersForm = newForm("Answers",
	required("message", named(typeNaming), "The question. Neither message names an operation."),
	optional("by", named(typeNaming), "A key that both structs have. An answer belongs to the oldest question with its key, or without `by` to the oldest."),
	optional("refusal", is(refusalForm), "Which answers say no."),
)

var refusalForm = newForm("Refusal",
	required("when", textShape, "A condition on the answer, as in a rule."),
	required("error", named(typeNaming), "The name of the error that the question's method then returns with the answer. It starts with `Err`."),
	required("doc", textShape, "What that error means."),
	optional("shows", oneOrListOf(anyOf(named(fieldNaming), mapOf(fieldNaming, named(typeNaming)))),
		"More fields for the error's text, each as `name` or `{name: Enum}`."),
)

// fileForm is that of a whole file. The loading of each section is in sections.
func fileForm() *form {
	keys := mapped(sections, func(s section) formKey { return s.formKey })
	imports := optional(importsKey, oneOrListOf(oneOf(sdkSchema)), "Builds on the SDK's schema. Such a schema declares extensions, and no `messages` or `abi`.")
	return newForm("File", append(keys, imports)...)
}
