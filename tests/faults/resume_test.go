package faults_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

const resumeWindow = 2 * time.Minute // the default

// keeper is a server that keeps each session that it is asked about, with the context that it had then.
type keeper struct {
	*nnrptest.Server
	sessions []*nnrp.ServerSession
	contexts []context.Context
	refusal  error
}

func newKeeper(t *testing.T, options ...nnrp.ServerOption) *keeper {
	k := new(keeper)
	k.Server = serve(t, waitForEnd, append(options, nnrp.WithAccept(func(_ context.Context, s *nnrp.ServerSession) error {
		k.sessions, k.contexts = append(k.sessions, s), append(k.contexts, s.Context())
		return k.refusal
	}))...)
	return k
}

func (k *keeper) resume(t *testing.T, ticket nnrp.Ticket, options ...nnrp.SessionOption) (*nnrp.Client, *nnrp.Session) {
	client, _ := k.Connect()
	session, err := client.ResumeSession(t.Context(), ticket, options...)
	require.NoError(t, err)
	return client, session
}

func stored(t *testing.T, ticket nnrp.Ticket) nnrp.Ticket {
	data, err := ticket.MarshalBinary()
	require.NoError(t, err)
	require.Len(t, data, gen.TicketHeaderSize+24)
	ticket, err = nnrp.ParseTicket(data)
	require.NoError(t, err)
	return ticket
}

func TestASessionsContextLastsAsLongAsItCanBeResumed(t *testing.T) {
	type ending func(*testing.T, *keeper, *nnrp.Client)
	detached := func(then ending) ending {
		return func(t *testing.T, k *keeper, client *nnrp.Client) {
			require.NoError(t, client.Detach())
			time.Sleep(resumeWindow - time.Second)
			require.NoError(t, k.contexts[0].Err())
			then(t, k, client)
		}
	}
	revoke := func(_ *testing.T, k *keeper, _ *nnrp.Client) { k.sessions[0].Close(gen.ErrorAuthFailed, "revoked") }
	for name, c := range map[string]struct {
		cause string
		end   ending
	}{
		"closed":               {"by the client", func(t *testing.T, _ *keeper, client *nnrp.Client) { require.NoError(t, client.Close()) }},
		"revoked":              {"revoked", revoke},
		"revoked while parked": {"revoked", detached(revoke)},
		"expired":              {"not resumed in time", detached(func(*testing.T, *keeper, *nnrp.Client) { time.Sleep(time.Second) })},
		"shut down": {nnrp.ErrServerClosed.Error(), detached(func(t *testing.T, k *keeper, _ *nnrp.Client) {
			require.NoError(t, k.Shutdown(t.Context()))
		})},
		"displaced": {"too many sessions", detached(func(t *testing.T, k *keeper, _ *nnrp.Client) {
			other, _ := k.Connect()
			open(t, other, nnrp.WithResume(true))
		})},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				k := newKeeper(t, nnrp.WithLimits(nnrp.Limits{MaxResumableSessions: 1}))
				ticket := detachedTicket(t, k.Server)
				time.Sleep(resumeWindow / 2)
				_, session := k.resume(t, ticket)
				ticket, _ = session.Ticket()
				client, session := k.resume(t, ticket) // from a connection that is still there
				ticket, _ = session.Ticket()
				time.Sleep(2 * resumeWindow)
				for _, ctx := range k.contexts {
					require.NoError(t, ctx.Err())
				}

				c.end(t, k, client)
				synctest.Wait()
				for _, ctx := range k.contexts[:3] {
					assert.ErrorContains(t, context.Cause(ctx), c.cause)
				}
				if k.Err() == nil {
					client, _ = k.Connect()
					_, err := client.ResumeSession(t.Context(), ticket)
					requireRefusal(t, err, gen.SessionErrorResumeRejected)
				}
			})
		})
	}
}

func TestEachParkedSessionEndsAtItsOwnTime(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k, start := newKeeper(t, nnrp.WithLimits(nnrp.Limits{ResumeWindow: time.Minute})), time.Now()
		var tickets []nnrp.Ticket
		for range 3 {
			tickets = append(tickets, detachedTicket(t, k.Server))
			time.Sleep(time.Second)
		}
		k.resume(t, tickets[0])
		for i := 1; i < 3; i++ {
			<-k.contexts[i].Done()
			assert.Equal(t, time.Minute+time.Duration(i)*time.Second, time.Since(start))
		}
		assert.NoError(t, k.contexts[0].Err())
	})
}

func TestARefusedResumeAndALostLinkEndOnlyTheirOwnContext(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKeeper(t)
		ticket := detachedTicket(t, k.Server)
		client, link := k.Connect()
		open(t, client)
		k.refusal = errors.New("not now")
		_, err := client.ResumeSession(t.Context(), ticket)
		require.Error(t, err)
		link.Cut()
		synctest.Wait()
		require.NoError(t, k.contexts[0].Err())
		require.ErrorIs(t, context.Cause(k.contexts[1]), nnrp.ErrLinkLost)
		requireRefusal(t, context.Cause(k.contexts[2]), gen.SessionErrorAuthFailed)
	})
}

func TestTheContextsOfOneSessionAreBounded(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKeeper(t)
		ticket := detachedTicket(t, k.Server)
		for range 1023 {
			client, session := k.resume(t, ticket)
			ticket, _ = session.Ticket()
			require.NoError(t, client.Detach())
		}
		client, _ := k.Connect()
		_, err := client.ResumeSession(t.Context(), ticket)
		assert.Contains(t, requireRefusal(t, err, gen.SessionErrorResumeRejected), "too often")
	})
}

func TestAResumedSessionKeepsItsOptions(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKeeper(t, nnrp.WithServedSchema(9, 2))
		ticket := detachedTicket(t, k.Server, nnrp.WithMaxInFlight(32), nnrp.WithPriority(gen.PriorityInteractive), nnrp.WithFailFast(),
			nnrp.WithProfile(gen.ProfileTensor), nnrp.WithSchema(9, 2), nnrp.WithLeaseTTL(time.Hour), nnrp.WithDefaultDeadline(time.Minute))
		_, session := k.resume(t, ticket)
		first, second := k.sessions[0].Open(), k.sessions[1].Open()
		second.RequestedSessionID, second.ResumeTokenBytes = 0, 0
		assert.Equal(t, first, second)
		for range 32 {
			start(t, session, say(""))
		}
		_, err := session.Submit(t.Context(), say(""))
		require.ErrorIs(t, err, nnrp.ErrBusy)
		time.Sleep(time.Minute + time.Second)
		assert.Zero(t, session.Stats().InFlight, "the default deadline ends them")

		ticket, _ = session.Ticket()
		_, session = k.resume(t, ticket, nnrp.WithMaxInFlight(4))
		assert.Equal(t, 4, session.Stats().Limit)
	})
}

func TestAStoredTicketKeepsItsSessionsLimitAndPriority(t *testing.T) {
	bubble(t, func(t *testing.T) {
		k := newKeeper(t)
		ticket := detachedTicket(t, k.Server, nnrp.WithMaxInFlight(32), nnrp.WithPriority(gen.PriorityBackground))
		for _, c := range []struct {
			options []nnrp.SessionOption
			limit   int
		}{{nil, 32}, {nil, 32}, {[]nnrp.SessionOption{nnrp.WithMaxInFlight(4)}, 4}, {nil, 4}} {
			_, session := k.resume(t, stored(t, ticket), c.options...)
			assert.Equal(t, c.limit, session.Stats().Limit)
			assert.Equal(t, gen.PriorityBackground, k.sessions[len(k.sessions)-1].Open().PriorityClass)
			ticket, _ = session.Ticket()
		}
	})
}

func TestATicketCarriesNoCredentials(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := serve(t, whoAmI, byToken)
		ticket := detachedTicket(t, server, token("ann"))
		nobody, _ := server.Connect()
		_, err := nobody.ResumeSession(t.Context(), ticket)
		requireRefusal(t, err, gen.SessionErrorAuthFailed)
		ann, _ := server.Connect(token("ann"))
		_, err = ann.ResumeSession(t.Context(), ticket)
		assert.NoError(t, err)
	})
}
