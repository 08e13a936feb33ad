package nnrp

import (
	"context"
	"time"
)

// listener is what a session knows of whoever reads its own queue, under the session's lock. A program
// that only calls Submit must not be held up by partial results that it never asked for, and one that
// reads them must lose none. So they are shed only while nobody is reading.
type listener struct {
	seen      bool        // NextEvent has been called
	active    bool        // and not been given up since
	lapse     *time.Timer // runs while a Submit is paused and NextEvent has not been called
	sheddable int         // bytes in the queue
}

func (l *listener) stopTimer() {
	if l.lapse != nil {
		l.lapse.Stop()
		l.lapse = nil
	}
}

// NextEvent returns the session's next event that no Stream or Submit owns. Once the session has
// ended and its events are read, it returns the session's error. See also [ErrEventsShed].
func (s *Session) NextEvent(ctx context.Context) (Event, error) { return s.next(ctx, false) }

// NextResult returns the next terminal that no Stream or Submit owns, and discards the events and gaps before it.
func (s *Session) NextResult(ctx context.Context) (Result, error) {
	event, err := s.next(ctx, true)
	result, _ := event.Result()
	return result, err
}

func (s *Session) next(ctx context.Context, terminalOnly bool) (Event, error) {
	for ctx.Err() == nil {
		if event, err := s.poll(terminalOnly); err != nil || event.head != nil {
			return event, err
		}
		_ = s.channel.Await(ctx, s.events.wake)
	}
	signal(s.events.wake) // a wake-up that this call took may be another's
	return Event{}, contextError(ctx)
}

func (s *Session) poll(terminalOnly bool) (event Event, err error) {
	s.mu.Lock()
	defer s.unlockAndFlush()
	if l := &s.listener; !terminalOnly {
		l.seen, l.active = true, true
		l.stopTimer()
	}
	found := true
	wanted := func() bool { return event.head != nil && (event.head.terminal || !terminalOnly) }
	for found && !wanted() {
		if gap := s.events.takeGap(); gap != nil && !terminalOnly {
			err = gap
			break
		}
		event, found = s.events.pop()
		if found && event.head.sheddable {
			s.listener.sheddable -= event.cost()
		}
		if event.Kind() == KindLifecycle {
			s.localEnds--
		}
	}
	s.consumed(&s.events)
	s.watchListener()
	if s.events.head != nil || s.err != nil {
		signal(s.events.wake) // for the next caller in line
	}
	if !found {
		err = s.err
	}
	return event, err
}

// watchListener times the reader's absence while that keeps a Submit paused.
func (s *Session) watchListener() {
	l := &s.listener
	if l.lapse != nil || !l.active || l.sheddable == 0 || len(s.events.paused) == 0 || s.err != nil {
		return
	}
	var lapse *time.Timer
	lapse = time.AfterFunc(s.client.config.limits.SlowConsumerTimeout, func() {
		s.mu.Lock()
		defer s.unlockAndFlush()
		if l.lapse == lapse {
			s.giveUpListener()
		}
	})
	l.lapse = lapse
}

// giveUpListener sheds events again until the next NextEvent.
func (s *Session) giveUpListener() {
	s.listener.active = false
	s.listener.stopTimer()
	s.resume(&s.events, func(op *operation) bool { return !op.unwatched() })
	s.consumed(&s.events)
}

// shedEvents keeps what nobody reads within the queue's limit.
func (s *Session) shedEvents() {
	if l, limit := &s.listener, s.client.config.limits.QueueBytes; !l.active && l.sheddable > limit {
		l.sheddable -= s.events.shed(l.sheddable - limit/2)
	}
}
