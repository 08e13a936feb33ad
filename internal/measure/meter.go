// Package measure times requests. The benchmarks and `nnrp bench` share it, so that their figures compare.
package measure

import (
	"math/bits"
	"sync/atomic"
	"time"
)

// Figures is what one run measured.
type Figures struct {
	Ops uint64 `json:"ops"`
	// Frames counts partial results and results.
	Frames          uint64  `json:"frames"`
	Seconds         float64 `json:"seconds"`
	OpsPerSecond    float64 `json:"ops_per_second"`
	FramesPerSecond float64 `json:"frames_per_second"`
	P50             float64 `json:"p50_us"`
	P90             float64 `json:"p90_us"`
	P99             float64 `json:"p99_us"`
	P999            float64 `json:"p999_us"`
	Max             float64 `json:"max_us"`
	// Allocations is how many the whole process made during the run.
	Allocations uint64 `json:"allocations"`
}

// Each doubling of latency has 2^precision buckets, so a percentile is within 0.4% of the truth.
const precision = 7

// Meter counts operations by latency, in constant memory. It is safe for concurrent use.
type Meter struct {
	start    time.Time
	duration time.Duration
	frames   atomic.Uint64
	buckets  [(64 - precision) << precision]atomic.Uint64
}

// NewMeter starts a run that should last for duration.
func NewMeter(duration time.Duration) *Meter { return &Meter{start: time.Now(), duration: duration} }

// Now is the time since the run began.
func (m *Meter) Now() time.Duration { return time.Since(m.start) }

// Over reports whether the run's time was up at now, a value of [Meter.Now].
func (m *Meter) Over(now time.Duration) bool { return now >= m.duration }

// Record counts one operation.
func (m *Meter) Record(latency time.Duration, frames int) {
	nanos := uint64(max(latency, 0))
	shift := max(bits.Len64(nanos)-precision-1, 0)
	m.buckets[shift<<precision+int(nanos>>shift)].Add(1)
	m.frames.Add(uint64(frames))
}

// Figures sums up the run so far.
func (m *Meter) Figures() Figures {
	f := Figures{Frames: m.frames.Load(), Seconds: m.Now().Seconds()}
	for i := range m.buckets {
		f.Ops += m.buckets[i].Load()
	}
	if f.Ops == 0 {
		return f
	}
	f.OpsPerSecond, f.FramesPerSecond = float64(f.Ops)/f.Seconds, float64(f.Frames)/f.Seconds
	f.P50, f.P90, f.P99 = m.micros(f.Ops/2), m.micros(f.Ops*90/100), m.micros(f.Ops*99/100)
	f.P999, f.Max = m.micros(f.Ops*999/1000), m.micros(f.Ops-1)
	return f
}

// micros is the latency of the operation that rank others were faster than.
func (m *Meter) micros(rank uint64) float64 {
	bucket := 0
	for seen := m.buckets[0].Load(); seen <= rank; seen += m.buckets[bucket].Load() {
		bucket++
	}
	shift := max(bucket>>precision-1, 0)
	lowest := uint64(bucket-shift<<precision) << shift
	return float64(lowest+1<<shift>>1) / 1000
}
