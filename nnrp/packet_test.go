package nnrp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestNilMetadataServesOnlyAMessageThatHasNone(t *testing.T) {
	p, err := nnrp.NewPacket(gen.Header{Type: gen.MessagePing}, nil)
	require.NoError(t, err)
	assert.Equal(t, gen.Header{Type: gen.MessagePing}, p.Header)
	_, err = nnrp.NewPacket(gen.Header{Type: gen.MessageProgress}, nil)
	assert.ErrorContains(t, err, "PROGRESS does not take metadata of type <nil>")
}
