//go:build released

package peer

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/nnrpgo/nnrp-go/nnrp"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	smallBudget = 16 * mib
)

// tight is a server whose body budget fills soon. Its time limit is out of reach, since the release drops a body that
// has waited for a third of that.
var tight = settings{Limits: nnrp.Limits{BodyBudget: smallBudget, StallTimeout: 10 * patience}}

func payload(size int) []byte {
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // cannot fail
	return body
}

// served sends a body, and fails the test unless it arrives intact. Any goroutine may call it.
func (r *remote) served(caller nnrp.Caller, o order, body []byte) bool {
	result, err := nnrp.Call(r.ctx, caller, o.request(body))
	return assert.NoError(r.t, err, "a body of %d bytes", len(body)) && assert.Equal(r.t, checksum(body), result.Body())
}

// allServed sends count bodies at once.
func (r *remote) allServed(caller nnrp.Caller, count int, o order, body []byte) {
	var callers sync.WaitGroup
	for range count {
		callers.Go(func() { r.served(caller, o, body) })
	}
	callers.Wait()
}

// background makes count calls that must last until leave cancels them.
func (r *remote) background(caller nnrp.Caller, count int, request nnrp.Request) (leave func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var callers sync.WaitGroup
	for range count {
		callers.Go(func() {
			_, err := nnrp.Call(ctx, caller, request)
			assert.ErrorIs(r.t, err, context.Canceled)
		})
	}
	leave = func() {
		cancel()
		callers.Wait()
	}
	r.t.Cleanup(leave)
	return leave
}

func TestBodiesOfEverySizeGoBothWays(t *testing.T) {
	r := start(t, settings{})
	session, longest := r.session(), payload(63*mib)
	for _, size := range []int{0, 4 * kib, 33 * kib, 59 * kib, 61 * kib, 129 * kib, 2 * mib, 8*mib - kib, 8*mib + kib, len(longest)} {
		assert.Equal(t, checksum(longest[:size]), checksum(r.call(session, order{Do: echo}.request(longest[:size]))))
	}
}

// The release takes 8 MiB unasked, and a connection may have 128 MiB.
func TestManyLargeBodiesRunAtOnce(t *testing.T) {
	const count = 32
	r := start(t, settings{})
	r.allServed(r.session(nnrp.WithMaxInFlight(count)), count, order{Do: gather, Count: count}, payload(2*mib))
}

func TestBodiesBeyondTheBudgetTakeTurns(t *testing.T) {
	r := start(t, tight)
	for _, caller := range []nnrp.Caller{r.session(nnrp.WithMaxInFlight(64)), r.session(), r.pool()} {
		r.allServed(caller, 48, order{After: 5 * time.Millisecond}, payload(mib))
		r.allServed(caller, 3, order{After: 5 * time.Millisecond}, payload(smallBudget*3/4))
	}
}

// servedAtLast is served, for a client that may have to give way to another and try again.
func (r *remote) servedAtLast(caller nnrp.Caller, o order, body []byte) {
	for {
		result, err := nnrp.Call(r.ctx, caller, o.request(body))
		drop, dropped := errors.AsType[*nnrp.DropError](err)
		if !dropped || !drop.Retryable {
			assert.NoError(r.t, err)
			assert.Equal(r.t, checksum(body), result.Body())
			return
		}
	}
}

func TestConnectionsShareTheBudget(t *testing.T) {
	r := start(t, tight)
	body := payload(mib)
	var clients sync.WaitGroup
	for range 4 {
		session := r.session(nnrp.WithMaxInFlight(5))
		for range 5 {
			clients.Go(func() {
				for range 5 {
					r.servedAtLast(session, order{After: 5 * time.Millisecond}, body)
				}
			})
		}
	}
	clients.Wait()
}

// The two builds ask for memory differently, so between them a body waits on the wire, for a third of StallTimeout.
func TestAFullServerCostsNoSessionAndLosesNoCancel(t *testing.T) {
	t.Parallel()
	const count, size = 6, smallBudget/4 - kib
	r := start(t, settings{Limits: nnrp.Limits{BodyBudget: smallBudget, StallTimeout: 3 * time.Second}})
	session, request := r.session(nnrp.WithMaxInFlight(64)), order{Do: hold}.request(payload(size))
	ctx, leave := context.WithCancel(r.ctx)
	var callers sync.WaitGroup
	for range count {
		callers.Go(func() {
			_, err := nnrp.Call(ctx, session, request)
			drop, dropped := errors.AsType[*nnrp.DropError](err)
			assert.True(t, dropped && drop.Retryable || errors.Is(err, context.Canceled), "%v", err)
		})
	}
	r.await(r.session(), func(now tally) bool { return now.Running >= 2 })
	time.Sleep(200 * time.Millisecond) // for the others to go as far as they can
	leave()
	callers.Wait()
	r.await(session, running(0))
	r.served(session, order{}, payload(smallBudget*3/4))
}

func TestCancelledBodiesLeaveNothingBehind(t *testing.T) {
	r := start(t, tight)
	session, body := r.session(nnrp.WithMaxInFlight(64)), payload(smallBudget*3/4)
	for round := range 12 {
		ctx, cancel := context.WithCancel(r.ctx)
		var callers sync.WaitGroup
		for i := range 12 {
			callers.Go(func() { _, _ = session.Submit(ctx, order{After: 5 * time.Millisecond}.request(body[:mib+i*kib])) })
		}
		time.Sleep(time.Duration(round) * time.Millisecond)
		cancel()
		callers.Wait()
	}
	r.served(session, order{}, body)
	r.served(r.session(), order{}, body)
}

// The release counts the bytes that wait, and asks the server about those beyond its allowance.
func TestGibibytesWaitInOneClient(t *testing.T) {
	const count, size = 70, 32 * mib
	r := start(t, settings{Limits: nnrp.Limits{StallTimeout: 10 * patience}})
	session, body := r.session(), payload(size)
	freeSlots := r.background(session, 4, order{Do: hold}.request())
	r.await(r.session(), running(4))
	time.AfterFunc(300*time.Millisecond, freeSlots)
	r.allServed(session, count, order{}, body)
}
