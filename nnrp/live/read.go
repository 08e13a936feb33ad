package live

import (
	"context"
	"slices"
	"time"
)

// read waits for the next answer. If more is false, the stream has ended.
func (s *Stream) read(ctx context.Context) (answer Answer, more bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		if ctx.Err() != nil {
			s.end(ctx.Err())
		}
		passAt, overtaken := s.overtaking()
		switch {
		case len(s.flight) == 0 && s.waiting == nil && (s.closed || s.err != nil):
			return Answer{}, false, s.err
		case len(s.flight) > 0 && s.flight[0].ended:
			return s.answer(s.takeOldest()), true, nil
		case overtaken && !time.Now().Before(passAt):
			s.takeOldest().overtaken = true
		default:
			s.mu.Unlock()
			sleep(ctx, s.wakeReader, passAt)
			s.mu.Lock()
		}
	}
}

// overtaking tells whether a newer frame's result waits behind the oldest frame, and until when it must.
func (s *Stream) overtaking() (passAt time.Time, overtaken bool) {
	if !slices.ContainsFunc(s.flight, func(c *call) bool { return c.ended && c.err == nil }) {
		return time.Time{}, false
	}
	return s.pace.overdue(s.flight[0].trip), true
}

func (s *Stream) takeOldest() *call {
	oldest := s.flight[0]
	s.flight = slices.Delete(s.flight, 0, 1)
	s.watchOldest()
	s.changed()
	return oldest
}

// answer counts a call that has ended, and turns it into what the program reads.
func (s *Stream) answer(c *call) Answer {
	if c.err == nil {
		s.stats.Answered++
		s.pace.answered(c.trip, len(s.flight), c.number > s.next)
	} else {
		s.stats.Failed++
	}
	answer := Answer{Frame: c.number, Offered: c.offered, Skipped: c.number - s.next, Result: c.result, Err: c.err}
	s.next = c.number + 1
	return answer
}
