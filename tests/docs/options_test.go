package docs_test

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	publicPackage = regexp.MustCompile(`^(nnrp|nnrp/\w+|ffi)$`)
	// settings matches the structs whose fields are options.
	settings = regexp.MustCompile(`Limits$|Config$|Options$|^(Carrier|Route|Observer|Gateway)$`)
	// assertsNothing matches the functions of a test file that merely use the API.
	assertsNothing = regexp.MustCompile(`^(Example|Benchmark)`)
)

// An option that no test gives could be ignored without anybody noticing. Whether the test then
// fails is for its author to try: see CONTRIBUTING.md.
func TestEveryOptionIsGivenByATest(t *testing.T) {
	var options []string
	given := map[string]bool{}
	for name, source := range filesEnding(t, ".go") {
		isTest := strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "examples/")
		if !isTest && !publicPackage.MatchString(path.Dir(name)) {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
		require.NoError(t, err)
		if isTest {
			noteGiven(file, given)
		} else {
			options = append(options, optionsOf(file)...)
		}
	}
	require.Subset(t, options, []string{"nnrp.WithTLS", "nnrp.PoolLimits.MaxSessions", "openai.WithLogger", "quic.Carrier.KeepAlive"})
	for _, option := range options {
		owner, _, _ := strings.Cut(option, ".")
		if assigned := owner + path.Ext(option); !given[option] && !given[assigned] {
			t.Errorf("no test gives %s: add one that fails when it is ignored", option)
		}
	}
}

// optionsOf lists a file's options, as "package.WithName" and "package.Type.Field".
func optionsOf(file *ast.File) (options []string) {
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil && strings.HasPrefix(node.Name.Name, "With") {
				options = append(options, file.Name.Name+"."+node.Name.Name)
			}
		case *ast.TypeSpec:
			fields, isStruct := node.Type.(*ast.StructType)
			if isStruct && node.Name.IsExported() && settings.MatchString(node.Name.Name) {
				options = append(options, exportedFields(file.Name.Name+"."+node.Name.Name, fields)...)
			}
		}
		return true
	})
	return options
}

func exportedFields(owner string, of *ast.StructType) (names []string) {
	for _, field := range of.Fields.List {
		for _, name := range field.Names {
			if name.IsExported() {
				names = append(names, owner+"."+name.Name)
			}
		}
	}
	return names
}

// noteGiven adds what a test file calls, and the fields that it sets. An assignment shows no
// type, so it counts only for the package under test, as "package.Field".
func noteGiven(file *ast.File, given map[string]bool) {
	qualified := func(name ast.Expr) string {
		if selector, ok := name.(*ast.SelectorExpr); ok {
			return fmt.Sprint(selector.X, ".", selector.Sel)
		}
		return fmt.Sprint(file.Name, ".", name)
	}
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			return !assertsNothing.MatchString(node.Name.Name)
		case *ast.CallExpr:
			given[qualified(node.Fun)] = true
		case *ast.CompositeLit:
			for _, element := range node.Elts {
				if field, ok := element.(*ast.KeyValueExpr); ok {
					given[fmt.Sprint(qualified(node.Type), ".", field.Key)] = true
				}
			}
		case *ast.AssignStmt:
			for _, target := range node.Lhs {
				if field, ok := target.(*ast.SelectorExpr); ok {
					given[strings.TrimSuffix(file.Name.Name, "_test")+"."+field.Sel.Name] = true
				}
			}
		}
		return true
	})
}
