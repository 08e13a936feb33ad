package nnrp

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// A server that lacks an object of a request asks for it, and holds the operation back. The first answer stores the object
// again. If the server asks once more, or had just been sent all of it, the answer has the bytes in the reference itself.

// wholeAfterRefusal spreads the cost of an upload that was in vain over so many requests.
const wholeAfterRefusal = 16

// takeAsk takes a Go server's request for an object of op, and reports whether p is one.
func (s *Session) takeAsk(p *wire.Packet, op *operation) bool {
	if p.Header.Type != gen.MessageObjectRelease || p.Header.ViewID != gen.GoAsksForObject || !s.answersCapabilities {
		return false
	}
	if op == nil {
		return true
	}
	id := gen.MsgObjectRelease.Read(p.Meta).ObjectID
	i := slices.IndexFunc(op.objects, func(send objectSend) bool { return send.object.id == id })
	if i < 0 || op.objects[i].whole || op.objects[i].supplying {
		s.cancelLocked(op, gen.OperationFailed, objectDrop(id, errors.New("the server asked for it, and it cannot be sent again")))
		return true
	}
	send := &op.objects[i]
	// Other requests may have missed the same copy, and one of them may have replaced it already.
	if send.from >= send.remote.declared && send.remote.has != nil {
		send.remote.forget()
	}
	if send.declares {
		send.remote.refusals = wholeAfterRefusal
	}
	send.notKept = send.asked || send.declares
	send.asked, send.supplying = true, true
	go s.supply(op.frame, op.objects[i:i+1])
	return true
}

// supply sends an object again, for the operation of a frame.
func (s *Session) supply(frame uint32, sends objectSends) {
	s.mu.Lock()
	defer s.unlockAndFlush()
	room, err := s.planAndEnter(sends, nil, func() (context.Context, func() bool) { return context.Background(), nil })
	op := s.byFrame[frame]
	if op != nil && err == nil {
		_, err = s.queueStaged(s.stageObjects(sends, gen.Header{FrameID: frame}, op.id)) // pages never change, so nobody need wait for them
	}
	queued := op != nil && err == nil
	room.Leave(queued)
	sends[0].supplying = false
	if queued {
		sends.commit()
		s.mustFlush = true
	} else if op != nil {
		s.cancelLocked(op, gen.OperationFailed, fmt.Errorf("the server asked for object %d: %w", sends[0].object.id, err))
	}
}
