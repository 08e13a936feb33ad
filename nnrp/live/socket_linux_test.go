package live_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

// BenchmarkSocket streams 20 s of video over loopback TCP, whose rate docs/realtime.md limits with tc.
// The server has an address of its own, by which tc tells the two directions apart.
func BenchmarkSocket(b *testing.B) {
	server := nnrp.NewServer(model(func() {}))
	addresses, err := server.Listen("nnrp://127.0.0.2:0")
	require.NoError(b, err)
	defer server.Close()
	client, err := nnrp.Connect(b.Context(), addresses[0])
	require.NoError(b, err)
	defer client.Close()
	session, err := client.OpenSession(b.Context(), nnrp.WithMaxInFlight(64))
	require.NoError(b, err)

	for b.Loop() {
		unloaded := camera{frames: 9, fps: 5, size: usual.size}.record(b, session)
		all := usual.record(b, session)
		b.ReportMetric(float64(len(all)), "results")
		b.ReportMetric(float64(all.age(0.5))/float64(time.Millisecond), "ms-old")
		b.ReportMetric(float64(unloaded.age(0.5))/float64(time.Millisecond), "ms-unloaded")
	}
}
