package faults_test

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

func token(text string) nnrp.SessionOption {
	return nnrp.WithCredentials(func(context.Context) ([]byte, error) { return []byte(text), nil })
}

type userKey struct{}

// byToken admits "name:anything" as name, and a bare name without saying who that is.
var byToken = nnrp.WithAccept(func(_ context.Context, s *nnrp.ServerSession) error {
	name, _, named := strings.Cut(string(s.Credentials()), ":")
	if name == "" {
		return errors.New("no token")
	}
	if named {
		s.SetIdentity(name)
	}
	if s.Open().ResumeTokenBytes == 0 {
		s.SetValue(userKey{}, name)
	}
	return nil
})

func whoAmI(ctx context.Context, op *nnrp.Operation) error {
	return op.Reply(ctx, fmt.Append(nil, ctx.Value(userKey{}), string(op.Session().Credentials())))
}

func detachedTicket(t *testing.T, server *nnrptest.Server, options ...nnrp.SessionOption) nnrp.Ticket {
	client, _ := server.Connect()
	ticket, ok := open(t, client, append(options, nnrp.WithResume(true))...).Ticket()
	require.True(t, ok)
	require.NoError(t, client.Detach())
	synctest.Wait()
	return ticket
}

func TestCredentialsReachAcceptAndNothingElse(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var log, frames record
		watch := nnrp.WithObserver(nnrp.Observer{Frame: func(_ bool, p nnrp.Packet) { _, _ = frames.Write(p.Body) }})
		calls := 0
		client, _ := serve(t, whoAmI, byToken, log.option(), watch).Connect(watch, nnrp.WithCredentials(func(context.Context) ([]byte, error) {
			calls++
			return fmt.Appendf(nil, "user%d:secret", calls), nil
		}))
		assert.Equal(t, "user1", string(submit(t, open(t, client), say("")).Body()))
		assert.Equal(t, "user2", string(submit(t, open(t, client), say("")).Body()))
		_, err := client.OpenSession(t.Context(), token(":secret"))
		requireRefusal(t, err, gen.SessionErrorAuthFailed)
		assert.NotContains(t, log.String()+frames.String()+err.Error(), "secret")
		_, err = client.OpenSession(t.Context(), token(string(filler(32<<10+1))))
		assert.ErrorIs(t, err, nnrp.ErrTooLarge)
	})
}

// remote is a carrier that might cross a network. It dials nothing.
type remote struct{ server *nnrptest.Server }

func (remote) Transport() gen.TransportID { return gen.TransportTCP }

func (r remote) Dial(context.Context, *url.URL, *tls.Config) (net.Conn, error) {
	link := nnrptest.NewLink()
	r.server.Accept(link)
	return link.Client, nil
}

func TestCredentialsCrossANetworkInPlaintextOnlyIfTheUserInsists(t *testing.T) {
	bubble(t, func(t *testing.T) {
		through := nnrp.WithProviders(nnrp.NewProvider(remote{serve(t, whoAmI, byToken)}))
		client := dial(t, "nnrp://models.invalid", through, token("ann"))
		_, err := client.OpenSession(t.Context())
		require.ErrorContains(t, err, "has no TLS and is not on loopback")
		open(t, client, nnrp.WithPlaintextCredentials())
		for _, address := range []string{"nnrps://models.invalid", "nnrp://localhost", "nnrp://127.0.0.2", "nnrp://[::1]"} {
			open(t, dial(t, address, through, token("ann")))
		}
	})
}

func TestARustServerThatDropsCredentialsIsNamed(t *testing.T) {
	_, err := dial(t, rustpeer.StartServer(t, rustpeer.TCP).Locator).OpenSession(t.Context(), token("secret"))
	assert.ErrorContains(t, err, "hung up on credentials, as a Rust one")
}

func TestATicketResumesOnlyForItsIdentityAndKeepsItsValues(t *testing.T) {
	for _, c := range []struct{ first, thief, again string }{{"ann:old", "bob:old", "ann:rotated"}, {"ann", "bob", "ann"}} {
		bubble(t, func(t *testing.T) {
			server := serve(t, whoAmI, byToken)
			ticket := detachedTicket(t, server, token(c.first))
			client, _ := server.Connect()
			_, err := client.ResumeSession(t.Context(), ticket, token(c.thief))
			requireRefusal(t, err, gen.SessionErrorResumeRejected)
			session, err := client.ResumeSession(t.Context(), ticket, token(c.again))
			require.NoError(t, err)
			assert.Equal(t, "ann", string(submit(t, session, say("")).Body()))
		})
	}
}

func TestATicketOfAClientCertificateResumesOnlyWithIt(t *testing.T) {
	site, ann, bob := rustpeer.NewCert(t), rustpeer.NewCert(t), rustpeer.NewCert(t)
	config := site.ServerConfig()
	config.ClientAuth = tls.RequireAnyClientCert
	address := listen(t, script.Handler, anyTLSPort, nnrp.WithTLS(config))
	as := func(user *rustpeer.Cert) *nnrp.Client {
		config := site.ClientConfig()
		config.Certificates = user.ServerConfig().Certificates
		return dial(t, address, nnrp.WithTLS(config))
	}
	ticket, _ := open(t, as(ann), nnrp.WithResume(true)).Ticket()
	_, err := as(bob).ResumeSession(t.Context(), ticket)
	requireRefusal(t, err, gen.SessionErrorResumeRejected)
	_, err = as(ann).ResumeSession(t.Context(), ticket)
	assert.NoError(t, err)
}

func TestNobodyCanAskForAnothersSessionID(t *testing.T) {
	bubble(t, func(t *testing.T) {
		anonymous, _ := scripted(t).Connect()
		first := open(t, anonymous)
		assert.NotEqual(t, first.ID()+1, open(t, anonymous).ID())
		assert.NotEqual(t, first.ID(), open(t, anonymous, nnrp.WithSessionID(first.ID())).ID(), "nor learn that it is taken")
		require.NoError(t, first.Close())
		assert.NotEqual(t, first.ID(), open(t, anonymous, nnrp.WithSessionID(first.ID())).ID())

		known, _ := serve(t, whoAmI, byToken).Connect(token("ann"))
		assert.GreaterOrEqual(t, open(t, known, nnrp.WithSessionID(7)).ID(), uint32(1<<31))
	})
}

func TestAServerClosesOneSessionWithAReason(t *testing.T) {
	bubble(t, func(t *testing.T) {
		server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			if len(op.Body()) == 0 {
				op.Session().Close(gen.ErrorAuthFailed, "the key was revoked")
				assert.ErrorIs(t, context.Cause(ctx), nnrp.ErrClosed)
			}
			return op.Reply(ctx, op.Body())
		})
		client, _ := server.Connect()
		session, sibling := open(t, client, nnrp.WithResume(true)), open(t, client)
		_, err := session.Submit(t.Context(), say(""))
		assert.Equal(t, &nnrp.PeerError{Code: gen.ErrorAuthFailed, Diagnostic: "the key was revoked"}, err)
		requireEcho(t, sibling, 1)
		ticket, _ := session.Ticket()
		_, err = client.ResumeSession(t.Context(), ticket)
		requireRefusal(t, err, gen.SessionErrorResumeRejected)

		peer := server.ScriptClient() // a Rust client skips ERROR
		peer.Submit(1, nil)
		assert.Equal(t, "the key was revoked", string(peer.Expect(gen.MessageResultDropReason).Body))
	})
}

func TestAResumedSessionIsTheSameAndRepeatsNoOperationID(t *testing.T) {
	bubble(t, func(t *testing.T) {
		seen := map[uint64]bool{}
		server := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			assert.False(t, seen[op.ID()], "operation %d", op.ID())
			seen[op.ID()] = true
			return waitForEnd(ctx, op)
		})
		tensors := nnrp.WithProfile(gen.ProfileTensor)
		ticket := detachedTicket(t, server, tensors)
		for range 3 {
			client, _ := server.Connect()
			_, err := client.ResumeSession(t.Context(), ticket, nnrp.WithProfile(gen.ProfileToken))
			assert.Contains(t, requireRefusal(t, err, gen.SessionErrorResumeRejected), "profile tensor")
			session, err := client.ResumeSession(t.Context(), ticket)
			require.NoError(t, err)
			ticket, _ = session.Ticket() // saved before the operation, which it cannot know of
			start(t, session, say(""))
			synctest.Wait()
			require.NoError(t, client.Detach())
		}
		assert.Len(t, seen, 3)
	})
}

func TestAResumeThatTimedOutCanBeRetried(t *testing.T) {
	for _, how := range []string{"at once", "later", "elsewhere", "after a close", "after the handshake's limit"} {
		t.Run(how, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				server := scripted(t)
				ticket := detachedTicket(t, server)
				client, link := server.Connect(nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: 2 * time.Second}))
				link.ToClient.Delay(time.Second)
				if how == "after the handshake's limit" {
					link.ToClient.Delay(3 * time.Second)
				}
				ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
				defer cancel()
				_, err := client.ResumeSession(ctx, ticket)
				require.ErrorIs(t, err, context.DeadlineExceeded)
				link.ToClient.Delay(0)
				if how != "at once" {
					time.Sleep(10 * time.Second)
				}
				if how == "after a close" {
					require.NoError(t, client.Close())
				}
				if how == "elsewhere" || how == "after a close" {
					client, _ = server.Connect()
				}
				session, err := client.ResumeSession(t.Context(), ticket)
				require.NoError(t, err)
				other, _ := server.Connect()
				_, err = other.ResumeSession(t.Context(), ticket)
				requireRefusal(t, err, gen.SessionErrorResumeRejected)
				requireEcho(t, session, 1)
			})
		})
	}
}
