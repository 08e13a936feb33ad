package nnrp

import (
	"sync"
	"time"
)

const (
	chunkEvents = 128
	chunkBytes  = 64 << 10 // so that a consumer of large events is seen to make progress
)

// eventChunk is a run of queued events. A stream's consumer takes a whole one under one lock.
type eventChunk struct {
	start, end int
	bytes      int
	next       *eventChunk
	events     [chunkEvents]Event
}

var eventChunks = sync.Pool{New: func() any { return new(eventChunk) }}

func (c *eventChunk) recycle() {
	clear(c.events[:c.end])
	c.start, c.end, c.bytes, c.next = 0, 0, 0, nil
	eventChunks.Put(c)
}

// eventQueue holds the unread events of a stream or a session, under the session's lock.
type eventQueue struct {
	owner      *operation // nil for a session's own queue
	head, tail *eventChunk
	bytes      int
	wake       chan struct{}

	paused []uint32 // the frames of the operations that were paused for this queue

	eased   chan struct{} // made when the link first waits for this queue
	heldUp  time.Duration // how long others have waited since half the limit was last read
	drained int           // bytes read since then
}

// eventOverhead is about what a queued event takes beside its bytes, if it has a head of its own.
const eventOverhead = 128

func (e Event) cost() int { return eventOverhead + len(e.data) + len(e.head.largeBody) }

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// push adds an event, and reports whether the queue's consumer must be woken for it.
func (q *eventQueue) push(e Event) (first bool) {
	first = q.tail == nil
	switch {
	case first:
		q.head = eventChunks.Get().(*eventChunk)
		q.tail = q.head
	case q.tail.end == chunkEvents || q.tail.bytes >= chunkBytes:
		q.tail.next = eventChunks.Get().(*eventChunk)
		q.tail = q.tail.next
	}
	q.tail.events[q.tail.end] = e
	q.tail.end++
	q.tail.bytes += e.cost()
	q.bytes += e.cost()
	return first
}

// takeChunk removes the oldest run of events, which the caller recycles. It is nil if there is none.
func (q *eventQueue) takeChunk() *eventChunk {
	chunk := q.head
	if chunk == nil {
		return nil
	}
	q.head = chunk.next
	if q.head == nil {
		q.tail = nil
	}
	q.bytes, q.drained = q.bytes-chunk.bytes, q.drained+chunk.bytes
	return chunk
}

func (q *eventQueue) pop() (Event, bool) {
	chunk := q.head
	if chunk == nil {
		return Event{}, false
	}
	e := chunk.events[chunk.start]
	chunk.events[chunk.start] = Event{}
	chunk.start++
	if chunk.start == chunk.end {
		q.takeChunk().recycle()
	} else {
		chunk.bytes -= e.cost()
		q.bytes, q.drained = q.bytes-e.cost(), q.drained+e.cost()
	}
	return e, true
}

// shed discards the oldest sheddable events, but never the newest event, until bytes of them are gone.
// The event that follows each run of them notes the gap.
func (q *eventQueue) shed(bytes int) (freed int) {
	old := eventQueue{head: q.head, tail: q.tail}
	q.head, q.tail, q.bytes = nil, nil, 0
	gap := 0
	for e, ok := old.pop(); ok; e, ok = old.pop() {
		if e.head.sheddable && freed < bytes && old.head != nil {
			gap += 1 + int(e.head.gap)
			freed += e.cost()
		} else {
			q.push(e.afterGap(gap))
			gap = 0
		}
	}
	return freed
}

// takeGap reports the events that were shed before the oldest, once.
func (q *eventQueue) takeGap() error {
	if q.head == nil {
		return nil
	}
	return q.head.events[q.head.start].takeGap()
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
