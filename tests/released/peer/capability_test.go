//go:build released

package peer

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestNegotiatingForbidsNothing(t *testing.T) {
	r := start(t, settings{})
	session := r.session()
	subset, err := nnrp.EncodeCapabilities(gen.CapabilityObjectDelta)
	require.NoError(t, err)
	require.NoError(t, session.NegotiateCapabilities(r.ctx, gen.CapabilityMetadata{}, subset))
	// Only the newer build can ask, and so its server is the release, which would never answer.
	if asker, canAsk := any(session).(interface {
		Supports(ctx context.Context, capability string) (bool, error)
	}); canAsk {
		_, err := asker.Supports(r.ctx, gen.CapabilityObjectDelta)
		assert.ErrorIs(t, err, errors.ErrUnsupported)
	}
	request := order{Do: stream, Count: 2, Size: 1}.request()
	request.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: 1, SpanID: 1}}
	r.call(session, request)
}
