package nnrp

import (
	"sync/atomic"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// expiryGrace is how long a handler has, past its deadline, to choose a drop of its own.
const expiryGrace = 250 * time.Millisecond

// expiry is the one timer for the deadlines of a session's operations, under the session's lock.
// Most operations end long before theirs, and so never touch it.
type expiry struct {
	timer *time.Timer
	at    time.Duration // when it is set for, or 0; every time in this file is by wire.Now
}

func (e *expiry) stop() {
	if e.timer != nil {
		e.timer.Stop()
	}
}

// expiresAt is the earlier of the operation's last DEADLINE and last EXPIRE_AT, or 0, and the cause that goes with it.
func (op *Operation) expiresAt() (at time.Duration, cause error) {
	deadline := op.deadline.Load()
	if x := op.more.Load(); x != nil {
		if stale := x.expireAt.Load(); stale != 0 && (deadline == 0 || stale < deadline) {
			return time.Duration(stale), ErrStale
		}
	}
	return time.Duration(deadline), ErrExpired
}

// moveExpiry sets one of an operation's two times to that of p. An EXPIRE_AT without discard_stale sets its
// own to never. Once the handler's context has told its deadline, they can only come sooner; see operationContext.Deadline.
func (op *Operation) moveExpiry(which *atomic.Int64, p *wire.Packet) {
	s, m := op.session, schedulingOf(p)
	at := int64(s.dueTimeOf(&p.Header, &m).at)
	if p.Header.Type == gen.MessageExpireAt && !m.Flags.Has(gen.SchedulingDiscardStale) {
		at = 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if op.is(opStopped) {
		return
	}
	op.waiters.mu.Lock()
	postpones := which.Load() != 0 && (at == 0 || at > which.Load())
	if !postpones || op.waiters.told == nil {
		which.Store(at)
	}
	op.waiters.mu.Unlock()
	s.watchExpiry(op)
}

// watchExpiry ends the handler's context if its time has come, and sees to it that the timer runs when
// there is more to do. It reports whether the grace is over. The caller holds the lock.
func (s *ServerSession) watchExpiry(op *Operation) (overdue bool) {
	e := &s.expiry
	at, cause := op.expiresAt()
	timerComesFirst := e.at != 0 && e.at <= at
	if at == 0 || timerComesFirst || op.is(opEnded) {
		return false
	}
	now := wire.Now()
	if now >= at {
		x := op.extras()
		op.stop(cause, 0)
		if x.graceEnds == 0 {
			x.graceEnds = int64(now + expiryGrace)
		}
		at = time.Duration(x.graceEnds)
		if now >= at {
			return true
		}
	}
	if e.at == 0 || at < e.at {
		e.at = at
		if e.timer == nil {
			e.timer = time.AfterFunc(time.Hour, s.expire)
		}
		e.timer.Reset(at - now)
	}
	return false
}

// expire sends the terminals that clients wait for, which a handler that ignores its context might never bring about.
func (s *ServerSession) expire() {
	var overdue []*Operation
	s.mu.Lock()
	s.expiry.at = 0
	for _, op := range s.ops {
		if s.watchExpiry(op) {
			overdue = append(overdue, op)
		}
	}
	s.mu.Unlock()
	for _, op := range overdue {
		op.sendTerminal(ErrExpired, nil) // refused if a terminal has been sent
	}
}
