package nnrp

import (
	"cmp"
	"context"
	"fmt"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// sendFor is under every generated method of Operation.
func sendFor[M gen.Metadata](ctx context.Context, op *Operation, t gen.MessageType, m *M, tail, secondTail []byte) error {
	c := op.session.conn
	state, terminal := t.Terminal()
	if terminal && state != gen.TerminalSuccess {
		c.countUnthrottled(len(tail))
	} else if ctx.Err() != nil || c.writer.Full() && op.waitRoom(ctx) != nil {
		return notSent(driver.ContextError(ctx))
	}
	written, err := queueFor(op, t, m, tail, secondTail)
	if err != nil {
		return notSent(err)
	}
	if written == nil {
		op.flush(terminal)
		return nil
	}
	op.leaveReader()
	c.writer.Flush(true)
	done, err := awaitWritten(ctx, written)
	if !done {
		op.mu.Lock()
		op.unwritten = written
		op.mu.Unlock()
	}
	return err
}

func (op *Operation) waitRoom(ctx context.Context) error {
	return op.session.conn.writer.WaitRoom(ctx, op.context().Done())
}

func (op *Operation) flush(terminal bool) {
	if c := op.session.conn; !terminal || c.inline.Load() != op {
		c.writer.Flush(terminal && c.running.Load() <= 1)
	}
}

func queueFor[M gen.Metadata](op *Operation, t gen.MessageType, m *M, tail, secondTail []byte) (written <-chan error, err error) {
	c, info := op.session.conn, t.Info()
	_, terminal := t.Terminal()
	body := message.JoinTails(tail, secondTail)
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
	withHead, err := message.AppendHead(queue, m, fill, body, len(tail), c.config.limits.MaxPacketBytes)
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
	switch cause := op.stoppedBy(); {
	case cause != nil && (op.is(opEnded) || message.IsOutput(t) || op.is(opTerminalOnly) && !terminal):
		return fmt.Errorf("%w: %w", ErrOperationEnded, cause)
	case op.is(opEnded):
		return ErrOperationEnded
	}
	return nil
}

func (op *Operation) observeSent(t gen.MessageType, m any, body []byte) {
	op.watch.response(t, len(body))
	state, terminal := t.Terminal()
	if op.watch == nil || !terminal {
		return
	}
	var err error
	if state != gen.TerminalSuccess {
		reason, _ := m.(gen.ResultDropReasonMetadata)
		err = cmp.Or(op.cause, op.watch.summary.Err, error(dropError(reason, body)))
	}
	op.watch.end(op.ID(), state, err)
	op.watch = nil
}

// message is the drop as it is sent.
func (e *DropError) message() (gen.ResultDropReasonMetadata, []byte) {
	m := gen.ResultDropReasonMetadata{DropReasonCode: e.Reason, Flags: gen.DropFinal}
	if e.Retryable {
		m.Flags |= gen.DropRetryable
	}
	return m, message.Clip(e.Diagnostic)
}
