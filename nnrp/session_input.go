package nnrp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

var (
	errTakesNoInput = fmt.Errorf("the server takes no input for a running request, since that needs this release's Go runtime at both ends: %w", errors.ErrUnsupported)
	errInputExited  = errors.New("its goroutine exited")
)

// inputSender sends the input of one operation; internal/message/input.go has the messages. It starts
// with the server's first credit, so a request that is turned away has used none of its input, and can be sent again.
type inputSender struct {
	session *Session
	id      uint64
	frame   uint32 // by which it finds its operation, since Submit uses that again
	source  func(context.Context, func([]byte) error) error
	life    context.Context // the operation's
	ctx     context.Context // ends when the operation has
	stop    context.CancelCauseFunc

	window   atomic.Uint64 // 0 until the first credit
	credited chan struct{}

	turn  sync.Mutex // held through each send
	spent uint64
	ended bool
}

// inputSenderKey finds the sender in the context that it gives its source.
type inputSenderKey struct{}

// newInputSender is given the context of the call, for its values, and that of the operation.
func (s *Session) newInputSender(call, life context.Context, request *Request, op *operation) *inputSender {
	in := &inputSender{session: s, id: op.id, frame: op.frame, source: request.Input, life: life, credited: make(chan struct{}, 1)}
	in.ctx, in.stop = context.WithCancelCause(context.WithValue(context.WithoutCancel(call), inputSenderKey{}, in))
	return in
}

// takeInputCredit reports whether p is credit for input, and applies it. op is the live operation of its frame, if any.
func (s *Session) takeInputCredit(p *wire.Packet, op *operation) bool {
	m, isCredit := gen.MsgCreditUpdate.Match(p.Header.Type, p.Meta)
	if !isCredit || !s.takesInput || !message.IsInput(&p.Header) {
		return false
	}
	if op == nil || op.input == nil || m.CreditWindow <= op.input.window.Load() {
		return true
	}
	if op.input.window.Swap(m.CreditWindow) == 0 {
		go op.input.run()
	}
	signal(op.input.credited)
	return true
}

func (in *inputSender) run() {
	if !in.commit() {
		return
	}
	err := errInputExited
	defer func() { in.finish(err) }()
	err = in.source(in.ctx, in.send)
}

// commit notes that the request can no longer be repeated, and reports whether its operation still runs.
func (in *inputSender) commit() bool {
	s := in.session
	s.mu.Lock()
	defer s.mu.Unlock()
	op := s.byFrame[in.frame]
	if op != nil {
		op.hadOutput = true
	}
	return op != nil
}

// finish ends the input if its source returned nil, and otherwise the operation.
func (in *inputSender) finish(err error) {
	if err != nil {
		in.abandon(gen.OperationCancelled, &inputError{causedError{ErrCancelled, err}})
		return
	}
	in.turn.Lock()
	defer in.turn.Unlock()
	in.ended = true
	_ = in.transmit(message.InputStage(message.InputEnds), nil) // a failure has ended the operation
}

func (in *inputSender) send(piece []byte) error {
	in.turn.Lock()
	defer in.turn.Unlock()
	switch {
	case in.ctx.Err() != nil:
		return ErrOperationEnded
	case in.ended:
		return errors.New("nnrp: send was called after Request.Input had returned")
	case len(piece) == 0:
		return nil
	}
	for in.spent >= in.window.Load() {
		select {
		case <-in.credited:
		case <-in.ctx.Done():
			return ErrOperationEnded
		}
	}
	in.spent += message.InputCost(len(piece))
	return in.transmit(gen.MsgPartialResult.With(gen.PartialResultMetadata{}), piece)
}

// transmit sends one message. If it cannot, the operation ends, or the handler would read on past a hole.
func (in *inputSender) transmit(m gen.TypedMetadata, body []byte) error {
	// A source may take the end of the call's context for the end of its data.
	err := callError(in.life)
	if err == nil {
		var sent *wire.Loan
		sent, err = in.session.transmit(in.ctx, message.InputHeader(in.frame), m, in.id, [][]byte{body}, nil)
		if err == nil {
			err = in.session.awaitSent(in.ctx, sent, contextError)
		}
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("the request's input could not be sent: %w", err)
	if in.abandon(gen.OperationFailed, err) {
		return err
	}
	return ErrOperationEnded
}

// abandon ends the operation, and reports whether that was for this cause. The end of its context comes first.
func (in *inputSender) abandon(state gen.OperationState, cause error) bool {
	s := in.session
	s.mu.Lock()
	defer s.unlockAndFlush()
	op := s.byFrame[in.frame]
	switch {
	case op == nil:
		return false
	case in.life.Err() != nil:
		s.cancelLocked(op, gen.OperationCancelled, callError(in.life))
		return false
	}
	s.cancelLocked(op, state, cause)
	return true
}

// inputError is the error of a call whose [Request.Input] failed. That may be another call's error, too.
type inputError struct{ causedError }

func (e *inputError) Error() string { return "the request's input failed: " + e.cause.Error() }
