package nnrp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// sendFor encodes one message for op and queues it, waiting while the write queue is full or the client
// has paused it. Every generated method of Operation calls it.
func sendFor[M gen.Metadata](ctx context.Context, op *Operation, t gen.MessageType, m *M, body ...[]byte) error {
	if x := op.more.Load(); x != nil {
		if send := x.send.Load(); send != nil {
			return (*send)(ctx, Message{t, *m, slices.Clone(body)})
		}
	}
	return sendNow(ctx, op, t, m, body)
}

func sendNow[M gen.Metadata](ctx context.Context, op *Operation, t gen.MessageType, m *M, body [][]byte) error {
	c, size := op.session.conn, wire.Size(body)
	state, terminal := t.Terminal()
	var room wire.Room
	if terminal && state != gen.TerminalSuccess {
		c.countUnthrottled(size) // a drop never waits
	} else {
		var err error
		room, err = op.enter(ctx, t, size)
		if err != nil {
			return notSent(driver.ContextError(ctx))
		}
	}
	loan, err := queueFor(op, op.session.peer.Load(), t, m, body)
	room.Leave(err == nil)
	if err != nil {
		return notSent(err)
	}
	if loan == nil {
		op.flush(terminal)
		return nil
	}
	c.writer.Flush(true)
	if !isClosed(loan.Done()) {
		op.leaveReader()
	}
	err = loan.Wait(ctx, nil)
	if !isClosed(loan.Done()) {
		op.mu.Lock()
		op.extras().unwritten = loan
		op.mu.Unlock()
	}
	return writeError(ctx, err)
}

// mayBePaused tells whether the client has ever sent a signal that could hold this operation back.
func (op *Operation) mayBePaused() bool {
	return op.more.Load() != nil || op.session.gate.State() != nil || op.session.conn.gate.State() != nil
}

// enter waits out the client's pauses and the full write queue, or until the handler's context ends.
// It fails only for ctx.
func (op *Operation) enter(ctx context.Context, t gen.MessageType, size int) (wire.Room, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for op.mayBePaused() && t.Info().Output && !op.is(opStopped|opEnded) {
		changed := op.paused()
		if changed == nil {
			break
		}
		select {
		case <-changed:
		case <-op.done():
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	writer := op.session.conn.writer
	if room, entered := writer.TryEnter(size); entered {
		return room, nil
	}
	return writer.Enter(ctx, op.done(), size)
}

// paused returns nil if the operation may send, and otherwise a channel that closes when that may have changed.
func (op *Operation) paused() <-chan struct{} {
	changed := cmp.Or(op.session.conn.gate.Changed(), op.session.gate.Changed())
	if x := op.more.Load(); changed == nil && x != nil {
		return x.gate.Changed()
	}
	return changed
}

// flush follows a packet of the operation, and tells the writer whether another is expected soon.
func (op *Operation) flush(terminal bool) {
	c := op.session.conn
	onReader := c.inline.Load() == op
	switch {
	case terminal && onReader: // the reader flushes, after the handlers that follow
	case onReader || c.running.Load() > 1:
		c.writer.Flush(false)
	default:
		c.writer.Flush(terminal || c.outputIsSparse())
	}
}

// outputIsSparse tells whether a lone handler's last output was a while ago, as a model's last token is.
func (c *serverConn) outputIsSparse() bool {
	const aWhile = time.Millisecond
	if c.writer.Covered() {
		return false
	}
	now := wire.Now()
	return now-time.Duration(c.tokenAt.Swap(int64(now))) > aWhile
}

// queueFor encodes a message into the write queue, unless it needs what peer lacks.
func queueFor[M gen.Metadata](op *Operation, peer *message.Peer, t gen.MessageType, m *M, body [][]byte) (loan *wire.Loan, err error) {
	c, info := op.session.conn, t.Info()
	_, terminal := t.Terminal()
	if c.config.observer != nil || info.EndsOperation { // for the watch, or the cause
		op.mu.Lock()
		defer op.mu.Unlock()
	}
	if c.config.observer != nil {
		defer func() { // once the writer is unlocked
			if err == nil {
				op.observeSent(t, *m, body)
			}
		}()
	}
	queue, err := c.writer.Lock()
	if err != nil {
		return nil, cmp.Or(op.refusal(t, terminal), driver.SendError(err))
	}
	defer c.writer.Unlock()
	if op.is(opStopped | opEnded) {
		if err := op.refusal(t, terminal); err != nil {
			return nil, err
		}
	}
	if named := (*m).Operation(); named != 0 && named != op.ID() {
		return nil, fmt.Errorf("%w: this is operation %d, and the %v names %d", ErrInvalidID, op.ID(), t, named)
	}
	sent := &op.controlsSent
	if t == gen.MessagePartialResult {
		sent = &op.partials
	}
	fill := &c.fill
	fill.Header = op.header
	fill.Header.Type, fill.Header.Flags = t, 0
	fill.OperationID, fill.Sequence = op.ID(), *sent+1
	withHead, err := message.AppendHead(queue, m, fill, body, c.config.limits.MaxPacketBytes)
	if err == nil && peer.MayLack(t) {
		err = peer.Check(withHead[len(queue):], body)
	}
	if err != nil {
		return nil, err
	}
	*sent++
	// The slot is free before the client can learn of it, and fill it.
	if terminal {
		op.mark(opSettled | opEnded)
	} else if info.EndsOperation {
		op.setCause(endCause(info.Ends), opSettled|opTerminalOnly)
	}
	return c.writer.Add(withHead, body), nil
}

// refusal says why a message of this type may no longer be sent, if it may not.
func (op *Operation) refusal(t gen.MessageType, terminal bool) error {
	mustBeTerminal := op.is(opTerminalOnly) && !terminal
	unwanted := op.is(opEnded) || t.Info().Output || mustBeTerminal
	switch cause := op.stoppedBy(); {
	case cause != nil && unwanted:
		return fmt.Errorf("%w: %w", ErrOperationEnded, cause)
	case op.is(opEnded):
		return ErrOperationEnded
	}
	return nil
}

func (op *Operation) observeSent(t gen.MessageType, m gen.Metadata, body [][]byte) {
	op.watch.response(t, wire.Size(body))
	state, terminal := t.Terminal()
	if op.watch == nil || !terminal {
		return
	}
	if result, ok := gen.MsgResultPush.From(t, m); ok && result.StatusCode >= firstFailureStatus {
		op.mark(opFailedStatus)
		return
	}
	var err error
	if state != gen.TerminalSuccess {
		reason, _ := gen.MsgResultDropReason.From(t, m)
		err = cmp.Or(op.cause, op.watch.summary.Err, error(dropError(reason, wire.Join(body))))
	}
	op.watch.end(op.ID(), state, err)
	op.watch = nil
}

// firstFailureStatus is where failures start in a profile that reports them in a result, with HTTP's codes.
const firstFailureStatus = 400

// message is the drop as it is sent.
func (e *DropError) message() (gen.ResultDropReasonMetadata, []byte) {
	m := gen.ResultDropReasonMetadata{DropReasonCode: cmp.Or(e.Reason, gen.DropUnnamed), Flags: gen.DropFinal}
	if e.Retryable {
		m.Flags |= gen.DropRetryable
	}
	return m, message.Clip(e.Diagnostic)
}
