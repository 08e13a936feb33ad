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
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// Regenerating and compiling once for each rule would take many minutes. So this test compiles the generated
// code once, with a switch on every check, and compares with one switched off at a time.
func TestDeletingAnyRuleIsNoticed(t *testing.T) {
	t.Parallel()
	rules := checkedRules(startOracle(t))
	require.Contains(t, rules, "DEADLINE.deadline_set")
	require.Contains(t, rules, "Header.magic_constant")
	t.Logf("%d rules", len(rules))

	// A rule that does not exist must go unnoticed, or the comparison is failing for some other reason.
	const control = "Header.no_such_rule"
	args := []string{"run", "-overlay", switchableChecks(t), "./testdata/deleterules", rustpeer.Built(t, "nnrp-oracle"), control}
	unnoticed, err := exec.CommandContext(t.Context(), "go", append(args, rules...)...).CombinedOutput()
	require.NoError(t, err, "%s", unnoticed)
	assert.Equal(t, []string{control}, strings.Fields(string(unnoticed)))
}

// checkedRules lists, as OWNER.RULE, every rule of the schema that nnrp-core checks too. A size cannot be deleted.
func checkedRules(o *Oracle) (rules []string) {
	own := func(owner, rule string) {
		if id := owner + "." + rule; rule != "" && rule != "size" && !slices.Contains(runtimeRules, id) {
			rules = append(rules, id)
		}
	}
	for _, layout := range gen.Layouts() {
		if !slices.Contains(unparsed, layout.Name) {
			for _, seed := range gentest.Seeds(layout) {
				own(layout.Name, seed.Rule)
			}
		}
	}
	for _, message := range o.messages {
		info := gen.MessageType(message.code).Info()
		for _, seed := range gentest.PacketSeeds(info.Type) {
			ofMetadata := info.Metadata != nil && slices.Contains(rules, info.Metadata.Name+"."+seed.Rule)
			if !ofMetadata && (message.hasTail || seed.Rule != "tail_length") {
				own(info.Name, seed.Rule)
			}
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// switchableChecks writes an overlay of package gen that skips the check named by its new variable DeletedRule.
func switchableChecks(t *testing.T) string {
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
	case "strayBody":
		return argument(0) + `.String()+".tail_length"`
	}
	return ""
}
