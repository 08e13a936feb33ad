package nnrp_test

import (
	"context"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestAPanicInStartedCancelsItsOperation(t *testing.T) {
	request := rawText("x")
	request.Started = func(*nnrp.Session, uint64) {
		synctest.Wait() // for the handler, which would not start behind a cancel
		panic("in Started")
	}
	for name, call := range map[string]func(context.Context, *nnrp.Session){
		"Submit": func(ctx context.Context, s *nnrp.Session) { _, _ = s.Submit(ctx, request) },
		"Stream": func(ctx context.Context, s *nnrp.Session) {
			s.Stream(ctx, request)(func(nnrp.Event, error) bool { return true })
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				causes := make(chan error, 1)
				session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, _ *nnrp.Operation) error {
					<-ctx.Done()
					causes <- context.Cause(ctx)
					return nil
				}))
				require.PanicsWithValue(t, "in Started", func() { call(t.Context(), session) })
				assert.Zero(t, session.Stats().InFlight)
				assert.ErrorIs(t, arrival(t, causes), nnrp.ErrCancelled)
			})
		})
	}
}

func TestAnExpiredOperationEndsThoughItsHandlerIgnoresItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, late := make(chan struct{}), make(chan error, 1)
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(_ context.Context, op *nnrp.Operation) error {
			<-release
			late <- op.Reply(context.Background(), nil)
			return nil
		}))
		request := rawText("x")
		request.Deadline = time.Now().Add(time.Second)
		result, err := session.Submit(loopbackContext(t), request)
		synctest.Wait() // the server's timer is due at the same instant as the client's
		close(release)
		require.NoError(t, err)
		assert.Equal(t, &nnrp.DropError{Reason: gen.DropDeadlineExpired}, result.Err())
		assert.Less(t, time.Since(request.Deadline), time.Second)
		assert.ErrorIs(t, arrival(t, late), nnrp.ErrExpired)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = session.NextResult(ctx)
		assert.ErrorIs(t, err, context.DeadlineExceeded, "no second terminal comes")
	})
}

// briefGoodbye is a carrier whose closing handshake waits only 5 s.
type briefGoodbye struct {
	net.Conn
	link *nnrptest.Link
}

func (c briefGoodbye) CloseWrite() error {
	time.AfterFunc(5*time.Second, c.link.Cut)
	return nil
}

// The consumer takes far longer than the server's StallTimeout over what one write holds.
func TestASlowConsumerKeepsItsLinkAndLosesNothing(t *testing.T) {
	const tokens = 12_000
	handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) (err error) {
		for i := 0; i < tokens && err == nil; i++ {
			err = op.Partial(ctx, []byte("token"))
		}
		return err
	})
	for name, shutDown := range map[string]bool{"serving": false, "shutting down": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := nnrp.NewServer(handler)
				defer server.Close()
				provider := nnrptest.Provider(func(link *nnrptest.Link) {
					go server.ServeConn(briefGoodbye{link.Server, link}) //nolint:errcheck // the stream shows how it went
				})
				session := loopbackSession(t, "nnrp://server", nnrp.WithProviders(provider), nnrp.WithLimits(nnrp.Limits{QueueBytes: 64 << 10}))
				events, down := 0, make(chan error, 1)
				for _, err := range session.Stream(t.Context(), rawText("x")) {
					require.NoError(t, err, "after %d events", events)
					events++
					if events == 1 && shutDown {
						go func() { down <- server.Shutdown(context.Background()) }()
					}
					time.Sleep(50 * time.Millisecond)
				}
				assert.Equal(t, tokens+1, events)
				assert.Equal(t, shutDown, len(down) == 1, "a shutdown ends once the client has read it all")
			})
		})
	}
}
