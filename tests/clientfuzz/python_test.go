//go:build python

package clientfuzz

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/tests/python"
)

// It takes 0.4 s to start, so it gets few cases.
func TestTheAuthorsPythonClient(t *testing.T) {
	t.Parallel()
	plan := fuzz.Plan{Only: func(c fuzz.Case) bool {
		isPaused := c.Name() == "FLOW_UPDATE.valid" && c.Edge == "backpressure_level=3"
		return isPaused || c.Name() == "SERVER_HELLO_ACK.refusal" || c.Rule == "late" || c.Rule == "doubled"
	}}
	found := findings(t, python.Command(t, "testdata/authors_client.py").Args, patient, plan)
	assert.Equal(t, map[string]fuzz.Verdict{"SERVER_HELLO_ACK.refusal": fuzz.Accepted, "FLOW_UPDATE.valid": fuzz.Died}, found)
}
