//go:build unix && cgo

package clientfuzz

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// These tests hold what docs/fuzzing-clients.md says of each client.

func TestTheAuthorsRustClient(t *testing.T) {
	t.Parallel()
	command := []string{rustpeer.Built(t, "nnrp-peer"), "client", "tcp://127.0.0.1:{port}", "call", "one", "two"}
	assert.Equal(t, map[string]fuzz.Verdict{"SERVER_HELLO_ACK.refusal": fuzz.Accepted}, findings(t, command, patient, sample()))
}

func TestOurClientOnTheRustRuntime(t *testing.T) {
	t.Parallel()
	inSample := sample().Only
	plan := fuzz.Plan{Only: func(c fuzz.Case) bool {
		isHidden := c.Rule == "size" || c.Rule == "tail_length" // the C ABI reports a wrong length as it does a harmless packet
		return inSample(c) && isOrdinary(c) && !isHidden
	}}
	found := findings(t, self(t, asOurs, rustpeer.Library(t)), patient, plan)
	assert.Equal(t, map[string]fuzz.Verdict{"SERVER_HELLO_ACK.refusal": fuzz.Accepted}, found)
}
