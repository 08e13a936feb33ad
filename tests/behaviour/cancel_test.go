package behaviour_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// endings are the three controls that end an operation, by the script command that has a server send each.
var endings = map[string]struct {
	send     func(*rig, *nnrp.Session, uint64) error
	message  gen.MessageType
	state    gen.OperationState
	terminal gen.ResultTerminalState
	cause    error
}{
	"cancel": {func(r *rig, s *nnrp.Session, id uint64) error {
		return s.Cancel(r.ctx, gen.ControlRequestMetadata{OperationID: id}, nil)
	}, gen.MessageCancel, gen.OperationCancelled, gen.TerminalCancelled, nnrp.ErrCancelled},
	"abort": {func(r *rig, s *nnrp.Session, id uint64) error {
		return s.Abort(r.ctx, gen.ControlRequestMetadata{OperationID: id}, nil)
	}, gen.MessageAbort, gen.OperationFailed, gen.TerminalError, nnrp.ErrAborted},
	"supersede": {func(r *rig, s *nnrp.Session, id uint64) error {
		return s.Supersede(r.ctx, gen.SupersedeMetadata{OldOperationID: id, NewOperationID: s.NewOperationID()}, nil)
	}, gen.MessageSupersede, gen.OperationSuperseded, gen.TerminalDropped, nnrp.ErrSuperseded},
}

func TestEndingControlsEndLocallyAndALateDropReasonStaysVisible(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		for _, ending := range endings {
			id := r.hold(session, "late")
			require.NoError(r, ending.send(r, session, id))
			requireLifecycle(r, r.next(session), id, ending.state, ending.terminal, ending.cause)

			late := r.next(session)
			message, _ := late.Runtime()
			require.Equal(r, gen.MessageResultDropReason, message.Header.Type)
			require.Equal(r, id, late.OperationID())
			_, endsAgain := late.Result()
			require.False(r, endsAgain)

			err := ending.send(r, session, id)
			require.ErrorIs(r, err, nnrp.ErrOperationEnded)
			require.ErrorIs(r, err, nnrp.ErrNotSent)
			require.ErrorIs(r, ending.send(r, session, id+500), nnrp.ErrUnknownOperation)
		}
		r.drained(session)
		if r.rust != nil {
			require.Empty(r, r.rust.Events(rustpeer.PollFailed))
		}
	})
}

// Only the Rust server really sends results after a cancel.
func TestLateResultsAreSuppressed(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open()
		for _, ending := range endings {
			id := r.hold(session, "deaf 200ms")
			err := ending.send(r, session, id)
			for errors.Is(err, nnrp.ErrOperationEnded) { // a busy machine let the result come first
				_, _ = session.NextResult(r.ctx)
				id = r.hold(session, "deaf 1000ms")
				err = ending.send(r, session, id)
			}
			require.NoError(r, err)
			requireLifecycle(r, r.next(session), id, ending.state, ending.terminal, ending.cause)
			r.drained(session)
		}
	})
}

func TestCancelEndsAWaitingSubmitWithAResult(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		go func() {
			if event, err := session.NextEvent(r.ctx); err == nil {
				_ = endings["cancel"].send(r, session, event.OperationID())
			}
		}()
		result, err := session.Submit(r.ctx, text("hold"))
		require.NoError(r, err)
		require.Equal(r, gen.TerminalCancelled, result.State)
		require.ErrorIs(r, result.Err(), nnrp.ErrCancelled)
	})
}

func TestAServersEndingControlComesBeforeItsLifecycleEvent(t *testing.T) {
	everywhere(t, func(r *rig) {
		client := r.dial()
		for command, ending := range endings {
			var events []nnrp.Event
			for event, err := range r.openOn(client).Stream(r.ctx, text(command)) {
				require.NoError(r, err)
				events = append(events, event)
			}
			require.Len(r, events, 2)
			message, _ := events[0].Runtime()
			require.Equal(r, ending.message, message.Header.Type)
			requireLifecycle(r, events[1], message.OperationID, ending.state, ending.terminal, ending.cause)
		}
	})
}

func TestLeavingCancelsWithFrameCancelAndNothingElse(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open(nnrp.WithMaxInFlight(1))
		for _, err := range session.Stream(r.ctx, text("hold")) {
			require.NoError(r, err)
			break
		}

		ctx, cancel := context.WithCancel(r.ctx)
		var last nnrp.Event
		var lastErr error
		for last, lastErr = range session.Stream(ctx, text("hold")) {
			cancel()
			if lastErr == nil { // the server hears of it while the loop's body is still busy
				r.eventually(func() bool { return len(r.rust.Events(rustpeer.Lifecycle)) == 2 })
			}
		}
		cancel()
		require.ErrorIs(r, lastErr, context.Canceled)
		requireLifecycle(r, last, last.OperationID(), gen.OperationCancelled, gen.TerminalCancelled, context.Canceled)

		reason := errors.New("the user left")
		ctx, cancelFor := context.WithCancelCause(r.ctx)
		go func() {
			_, _ = session.NextEvent(r.ctx)
			cancelFor(reason)
		}()
		result, err := session.Submit(ctx, text("hold"))
		require.ErrorIs(r, err, context.Canceled)
		require.ErrorIs(r, err, reason)
		require.NotErrorIs(r, err, nnrp.ErrNotSent)
		require.Equal(r, gen.TerminalCancelled, result.State)

		_, err = session.Submit(ctx, text("never sent"))
		require.ErrorIs(r, err, nnrp.ErrNotSent)
		r.works(session)
		want := []string{"FrameSubmit", "FrameCancel", "FrameSubmit", "FrameCancel", "FrameSubmit", "FrameCancel", "FrameSubmit"}
		require.Equal(r, want, r.received(len(want)))
	})
}

// received waits for the Rust server to have decoded count messages, and names all that it has.
func (r *rig) received(count int) (names []string) {
	r.eventually(func() bool { return len(r.rust.Events(rustpeer.Received)) >= count })
	for _, event := range r.rust.Events(rustpeer.Received) {
		names = append(names, event.Message)
	}
	require.Empty(r, r.rust.Events(rustpeer.PollFailed))
	return names
}
