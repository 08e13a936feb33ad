package nnrp

import (
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// dueTime is the time of a DEADLINE or an EXPIRE_AT, on both of the server's clocks.
type dueTime struct {
	at        time.Duration // by wire.Now, which no step of the wall clock moves; the server enforces this one
	unixMilli int64         // what a handler is shown
}

// arrival is when the packets being dispatched were read. Reading the wall clock is dear, so they share it.
type arrival struct {
	at       time.Duration
	unixNano int64
}

func (s *ServerSession) arrival() arrival {
	last, heardAt := &s.nextDeadline.arrival, s.conn.reader.HeardAt()
	if last.at != heardAt || last.unixNano == 0 {
		now := time.Now()
		*last = arrival{heardAt, now.UnixNano() - int64(wire.At(now)-heardAt)}
	}
	return *last
}

// byWallClock takes a time that a client gave on the server's wall clock.
func (a arrival) byWallClock(unixMilli uint64) dueTime {
	const century = 100 * 365 * 24 * time.Hour // as good as never, and safe to add to
	t := timeOf(unixMilli)
	return dueTime{a.at + min(t.Sub(time.Unix(0, a.unixNano)), century), t.UnixMilli()}
}

// dueTimeOf reads the time of a DEADLINE or an EXPIRE_AT, on the reader. A Go client also says how much
// time is left, and then its reading of the server's clock is only kept for show, and only if it is about right.
func (s *ServerSession) dueTimeOf(h *gen.Header, m *gen.SchedulingMetadata) dueTime {
	arrived := s.arrival()
	left, given := message.TimeLeft(h)
	if !given || !s.conn.goClient() {
		return arrived.byWallClock(m.DeadlineUnixMs)
	}
	const milli = int64(time.Millisecond)
	due := dueTime{arrived.at + left, (arrived.unixNano + int64(left) + milli - 1) / milli}
	stated := int64(min(m.DeadlineUnixMs, lastMillisecond))
	tolerance := min(left/8, time.Second).Milliseconds()
	if max(stated-due.unixMilli, due.unixMilli-stated) <= tolerance {
		due.unixMilli = stated
	}
	return due
}

// restateTime puts the time in a DEADLINE or an EXPIRE_AT right, for an application that reads it or sends it on.
func (s *ServerSession) restateTime(p *wire.Packet) {
	if _, given := message.TimeLeft(&p.Header); !given {
		return
	}
	m := schedulingOf(p)
	m.DeadlineUnixMs = uint64(s.dueTimeOf(&p.Header, &m).unixMilli)
	p.Meta, _ = m.MarshalBinary() // it was valid, and the time is not zero
}

func schedulingOf(p *wire.Packet) gen.SchedulingMetadata {
	if p.Header.Type == gen.MessageExpireAt {
		return gen.MsgExpireAt.Read(p.Meta)
	}
	return gen.MsgDeadline.Read(p.Meta)
}
