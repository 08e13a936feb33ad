package nnrp_test

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestPoolDrainsARemovedAddress(t *testing.T) {
	withFleet(t, 3, func(t *testing.T, f *fleet) {
		for _, w := range f.workers {
			w.does(worksFor(500 * time.Millisecond))
		}
		pool := f.pool(f.addresses[:2])
		require.Empty(t, f.offer(pool, 2, 0))
		time.AfterFunc(201*time.Millisecond, func() {
			f.served()
			assert.Positive(t, pool.Stats().Endpoints[0].InFlight)
			assert.NoError(t, pool.SetAddresses(f.addresses[1:]))
			assert.ErrorContains(t, pool.SetAddresses([]string{f.addresses[0], "10.0.0.9"}), "must start with")
		})
		require.Empty(t, f.offer(pool, 100, 5*time.Millisecond))
		synctest.Wait()
		each, _ := f.served()
		assert.Zero(t, each[0])
		assert.Greater(t, each[2], 25)
		assert.Empty(t, f.Links(f.addresses[0]))
		assert.Equal(t, 1, f.Dials(f.addresses[1]), "an address that stays keeps its connection")
	})
}

func TestPoolKeepsAConnectionForEachListing(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		a, pool := f.addresses[0], f.pool(nil)
		for _, list := range [][]string{{a, a, a}, {a}, {a, a}} {
			require.NoError(t, pool.SetAddresses(list))
			require.Empty(t, f.offer(pool, 10, time.Millisecond))
			synctest.Wait()
			assert.Len(t, f.Links(a), len(list))
		}
		assert.Equal(t, 4, f.Dials(a))
	})
}

func TestPoolWithNoAddressWaitsForOne(t *testing.T) {
	withFleet(t, 1, func(t *testing.T, f *fleet) {
		pool, start := f.pool(nil), time.Now()
		first := poolSubmit(t.Context(), pool, "x")
		time.Sleep(4 * time.Second)
		second := poolSubmit(t.Context(), pool, "x")
		time.Sleep(4 * time.Second)
		third := poolSubmit(t.Context(), pool, "x")
		for i, call := range []<-chan error{first, second} {
			err := <-call
			require.ErrorIs(t, err, nnrp.ErrUnreachable)
			require.ErrorContains(t, err, "no address")
			assert.Equal(t, time.Duration(10+4*i)*time.Second, time.Since(start))
		}
		require.NoError(t, pool.SetAddresses(f.addresses))
		require.NoError(t, <-third)
	})
}

func TestPoolStopsDiallingARemovedAddress(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		f.BlackHole(f.addresses[0])
		pool := f.pool(f.addresses)
		require.NoError(t, pool.Ready(t.Context()))
		require.NoError(t, pool.SetAddresses(f.addresses[1:]))
		synctest.Wait()
		f.Restore(f.addresses[0])
		require.Empty(t, f.offer(pool, 10, time.Second))
		assert.Empty(t, f.Links(f.addresses[0]))
	})
}

// zone is a resolver that gives one answer for every name.
type zone struct {
	mu      sync.Mutex
	ips     []string
	err     error
	lookups []string
}

func (z *zone) answers(err error, ips ...string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.ips, z.err = ips, err
}

func (z *zone) LookupHost(_ context.Context, host string) ([]string, error) {
	z.mu.Lock()
	defer z.mu.Unlock()
	z.lookups = append(z.lookups, host)
	return z.ips, z.err
}

func TestPoolFollowsAName(t *testing.T) {
	withFleet(t, 3, func(t *testing.T, f *fleet) {
		dns := &zone{ips: []string{"10.0.0.2", "10.0.0.1", "10.0.0.2"}}
		pool := f.pool([]string{"nnrp://workers.test:4433"}, nnrp.WithResolver(dns, 0))
		spreadsAs := func(want ...int) {
			t.Helper()
			require.Empty(t, f.offer(pool, 60, 5*time.Millisecond))
			each, _ := f.served()
			assert.InDeltaSlice(t, want, each, 2)
		}
		spreadsAs(30, 30, 0)

		dns.answers(nil, "10.0.0.3", "10.0.0.2")
		time.Sleep(30 * time.Second)
		spreadsAs(0, 30, 30)
		assert.Empty(t, f.Links(f.addresses[0]))
		assert.Equal(t, 1, f.Dials(f.addresses[1]))

		dns.answers(&net.DNSError{Err: "server misbehaving", IsTemporary: true})
		time.Sleep(time.Minute)
		spreadsAs(0, 30, 30)

		dns.answers(&net.DNSError{Err: "no such host", IsNotFound: true})
		time.Sleep(time.Minute)
		require.Len(t, pool.Stats().Endpoints, 1)
		assert.ErrorContains(t, pool.Stats().Endpoints[0].Err, "no such host")
		require.ErrorContains(t, pool.Ready(t.Context()), "looking up workers.test")

		dns.answers(nil, "10.0.0.1")
		require.NoError(t, pool.Ready(t.Context()))
		spreadsAs(60, 0, 0)
	})
}

func TestPoolLooksUpAgainWhenItsServerHasGone(t *testing.T) {
	withFleet(t, 2, func(t *testing.T, f *fleet) {
		dns := &zone{ips: []string{"10.0.0.1"}}
		pool := f.pool([]string{"tcp://workers.test:4433"}, nnrp.WithResolver(dns, time.Hour))
		require.NoError(t, pool.Ready(t.Context()))
		dns.answers(nil, "10.0.0.2")
		f.Remove(f.addresses[0])
		f.cutAndSettle(f.addresses[0])
		require.NoError(t, <-poolSubmit(t.Context(), pool, "x"))

		require.NoError(t, pool.SetAddresses([]string{f.addresses[1], "ws://site.test/nnrp", "unix:///run/none"}))
		time.Sleep(2 * time.Hour)
		dns.answers(nil)
		assert.Equal(t, []string{"workers.test", "workers.test"}, dns.lookups)
	})
}

// dialLog is a carrier that connects to nothing, and tells what it was asked for.
type dialLog chan string

func (dialLog) Transport() gen.TransportID { return gen.TransportTCP }

func (log dialLog) Dial(_ context.Context, locator *url.URL, config *tls.Config) (net.Conn, error) {
	select {
	case log <- config.ServerName + " at " + locator.Host:
	default:
	}
	return nil, errors.New("no")
}

func TestPoolVerifiesTheNameAtEachRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials := make(dialLog, 2)
		pool, err := nnrp.NewPool([]string{"nnrps://workers.test:9"},
			nnrp.WithResolver(&zone{ips: []string{"10.0.0.1", "fd00::1"}}, 0),
			nnrp.WithClientOptions(nnrp.WithProviders(nnrp.NewProvider(dials))))
		require.NoError(t, err)
		defer pool.Close()
		require.Error(t, pool.Ready(t.Context()))
		assert.ElementsMatch(t, []string{"workers.test at 10.0.0.1:9", "workers.test at [fd00::1]:9"}, []string{<-dials, <-dials})
	})
}
