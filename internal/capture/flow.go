package capture

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// flow puts one direction of one TCP connection back together. gopacket's assemblers cannot be told that
// one stream's gap will never be filled, so they would show all that follows it late and out of order.
type flow struct {
	stream
	network *network
	back    *flow

	started bool
	first   uint32  // the sequence number of its first byte
	next    int64   // the position of the first byte that has not been passed on
	waiting []piece // those beyond a gap, by position
	early   int64   // how far before its first byte a later segment began

	tunnel bool // it began with a CONNECT to a proxy, or the answer to one
	begun  bool // it has had bytes, those apart
	tls    bool
	socket *webSocket
}

// piece is a segment's payload.
type piece struct {
	position int64
	data     []byte
	seen     time.Time
	last     bool
}

// cost counts the frame's headers too, which the payload keeps in memory.
func (p piece) cost() int { return len(p.data) + 256 }

// position undoes the wrapping of a sequence number.
func (f *flow) position(seq uint32) int64 { return f.next + int64(int32(seq-f.first-uint32(f.next))) }

func (f *flow) add(p piece) {
	if f.stopped {
		return
	}
	f.early = max(f.early, -p.position)
	at, _ := slices.BinarySearchFunc(f.waiting, p.position+1, func(other piece, position int64) int { return cmp.Compare(other.position, position) })
	f.waiting = slices.Insert(f.waiting, at, p)
	f.network.waitingBytes += p.cost()
	f.passOn(f.next)
	for f.network.waitingBytes > maxWaitingBytes && len(f.waiting) > 0 {
		f.passOn(f.waiting[0].position)
	}
}

// passOn takes the waiting pieces that are in order. No gap before the position given will be filled.
func (f *flow) passOn(settled int64) {
	for len(f.waiting) > 0 && f.waiting[0].position <= max(f.next, settled) {
		p := f.waiting[0]
		f.waiting[0], f.waiting = piece{}, f.waiting[1:]
		f.network.waitingBytes -= p.cost()
		if f.stopped {
			continue
		}
		if missing := int(p.position - f.next); missing > 0 {
			f.socket = nil // its framing is lost, but the server's packets can still be found
			f.skip(missing, f.gapError(missing))
			f.next = p.position
		}
		if fresh := p.data[min(f.next-p.position, int64(len(p.data))):]; len(fresh) > 0 {
			f.next += int64(len(fresh))
			f.take(fresh, p.seen)
		}
		if p.last {
			f.close()
		}
	}
}

func (f *flow) take(data []byte, seen time.Time) {
	if seen.After(f.place.Time) {
		f.place.Time = seen
	}
	if !f.begun {
		data = f.afterConnect(data)
		if len(data) == 0 {
			return
		}
		f.begun, f.tls = true, isTLS(data)
		if isHTTP(data) {
			f.socket = &webSocket{}
		}
	}
	if f.socket == nil {
		f.write(data)
	} else if !f.socket.unframe(data, f.write) {
		f.close()
		if f.found {
			f.sink.Lost(f.place, errors.New("a WebSocket frame's header is invalid, so the rest of this direction is passed over"))
		}
	}
}

// afterConnect takes the request for a proxy's tunnel, or its answer, off a flow's first bytes.
func (f *flow) afterConnect(data []byte) []byte {
	isConnect := bytes.HasPrefix(data, []byte("CONNECT ")) || f.back.tunnel && isHTTP(data)
	_, rest, whole := bytes.Cut(data, []byte(endOfHead))
	if f.tunnel || !whole || !isConnect {
		return data
	}
	f.tunnel = true
	return rest
}

// notePassedBytes accounts, at the end, for the bytes that were in no packet and have not been reported.
func (f *flow) notePassedBytes() {
	f.notePassed(f.early, "that the capture has only after later ones")
	if f.found {
		f.notePassed(f.passed, "at the end, with no packet's start")
	} else {
		f.notePassed(f.next, "with no packet's start")
	}
}

func (f *flow) close() {
	f.end()
	f.stopped, f.pending, f.socket = true, bytes.Buffer{}, nil
}

func (f *flow) gapError(missing int) error {
	if f.network.snapped {
		return fmt.Errorf("the capture lacks %s here, as it saved only the start of each frame: capture with a snapshot length of 0", count(missing, "byte"))
	}
	return fmt.Errorf("the capture lacks %s here", count(missing, "byte"))
}
