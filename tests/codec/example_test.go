package codec

import (
	"testing"
	"time"

	"github.com/leanovate/gopter"
	"github.com/leanovate/gopter/prop"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// These are the worked examples of docs/testing.md.

// pause stands for an application's code: it says how long to hold back, and never more than a minute.
func pause(m gen.PressureMetadata) time.Duration {
	return min(time.Duration(m.RetryAfterMs)*time.Millisecond, time.Minute)
}

func TestPauseIsBounded(t *testing.T) {
	properties := gopter.NewProperties(nil)
	properties.Property("a peer cannot stall us", prop.ForAll(func(m gen.PressureMetadata) bool {
		return pause(m) >= 0 && pause(m) <= time.Minute
	}, gentest.ValidPressureMetadata()))
	properties.TestingRun(t)
}

func FuzzPause(f *testing.F) {
	for _, packet := range gentest.PacketSeeds(gen.MessageBackpressure) {
		f.Add(packet.Meta)
	}
	f.Fuzz(func(t *testing.T, meta []byte) {
		var m gen.PressureMetadata
		if m.UnmarshalBinary(meta) == nil && pause(m) < 0 {
			t.Errorf("a negative pause for %+v", m)
		}
	})
}
