// Package gen turns a YAML schema of NNRP into Go code and documentation. It knows the schema language, which
// docs/schema.md describes, and no particular message. The command nnrpgen runs it from a terminal.
//
// # The stages
//
// A schema goes through these in order.
//
//  1. Parse (yaml.go). Each file becomes a tree of nodes that know their line and column. Scalars stay text.
//  2. Load (load*.go and abi_load.go, with the readers in read.go). [Load] walks the trees section by section, checks
//     each declaration, and links every name to what it names. A rule's condition is parsed as Go and given types
//     (expr_check.go), and then tried on the schema's own examples (load_rule.go). A mistake does not stop the loading:
//     it is noted with its place (finding.go), and all are returned together as [Findings].
//  3. The [Model] (model*.go and expr.go) is the outcome. It holds no nodes, and nothing changes it afterwards.
//  4. Check the SDK (sdk*.go). Only for the SDK's own schema, [GenerateSDK] reads the hand-written runtime, and refuses a
//     model whose names clash with it or whose messages it would mishandle.
//  5. Emit (emit*.go and abi_emit*.go). Each emitter walks the model and adds files to an output, in memory. Code that is
//     the same for every schema is copied from the folder support. [Generate] emits one codec package with its tests.
//     [GenerateSDK] adds the SDK's methods, the cgo binding and the protocol's reference.
//  6. Write (files.go). [Files.Compare] lists how the disk differs from the emitted files, and [Files.Write] mends that.
//
// [Diff] (diff*.go and abi_diff.go) stands beside the last three. It compares two models, and says what each change breaks.
//
// # The model
//
//	Model
//	├─ constant      a named number or text
//	├─ enum          named numbers or bits, each an enumValue
//	├─ layout        a struct: its fields, the tails that follow it, its rules and examples
//	├─ key           fields that together name one thing, in whichever layouts have them
//	├─ extension     a type of extension frame, with its layout
//	├─ message       a type of packet, with the layout of its metadata; an exchange pairs it with its answer
//	└─ abiModel      the native library's C types and functions
//
// # Adding a key to the language
//
// Add it to its form in grammar.go, from which the loader, the JSON Schema and the manual learn of it. Give the model's type
// a field for it, read and check it in the matching load file, and use it in the emitters. Then have the matching diff file
// compare it. A schema without the key must mean what it did.
package gen
