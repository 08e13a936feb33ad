package nnrp

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Input yields the pieces that the client sends with [Request.Input], in order and each once. The handler may
// keep them. The sequence ends without an error only if the client ended its input, or had none to send. If the
// handler's context ends first, the error is its cause. After a loop has been left, the next goes on from there.
//
// Nothing is shed: the client waits while the handler is behind. A proxy need not call Input, since
// [Operation.Request] has the input too. Once a call has begun to forward that, any other reader gets an error.
func (op *Operation) Input(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		source := op.request().Input
		if source == nil {
			return
		}
		isMiddlewares := op.extras().replaced.Load() != nil
		left := false
		err := source(ctx, func(piece []byte) error {
			if isMiddlewares {
				piece = bytes.Clone(piece) // it may use the memory again
			}
			left = left || !yield(piece, nil)
			if left {
				return errLeftInput
			}
			return nil
		})
		err = cmp.Or(err, op.stoppedBy()) // middleware may have taken that for the end
		if err != nil && !left {
			yield(nil, err)
		}
	}
}

var errLeftInput = errors.New("the handler has stopped reading its input")

const (
	// How far a client may be ahead of its handler: the larger while the budget for operations has plenty.
	minInputWindow = 32 << 10
	maxInputWindow = 512 << 10
	// inputOvershoot is how far past the window a piece can go, unless it is a large body, which has a budget of its own.
	inputOvershoot = gen.GoInputOverhead + wire.MaxBorrowed
	// firstCreditDelay is how long the client gets no credit while the handler does not read. A request that the
	// handler turns away by then has used no input, so a pool can take it elsewhere.
	firstCreditDelay = 50 * time.Millisecond
)

// inputQueue holds an operation's input until its handler reads it; internal/message/input.go has the messages.
// The memory for its whole window is taken when the operation is admitted, so a running one never lacks any.
type inputQueue struct {
	op          *Operation
	ahead       uint64 // how far the window reaches past what was read
	wake        chan struct{}
	firstCredit *time.Timer

	mu                     sync.Mutex // before the writer's and the budgets'
	pieces                 []inputPiece
	large                  int    // what they hold of the budget for large bodies
	received, read, window uint64 // each a sum of message.InputCost
	ended                  bool
	forwardedBy            *inputSender
}

type inputPiece struct {
	body  []byte
	large int
}

var errNoInputBudget = fmt.Errorf("%w: the server has no memory for this request's input", ErrLimit)

// openInput readies a new operation for its input, or drops it. It is called by the reader.
func (op *Operation) openInput() {
	load, ahead := op.session.conn.load, maxInputWindow
	if !load.TakeSpare(ahead + inputOvershoot) {
		ahead = minInputWindow
		if !load.Take(ahead + inputOvershoot) {
			op.stop(dropFor(errNoInputBudget), 0)
			return
		}
	}
	op.hold.small += ahead + inputOvershoot
	q := &inputQueue{op: op, ahead: uint64(ahead), wake: make(chan struct{}, 1)}
	q.firstCredit = time.AfterFunc(firstCreditDelay, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.grant()
	})
	op.extras().input = q
}

// input returns nil if the operation has none.
func (op *Operation) input() *inputQueue {
	if x := op.more.Load(); x != nil {
		return x.input
	}
	return nil
}

// takeInput acts on a message that carries input, on the reader. An error goes to reject.
func (s *ServerSession) takeInput(p *wire.Packet, named uint64) error {
	progress, isProgress := gen.MsgProgress.Match(p.Header.Type, p.Meta)
	op := s.operation(p.Header.FrameID)
	switch {
	case op == nil && isProgress && progress.StageCode == message.InputFollows:
		s.inputFollows = p.Header.FrameID
		return nil
	case op == nil || op.is(opStopped|opEnded):
		return nil // it was on its way
	case op.input() == nil || named != op.ID():
		return message.Violation("input came for operation %d, which announced none on this frame", named)
	case isProgress && progress.StageCode != message.InputEnds:
		return message.Violation("input has no stage %v", progress.StageCode)
	}
	return op.input().add(p, isProgress)
}

func (q *inputQueue) add(p *wire.Packet, isEnd bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.op.is(opEnded): // and close may have run
	case q.ended:
		return message.Violation("input came after its end")
	case isEnd:
		q.ended = true
	case len(p.Body) == 0:
		return message.Violation("a piece of input is empty")
	case q.received >= q.window:
		return message.Violation("input came without credit")
	default:
		piece := inputPiece{body: p.KeepBody()}
		if p.OwnsBody() {
			piece.large = int(q.op.session.conn.arriving.Swap(0))
		}
		q.pieces = append(q.pieces, piece)
		q.large += piece.large
		q.received += message.InputCost(len(piece.body))
	}
	signal(q.wake)
	return nil
}

// grant moves the window on, once that is worth a message. The caller holds the lock.
func (q *inputQueue) grant() {
	op, window := q.op, q.read+q.ahead
	if window-q.window < q.ahead/2 || q.ended || op.is(opStopped|opEnded) {
		return
	}
	q.window = window
	header := message.InputHeader(op.header.FrameID)
	header.SessionID = op.session.id
	op.session.conn.reply(header, message.InputCredit(op.ID(), window))
}

var errInputForwarded = errors.New("another call has taken this operation's input, which can be forwarded only once")

// claim reports whether the reader with this context may read. Once a call forwards the input, any
// other reader would get only some of the pieces, and then what looks like a clean end.
func (q *inputQueue) claim(ctx context.Context) bool {
	sender, _ := ctx.Value(inputSenderKey{}).(*inputSender)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.forwardedBy = cmp.Or(q.forwardedBy, sender)
	return q.forwardedBy == sender
}

// pipe is the operation's [Request.Input].
func (q *inputQueue) pipe(ctx context.Context, send func([]byte) error) error {
	if !q.claim(ctx) {
		return errInputForwarded
	}
	for {
		if cause := q.op.stoppedBy(); cause != nil {
			return cause
		}
		if ctx.Err() != nil && !q.op.is(opStopped) {
			return contextError(ctx)
		}
		piece, ended := q.pop()
		switch {
		case piece != nil:
			if err := send(piece); err != nil {
				return err
			}
		case ended:
			return nil
		default:
			select {
			case <-q.wake:
			case <-q.op.done():
			case <-ctx.Done():
			}
		}
	}
}

// pop returns the next piece, or else nil and whether there will be no more.
func (q *inputQueue) pop() (body []byte, ended bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.pieces) > 0 {
		piece := q.pieces[0]
		q.pieces[0], q.pieces = inputPiece{}, q.pieces[1:]
		q.op.session.conn.bodies.Give(piece.large)
		q.large -= piece.large
		q.read += message.InputCost(len(piece.body))
		body = piece.body
	}
	q.grant()
	if len(q.pieces) > 0 || q.ended {
		signal(q.wake) // for another reader
	}
	return body, q.ended
}

// held is what the unread pieces have of the budget for large bodies. It is 0 on nil.
func (q *inputQueue) held() int {
	if q == nil {
		return 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.large
}

// close discards what the handler left unread, once the operation has ended. It does nothing on nil.
func (q *inputQueue) close() {
	if q == nil {
		return
	}
	q.firstCredit.Stop()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.op.session.conn.bodies.Give(q.large)
	q.pieces, q.large, q.ended = nil, 0, false // what is left is not all of it
}
