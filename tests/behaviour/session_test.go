package behaviour_test

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestSessionOptionsAndTheirDefaultsReachTheServer(t *testing.T) {
	againstRust(t, func(r *rig) {
		client := r.dial()
		opened := func(want rustpeer.Fields) {
			r.Helper()
			require.Subset(r, r.rust.Await(r.T, rustpeer.Opened, "").Fields, want)
		}
		_, resumable := r.openOn(client).Ticket()
		require.False(r, resumable)
		opened(rustpeer.Fields{
			"profile_id": 2, "schema_id": 0x1001, "schema_version": 3, "priority_class": 1, "session_flags": 0,
			"default_deadline_ms": 500, "max_in_flight_operations": 4, "lease_ttl_hint_ms": 30000, "resume_token_bytes": 0,
		})

		client = r.dial(nnrp.WithSessionDefaults(nnrp.WithLeaseTTL(time.Second), nnrp.WithMaxInFlight(3), nnrp.WithCacheHints(gen.CachePromptSegment)))
		session := r.openOn(client, nnrp.WithSessionID(77), nnrp.WithProfile(gen.ProfileTensor), nnrp.WithPriority(gen.PriorityInteractive),
			nnrp.WithDefaultDeadline(0), nnrp.WithMaxInFlight(2), nnrp.WithResume(true), nnrp.WithResumeTokenBytes(24))
		opened(rustpeer.Fields{
			"requested_session_id": 77, "profile_id": 1, "priority_class": 0, "session_flags": 1,
			"default_deadline_ms": 0, "max_in_flight_operations": 2, "lease_ttl_hint_ms": 1000, "resume_token_bytes": 0,
		})
		require.EqualValues(r, 77, session.ID())
		require.Equal(r, 2, session.Stats().Limit)
	})
}

func TestARefusedOpenNamesItsCauseAndSparesTheClient(t *testing.T) {
	everywhere(t, func(r *rig) {
		client := r.dial()
		taken := r.openOn(r.dial(), nnrp.WithSessionID(40))
		r.works(taken) // the Rust server records a session only after its ack
		for words, option := range map[string]nnrp.SessionOption{
			"profile_unsupported": nnrp.WithProfile(9),
			"schema_unsupported":  nnrp.WithSchema(7, 7),
			"limit_reached":       nnrp.WithSessionID(40),
		} {
			_, err := client.OpenSession(r.ctx, option)
			var refused *nnrp.RefusedError
			require.ErrorAs(r, err, &refused)
			require.ErrorContains(r, err, words)
		}
		_, err := client.OpenSession(r.ctx, nnrp.WithCacheHints(gen.CacheToolSchema))
		require.ErrorContains(r, err, "WithSessionDefaults")
		_, err = client.OpenSession(r.ctx, nnrp.WithResume(true), nnrp.WithResumeTokenBytes(8))
		require.ErrorContains(r, err, "WithResumeTokenBytes(8)")
		r.works(taken)
		r.works(r.openOn(client))
	})
}

func TestOpenCloseOpen(t *testing.T) {
	everywhere(t, func(r *rig) {
		client := r.dial()
		for range 5 {
			session := r.openOn(client)
			r.works(session)
			require.NoError(r, session.Close())
			require.NoError(r, session.Close())
		}
	})
}

// waitingCalls starts one of each call that blocks, and returns their errors once end has run.
func waitingCalls(r *rig, session *nnrp.Session, end func()) []error {
	errs := make(chan error, 3)
	go func() {
		_, err := session.Submit(r.ctx, text("hold"))
		errs <- err
	}()
	go func() {
		var err error
		for _, err = range session.Stream(r.ctx, text("hold")) { //nolint:revive // only the last error matters
		}
		errs <- err
	}()
	r.eventually(func() bool { return session.Stats().InFlight == session.Stats().Limit })
	go func() {
		_, err := session.Submit(r.ctx, text("waits for a slot"))
		errs <- err
	}()
	r.eventually(func() bool { return session.Stats().Waiting == 1 })
	end()
	return []error{<-errs, <-errs, <-errs}
}

func TestEndingASessionEndsEveryOperationOnce(t *testing.T) {
	for name, c := range map[string]struct {
		end   func(*rig, *nnrp.Client, *nnrp.Session)
		state gen.ResultTerminalState
		cause error
	}{
		"session close": {func(r *rig, _ *nnrp.Client, s *nnrp.Session) { require.NoError(r, s.Close()) }, gen.TerminalCancelled, nnrp.ErrClosed},
		"client close":  {func(r *rig, c *nnrp.Client, _ *nnrp.Session) { require.NoError(r, c.Close()) }, gen.TerminalCancelled, nnrp.ErrClosed},
		"detach":        {func(r *rig, c *nnrp.Client, _ *nnrp.Session) { require.NoError(r, c.Detach()) }, gen.TerminalCancelled, nnrp.ErrClosed},
		"lost link":     {func(r *rig, _ *nnrp.Client, _ *nnrp.Session) { r.kill() }, gen.TerminalError, nnrp.ErrLinkLost},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(r *rig) {
				client := r.dial()
				session := r.openOn(client, nnrp.WithMaxInFlight(3))
				id := r.hold(session, "hold")
				unsent := 0
				for _, err := range waitingCalls(r, session, func() { c.end(r, client, session) }) {
					require.ErrorIs(r, err, c.cause)
					require.ErrorIs(r, err, net.ErrClosed)
					if errors.Is(err, nnrp.ErrNotSent) {
						unsent++
					}
				}
				require.Equal(r, 1, unsent)

				result, err := session.NextResult(r.ctx)
				require.NoError(r, err)
				require.Equal(r, id, result.OperationID)
				require.Equal(r, c.state, result.State)
				require.Equal(r, nnrp.KindLifecycle, result.Event.Kind())
				_, err = session.NextResult(r.ctx)
				require.ErrorIs(r, err, c.cause)
				require.ErrorIs(r, session.Err(), c.cause)
				require.ErrorIs(r, session.InvalidateCache(r.ctx, gen.CacheInvalidateMetadata{}), nnrp.ErrNotSent)
			})
		})
	}
}

func TestAnIdleClientLearnsOfALostLink(t *testing.T) {
	everywhere(t, func(r *rig) {
		client := r.dial()
		session := r.openOn(client)
		r.works(session)
		r.kill()
		for _, done := range []<-chan struct{}{session.Done(), client.Done()} {
			select {
			case <-done:
			case <-r.ctx.Done():
				r.Fatal("the loss went unnoticed")
			}
		}
		require.ErrorIs(r, client.Err(), nnrp.ErrLinkLost)
		_, err := client.OpenSession(r.ctx)
		require.ErrorIs(r, err, nnrp.ErrLinkLost)
	})
}

func TestNextEventHonoursItsContext(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		r.works(session)
		ctx, cancel := context.WithTimeout(r.ctx, 5*time.Millisecond)
		defer cancel()
		_, err := session.NextEvent(ctx)
		require.ErrorIs(r, err, context.DeadlineExceeded)
		r.works(session)
	})
}

func TestResumeFromAStoredTicket(t *testing.T) {
	everywhere(t, func(r *rig) {
		client := r.dial()
		session := r.openOn(client, nnrp.WithResume(true))
		r.works(session)
		r.hold(session, "hold")
		require.NoError(r, client.Detach())

		ticket, ok := session.Ticket()
		require.True(r, ok)
		stored, err := ticket.MarshalBinary()
		require.NoError(r, err)
		ticket, err = nnrp.ParseTicket(stored)
		require.NoError(r, err)
		confirmed, _ := ticket.ResumeFromOperationID()
		require.EqualValues(r, 1, confirmed, "the held operation was never answered")
		require.Equal(r, 2*time.Minute, ticket.ResumeWindow())

		client = r.dial()
		var resumed *nnrp.Session
		r.eventually(func() bool { // a Rust server must first notice the disconnect
			resumed, err = client.ResumeSession(r.ctx, ticket)
			return err == nil
		})
		require.Equal(r, session.ID(), resumed.ID())
		r.works(resumed)
		next, _ := resumed.Ticket()
		require.NotEqual(r, ticket.ResumeToken(), next.ResumeToken())

		require.NoError(r, client.Close())
		for _, void := range []nnrp.Ticket{ticket, next} {
			_, err = r.dial().ResumeSession(r.ctx, void)
			var refused *nnrp.RefusedError
			require.ErrorAs(r, err, &refused)
			require.Equal(r, gen.SessionErrorResumeRejected, refused.Code)
		}
	})
}
