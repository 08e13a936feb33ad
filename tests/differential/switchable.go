package differential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/format"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// SwitchableChecks writes an overlay of package gen that skips the check named by its new variable DeletedRule.
// It returns the path to give to the go command's -overlay.
func SwitchableChecks(t testing.TB) string {
	dir, genDir := t.TempDir(), filepath.Join(rustpeer.Root(), "nnrp", "gen")
	replace := map[string]string{}
	add := func(name string, text []byte) {
		replace[filepath.Join(genDir, name)] = filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
	}
	add("deleted.go", []byte("package gen\n\nvar DeletedRule string\n"))

	paths, err := filepath.Glob(filepath.Join(genDir, "*.gen.go"))
	require.NoError(t, err)
	for _, path := range paths {
		files := token.NewFileSet()
		file, err := parser.ParseFile(files, path, nil, 0)
		require.NoError(t, err)
		for node := range ast.Preorder(file) {
			if check, ok := node.(*ast.IfStmt); ok && reportedRule(check) != "" {
				kept := ast.NewIdent("DeletedRule != " + reportedRule(check))
				check.Cond = &ast.BinaryExpr{X: &ast.ParenExpr{X: check.Cond}, Op: token.LAND, Y: kept}
			}
		}
		var text bytes.Buffer
		require.NoError(t, format.Node(&text, files, file))
		add(filepath.Base(path), text.Bytes())
	}
	overlay, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	path := filepath.Join(dir, "overlay.json")
	require.NoError(t, os.WriteFile(path, overlay, 0o600))
	return path
}

// reportedRule returns a Go expression for the rule that the statement reports, or "" if it is no check.
func reportedRule(check *ast.IfStmt) string {
	exit, ok := check.Body.List[0].(*ast.ReturnStmt)
	if !ok || len(exit.Results) == 0 {
		return ""
	}
	call, ok := exit.Results[len(exit.Results)-1].(*ast.CallExpr)
	if !ok {
		return ""
	}
	argument := func(i int) string { return types.ExprString(call.Args[i]) }
	switch types.ExprString(call.Fun) {
	case "invalid":
		return fmt.Sprintf(`%s+"."+%s`, argument(0), argument(1))
	case "wrongTail":
		return argument(0) + `+".tail_length"`
	case "strayMetadata":
		return argument(0) + `.String()+".size"`
	case "strayBody":
		return argument(0) + `.String()+".tail_length"`
	}
	return ""
}
