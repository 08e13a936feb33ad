package gen

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"strings"
)

// This file drives the loading. Each section has a method of loader, in a file named after it, that reads the section's
// nodes, checks them and adds to the model.

// section is a top-level key of a schema file, with the method that loads it. That is given nil if the file lacks the key.
type section struct {
	formKey
	load func(*loader, *node)
}

// sections are loaded in this order, each from every file, so one may refer to those above it.
var sections = []section{
	{optional("spellings", listOf(named(typeNaming)), "Words with their own capitals in Go names. With `[ID]`, `operation_id` becomes `OperationID`."),
		(*loader).loadSpellings},
	{optional("constants", mapOf(typeNaming, is(constantForm)), "Named numbers and texts."), (*loader).loadConstants},
	{optional("capabilities", mapOf(tokenNaming, textShape), "The tokens that peers negotiate, as `token: doc`. Each becomes a Go constant."),
		(*loader).loadCapabilities},
	{optional("enums", mapOf(typeNaming, is(enumForm)), "Sets of named numbers."), func(l *loader, n *node) { l.loadEnums(n, false) }},
	{optional("flags", mapOf(typeNaming, is(enumForm)), "Sets of named bits."), func(l *loader, n *node) { l.loadEnums(n, true) }},
	{optional("structs", mapOf(typeNaming, is(structForm)), "Layouts of a fixed size."), (*loader).loadStructs},
	{optional("extensions", mapOf(typeNaming, is(extensionForm)), "Types of extension frame."), (*loader).loadExtensions},
	{optional("keys", mapOf(typeNaming, is(keyForm)), "Sets of fields that name one thing in several structs."), (*loader).loadKeys},
	{optional("messages", mapOf(typeNaming, is(messageForm)), "Types of packet."), (*loader).loadMessages},
	{optional("abi", is(abiForm), "The native library's C ABI. Only one file may have it."), (*loader).loadABI},
}

// builtinFile is the name given to the declarations that every schema has.
const builtinFile = "builtin"

// maxFileSize bounds one schema file. The whole of NNRP/1 takes a hundredth of it.
const maxFileSize = 16 << 20

// loader builds one model and gathers the mistakes in its source. It goes on after a mistake, so that one run finds
// them all, and keeps quiet about those that only follow from an earlier one. While it has findings, the model may have holes.
type loader struct {
	model      *Model
	lines      map[string][]string // by file
	findings   []finding
	unresolved int      // mistakes that followed from others, and so were not reported
	partial    bool     // some file could not be read
	start      position // where a mistake of the whole schema is reported
	deferred   []func() // see later

	spellings map[string]string // how Go names spell a word, such as "ID", by the word in lower case

	// The names and numbers that are taken.
	exported scope            // in the generated package
	codes    scope            // by messages and extensions
	refusals scope            // by the errors of waiting methods
	methods  map[string]scope // by receiver

	// What is declared so far, by name.
	constants map[string]*constant
	enums     map[string]*enum
	structs   map[string]*layout
	operands  map[string]*expr // the constants that a rule may name; nil for one with a mistake
}

// Load reads the .yaml and .yml files at the top of fsys as one schema. Places are reported as lying in dir.
// If the schema has mistakes, the error is a [Findings] that lists them all.
func Load(fsys fs.FS, dir string) (*Model, error) {
	l := newLoader()
	if err := l.load(fsys, dir); err != nil {
		return nil, err
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	return l.model, nil
}

// load builds as much of the model as the schema's mistakes allow. Its error is a failure to read.
func (l *loader) load(fsys fs.FS, dir string) error {
	files, err := l.readFiles(fsys, dir)
	if err != nil {
		return err
	}
	if err := l.loadImports(files); err != nil {
		return err
	}
	l.loadSections(files...)
	if l.model.imports {
		l.runDeferred()
	} else {
		l.finishProtocol()
	}
	l.model.lines, l.model.methods, l.model.refusals = l.lines, l.methods, l.refusals
	return nil
}

func (l *loader) loadSections(files ...map[string]*node) {
	for _, s := range sections {
		for _, file := range files {
			s.load(l, file[s.name])
		}
	}
}

// readFile returns a file's sections.
func (l *loader) readFile(name string, data []byte) map[string]*node {
	return l.record(l.parseFile(name, data), "a schema file", fileForm())
}

// builtin returns the sections that every schema has without writing them.
func (l *loader) builtin() map[string]*node { return l.readFile(builtinFile, support("builtin.yaml")) }

func newLoader() *loader {
	l := &loader{
		model:     &Model{},
		lines:     map[string][]string{},
		spellings: map[string]string{},
		exported:  maps.Clone(supportNames()),
		codes:     scope{},
		refusals:  scope{},
		methods:   map[string]scope{onSession: {}, onOperation: {}, onServerSession: {}},
		constants: map[string]*constant{},
		enums:     map[string]*enum{},
		structs:   map[string]*layout{},
		operands:  map[string]*expr{},
	}
	l.model.messageType = &enum{integer: u8, decl: decl{
		name: messageTypeEnum, goName: messageTypeEnum, pos: position{file: builtinFile},
		doc: "The kind of a packet. It decides what the metadata and the body hold.",
	}}
	l.addEnum(l.model.messageType)
	return l
}

// IsSchemaFile reports whether [Load] reads a file of this name. Editors leave hidden files, which it skips.
func IsSchemaFile(name string) bool {
	extension := strings.ToLower(path.Ext(name))
	isYAML := extension == ".yaml" || extension == ".yml"
	return isYAML && !strings.HasPrefix(name, ".")
}

// readFiles returns each file's sections.
func (l *loader) readFiles(fsys fs.FS, dir string) ([]map[string]*node, error) {
	listing, err := fs.ReadDir(fsys, ".")
	if err != nil {
		return nil, fmt.Errorf("reading the schema in %s: %w", dir, err)
	}
	var files []map[string]*node
	for _, file := range listing {
		if file.IsDir() || !IsSchemaFile(file.Name()) {
			continue
		}
		name := filepath.Join(dir, file.Name())
		if info, err := fs.Stat(fsys, file.Name()); err == nil && info.Size() > maxFileSize {
			return nil, fmt.Errorf("%s is larger than the limit of %d MiB; split it", name, maxFileSize>>20)
		}
		data, err := fs.ReadFile(fsys, file.Name())
		if err != nil {
			return nil, fmt.Errorf("reading the schema in %s: %w", dir, err)
		}
		if len(files) == 0 {
			l.start = position{name, 1, 1}
		}
		files = append(files, l.readFile(name, data))
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s holds no .yaml file", dir)
	}
	return files, nil
}

// later puts off work that may refer to anything, until every section is loaded.
func (l *loader) later(work func()) { l.deferred = append(l.deferred, work) }

func (l *loader) runDeferred() {
	for _, work := range l.deferred {
		work()
	}
	l.deferred = nil
}

// finishProtocol completes a schema that has messages, and so needs all that they rest on.
func (l *loader) finishProtocol() {
	l.sortMessages()
	l.resolveHeader()
	l.runDeferred()
	for _, name := range []string{roleEnum, stateEnum, terminalEnum} {
		if e := l.enums[name]; e == nil || e.flags {
			l.missing("the enum " + name)
		}
	}
	if len(l.model.messages) == 0 {
		l.missing("at least one message")
	}
	l.model.state = l.enums[stateEnum]
	l.checkTerminalsReached()
}

// missing reports what the whole schema lacks, unless an unreadable file may hold it.
func (l *loader) missing(what string) {
	if !l.partial {
		l.errorf(l.start, "the schema needs %s", what)
	}
}

func (l *loader) loadSpellings(n *node) {
	for _, item := range l.items(n) {
		word := l.declare(item, nil, typeNaming).name
		l.spellings[strings.ToLower(word)] = word
	}
}

func (l *loader) loadConstants(n *node) {
	for _, e := range l.entries(n) {
		r := l.record(e.value, "a constant", constantForm)
		c := &constant{decl: l.declareIn(r, e.key, typeNaming), informative: l.boolean(r["informative"])}
		if (r["value"] == nil) == (r["text"] == nil) {
			l.errorf(c.pos, `a constant needs either "value" or "text"`)
		}
		c.text, c.isText = l.text(r["text"])
		if !c.isText {
			l.operands[c.name] = nil
		}
		if number, ok := l.number(r["value"], u64); ok {
			c.number, l.operands[c.name] = number, constantExpr(c.name, number, nil)
		}
		l.export(c.name, c.pos)
		l.constants[c.name] = c
		l.model.constants = append(l.model.constants, c)
	}
}

func (l *loader) loadCapabilities(n *node) {
	for _, e := range l.entries(n) {
		token := l.declare(e.key, e.value, tokenNaming)
		token.goName = "Capability" + token.goName
		l.export(token.goName, token.pos)
		l.model.capabilities = append(l.model.capabilities, &token)
	}
}
