package differential

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startOracle(t *testing.T) *Oracle {
	oracle, err := Start(rustpeer.Built(t, "nnrp-oracle"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, oracle.Close()) })
	return oracle
}

func TestAgreesWithCore(t *testing.T) {
	t.Parallel()
	report, err := startOracle(t).Compare(Options{Seed: SampleSeed, Rounds: SampleRounds})
	require.NoError(t, err)
	assert.Empty(t, report.Differences)
	assert.Greater(t, len(report.Subjects), len(gen.Layouts()), "messages are compared too")
	for name, counts := range report.Subjects {
		assert.Positive(t, counts.Accepted, name)
		assert.Positive(t, counts.Refused, name)
	}
	t.Logf("%d subjects: %+v", len(report.Subjects), report.Total())
}

// The oracle's description is edited to stand for a release that differs.
func TestReportsEachKindOfDifference(t *testing.T) {
	oracle := startOracle(t)
	theirs := func(name string) *coreStruct {
		return &oracle.structs[slices.IndexFunc(oracle.structs, func(s coreStruct) bool { return s.name == name })]
	}
	theirs("BudgetMetadata").size = 48
	theirs("CacheAckMetadata").name = "CacheReceipt"
	theirs("ResultHintMetadata").fields[0] = "policy"
	fields := theirs("TransportProbeMetadata").fields
	fields[0], fields[1] = fields[1], fields[0]
	oracle.messages[0].code = 0x7e
	oracle.messages[1].name = "Welcome"

	report, err := oracle.Compare(Options{Rounds: 1, Only: "TransportProbeMetadata"})
	require.NoError(t, err)
	require.Len(t, report.Differences, 10)
	assert.ElementsMatch(t, []string{
		"BudgetMetadata: 40 bytes in the schema, 48 in nnrp-core",
		"CacheAckMetadata: nnrp-core has no such struct",
		"CacheReceipt: the schema has no such struct",
		"ResultHintMetadata.policy: the schema has no such field",
		"ResultHintMetadata.applied_budget_policy: nnrp-core has no such field, or not of this type",
		"CLIENT_HELLO: code 0x01 in the schema, 0x7e in nnrp-core",
		"SERVER_HELLO_ACK: nnrp-core has no such message",
		"Welcome: the schema has no such message (code 0x02)",
	}, report.Differences[:8])
	assert.Contains(t, report.Differences[8], "TransportProbeMetadata: probe_payload_bytes differs")
	assert.Contains(t, report.Differences[9], "TransportProbeMetadata: probe_id differs")
}

func TestUpstreamRemovesWhatDoesNotCompile(t *testing.T) {
	for _, test := range []struct{ file, text, pointed, left, check string }{
		{"layouts.rs", "A { x y.0 z } B { x }", "y.0", "A { x     z } B { x }", ""},
		{"layouts.rs", "A { x y.0 z } B { x }", "0 z", "A { x     z } B { x }", ""},
		{"layouts.rs", "A { x y.0 z } B { x }", "B {", "A { x y.0 z }        ", ""},
		{"rules.rs", " (&[P, Q], f),\n (&[R], g),", "f)", "              \n (&[R], g),", "P, Q: a check is gone: no f"},
		{"main.rs", "fn main() {}", "main", "fn main() {}", ""},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, test.file)
		require.NoError(t, os.WriteFile(path, []byte(test.text), 0o600))
		at := span{File: test.file, Start: strings.Index(test.text, test.pointed), Primary: true}
		removed, check, err := failure{Message: "no f", Spans: []span{at}}.remove(dir)
		require.NoError(t, err)
		left, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, test.left, string(left))
		assert.Equal(t, test.left != test.text, removed)
		assert.Equal(t, test.check, check)
	}
}

func TestUpstreamWantsAWholeVersion(t *testing.T) {
	_, _, err := BuildUpstream("", "4.15", t.TempDir())
	assert.ErrorContains(t, err, "such as 1.0.0-preview.4.15")
}
