package differential

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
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
	args := []string{"run", "-overlay", SwitchableChecks(t), "./testdata/deleterules", rustpeer.Built(t, "nnrp-oracle"), control}
	unnoticed, err := exec.CommandContext(t.Context(), "go", append(args, rules...)...).CombinedOutput()
	require.NoError(t, err, "%s", unnoticed)
	assert.Equal(t, []string{control}, strings.Fields(string(unnoticed)))
}

// checkedRules lists, as OWNER.RULE, every rule of the schema that nnrp-core checks too. A size cannot be deleted.
func checkedRules(o *release.Oracle) (rules []string) {
	own := func(owner, rule string) {
		if id := owner + "." + rule; rule != "" && rule != "size" && !slices.Contains(runtimeRules, id) {
			rules = append(rules, id)
		}
	}
	for _, layout := range gen.Layouts() {
		if o.ParserOf(layout.Name) != nil {
			for _, seed := range gentest.Seeds(layout) {
				own(layout.Name, seed.Rule)
			}
		}
	}
	for _, t := range gen.MessageTypes() {
		info := t.Info()
		for _, seed := range gentest.PacketSeeds(info.Type) {
			ofMetadata := info.Metadata != nil && slices.Contains(rules, info.Metadata.Name+"."+seed.Rule)
			if !ofMetadata && (info.Metadata == nil || o.ParserOf(info.Metadata.Name).HasTail || seed.Rule != "tail_length") {
				own(info.Name, seed.Rule)
			}
		}
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}
