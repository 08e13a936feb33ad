package nnrp

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A foreign server is one that has not shown itself to be a Go one. As a rule it runs on the authors'
// runtime, whose application polls for one packet after another. This file keeps from it what would
// make those polls fail, since many applications end the session at the first failure.

// serverExpects tells whether messages of this type are known to do the server no harm.
func (s *Session) serverExpects(t gen.MessageType) bool {
	return s.goServer || slices.Contains(s.config.expected, t)
}

// checkExpected refuses a message that the authors' C ABI has no call for. Once one has come, every
// poll of the session fails. The Rust runtime cannot send them either, and says so itself.
func (s *Session) checkExpected(t gen.MessageType) error {
	if !t.Info().GoOnly || s.serverExpects(t) || !s.client.goRuntime {
		return nil
	}
	return fmt.Errorf("%v blocks the session for good on a server of another SDK that does not wait for it; "+
		"if this one does, open the session with WithServerExpects: %w", t, errors.ErrUnsupported)
}

// A foreign server has no safe place for a DEADLINE. Behind its submit, it fails a poll if the answer
// came first. Ahead of it, it fails a poll if it has passed, and every later one if it passes between
// the two. So it goes only ahead, and only within these bounds.
const (
	minTimeAhead = 5 * time.Second
	maxBodyAhead = 1 << 10 // the two packets share a TCP segment, and so arrive together
)

// takesDeadlineAhead tells whether the server will poll a submit long before its deadline.
// The caller holds the lock.
func (s *Session) takesDeadlineAhead(left time.Duration, bodyBytes int) bool {
	hasBacklog := s.answeredFrame != s.lastFrame
	return !hasBacklog && left >= minTimeAhead && bodyBytes <= maxBodyAhead
}

// latencyBudget is the time left as a submit's own metadata says it, which no server can trip over.
// It is 0, for none, if the field cannot hold that much.
func latencyBudget(left time.Duration) uint16 {
	if left > math.MaxUint16*time.Millisecond {
		return 0
	}
	return uint16((left + time.Millisecond - 1).Milliseconds())
}

// doubt follows a control for an operation, which fails a poll if the server has answered that by then.
// An application may then close the session, of which its runtime says nothing: it only hangs up on the
// session's next packet. A call with no deadline would wait for good, so the session sends such a packet.
type doubt struct {
	frame uint32      // the last one before the control; an answer to a later one shows that all is well
	timer *time.Timer // runs until then
}

// noteControl is told of each control that is staged. The caller holds the lock.
func (s *Session) noteControl(t gen.MessageType, frame uint32) {
	if s.goServer || frame == 0 || t == gen.MessageFrameCancel {
		return
	}
	s.doubt.frame = max(s.lastFrame, frame)
	if s.doubt.timer == nil {
		s.doubt.timer = time.AfterFunc(s.client.config.limits.KeepAlive, s.settleDoubt)
	}
}

// settleDoubt sends the one packet that does nothing to a live session: a FRAME_CANCEL for a frame that was answered.
func (s *Session) settleDoubt() {
	s.mu.Lock()
	defer s.unlockAndFlush()
	if s.err != nil || s.answeredFrame > s.doubt.frame {
		s.doubt.timer = nil
		return
	}
	if len(s.byFrame) > 0 && s.answeredFrame != 0 {
		s.queueOwn(&operation{frame: s.answeredFrame}, gen.MsgFrameCancel.With(gen.NoMetadata{}))
	}
	s.doubt.timer.Reset(s.client.config.limits.KeepAlive)
}

func (d *doubt) stopTimer() {
	if d.timer != nil {
		d.timer.Stop()
	}
}
