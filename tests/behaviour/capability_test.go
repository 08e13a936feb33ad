package behaviour_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func TestSupportsAnswersOrSaysThatItCannot(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		has, err := session.Supports(r.ctx, gen.CapabilityObjectDelta)
		if err != nil {
			require.ErrorIs(r, err, errors.ErrUnsupported)
			require.ErrorIs(r, err, nnrp.ErrNotSent)
		}
		require.Equal(r, err == nil, has)
		require.False(r, has && r.rust != nil, "the authors' server is never asked")
		_, err = nnrp.Call(r.ctx, session, nnrp.RawRequest([]byte(".")))
		require.NoError(r, err)
	})
}

func TestAGoServerAnswersAnOfferOnEitherRuntime(t *testing.T) {
	onRuntimes(t, func(r *rig) {
		r.serveGo(script.Handler)
		session := r.open()
		offer, err := nnrp.EncodeCapabilities(gen.CapabilityObjectDelta, gen.CapabilityCacheReference)
		require.NoError(r, err)
		require.NoError(r, session.NegotiateCapabilities(r.ctx, gen.CapabilityMetadata{}, offer))
		event, err := session.NextEvent(r.ctx)
		require.NoError(r, err)
		answer, _ := event.Runtime()
		require.Equal(r, gen.MessageCapabilityNegotiation, answer.Header.Type)
		require.Equal(r, offer, answer.Body)
	})
}
