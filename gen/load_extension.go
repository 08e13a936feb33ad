package gen

import (
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/schema"
)

// extensionMethods are the methods of an extension's Go type.
var extensionMethods = []string{"AppendBinary", "MarshalBinary", "UnmarshalBinary", "Validate", "ExtensionType", "ExtensionCritical"}

// The constants of the imported schema that bound the extension types which it keeps for itself.
const (
	firstOwnExtension = "FirstSDKExtension"
	lastOwnExtension  = "LastSDKExtension"
)

// loadExtensions reads each extension, and declares a struct for the fixed start of its payload.
func (l *loader) loadExtensions(n *node) {
	for _, e := range l.entries(n) {
		before := l.mistakes()
		r := l.record(e.value, e.key.text, extensionForm)
		x := &extension{decl: l.declareIn(r, e.key, typeNaming), critical: l.boolean(r["critical"])}
		l.export(x.name, x.pos)
		l.model.extensions = append(l.model.extensions, x)
		l.loadExtensionType(x, r["type"])

		name := x.name + "Layout"
		doc := fmt.Sprintf("The fixed start of the payload of %s.", x.name)
		x.layout = l.loadLayout(decl{name: name, goName: name, doc: doc, pos: x.pos}, r, before)
		members := reserved(extensionMethods...)
		for _, f := range x.fields() {
			if !slices.Contains(structMethods, f.goName) { // or else it is reported already
				l.claim(members, "Go name", f.goName, f.pos)
			}
			if f.mark != "" {
				l.errorf(f.pos, `nothing fills in the fields of an extension, so "is" has no meaning here`)
			}
		}
		for _, t := range x.layout.tails {
			l.claim(members, "Go name", t.exported, t.pos)
		}
		l.later(func() {
			l.checkExampleTails(x.layout, x.pos, x.layout.examples, x.layout.rules)
			l.claimNeedsMethod(members, x.mayNeed())
		})
	}
}

// loadExtensionType reads an extension's number, which a vendor may not take from the SDK's range.
func (l *loader) loadExtensionType(x *extension, n *node) {
	var ok bool
	x.number, ok = l.number(n, integers["u16"])
	if !ok {
		return
	}
	l.claim(l.codes, "extension type", fmt.Sprintf("%#04x", x.number), n.pos)
	first, last := l.constants[firstOwnExtension], l.constants[lastOwnExtension]
	if !l.model.imports || first == nil || last == nil {
		return
	}
	if first.number <= x.number && x.number <= last.number {
		l.errorf(n.pos, "the types %#x to %#x are the SDK's own; choose another", first.number, last.number)
	}
}

// importsKey is the section by which a schema builds on the SDK's, which it calls sdkSchema.
const (
	importsKey = "imports"
	sdkSchema  = "nnrp"
)

// protocolSections are those that only a whole protocol has.
var protocolSections = []string{"messages", "abi"}

// loadImports loads the SDK's schema if a file asks for it. What that declares can then be named, but is not in the model.
func (l *loader) loadImports(files []map[string]*node) error {
	for _, file := range files {
		l.model.imports = len(l.choices(file[importsKey], sdkSchema)) > 0 || l.model.imports
	}
	if !l.model.imports {
		l.loadSections(l.builtin())
		return nil
	}
	start := l.start
	imported, err := l.readFiles(schema.Files, "<"+sdkSchema+">")
	if err != nil {
		return err
	}
	l.loadSections(l.builtin())
	l.loadSections(imported...)
	l.finishProtocol()
	l.start, l.model = start, &Model{imports: true, base: l.model, header: l.model.header, messageType: l.model.messageType}
	for _, file := range files {
		for _, key := range protocolSections {
			if n := file[key]; n != nil {
				l.errorf(n.pos, "a schema that imports %s cannot add %s, since the SDK is not generated from it; declare extensions", sdkSchema, key)
				delete(file, key)
			}
		}
	}
	return nil
}
