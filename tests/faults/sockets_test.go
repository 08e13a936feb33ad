package faults_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/quic"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

var schemesOverTCP = []string{"nnrp", "nnrps", "ws", "wss"}

// socketServer serves handler on any carrier, and returns what a client needs to reach it.
func socketServer(t *testing.T, scheme string, handler nnrp.HandlerFunc, more ...nnrp.ServerOption) (string, []nnrp.ClientOption) {
	cert := rustpeer.NewCert(t)
	address := listen(t, handler, scheme+"://127.0.0.1:0",
		append(more, nnrp.WithTLS(cert.ServerConfig()), nnrp.WithCarriers(quic.Carrier{}, websocket.Carrier{}))...)
	var options []nnrp.ClientOption
	if !strings.HasPrefix(scheme, "nnrp") {
		options = append(options, nnrp.WithProviders(quic.Provider(), websocket.Provider()))
	}
	if scheme != "nnrp" && scheme != "ws" {
		options = append(options, nnrp.WithTLS(cert.ClientConfig()))
	}
	return address, options
}

func arrival[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(time.Minute):
		t.Fatal("nothing came")
	}
	return value
}

// valve relays one TCP connection, and reads nothing from the client while it is locked.
type valve struct {
	sync.Mutex
	to net.Conn
}

func (v *valve) Write(b []byte) (int, error) {
	v.Lock()
	defer v.Unlock()
	return v.to.Write(b)
}

func newValve(t *testing.T, address string) (*valve, string) {
	target, err := url.Parse(address)
	require.NoError(t, err)
	server, err := net.Dial("tcp", target.Host)
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close(); server.Close() })
	v := &valve{to: server}
	go func() {
		if client, err := listener.Accept(); err == nil {
			defer client.Close()
			go io.Copy(v, client) //nolint:errcheck // it ends with the connection
			_, _ = io.Copy(client, server)
		}
	}()
	return v, strings.Replace(address, target.Host, listener.Addr().String(), 1)
}

func TestSmallSubmitsToAPeerThatStopsReadingEndWithTheirContextsAndTearNothing(t *testing.T) {
	body := bytes.Repeat([]byte("0123456789"), 180) // short enough for the caller to write, on every carrier
	for _, scheme := range schemesOverTCP {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			var whole atomic.Int32
			// A request that comes with its cancel reaches no handler.
			counter := nnrp.WithObserver(nnrp.Observer{OperationStart: func(ctx context.Context, request *nnrp.Request) context.Context {
				if bytes.Equal(body, request.Body) {
					whole.Add(1)
				}
				return ctx
			}})
			address, options := socketServer(t, scheme, func(context.Context, *nnrp.Operation) error { return nil }, counter)
			valve, address := newValve(t, address)
			session := open(t, dial(t, address, options...))

			valve.Lock()
			sent, refusal := int32(0), make(chan error)
			go func() {
				for ; ; sent++ {
					ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
					request := nnrp.RawRequest(body)
					request.Started = func(*nnrp.Session, uint64) { cancel() }
					if result, err := session.Submit(ctx, request); result.OperationID == 0 {
						refusal <- err
						return
					}
				}
			}()
			err := arrival(t, refusal)
			valve.Unlock()
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorIs(t, err, nnrp.ErrNotSent)

			result, err := session.Submit(t.Context(), nnrp.RawRequest(body))
			require.NoError(t, err)
			require.NoError(t, result.Err())
			require.Eventually(t, func() bool { return whole.Load() == sent+1 }, time.Minute, time.Millisecond)
		})
	}
}

func TestAHandlerThatBlocksAfterManyQuickOnesHoldsUpNoOtherAndIsCancelled(t *testing.T) {
	for _, scheme := range append(schemesOverTCP, "quic") {
		t.Run(scheme, func(t *testing.T) {
			entered, release, causes := make(chan struct{}), make(chan struct{}), make(chan error)
			address, options := socketServer(t, scheme, func(ctx context.Context, op *nnrp.Operation) error {
				if op.Body()[0] != 'b' {
					return op.Reply(ctx, op.Body())
				}
				entered <- struct{}{}
				<-release // the context is left alone, so the server gets no warning
				<-ctx.Done()
				causes <- context.Cause(ctx)
				return nil
			})
			session, ctx := open(t, dial(t, address, options...)), t.Context()
			echo := func() {
				result, err := session.Submit(ctx, say("quick"))
				require.NoError(t, err)
				require.Equal(t, "quick", string(result.Body()))
			}
			for _, size := range []int{1, 1 << 20} {
				for range 200 {
					echo()
				}
				id, err := session.SubmitNoWait(ctx, say(strings.Repeat("b", size)))
				require.NoError(t, err)
				arrival(t, entered)
				echo()
				require.NoError(t, session.Cancel(ctx, cancelOf(id), nil))
				release <- struct{}{}
				assert.ErrorIs(t, arrival(t, causes), nnrp.ErrCancelled)
			}
		})
	}
}

func TestBurstsOfEveryLengthLeaveWithNothingBehindThem(t *testing.T) {
	for _, scheme := range append(schemesOverTCP, "quic") {
		t.Run(scheme, func(t *testing.T) {
			const longest = 24
			seen := make(chan struct{}, longest)
			address, options := socketServer(t, scheme, func(ctx context.Context, _ *nnrp.Operation) error {
				seen <- struct{}{}
				<-ctx.Done()
				seen <- struct{}{}
				return nil
			})
			options = append(options, nnrp.WithLimits(nnrp.Limits{KeepAlive: time.Hour})) // a probe would flush what was left
			session := open(t, dial(t, address, options...), nnrp.WithMaxInFlight(longest))
			ctx := t.Context()
			for length := 1; length <= longest; length++ {
				var ids []uint64
				for range length {
					id, err := session.SubmitNoWait(ctx, nnrp.RawRequest(make([]byte, length*length*length*3)))
					require.NoError(t, err)
					ids = append(ids, id)
				}
				for range ids {
					arrival(t, seen)
				}
				for _, id := range ids {
					require.NoError(t, session.Cancel(ctx, cancelOf(id), nil))
				}
				for range ids {
					arrival(t, seen)
				}
			}
		})
	}
}
