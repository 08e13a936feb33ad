package measure_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/measure"
)

func TestPercentilesAreCloseAtEveryScale(t *testing.T) {
	for _, unit := range []time.Duration{time.Nanosecond, time.Microsecond, time.Second, 2000 * time.Hour} {
		m := measure.NewMeter(0)
		for i := range 1000 {
			m.Record(time.Duration(i)*unit, 2)
		}
		f, micros := m.Figures(), float64(unit)/1000
		assert.Equal(t, [2]uint64{1000, 2000}, [2]uint64{f.Ops, f.Frames})
		assert.InEpsilonSlice(t, []float64{500 * micros, 900 * micros, 990 * micros, 999 * micros, 999 * micros},
			[]float64{f.P50, f.P90, f.P99, f.P999, f.Max}, 0.004, unit)
	}
}

func TestRunLeavesOutTheWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		var shown []float64
		plan := measure.Plan{Warmup: time.Second, Duration: 2500 * time.Millisecond, Progress: func(f measure.Figures) { shown = append(shown, f.Seconds) }}
		f, err := measure.Run(t.Context(), plan, measure.Calls(4, func(context.Context) (int, error) {
			calls.Add(1)
			time.Sleep(10 * time.Millisecond)
			return 3, nil
		}))
		require.NoError(t, err)
		assert.EqualValues(t, 1400, calls.Load())
		assert.Equal(t, []float64{1000, 400, 1200}, []float64{float64(f.Ops), f.OpsPerSecond, f.FramesPerSecond})
		assert.InEpsilon(t, 10_000, f.P99, 0.004)
		assert.Equal(t, []float64{1, 2}, shown)
	})
}

func TestOneFailureStopsAllCallers(t *testing.T) {
	failure := errors.New("no")
	good := func(context.Context) (int, error) { return 1, nil }
	bad := func(context.Context) (int, error) { return 0, failure }
	assert.ErrorIs(t, measure.Calls(3, good, bad)(t.Context(), measure.NewMeter(time.Hour)), failure)
}

func TestAWrongEchoIsAnError(t *testing.T) {
	wrong := func(context.Context, []byte, func([]byte) error) ([]byte, error) { return []byte{0, 1, 3}, nil }
	for _, operation := range []measure.Operation{measure.Echo(wrong, measure.Pattern(3), nil), measure.Stream(wrong, measure.Pattern(3), nil)} {
		_, err := operation(t.Context())
		assert.ErrorContains(t, err, "differ")
	}
}

// lastFirst answers its newest request, a millisecond later.
type lastFirst struct {
	waiting []uint64
	sent    uint64
	answer  string
}

func (p *lastFirst) Send(context.Context, []byte) (uint64, error) {
	p.sent++
	p.waiting = append(p.waiting, p.sent)
	return p.sent, nil
}

func (p *lastFirst) Receive(context.Context, func([]byte) error) (id uint64, result []byte, err error) {
	time.Sleep(time.Millisecond)
	id, p.waiting = p.waiting[len(p.waiting)-1], p.waiting[:len(p.waiting)-1]
	return id, []byte(p.answer), nil
}

func TestPipelinedTimesEachRequestByItsID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := measure.NewMeter(10 * time.Millisecond)
		require.NoError(t, measure.Pipelined(2, &lastFirst{answer: "a"}, []byte("a"))(t.Context(), m))
		f := m.Figures()
		assert.EqualValues(t, 11, f.Ops)
		assert.InEpsilonSlice(t, []float64{1000, 11_000}, []float64{f.P50, f.Max}, 0.004)

		assert.ErrorContains(t, measure.Pipelined(2, &lastFirst{answer: "b"}, []byte("a"))(t.Context(), m), "differ")
	})
}
