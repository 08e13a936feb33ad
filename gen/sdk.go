package gen

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"strings"
)

// This file checks a model against the SDK's hand-written code, which it reads as text and never imports. So a schema
// edit that the runtime would mishandle fails at its line, and the generator runs even while the SDK does not build.

// Check reports all that [Load] and then [GenerateSDK] would, in one list. With a nil repository, or for a schema
// that imports the SDK's, it stands for [Generate] instead.
func Check(fsys fs.FS, dir string, repository fs.FS) error {
	l := newLoader()
	if err := l.load(fsys, dir); err != nil {
		return err
	}
	forSDK := repository != nil && !l.model.imports
	if forSDK {
		if err := l.checkSDK(repository); err != nil {
			return err
		}
	}
	err := l.err()
	switch {
	case err != nil:
	case forSDK:
		_, err = GenerateSDK(l.model, repository)
	default:
		_, err = Generate(l.model, "example.com/codec", "codec")
	}
	return err
}

// runtimeDirs hold the hand-written code that acts on messages.
var runtimeDirs = []string{sdkDir, "internal/*"}

// checkSDK reports what the hand-written SDK under root cannot honour. Its error is a failure to read.
func (l *loader) checkSDK(root fs.FS) error {
	if l.model.imports {
		l.errorf(position{keysOf(l.lines)[0], 1, 1}, "the SDK cannot be generated from a schema that imports it; say where the package goes with --out DIR")
		return nil
	}
	fset, mentioned := token.NewFileSet(), map[string]bool{}
	for _, dir := range runtimeDirs {
		names, err := fs.Glob(root, dir+"/*.go")
		if err != nil {
			return err
		}
		for _, name := range names {
			source, err := fs.ReadFile(root, name)
			if err != nil {
				return err
			}
			if IsGenerated(source) || strings.HasSuffix(name, "_test.go") {
				continue
			}
			// A file that does not parse is the compiler's to report, and must not keep the generator from running.
			file, _ := parser.ParseFile(fset, name, source, parser.SkipObjectResolution)
			if path.Dir(name) == sdkDir {
				l.checkTakenNames(fset, file)
			}
			l.checkAssumptions(name, source)
			for _, word := range words.FindAll(source, -1) {
				mentioned[string(word)] = true
			}
		}
	}
	for _, m := range l.model.messages {
		handledByHand := len(mentioned) == 0 || mentioned[m.code.goName] || mentioned[m.handle()]
		if problem := m.unhonoured(handledByHand); problem != "" {
			l.errorf(m.pos, "the runtime cannot honour %s: %s", m.name, problem)
		}
	}
	return nil
}

// familyConnection holds the messages that the runtime acts on itself, and never hands to the application.
const familyConnection = "connection"

// unhonoured says why the runtime would lose or misread the message, or returns "".
func (m *message) unhonoured(handledByHand bool) string {
	if m.family == nil || m.scope == nil {
		return "" // a mistake that is reported already
	}
	own := m.family.name == familyConnection
	onSessions := m.methods[onSession] != "" || m.methods[onServerSession] != ""
	onlyFromHandlers := m.fromServer && !onSessions
	hasList := m.metadata != nil && m.metadata.hasCounted()
	tailIsOneBlock := len(m.tails()) <= 1 && !hasList
	switch {
	case m.terminal != nil && m.ends != nil:
		return `"terminal" finishes an operation with an answer and "ends" without one; choose one`
	case m.terminal != nil && !onlyFromHandlers:
		return `only a server finishes an operation, with a method on "operation"`
	case m.ends != nil && m.ends.terminal != nil && m.ends.terminal.name == terminalSuccess:
		return `an operation succeeds only with a result; use "terminal" instead of "ends"`
	case m.capabilities && !tailIsOneBlock:
		return "a list of capabilities takes the whole body, so its tail is one part of bytes"
	case m.forConnection && !own:
		return `"for_connection" is only for the family connection`
	case !own:
	case m.scope.name != scopeSession:
		return "a message of the family connection never reaches an operation; use the family control"
	case m.exchange != nil && !m.forConnection:
		serverAsks := m.answer() != nil && m.methods[onServerSession] != ""
		clientAnswers := m.question() != nil && m.methods[onSession] != ""
		if serverAsks || clientAnswers {
			return "in the family connection only the client asks, and only the server answers; use the family control"
		}
	case len(m.methods) > 0 || !handledByHand:
		return "a message of the family connection is sent and handled only by hand-written code, unless it is a question " +
			"or an answer; write that code and give it no methods, or use the family control"
	}
	return ""
}

// checkTakenNames reports the schema's methods and errors whose names a file of package nnrp has taken.
func (l *loader) checkTakenNames(fset *token.FileSet, file *ast.File) {
	for _, name := range topLevelNames(file) {
		if pos, taken := l.model.refusals[name.Name]; taken && l.model.waitsWith(name.Name) {
			l.errorf(pos, "the Go name %s is already taken at %s", name.Name, fset.Position(name.Pos()))
		}
	}
	for n := range ast.Preorder(file) {
		owner, members := membersOf(n)
		for _, member := range members {
			for receiver, typeName := range receiverTypes {
				if pos, taken := l.model.methods[receiver][member.Name]; taken && typeName == owner {
					l.errorf(pos, "the Go name %s.%s is already taken at %s", owner, member.Name, fset.Position(member.Pos()))
				}
			}
		}
	}
}

// waitsWith reports whether a generated method returns the error of this name, which is then generated too.
func (m *Model) waitsWith(refusal string) bool {
	for _, q := range m.messages {
		hasWaitingMethod := q.answer() != nil && q.methods[onSession] != ""
		if hasWaitingMethod && q.exchange.refusal != nil && q.exchange.refusal.name == refusal {
			return true
		}
	}
	return false
}

// topLevelNames returns the types, functions, variables and constants that a file declares.
func topLevelNames(file *ast.File) (names []*ast.Ident) {
	ast.Inspect(file, func(n ast.Node) bool {
		switch n := n.(type) {
		case *ast.FuncDecl:
			if n.Recv == nil {
				names = append(names, n.Name)
			}
		case *ast.TypeSpec:
			names = append(names, n.Name)
		case *ast.ValueSpec:
			names = append(names, n.Names...)
		default:
			return true
		}
		return false
	})
	return names
}

// membersOf returns the method or the fields that a node declares, and the type that has them.
func membersOf(n ast.Node) (owner string, members []*ast.Ident) {
	switch n := n.(type) {
	case *ast.FuncDecl:
		if n.Recv.NumFields() == 1 {
			return strings.TrimPrefix(types.ExprString(n.Recv.List[0].Type), "*"), []*ast.Ident{n.Name}
		}
	case *ast.TypeSpec:
		if s, ok := n.Type.(*ast.StructType); ok {
			for _, f := range s.Fields.List {
				members = append(members, f.Names...)
			}
			return n.Name.Name, members
		}
	}
	return "", nil
}
