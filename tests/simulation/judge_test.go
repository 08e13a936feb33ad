package simulation_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func (op *operation) check(ok bool, format string, args ...any) {
	if !ok {
		op.session.check(false, "%s\noperation %d: %+v\non the wire: %+v\nreturned %v, with %v", fmt.Sprintf(format, args...), op.index, op.plan, op.wire, op.err, op.results)
	}
}

func (op *operation) markStarted() {
	s, now := op.session, time.Now()
	op.started = true
	// A full queue can hold a pause back after the link has delivered it.
	for _, at := range s.link.auditOf(s.ID()).pausedAt {
		if until := at.Add(pauseSpan); !s.tight && op.calledAt.After(at.Add(promptly)) && op.calledAt.Before(until) {
			op.check(!now.Before(until), "5: it was sent during a pause")
			s.tally["waited out a pause"]++
		}
	}
}

func (op *operation) controlReturned(attempt int, err error) {
	switch {
	case err == nil:
		op.check(attempt == 0, "2: it was called off twice")
		op.controlled = true
	case errors.Is(err, nnrp.ErrOperationEnded):
		op.session.tally["control too late"]++
	default:
		op.check(errors.Is(err, nnrp.ErrNotSent) && (errors.Is(err, net.ErrClosed) || op.session.Err() != nil), "2: a control failed: %v", err)
	}
}

// receive books an event that came to a consumer.
func (op *operation) receive(event nnrp.Event, via consumer) {
	message, _ := event.Runtime()
	if result, ok := event.Result(); ok {
		op.check(via == op.consumer, "6: its terminal went to consumer %d", via)
		op.results = append(op.results, result)
	} else if message.Header.Type == gen.MessageResultDropReason {
		op.check(via == viaNextEvent && !op.lateDrop, "2: a late drop reason came twice, or went to consumer %d", via)
		op.lateDrop = true
	} else if body, ok := event.Partial(); ok {
		op.check((via == viaStream) == (op.consumer == viaStream), "6: a partial went to consumer %d", via)
		op.check(len(op.results) == 0 || op.consumer == viaSubmit, "2: a partial followed its terminal")
		sequence := int(binary.LittleEndian.Uint32(body[4:]))
		inOrder := sequence == op.lastPartial+1 || op.mayHaveShed() && sequence > op.lastPartial
		op.check(inOrder && bytes.Equal(body, op.content(sequence, op.partialSize)), "6: partial %d followed %d, or is not its own", sequence, op.lastPartial)
		op.seen, op.lastPartial = op.seen+1, sequence
		f := &op.session.link.toClient
		op.unread = max(op.unread, op.wire.partialBytes-op.seen*op.partialSize-(f.written-f.read))
	}
}

func (op *operation) mayHaveShed() bool { return op.session.shed && op.consumer != viaStream }

// endedHere tells whether the client ended the operation before any message did.
func (op *operation) endedHere() bool { return op.wire.calledOff != 0 }

// judgeAtRest holds while the session is sound and nothing is on its way.
func (op *operation) judgeAtRest() {
	if errors.Is(op.err, nnrp.ErrNotSent) {
		return
	}
	op.check(op.wire.submitted && op.wire.terminal != 0, "1: the server has sent no terminal")
	op.check(len(op.results) == 1 || op.left, "1: it has not ended")
	op.check(!op.controlled || op.wire.calledOff == op.control, "2: its control was not sent")
	if op.endedHere() && op.wire.terminal == gen.MessageResultDropReason && !op.session.shed {
		op.check(op.lateDrop, "2: its late drop reason was lost")
		op.session.tally["late drop reason"]++
	}
	if len(op.results) == 1 && errors.Is(op.results[0].Err(), context.DeadlineExceeded) && op.consumer != viaStream && op.ending != cancels {
		op.check(op.wire.gaveUp || op.wire.terminal == gen.MessageResultDropReason, "3: the server was not told that its time had run out")
	}
}

func (op *operation) judge() {
	s := op.session
	s.tally["operations"]++
	op.check(op.runs <= 1, "its handler ran %d times", op.runs)
	if op.consumer != viaStream || op.dawdle == 0 {
		took := op.returnedAt.Sub(op.calledAt)
		op.check(op.timeout == 0 || took <= op.timeout+promptly, "8: it took %v", took)
		op.check(took == 0 || op.returnedAt.Sub(s.endedAt) <= promptly, "8: it outlasted its session by %v", op.returnedAt.Sub(s.endedAt))
	}
	op.check(op.deadline >= 0 || errors.Is(op.err, nnrp.ErrNotSent), "4: it was sent after its deadline")
	// A smaller body may have been copied to the write queue, which a trial bounds.
	if op.size > 64<<10 && op.consumer != viaNextEvent && errors.Is(op.err, context.DeadlineExceeded) {
		op.check(op.wire.begunAt.Sub(op.returnedAt) <= promptly, "3: its submit began to leave %v after its caller", op.wire.begunAt.Sub(op.returnedAt))
	}
	switch control := op.wire.calledOff; {
	case op.wire.gaveUp:
		op.check(op.timeout != 0 || op.deadline > 0, "3: it expired without a deadline")
	case control == gen.MessageFrameCancel:
		op.check(op.left || errors.Is(s.err, nnrp.ErrLinkLost), "3: it was cancelled unasked")
	case control != 0:
		op.check(op.controlled && control == op.control, "2: a control that failed was sent")
	}
	switch {
	case errors.Is(op.err, nnrp.ErrNotSent):
		op.judgeUnsent()
	case !op.left:
		op.check(len(op.results) == 1, "1: it ended %d times", len(op.results))
		for _, result := range op.results {
			s.tally[op.judgeResult(result)]++
		}
	}
}

func (op *operation) judgeUnsent() {
	queued := op.started || len(op.results) > 0 // Started waits for a large body to leave
	if op.session.shuttingDown && errors.Is(op.err, nnrp.ErrLinkLost) && queued {
		op.check(op.runs == 0, "it was said not to be sent, and its handler ran")
		op.session.tally["drained"]++
		return
	}
	op.check(!op.wire.submitted && !op.started && len(op.results) == 0, "it was said not to be sent")
	if errors.Is(op.err, nnrp.ErrExpired) {
		op.check(op.wasDue(), "4: it expired early")
		op.session.tally["expired unsent"]++
		return
	}
	op.check(op.session.drains && errors.Is(op.err, nnrp.ErrClosed) || errors.Is(op.err, op.session.err) || errors.Is(op.err, nnrp.ErrLinkLost) && op.session.linkWasLost(), "it was refused for no reason")
	op.session.tally["not sent"]++
}

// wasDue tells whether the operation's time had run out when its call returned.
func (op *operation) wasDue() bool {
	took := op.returnedAt.Sub(op.calledAt)
	return op.timeout != 0 && took >= op.timeout || op.deadline != 0 && took > op.deadline-time.Millisecond
}

func (s *session) linkWasLost() bool { return s.link.broken || s.shuttingDown }

var controlCauses = map[gen.MessageType]error{
	gen.MessageCancel: nnrp.ErrCancelled, gen.MessageAbort: nnrp.ErrAborted, gen.MessageSupersede: nnrp.ErrSuperseded,
}

// judgeResult finds a reason for the way in which the operation ended, and names it.
func (op *operation) judgeResult(result nnrp.Result) string {
	s, err := op.session, result.Err()
	drop, dropped := errors.AsType[*nnrp.DropError](err)
	switch {
	case errors.Is(err, context.DeadlineExceeded) && op.err != nil:
		op.check(op.timeout != 0 && op.wasDue() && errors.Is(op.err, nnrp.ErrExpired), "3: it timed out early, or with another error")
		return "context ended"
	case errors.Is(err, context.DeadlineExceeded):
		op.check(op.deadline > 0 && (op.consumer == viaNextEvent || op.wasDue()) && errors.Is(err, nnrp.ErrExpired), "4: it expired early, or its context ended in silence")
		return "expired"
	case op.controlled:
		op.check(errors.Is(err, controlCauses[op.control]), "2: its control did not end it")
		return "called off"
	case err == nil:
		op.judgeSuccess(result)
		return "success"
	case dropped:
		turnedAway := drop.Reason == gen.DropBackpressure && op.runs == 0 && s.shuttingDown
		op.check(turnedAway || op.ending >= fails && op.ending <= drops, "5: it was dropped: %v", err)
		return "dropped"
	case errors.Is(err, nnrp.ErrCancelled):
		op.check(op.ending == cancels, "3: it was cancelled unasked")
		return "cancelled by the server"
	case errors.Is(err, nnrp.ErrNotSent):
		op.check(s.shuttingDown && op.runs == 0, "it was said not to be sent after it had left")
		return "drained"
	case errors.Is(err, nnrp.ErrLinkLost):
		op.check(s.link.broken, "a shutdown lost what it had accepted")
		return "link lost"
	}
	op.check((s.disturbed || s.link.broken) && errors.Is(err, nnrp.ErrClosed), "it failed: %v", err)
	return "session closed"
}

func (op *operation) judgeSuccess(result nnrp.Result) {
	op.check(op.wire.terminal == gen.MessageResultPush && bytes.Equal(result.Body(), op.content(0, op.size)), "1: its result is not its own")
	op.check(op.seen == op.partials || op.mayHaveShed(), "7: %d partials came", op.seen)
	// The link's buffer is 64 KiB, and the consumer holds one run of events.
	op.check(!op.session.tight || op.consumer != viaStream || op.unread <= 2*(tightQueue+64<<10) || op.wire.everPaused || op.session.link.broken,
		"7: %d bytes were queued without a pause", op.unread)
}
