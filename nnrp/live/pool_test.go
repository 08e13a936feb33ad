package live_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// fleet is a pool of servers, each with one engine.
type fleet struct {
	*nnrptest.Network
	pool      *nnrp.Pool
	addresses []string
	servers   []*nnrptest.Server
}

func newFleet(t *testing.T, modelTimes ...time.Duration) *fleet {
	f := &fleet{Network: nnrptest.NewNetwork(t)}
	for i, takes := range modelTimes {
		address := fmt.Sprintf("nnrp://10.0.0.%d:4433", i+1)
		f.addresses = append(f.addresses, address)
		f.servers = append(f.servers, f.Serve(address, model(engines(1, always(takes)))))
	}
	f.connect(t)
	return f
}

func (f *fleet) connect(t *testing.T, options ...nnrp.ClientOption) {
	var err error
	f.pool, err = nnrp.NewPool(f.addresses, nnrp.WithClientOptions(append(options, nnrp.WithProviders(f.Provider()))...))
	require.NoError(t, err)
	t.Cleanup(func() {
		f.pool.Close()
		time.Sleep(time.Minute) // for the handlers, which no cancel stops
	})
}

// stall silences the first address's links for good. New ones work.
func (f *fleet) stall() {
	for _, link := range f.Links(f.addresses[0]) {
		link.ToServer.StallAfter(100)
		link.ToClient.StallAfter(0)
	}
}

func (f *fleet) cut() { f.Cut(f.addresses[0]) }

// restart crashes the first server, and starts another in its place after a while.
func (f *fleet) restart(after time.Duration) {
	f.Remove(f.addresses[0])
	f.cut()
	time.Sleep(after)
	f.Serve(f.addresses[0], model(engines(1, always(10*ms))))
}

func TestAPoolCarriesOn(t *testing.T) {
	large := camera{frames: 600, fps: 30, size: 300_000}
	for name, c := range map[string]struct {
		camera  camera
		servers int
		fault   func(*fleet)
		freeze  time.Duration
	}{
		"a cut":     {usual, 1, (*fleet).cut, 100 * ms},
		"a restart": {usual, 1, func(f *fleet) { f.restart(time.Second) }, 3 * time.Second},
		"a drain": {usual, 2, func(f *fleet) {
			f.Remove(f.addresses[0])
			_ = f.servers[0].Shutdown(context.Background())
		}, 100 * ms},
		"a stalled link":                {usual, 1, (*fleet).stall, 1100 * ms},
		"a stall inside a large frame":  {large, 1, (*fleet).stall, 1100 * ms},
		"a black hole beside a server":  {usual, 2, func(f *fleet) { f.BlackHole(f.addresses[0]) }, 200 * ms},
		"a black hole for large frames": {large, 2, func(f *fleet) { f.BlackHole(f.addresses[0]) }, 1100 * ms},
	} {
		inBubble(t, name, func(t *testing.T) {
			f := newFleet(t, []time.Duration{10 * ms, 10 * ms}[:c.servers]...)
			time.AfterFunc(5005*ms, func() { c.fault(f) })
			all := c.camera.record(t, f.pool)
			t.Logf("the longest time between two results was %v", all.longestFreeze().Round(ms))
			assert.LessOrEqual(t, all.longestFreeze(), c.freeze)
			assert.LessOrEqual(t, all.results(0, time.Hour).age(1), 200*ms, "no frame has waited for the pool")
			assert.Len(t, all.results(10*time.Second, time.Hour), 300)
		})
	}
}

func TestAPoolFindsItsBottleneck(t *testing.T) {
	for name, models := range map[string][]time.Duration{
		"one server": {50 * ms}, "one slow server": {500 * ms}, "two servers": {100 * ms, 100 * ms},
	} {
		inBubble(t, name, func(t *testing.T) {
			b := bench{camera: usual, engines: len(models)}
			b.judge(t, usual.record(t, newFleet(t, models...).pool), path{model: models[0]}, 0, usual.length(), 0.95)
		})
	}
}

func TestLoneFramesDoNotMakeASlowModelPassForALongLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const takes = 2 * time.Second
		stream := live.New(newFleet(t, takes).pool)
		go func() {
			for range 3 {
				_, _ = stream.Offer(nnrp.RawRequest(make([]byte, 8)))
				time.Sleep(2 * takes)
			}
			small.film(stream)
		}()
		for answer, err := range stream.Answers(t.Context()) {
			require.NoError(t, err)
			assert.LessOrEqual(t, time.Since(answer.Offered), 5*takes, "no more than one session's slots were ahead of it")
		}
	})
}

func TestAPoolOpensSessionsForALongRoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 10*ms)
		f.Add(f.addresses[0], func(link *nnrptest.Link) {
			link.ToServer.Delay(300 * ms)
			f.servers[0].Accept(link)
		})
		// Frames are skipped while it dials and opens three sessions, each of which takes a round trip.
		assert.Zero(t, small.record(t, f.pool).results(4*time.Second, time.Hour).skipped())
	})
}

func TestTheLastFrameOutlivesItsLink(t *testing.T) {
	for name, fault := range map[string]func(*fleet){
		"a cut": (*fleet).cut, "a stall": (*fleet).stall, "a restart": func(f *fleet) { f.restart(3 * time.Second) },
		"a close": func(f *fleet) {
			f.Serve(f.addresses[0], model(func() {}))
			f.servers[0].Close()
		},
	} {
		for _, frames := range []int{1, 30} {
			inBubble(t, fmt.Sprint(name, " after ", frames), func(t *testing.T) {
				f, c := newFleet(t, 20*ms), camera{frames: frames, fps: 30, size: 1000}
				time.AfterFunc(c.length()-c.frameTime()+10*ms, func() { fault(f) })
				all := c.record(t, f.pool)
				assert.Len(t, all, frames)
				assert.Greater(t, f.Dials(f.addresses[0]), 1)
				assert.Less(t, all.age(1), 6*time.Second)
			})
		}
	}
}

func TestASlowModelIsNoStalledLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 0)
		var frames atomic.Int64
		f.Serve(f.addresses[0], model(engines(1, func() time.Duration {
			if frames.Add(1) == 100 {
				return 8 * time.Second
			}
			return 10 * ms
		})))
		all := small.record(t, f.pool)
		assert.EqualValues(t, 99, all[99].Frame)
		assert.Equal(t, all, all.results(0, time.Hour))
		assert.Equal(t, 1, f.Dials(f.addresses[0]))
	})
}

func TestAnUploadOfAnyLengthFinishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 0)
		f.Add(f.addresses[0], func(link *nnrptest.Link) {
			link.ToServer.Rate(100_000)
			f.servers[0].Accept(link)
		})
		camera{frames: 1, fps: 1, size: 1_500_000}.record(t, f.pool)
	})
}

func TestAFrameThatBreaksEveryLinkFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 0)
		var runs atomic.Int64
		f.Serve(f.addresses[0], model(func() {
			runs.Add(1)
			f.cut()
		}))
		answers, err := answersTo(t.Context(), f.pool, nnrp.RawRequest(make([]byte, 8)))
		require.NoError(t, err)
		require.Len(t, answers, 1)
		assert.ErrorIs(t, answers[0].Err, nnrp.ErrLinkLost)
		assert.EqualValues(t, 5, runs.Load())
	})
}

func TestALongOutageFailsFramesAndNotTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 10*ms)
		time.AfterFunc(1020*ms, func() { f.restart(12 * time.Second) })
		var failures []error
		for _, s := range small.record(t, f.pool) {
			if s.Err != nil {
				failures = append(failures, s.Err)
			}
		}
		require.Len(t, failures, 1)
		assert.ErrorIs(t, failures[0], nnrp.ErrUnreachable)
		assert.ErrorIs(t, failures[0], nnrp.ErrNotSent)
	})
}

func TestClosingThePoolEndsTheStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 50*ms)
		time.AfterFunc(time.Second, func() { f.pool.Close() })
		stream := live.New(f.pool)
		go small.film(stream)
		var ended error
		for _, err := range stream.Answers(t.Context()) {
			ended = errors.Join(ended, err)
		}
		assert.ErrorIs(t, ended, nnrp.ErrClosed)
		assert.Less(t, stream.Stats().Offered, uint64(35))
	})
}
