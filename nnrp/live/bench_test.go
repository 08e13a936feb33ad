package live_test

import (
	"fmt"
	"testing"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
)

func BenchmarkOffer(b *testing.B) {
	for _, size := range []int{100, 20_000, 1920 * 1080 * 3} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			stream, request := live.New(nil), nnrp.RawRequest(make([]byte, size))
			for b.Loop() {
				_, _ = stream.Offer(request)
			}
		})
	}
}
