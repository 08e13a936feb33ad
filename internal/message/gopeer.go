package message

import (
	"math"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A Go peer's session tag has gen.GoPeerMark in its high half. Its low half has a number of 31 bits
// and, from a server, the flag gen.GoGrantsCredit.

func tag(number int64) uint64 { return gen.GoPeerMark<<32 | uint64(min(number, math.MaxInt32)) }

func untag(tag uint64) (number int, isGo bool) {
	return int(tag & math.MaxInt32), tag>>32 == gen.GoPeerMark
}

// ClientTag says that the client probes the link at least once in two spans of keepAlive, and
// wants to hear from the server as often.
func ClientTag(keepAlive time.Duration) uint64 { return tag(keepAlive.Milliseconds()) }

// ReadClientTag is the inverse of ClientTag.
func ReadClientTag(tag uint64) (keepAlive time.Duration, isGo bool) {
	ms, isGo := untag(tag)
	return time.Duration(ms) * time.Millisecond, isGo
}

// ServerTag says that the server grants credit for large bodies, out of a budget of so many bytes.
func ServerTag(bodyBudget int) uint64 { return tag(int64(bodyBudget)) | gen.GoGrantsCredit }

// ReadServerTag is the inverse of ServerTag. The budget is 0 for a server that grants no credit.
func ReadServerTag(tag uint64) (bodyBudget int, isGo bool) {
	bodyBudget, isGo = untag(tag)
	if !isGo || tag&gen.GoGrantsCredit == 0 {
		return 0, isGo
	}
	return bodyBudget, true
}

// ServerAnswersCapabilities tells whether the server with this tag does.
func ServerAnswersCapabilities(tag uint64) bool { return grantsCredit(tag) }

// ServerTakesInput tells whether the server with this tag takes input for a running operation.
func ServerTakesInput(tag uint64) bool { return grantsCredit(tag) }

func grantsCredit(tag uint64) bool {
	_, isGo := untag(tag)
	return isGo && tag&gen.GoGrantsCredit != 0
}

// HelloTrace is the trace id of the hello of a Go client that answers a question about its capabilities;
// its tag has no bit to spare. The first byte ends a line, so that an HTTP server answers at once and the mix-up can be named.
const HelloTrace = gen.GoPeerMark<<32 | '\n'
