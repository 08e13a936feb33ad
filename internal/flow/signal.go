// Package flow reads the messages by which one peer tells the other to stop or go on, and keeps their
// effect. A client's session asks it whether to submit, and a server's handler whether to send.
package flow

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Signal is what a FLOW_UPDATE, BACKPRESSURE, CREDIT_UPDATE, RETRY_AFTER or ERROR_RECOVERABLE asks for.
type Signal struct {
	Scope       gen.FlowScopeKind
	SessionID   uint64 // at session scope
	OperationID uint64 // at operation scope

	stop, drain, backgroundOnly bool
	hasCredit                   bool
	credit                      int
	creditIsFree                bool // the credit may count on top of what is in flight
	pressure                    bool // the credit holds only while the peer is under pressure
	grants                      bool // it lifts such a credit, and one of zero
	hasEpoch                    bool
	epoch                       uint32
	retryAfter                  time.Duration // when a stop ends by itself
	waitOnly                    bool          // it asks for retryAfter of quiet, and changes nothing else
}

// Read returns the signal in a checked packet, if it is one.
func Read(p *wire.Packet) (Signal, bool) {
	s, ok := read(p)
	s.SessionID = cmp.Or(s.SessionID, uint64(p.Header.SessionID))
	if s.Scope == gen.FlowScopeSession && s.SessionID == 0 {
		s.Scope = gen.FlowScopeConnection
	}
	// A retry time holds back whatever else its message allows.
	s.stop = s.stop || s.retryAfter > 0
	return s, ok
}

func read(p *wire.Packet) (Signal, bool) {
	switch p.Header.Type {
	case gen.MessageFlowUpdate:
		return fromUpdate(gen.MsgFlowUpdate.Read(p.Meta)), true
	case gen.MessageBackpressure:
		m := gen.MsgBackpressure.Read(p.Meta)
		s := fromPressure(m)
		s.stop = m.PressureLevel >= gen.PressurePaused
		s.pressure, s.hasCredit, s.grants = true, m.PressureLevel == gen.PressureHard, m.PressureLevel < gen.PressureHard
		return s, true
	case gen.MessageCreditUpdate:
		s := fromPressure(gen.MsgCreditUpdate.Read(p.Meta))
		s.hasCredit, s.creditIsFree = true, true
		return s, true
	case gen.MessageRetryAfter:
		return fromRetryAfter(p.Header, gen.MsgRetryAfter.Read(p.Meta)), true
	case gen.MessageErrorRecoverable:
		return fromError(gen.MsgErrorRecoverable.Read(p.Meta))
	default:
		return Signal{}, false
	}
}

// fromRetryAfter reads a scope id, which may be a session's or an operation's. A message about an
// operation has that one's frame in its header, and one for no session can only name a session.
func fromRetryAfter(h gen.Header, m gen.RetryAfterMetadata) Signal {
	s := Signal{waitOnly: true, retryAfter: milliseconds(m.RetryAfterMs) + rand.N(milliseconds(m.JitterMs)+1)}
	namesOwnSession := h.FrameID == 0 && m.ScopeID == uint64(h.SessionID)
	switch {
	case m.ScopeID == 0:
		s.Scope = gen.FlowScopeConnection
	case namesOwnSession || h.SessionID == 0:
		s.Scope, s.SessionID = gen.FlowScopeSession, m.ScopeID
	default:
		s.Scope, s.OperationID = gen.FlowScopeOperation, m.ScopeID
	}
	return s
}

// fromError reads the retry time of an error. That of one frame is for its caller to act on.
func fromError(m gen.RecoverableErrorMetadata) (Signal, bool) {
	s := Signal{Scope: gen.FlowScopeSession, waitOnly: true, retryAfter: milliseconds(m.RetryAfterMs)}
	if m.ErrorScope == gen.ErrorScopeConnection {
		s.Scope = gen.FlowScopeConnection
	} else {
		s.SessionID = uint64(m.RelatedSessionID)
	}
	return s, m.RetryAfterMs > 0 && m.ErrorScope != gen.ErrorScopeFrame
}

func fromUpdate(m gen.FlowUpdateMetadata) Signal {
	s := Signal{
		Scope: m.ScopeKind, OperationID: m.OperationID, hasEpoch: true, epoch: m.CreditEpoch, retryAfter: milliseconds(m.RetryAfterMs),
		drain: m.FlowFlags&gen.FlowDrainInFlightOnly != 0, backgroundOnly: m.FlowFlags&gen.FlowBackgroundOnly != 0,
		stop:   m.BackpressureLevel >= gen.BackpressureHard || m.UpdateReason == gen.FlowReasonPause,
		grants: m.UpdateReason == gen.FlowReasonGrant || m.UpdateReason == gen.FlowReasonResume,
	}
	s.hasCredit = m.FlowFlags&gen.FlowCreditValid != 0
	switch m.ScopeKind {
	case gen.FlowScopeConnection:
		s.credit = int(m.ConnectionCredit)
	case gen.FlowScopeSession:
		s.credit = int(m.SessionCredit)
	default:
		s.credit = int(m.OperationCredit)
	}
	return s
}

func fromPressure(m gen.PressureMetadata) Signal {
	s := Signal{Scope: gen.FlowScopeSession, credit: int(min(m.CreditWindow, math.MaxInt32)), retryAfter: milliseconds(m.RetryAfterMs)}
	if m.Flags&gen.PressureAppliesToOperation != 0 {
		s.Scope, s.OperationID = gen.FlowScopeOperation, m.ScopeID
	} else if m.Flags&gen.PressureAppliesToConnection != 0 {
		s.Scope = gen.FlowScopeConnection
	}
	return s
}

func milliseconds(n uint32) time.Duration { return time.Duration(n) * time.Millisecond }

// Epochs numbers the FLOW_UPDATE messages of one sender, under that sender's lock.
type Epochs struct{ last uint32 }

// Number fills in an epoch that was left zero, since a receiver ignores one below the last.
func (e *Epochs) Number(m *gen.TypedMetadata) {
	if update, ok := gen.MsgFlowUpdate.From(m.Type, m.Metadata); ok {
		if update.CreditEpoch == 0 {
			update.CreditEpoch = min(e.last, math.MaxUint32-1) + 1
		}
		e.last, m.Metadata = max(e.last, update.CreditEpoch), update
	}
}
