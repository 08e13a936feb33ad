package fuzz

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestRustServer(t *testing.T) {
	t.Parallel()
	sample := []string{"Header", "SESSION_OPEN", "FRAME_SUBMIT", "FLOW_UPDATE", "PING", "CANCEL", "RESULT_PUSH"}
	results := Run(t, rustpeer.StartServer(t, rustpeer.TCP).Address(), func(c fuzz.Case) bool { return slices.Contains(sample, c.Message) })
	assert.Equal(t, map[string]fuzz.Verdict{
		"FLOW_UPDATE.valid": fuzz.Refused, "PING.on_connection": fuzz.Refused, "SESSION_OPEN.tail_length": fuzz.Accepted,
	}, Findings(results))
	// It refuses a bad control too, but tells only its own application.
	assert.Equal(t, fuzz.Unknown, results["CANCEL.role_assigned"].Verdict)
	assert.Equal(t, fuzz.Pass, results["FRAME_SUBMIT.operation_id_reused"].Verdict)
}
