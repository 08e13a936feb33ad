// Package live sends a stream of frames of which the newest matters most, such as a camera's.
//
// A program offers frames at its own pace, and ranges over their answers. When the model, the link
// or the program's own reading cannot keep up, frames are skipped before they leave. So the slowest
// of those stays busy, and nothing queues in front of it.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

var (
	errClosed   = fmt.Errorf("live: stream %w", nnrp.ErrClosed)
	errReadOnce = errors.New("live: a stream's answers can be ranged over only once")
)

// Stream sends the newest frame that it was offered, whenever there is room for one. Its methods
// are safe for concurrent use.
type Stream struct {
	caller  nnrp.Caller
	session *nnrp.Session  // the caller, if it is one
	tasks   sync.WaitGroup // the sender, and each frame's call and watch
	// Whoever changes the state below signals both, with changed.
	wakeSender, wakeReader chan struct{}

	mu      sync.Mutex
	waiting *frame  // the newest, if it has not left
	flight  []*call // those that have left and whose answers are unread, oldest first
	pace    pace
	slots   int  // of the session that took the latest frame
	nudged  bool // one frame may leave, whatever the pace
	stalls  int  // links that were left since the last result
	stats   Stats
	next    uint64 // the frame after the last one that was answered
	ranged  bool
	closed  bool
	err     error // why no more frames can leave
}

// Answer is what became of one frame.
type Answer struct {
	// Frame is the number that [Stream.Offer] gave it, and Offered is when.
	Frame   uint64
	Offered time.Time
	// Skipped counts the frames between the previous answer's and this one.
	Skipped uint64
	// Result and Err are what [nnrp.Call] returned. An error concerns this frame alone.
	Result nnrp.Result
	Err    error
}

// Stats counts a stream's frames. Those that were offered and are in no other count are under way.
type Stats struct {
	Offered uint64
	// Answered counts the answers that were read and had a result, and Failed those with an error.
	Answered, Failed uint64
	// Skipped counts the frames that get no answer.
	Skipped uint64
}

// New returns a stream to caller, which is a [*nnrp.Session], a [*nnrp.Pool] or a wrapper of one.
// It sends nothing, and has no goroutine, except while [Stream.Answers] is ranged over.
func New(caller nnrp.Caller) *Stream {
	session, _ := caller.(*nnrp.Session)
	return &Stream{caller: caller, session: session, wakeSender: make(chan struct{}, 1), wakeReader: make(chan struct{}, 1)}
}

// Offer makes request the next frame to leave, in place of any that still waits, and returns its
// number. Frames count from 0. It never waits, and it keeps a [nnrp.Request.Clone], so the request's
// memory may be reused at once. Leave its ids zero.
//
// It fails only once the stream is closed or has ended, with [nnrp.ErrNotSent] and the cause.
func (s *Stream) Offer(request nnrp.Request) (uint64, error) {
	offered := time.Now()
	request = request.Clone()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.err != nil:
		return 0, fmt.Errorf("%w: %w", nnrp.ErrNotSent, s.err)
	case s.closed:
		return 0, fmt.Errorf("%w: %w", nnrp.ErrNotSent, errClosed)
	}
	s.waiting = &frame{number: s.stats.Offered, offered: offered, request: request}
	s.stats.Offered++
	s.pace.offered(time.Now()) // under the lock, so that the times are in order
	s.changed()
	return s.waiting.number, nil
}

// Close says that no more frames will be offered. It does not wait: [Stream.Answers] goes on until
// it has given the last frame's answer.
func (s *Stream) Close() {
	s.update(func() { s.closed = true })
}

// Answers runs the stream, and yields the answers in the order of their frames. It can be ranged
// over once. After [Stream.Close] it ends with the last frame's answer.
//
// If the session ends or the pool is closed, it yields the answers that are left, and then that error.
// The end of ctx, or leaving the loop, cancels the frames under way. When the loop has ended, so have
// the stream's goroutines.
func (s *Stream) Answers(ctx context.Context) iter.Seq2[Answer, error] {
	return func(yield func(Answer, error) bool) {
		var again bool
		s.update(func() { again, s.ranged = s.ranged, true })
		if again {
			yield(Answer{}, errReadOnce)
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer s.tasks.Wait()
		defer cancel()
		defer s.update(func() { s.end(errClosed) })
		s.tasks.Go(func() { s.send(ctx) })
		for {
			answer, more, err := s.read(ctx)
			if err != nil {
				yield(Answer{}, err)
			}
			if !more || !yield(answer, nil) {
				return
			}
		}
	}
}

// Stats counts the frames so far.
func (s *Stream) Stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.stats
	stats.Skipped = stats.Offered - stats.Answered - stats.Failed - uint64(len(s.flight))
	if s.waiting != nil {
		stats.Skipped--
	}
	return stats
}

// stop lets no more frames leave. Only the first cause counts.
func (s *Stream) stop(cause error) { s.err, s.waiting = cmp.Or(s.err, cause), nil }

// end also gives up the frames under way.
func (s *Stream) end(cause error) {
	s.stop(cause)
	s.flight = nil
}

// update makes a change under the lock.
func (s *Stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed()
}

// changed has the sender and the reader look at the stream again.
func (s *Stream) changed() {
	for _, wake := range [...]chan struct{}{s.wakeSender, s.wakeReader} {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

// sleep waits for wake, for the end of ctx, or until a time if that is set.
func sleep(ctx context.Context, wake <-chan struct{}, until time.Time) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-wake:
	case <-due:
	case <-ctx.Done():
	}
}
