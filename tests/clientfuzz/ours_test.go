package clientfuzz

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOurClient(t *testing.T) {
	t.Parallel()
	assert.Empty(t, findings(t, self(t, asOurs, ""), patient, sample()))
}
