package golink

import (
	"context"
	"sync"
	"sync/atomic"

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
	rooms       map[uint32]*room // those that were asked for, until they are released
	open        chan struct{}    // has an element for each reservation not yet answered
}

func (r *reservations) allow(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.allowance = bytes
	if r.rooms == nil {
		r.rooms, r.open = map[uint32]*room{}, make(chan struct{}, message.MaxReservations/2)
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

// room is the server's memory for one body.
type room struct {
	link     *link
	size     int
	id       uint32        // 0 if the body fits the allowance
	answered chan struct{} // signalled by the server's answer
	lost     atomic.Bool
}

func (r *reservations) answered(answer message.Reservation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if room := r.rooms[answer.ID]; room != nil {
		room.lost.Store(answer.Bytes == 0)
		select {
		case room.answered <- struct{}{}:
		default:
		}
	}
}

func (ch *channel) Reserve(ctx context.Context, stop <-chan struct{}, size int) (driver.Room, error) {
	l := ch.link
	if size <= wire.MaxBorrowed || size > l.maxPacket || !l.goServer.Load() {
		return nil, nil
	}
	room := &room{link: l, size: size}
	if !l.room.add(size, false) {
		if granted, err := room.reserve(ctx, stop); !granted {
			return nil, err
		}
		l.room.add(size, true)
	}
	return room, nil
}

// reserve asks the server for the room, and waits for its answer.
func (m *room) reserve(ctx context.Context, stop <-chan struct{}) (granted bool, err error) {
	l, r := m.link, &m.link.room
	place, err := wire.Turn(r.open).Take(ctx, stop)
	if place == nil {
		return false, err
	}
	defer place.End()
	r.mu.Lock()
	r.lastID = max(r.lastID+1, 1)
	m.id, m.answered, r.rooms[r.lastID] = r.lastID, make(chan struct{}, 1), m
	r.mu.Unlock()

	l.config.Awaited.Add(1)
	defer l.config.Awaited.Add(-1)
	_ = l.send(gen.Header{}, message.Reservation{ID: m.id, Bytes: m.size}.Message()) // a failure closes stop
	l.baton.Resume()
	select {
	case <-m.answered:
		if !m.Lost() {
			return true, nil
		}
		err = driver.ErrNoRoom
	case <-stop:
	case <-ctx.Done():
		err = ctx.Err()
	}
	m.forget(false)
	return false, err
}

func (m *room) Lost() bool { return m.lost.Load() }

func (m *room) Release(sent bool) {
	m.link.room.add(-m.size, true)
	if m.id != 0 {
		m.forget(sent)
	}
}

// forget ends the reservation, and withdraws it if the server still keeps it.
func (m *room) forget(sent bool) {
	r := &m.link.room
	r.mu.Lock()
	delete(r.rooms, m.id)
	r.mu.Unlock()
	if !sent && !m.Lost() {
		_ = m.link.send(gen.Header{}, message.Reservation{ID: m.id}.Message())
	}
}
