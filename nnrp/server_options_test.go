package nnrp_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// answerToOpen is the code with which a server refuses a session, or 0 if it serves a call on it.
func answerToOpen(t *testing.T, server *nnrptest.Server, options ...nnrp.SessionOption) gen.SessionErrorCode {
	client, _ := server.Connect()
	session, err := client.OpenSession(t.Context(), options...)
	if refusal, ok := errors.AsType[*nnrp.RefusedError](err); ok {
		return refusal.Code
	}
	require.NoError(t, err)
	_, err = nnrp.Call(t.Context(), session, rawText("x"))
	require.NoError(t, err)
	return gen.SessionErrorNone
}

func TestAServerServesTheProfilesThatItIsGivenBesideItsOwn(t *testing.T) {
	server := nnrptest.NewServer(t, worksFor(0), nnrp.WithServedProfiles(7, 0x8001), nnrp.WithServedProfiles(9))
	for _, profile := range []gen.ProfileID{gen.ProfileToken, gen.ProfileTensor, 7, 9, 0x8001} {
		assert.Zero(t, answerToOpen(t, server, nnrp.WithProfile(profile)), profile)
	}
	assert.Equal(t, gen.SessionErrorProfileUnsupported, answerToOpen(t, server, nnrp.WithProfile(8)))
}

func TestAServerServesTheSchemasThatItIsGivenBesideItsOwn(t *testing.T) {
	server := nnrptest.NewServer(t, worksFor(0), nnrp.WithServedSchema(7, 1), nnrp.WithServedSchema(8, 2))
	assert.Zero(t, answerToOpen(t, server))
	assert.Zero(t, answerToOpen(t, server, nnrp.WithSchema(7, 1)))
	assert.Zero(t, answerToOpen(t, server, nnrp.WithSchema(8, 2)))
	assert.Equal(t, gen.SessionErrorSchemaUnsupported, answerToOpen(t, server, nnrp.WithSchema(7, 2)))
}
