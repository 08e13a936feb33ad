package message

import (
	"math"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A DEADLINE or an EXPIRE_AT names a time on the server's wall clock, which a client can only estimate.
// So for a Go server it also says how much time is left, in the view and route ids of its header, which
// mean nothing in a control. Together they count milliseconds from 1, and 0 says nothing.

// SetTimeLeft rounds up, so that the server is never the first to give up. It says nothing of more than 49 days.
func SetTimeLeft(h *gen.Header, left time.Duration) {
	if left >= (math.MaxUint32-1)*time.Millisecond {
		return
	}
	count := uint32((max(left, 0)+time.Millisecond-1)/time.Millisecond) + 1
	h.ViewID, h.RouteID = uint16(count>>16), uint16(count)
}

// TimeLeft is the inverse of SetTimeLeft.
func TimeLeft(h *gen.Header) (left time.Duration, given bool) {
	count := uint32(h.ViewID)<<16 | uint32(h.RouteID)
	return time.Duration(count-1) * time.Millisecond, count != 0
}
