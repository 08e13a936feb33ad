package golink

import (
	"context"
	"sync"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// reservations keeps a large body on the client until a Go server has memory for it. On the wire
// it would make the server stop reading, and hold up every cancel and small request behind it.
// Its lock is taken last, but for the writer's.
type reservations struct {
	mu          sync.Mutex
	allowance   int // the bytes that the server takes unasked
	outstanding int // the bytes of large bodies that the server may still hold
	lastID      uint32
	waiting     map[uint32]chan bool
	open        chan struct{} // has an element for each reservation not yet answered
}

func (r *reservations) allow(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.allowance = bytes; r.waiting == nil {
		r.waiting, r.open = map[uint32]chan bool{}, make(chan struct{}, message.MaxReservations/2)
	}
}

// add counts size bytes as outstanding, if they fit the allowance or have been reserved.
func (r *reservations) add(size int, reserved bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !reserved && r.outstanding+size > r.allowance {
		return false
	}
	r.outstanding += size
	return true
}

func (r *reservations) answered(answer message.Reservation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if granted := r.waiting[answer.ID]; granted != nil {
		delete(r.waiting, answer.ID)
		granted <- answer.Bytes > 0
	}
}

func (ch *channel) Reserve(ctx context.Context, stop <-chan struct{}, size int) (release func(sent bool), err error) {
	l := ch.link
	if size <= wire.MaxBorrowed || size > l.maxPacket || !l.goServer.Load() {
		return nil, nil
	}
	var id uint32
	if !l.room.add(size, false) {
		if id, err = l.reserve(ctx, stop, size); id == 0 {
			return nil, err
		}
		l.room.add(size, true)
	}
	return func(sent bool) {
		if l.room.add(-size, true); id != 0 && !sent {
			l.withdraw(id)
		}
	}, nil
}

// reserve returns the id of a reservation that the server has granted, or 0.
func (l *link) reserve(ctx context.Context, stop <-chan struct{}, size int) (id uint32, err error) {
	r := &l.room
	place, err := wire.Turn(r.open).Take(ctx, stop)
	if place == nil {
		return 0, err
	}
	defer place.End()
	granted := make(chan bool, 1)
	r.mu.Lock()
	r.lastID = max(r.lastID+1, 1)
	id, r.waiting[r.lastID] = r.lastID, granted
	r.mu.Unlock()

	l.config.Awaited.Add(1)
	defer l.config.Awaited.Add(-1)
	_ = l.send(gen.Header{}, message.Reservation{ID: id, Bytes: size}.Message()) // a failure closes stop
	l.baton.Resume()
	select {
	case ok := <-granted:
		if ok {
			return id, nil
		}
		return 0, driver.ErrNoRoom
	case <-stop:
	case <-ctx.Done():
		err = ctx.Err()
	}
	r.answered(message.Reservation{ID: id})
	l.withdraw(id)
	return 0, err
}

func (l *link) withdraw(id uint32) { _ = l.send(gen.Header{}, message.Reservation{ID: id}.Message()) }
