//go:build python

package python

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	servers "github.com/nnrpgo/nnrp-go/tests/fuzz"
)

// These are the findings that docs/testing.md shows.
func TestFuzzPythonServer(t *testing.T) {
	results := servers.Run(t, servers.Start(t, Command(t, "testdata/echo_server.py")), nil)
	assert.Equal(t, map[string]fuzz.Verdict{
		"FLOW_UPDATE.valid": fuzz.Refused, "PING.on_connection": fuzz.Refused, "SESSION_OPEN.tail_length": fuzz.Accepted,
		"SESSION_PATCH.valid": fuzz.Hung, "SESSION_MIGRATE.valid": fuzz.Hung, "CACHE_PUT.valid": fuzz.Hung, "CACHE_ACK.valid": fuzz.Hung,
		"PING.valid": fuzz.Hung, "PONG.valid": fuzz.Hung,
	}, servers.Findings(results))
}
