package clientfuzz

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
)

func TestAClientWithNoBugHasNoFinding(t *testing.T) {
	t.Parallel()
	assert.Empty(t, findings(t, self(t, asPlanted, ""), patient, sample()))
}

// Each bug is found under the name that describes it, and the same cases find nothing without it.
func TestEachPlantedBugIsFound(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		bug, name string
		verdict   fuzz.Verdict
	}{
		{"skips SERVER_HELLO_ACK.reserved_3", "SERVER_HELLO_ACK.reserved_3", fuzz.Accepted},
		{"takes any choice", "SERVER_HELLO_ACK.not_offered", fuzz.Accepted},
		{"skips SESSION_OPEN_ACK.session_flags_ack_known", "SESSION_OPEN_ACK.session_flags_ack_known", fuzz.Accepted},
		{"takes retry_later for yes", "SESSION_OPEN_ACK.refusal", fuzz.Accepted},
		{"keeps 16 bits of its session", "SESSION_OPEN_ACK.valid", fuzz.Garbled},
		{"skips RESULT_PUSH.magic_constant", "Header.magic_constant", fuzz.Accepted},
		{"skips RESULT_PUSH.tiles_add_up", "RESULT_PUSH.tiles_add_up", fuzz.Accepted},
		{"allows one class too many", "RESULT_PUSH.result_class_known", fuzz.Accepted},
		{"dies on an unknown class", "RESULT_PUSH.result_class_known", fuzz.Died},
		{"refuses a degraded result", "RESULT_PUSH.valid", fuzz.Refused},
		{"skips PARTIAL_RESULT.has_content", "PARTIAL_RESULT.has_content", fuzz.Accepted},
		{"skips PROGRESS.operation_set", "PROGRESS.operation_set", fuzz.Accepted},
		{"skips PROGRESS.tail_length", "PROGRESS.tail_length", fuzz.Accepted},
		{"takes any frame", "RESULT_PUSH.other_frame", fuzz.Accepted},
		{"takes any session", "RESULT_PUSH.other_session", fuzz.Accepted},
		{"takes an earlier frame", "RESULT_PUSH.late", fuzz.Accepted},
		{"takes a bare drop for a result", "RESULT_DROP.valid", fuzz.Accepted},
		{"waits after a bare drop", "RESULT_DROP.valid", fuzz.Hung},
		{"takes a cut body", "RESULT_PUSH.cut", fuzz.Accepted},
		{"panics on a cut", "SESSION_OPEN_ACK.cut", fuzz.Died},
		{"waits after the end", "RESULT_PUSH.cut", fuzz.Hung},
		{"takes one read for all", "RESULT_PUSH.split", fuzz.Refused},
	} {
		t.Run(test.bug, func(t *testing.T) {
			t.Parallel()
			wait := patient
			if test.verdict == fuzz.Hung {
				wait = impatient
			}
			assert.Equal(t, map[string]fuzz.Verdict{test.name: test.verdict}, findings(t, self(t, asPlanted, test.bug), wait, only(test.name)))
			assert.Empty(t, findings(t, self(t, asPlanted, ""), patient, only(test.name)))
		})
	}
}

func TestAClientMayPassOverAControlThatItDoesNotRead(t *testing.T) {
	t.Parallel()
	results, err := run(t, self(t, asPlanted, "reads no progress"), patient, only("PROGRESS.operation_set"))
	require.NoError(t, err)
	require.NotEmpty(t, results)
	for _, result := range results {
		assert.Equal(t, fuzz.Unknown, result.Verdict, result.Detail)
	}
}
