//go:build python

package python

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	servers "github.com/nnrpgo/nnrp-go/tests/fuzz"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the tests that call every method")
	seeds     = flag.Uint64("seeds", 24, "how many seeds they try")
)

const (
	stockServer  = "testdata/echo_server.py"
	strictServer = "testdata/strict_server.py"
	// onlyAHang is a wait that nothing else reaches.
	onlyAHang = 20 * time.Second
)

var (
	// ending are the methods after which nothing is served. Only some seeds call them, so that the others have something to prove.
	ending = []string{"Close", "Shutdown"}
	// refused are the methods that must send nothing to a server of another SDK.
	refused = []string{"Patch", "Migrate", "PutCache", "Supports"}
	// racing are the methods that can name an operation. The server fails a poll if it has answered that by then.
	racing = []string{
		"Abort", "Cancel", "CancelOperation", "ExpireAt", "Forward", "ReferenceObject", "ReleaseObject", "SendControl", "SendExecutionHint",
		"SendRouteHint", "SendTraceContext", "Supersede", "UpdateBudget", "UpdateDeadline", "UpdatePriority",
	}
)

func TestAfterAnyCallsASessionServesUnlessItWasClosed(t *testing.T) {
	address, tally := slowLinkTo(t, stockServer), newTally()
	eachSeed(t, func(t *testing.T, seed uint64) {
		session := openSession(t, address, seed)
		closed := callAll(t, session, plan{seed: seed, address: address, withControls: true}, tally)
		if closed {
			require.ErrorIs(t, session.Err(), nnrp.ErrClosed)
		} else {
			require.NoError(t, echo(t, session), "this server ends no session; Err is %v", session.Err())
		}
	})
	tally.requireComplete(t, reflect.TypeFor[*nnrp.Session]())
}

func TestAfterAnyCallsAPoolServesOrIsClosed(t *testing.T) {
	address, tally := slowLinkTo(t, stockServer), newTally()
	eachSeed(t, func(t *testing.T, seed uint64) {
		pool, err := nnrp.NewPool([]string{address})
		require.NoError(t, err)
		defer pool.Close()
		if callAll(t, pool, plan{seed: seed, address: address, withControls: true}, tally) {
			require.ErrorIs(t, echo(t, pool), nnrp.ErrClosed)
			return
		}
		var calls sync.WaitGroup
		for range 12 { // enough to reach each of its sessions
			calls.Go(func() { assert.NoError(t, echo(t, pool)) })
		}
		calls.Wait()
	})
	tally.requireComplete(t, reflect.TypeFor[*nnrp.Pool]())
}

func TestOnlyAControlForAnOperationCanFailAPoll(t *testing.T) {
	address := slowLinkTo(t, strictServer)
	eachSeed(t, func(t *testing.T, seed uint64) {
		session := openSession(t, address, seed)
		callAll(t, session, plan{seed: seed, without: slices.Concat(racing, ending)}, newTally())
		require.NoError(t, echo(t, session))
	})
}

func TestASessionThatItsServerClosedSaysSo(t *testing.T) {
	address, ended := slowLinkTo(t, strictServer), 0
	eachSeed(t, func(t *testing.T, seed uint64) {
		session := openSession(t, address, seed, nnrp.WithLimits(nnrp.Limits{KeepAlive: time.Second}))
		callAll(t, session, plan{seed: seed, without: ending, withControls: true}, newTally())
		err := echo(t, session)
		require.True(t, err == nil || session.Err() != nil, "it does not serve, and has not ended: %v", err)
		if errors.Is(session.Err(), nnrp.ErrLinkLost) {
			ended++
		}
	})
	assert.NotZero(t, ended, "no control came late")
}

func TestAPythonApplicationLearnsARequestsDeadline(t *testing.T) {
	request := nnrp.RawRequest([]byte("budget"))
	session := openSession(t, slowLinkTo(t, strictServer), 1)
	request.Deadline = time.Now().Add(onlyAHang)
	result, err := nnrp.Call(t.Context(), session, request)
	require.NoError(t, err)
	budget, err := strconv.ParseInt(string(result.Body()), 10, 64)
	require.NoError(t, err)
	assert.LessOrEqual(t, budget, onlyAHang.Milliseconds())
	assert.GreaterOrEqual(t, budget, time.Until(request.Deadline).Milliseconds())
}

func eachSeed(t *testing.T, test func(t *testing.T, seed uint64)) {
	for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, seed) })
	}
}

func openSession(t *testing.T, address string, seed uint64, clientOptions ...nnrp.ClientOption) *nnrp.Session {
	client, err := nnrp.Dial(t.Context(), address, clientOptions...)
	require.NoError(t, err)
	t.Cleanup(func() { client.Close() })
	options := []nnrp.SessionOption{nnrp.WithResume(seed%2 == 0)}
	if seed%3 == 0 {
		options = append(options, nnrp.WithDefaultDeadline(5*time.Millisecond))
	}
	session, err := client.OpenSession(t.Context(), options...)
	require.NoError(t, err)
	return session
}

func echo(t *testing.T, caller nnrp.Caller) error {
	ctx, cancel := context.WithTimeout(t.Context(), onlyAHang)
	defer cancel()
	result, err := nnrp.Call(ctx, caller, nnrp.RawRequest([]byte("still there?")))
	if err == nil {
		assert.Equal(t, "still there?", string(result.Body()))
	}
	return err
}

// slowLinkTo starts a server, and returns the address of a relay to it. An upload takes a millisecond
// for each 16 KiB there, so that a deadline can pass in the middle of one.
func slowLinkTo(t *testing.T, script string) string {
	server := servers.Start(t, Command(t, script))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(near, server)
		}
	}()
	return "nnrp://" + listener.Addr().String()
}

func relay(near net.Conn, server string) {
	defer near.Close()
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	go func() {
		defer far.Close()
		_, _ = io.Copy(far, slowReader{near}) // either end may hang up
	}()
	_, _ = io.Copy(near, far)
}

type slowReader struct{ io.Reader }

func (r slowReader) Read(b []byte) (int, error) {
	const bytesPerMillisecond = 16 << 10
	n, err := r.Reader.Read(b[:min(len(b), bytesPerMillisecond)])
	time.Sleep(time.Duration(n) * time.Millisecond / bytesPerMillisecond)
	return n, err
}
