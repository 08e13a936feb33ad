package nnrp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

var errSessionClosed = fmt.Errorf("session %w", ErrClosed)

// Close ends the session for good, which also voids its ticket. Operations in flight end as
// cancelled. It waits no longer than [Limits.CloseTimeout] for the server's ack.
func (s *Session) Close() error { return s.close(s.client.config.limits.CloseTimeout) }

// Shutdown takes no new submits, waits for the operations in flight to end, and closes the session.
// If ctx ends first, it closes the session all the same and returns the context's error.
func (s *Session) Shutdown(ctx context.Context) error {
	s.mu.Lock()
	if s.drained == nil {
		s.drained = make(chan struct{}, 1)
		s.slots.close()
		s.grantSlots()
	}
	s.checkDrained()
	s.mu.Unlock()
	if s.channel.Await(ctx, s.drained) != nil {
		go s.Close() // the ack may take longer than ctx had
		<-s.done
		return contextError(ctx)
	}
	signal(s.drained) // for another caller
	return s.Close()
}

// checkDrained is called with the lock held.
func (s *Session) checkDrained() {
	if s.drained != nil && (s.err != nil || s.slots.taken.Load() == 0) {
		signal(s.drained)
	}
}

func (s *Session) close(limit time.Duration) error {
	s.mu.Lock()
	first := s.finish(errSessionClosed, gen.OperationCancelled)
	s.mu.Unlock()
	if !first {
		select {
		case <-s.released:
		case <-time.After(limit):
		}
		return nil
	}
	return s.closeChannel(gen.CloseNormal, limit)
}

// abandon ends the session without a word to the server.
func (s *Session) abandon(cause error, state gen.OperationState) {
	s.mu.Lock()
	first := s.finish(cause, state)
	s.mu.Unlock()
	if first {
		s.release()
	}
}

// fail ends the session while its link lives. The caller holds the lock.
func (s *Session) fail(cause error) {
	reason := gen.CloseNormal
	if errors.Is(cause, ErrProtocol) {
		reason = gen.CloseProtocolError
	}
	if s.finish(cause, gen.OperationFailed) {
		go s.closeChannel(reason, s.client.config.limits.CloseTimeout) //nolint:errcheck // the session has its error already
	}
}

// finish ends every operation and wakes every waiter. The caller holds the lock.
func (s *Session) finish(cause error, state gen.OperationState) (first bool) {
	if s.err != nil {
		return false
	}
	s.err = cause
	close(s.done)
	s.slots.close()
	s.grantSlots()
	s.listener.stopTimer()
	s.doubt.stopTimer()
	if errors.Is(cause, driver.ErrDrained) {
		cause = notSent(cause) // the server answered every request that it took
	}
	for _, op := range slices.SortedFunc(maps.Values(s.byFrame), func(a, b *operation) int { return cmp.Compare(a.frame, b.frame) }) {
		s.endLocally(op, state, cause)
	}
	for _, q := range s.questions {
		signal(q.wake)
	}
	s.checkDrained()
	signal(s.events.wake)
	return true
}

// release is called once, by whoever finished the session.
func (s *Session) release() {
	s.client.forget(s)
	close(s.released)
}

func (s *Session) closeChannel(reason gen.SessionCloseReason, limit time.Duration) error {
	defer s.release()
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	s.client.awaited.Add(1)
	defer s.client.awaited.Add(-1)
	err := s.channel.Close(ctx, gen.SessionCloseMetadata{CloseReason: reason, InFlightPolicy: gen.InFlightAbort, LastOperationID: s.highestID})
	if err != nil {
		return fmt.Errorf("nnrp: the close of session %d was not acknowledged: %w", s.id, err)
	}
	return nil
}
