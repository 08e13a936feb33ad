package differential

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/differential/release"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func startOracle(t *testing.T) *release.Oracle {
	oracle, err := release.Start(rustpeer.Built(t, "nnrp-oracle"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, oracle.Close()) })
	return oracle
}

func TestAgreesWithCore(t *testing.T) {
	t.Parallel()
	report, err := Compare(startOracle(t), Options{Seed: SampleSeed, Rounds: SampleRounds})
	require.NoError(t, err)
	assert.Empty(t, report.Differences)
	assert.NotContains(t, report.Unparsed, "TensorSectionDescriptor")
	assert.Contains(t, report.Unparsed, "TicketHeader")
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
	theirs := oracle.Core.Struct
	theirs("BudgetMetadata").Size = 48
	theirs("CacheAckMetadata").Name = "CacheReceipt"
	theirs("ResultHintMetadata").Fields[0].Name = "policy"
	theirs("SessionMigrateMetadata").Fields[0].At = 1
	fields := theirs("TransportProbeMetadata").Fields
	fields[0], fields[1] = fields[1], fields[0]
	oracle.Messages()[0].Number = 0x7e
	oracle.Messages()[1].Name = "Welcome"

	report, err := Compare(oracle, Options{Rounds: 1, Only: "TransportProbeMetadata"})
	require.NoError(t, err)
	require.Len(t, report.Differences, 11)
	assert.ElementsMatch(t, []string{
		"BudgetMetadata: 40 bytes in the schema, 48 in nnrp-core",
		"CacheAckMetadata: nnrp-core has no such struct",
		"CacheReceipt: the schema has no such struct",
		"ResultHintMetadata.policy: the schema has no such field",
		"ResultHintMetadata.applied_budget_policy: nnrp-core has no such field",
		"SessionMigrateMetadata.old_transport_id: 4 bytes at 0 in the schema, 4 at 1 in nnrp-core",
		"CLIENT_HELLO: code 0x01 in the schema, 0x7e in nnrp-core",
		"SERVER_HELLO_ACK: nnrp-core has no such message",
		"Welcome: the schema has no such message (code 0x02)",
	}, report.Differences[:9])
	assert.Contains(t, report.Differences[9], "TransportProbeMetadata: probe_payload_bytes differs")
	assert.Contains(t, report.Differences[10], "TransportProbeMetadata: probe_id differs")
}
