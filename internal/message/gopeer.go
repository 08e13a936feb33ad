package message

import (
	"math"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A Go peer's session tag has gen.GoPeerMark in its high half, and one number in its low half.

func tag(number int64) uint64 { return gen.GoPeerMark<<32 | uint64(min(number, math.MaxInt32)) }

func untag(tag uint64) (number int, isGo bool) {
	return int(min(uint32(tag), math.MaxInt32)), tag>>32 == gen.GoPeerMark
}

// ClientTag says that the client probes the link at least once in two spans of keepAlive, and
// wants to hear from the server as often.
func ClientTag(keepAlive time.Duration) uint64 { return tag(keepAlive.Milliseconds()) }

// ReadClientTag is the inverse of ClientTag.
func ReadClientTag(tag uint64) (keepAlive time.Duration, isGo bool) {
	ms, isGo := untag(tag)
	return time.Duration(ms) * time.Millisecond, isGo
}

// ServerTag says how many bytes of large bodies a client may have at the server without asking for room.
func ServerTag(allowance int) uint64 { return tag(int64(allowance)) }

// ReadServerTag is the inverse of ServerTag.
func ReadServerTag(tag uint64) (allowance int, isGo bool) { return untag(tag) }

// Reservation asks a Go server for room for one large body, and is its answer too. It travels as a
// BUDGET_UPDATE for the whole connection. No Bytes withdraws the request, or refuses it.
type Reservation struct {
	ID    uint32
	Bytes int
}

// MaxReservations is how many reservations a connection may have open.
const MaxReservations = 1024

// Message is the reservation as it is sent.
func (r Reservation) Message() gen.TypedMetadata {
	return gen.MsgBudgetUpdate.With(gen.BudgetMetadata{TokenBudget: r.ID, MemoryBudgetBytes: uint64(r.Bytes)})
}

// ReadReservation reads the checked metadata of such a message.
func ReadReservation(meta []byte) Reservation {
	m := gen.MsgBudgetUpdate.Read(meta)
	return Reservation{ID: m.TokenBudget, Bytes: int(min(m.MemoryBudgetBytes, math.MaxInt32))}
}
