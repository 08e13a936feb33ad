package flow

import (
	"encoding"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func signalOf(t *testing.T, m gen.TypedMetadata) Signal {
	meta, err := m.Metadata.(encoding.BinaryMarshaler).MarshalBinary()
	require.NoError(t, err)
	signal, ok := Read(&wire.Packet{Header: gen.Header{Type: m.Type, SessionID: 1}, Meta: meta})
	require.True(t, ok)
	return signal
}

// The authors' vLLM adapter sends what is left of its capacity, and says that none is with a hard level.
func TestAWindowOfWhatIsLeftLosesNoCapacity(t *testing.T) {
	var g Gate
	const capacity = 4
	for inFlight := range capacity {
		g.Apply(signalOf(t, gen.MsgCreditUpdate.With(gen.PressureMetadata{CreditWindow: uint64(capacity - inFlight)})))
		require.Equal(t, capacity, g.State().Limit(inFlight, false))
		g.Spend()
	}
	assert.LessOrEqual(t, g.State().Limit(capacity, false), capacity)
	g.Apply(signalOf(t, gen.MsgBackpressure.With(gen.PressureMetadata{PressureLevel: gen.PressureHard})))
	assert.Zero(t, g.State().Limit(0, false))
}

func TestATimedStopEndsByItselfAndLiftsNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Gate
		wait := signalOf(t, gen.MsgRetryAfter.With(gen.RetryAfterMetadata{RetryAfterMs: 1000}))
		g.Apply(wait)
		start := time.Now()
		<-g.Changed()
		assert.Equal(t, time.Second, time.Since(start))
		assert.Nil(t, g.Changed())

		g.Apply(signalOf(t, gen.MsgBackpressure.With(gen.PressureMetadata{PressureLevel: gen.PressurePaused})))
		g.Apply(wait)
		time.Sleep(time.Hour)
		assert.True(t, g.State().Stopped())
	})
}

func TestBackgroundOnlyStopsAllOtherWork(t *testing.T) {
	var g Gate
	g.Apply(signalOf(t, gen.MsgFlowUpdate.With(gen.FlowUpdateMetadata{ScopeKind: gen.FlowScopeSession, FlowFlags: gen.FlowBackgroundOnly})))
	assert.Zero(t, g.State().Limit(0, false))
	assert.Positive(t, g.State().Limit(0, true))
}
