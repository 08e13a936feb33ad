package simulation_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/inspect"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// TestObjects has callers write to shared objects and use them, while stores evict, leases end, callers
// leave and links are cut. The model is a plain slice for each object. A handler must see exactly what the model had
// when its request was made, and a request on sound links must be served.
func TestObjects(t *testing.T) {
	tally := map[string]int{}
	eachSeed(t, (*schedules+4)/5, func(t *testing.T, seed uint64) { runStage(t, newDice(seed), tally) })
	for _, outcome := range []string{"served", "left", "cut", "patched", "asked for", "sent whole"} {
		fmt.Printf("%9d %s\n", tally[outcome], outcome)
		if tally[outcome] == 0 && *schedules >= 300 {
			t.Errorf("no schedule met the outcome %q", outcome)
		}
	}
}

type modelled struct {
	*nnrp.Object
	model []byte
}

// stage is one schedule of objects.
type stage struct {
	t       *testing.T
	cuts    bool
	objects []*modelled

	mu     sync.Mutex
	tally  map[string]int
	wanted map[uint64]*sight // by trace id
}

// sight is what a handler must see, as checksums.
type sight struct {
	body     uint32
	attached map[uint64]uint32
	takes    time.Duration
	runs     int
}

func (s *stage) count(outcome string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tally[outcome]++
}

func runStage(t *testing.T, d dice, tally map[string]int) {
	s := &stage{t: t, cuts: d.chance(0.4), tally: tally, wanted: map[uint64]*sight{}}
	for range 1 + d.IntN(4) {
		model := make([]byte, pick(d, 0, 1, 900, 20_000, 70_000, 70_000, 200_000))
		s.objects = append(s.objects, &modelled{nnrp.NewObject(model), model})
	}
	network, addresses := nnrptest.NewNetwork(t), []string{"nnrp://10.0.0.1:1", "nnrp://10.0.0.2:1"}[:1+d.IntN(2)]
	var servers []*nnrptest.Server
	for _, address := range addresses {
		servers = append(servers, s.serve(network, address, d))
	}
	pool, err := nnrp.NewPool(addresses, nnrp.WithClientOptions(
		nnrp.WithProviders(network.Provider()), nnrp.WithObserver(nnrp.Observer{Frame: s.watch}),
		nnrp.WithMaxInFlight(pick(d, 1, 4, 16)), nnrp.WithLeaseTTL(pick(d, 0, 50*time.Millisecond, time.Minute))))
	require.NoError(t, err)

	var callers sync.WaitGroup
	for range 1 + d.IntN(6) {
		own := d.split()
		callers.Go(func() { s.play(pool, own) })
	}
	for i := 0; s.cuts && i < 3; i++ {
		time.Sleep(d.span(500 * time.Millisecond))
		for _, link := range network.Links(pick(d, addresses...)) {
			link.ToServer.CutAfter(d.offset())
		}
	}
	callers.Wait()
	require.NoError(t, pool.Close())
	time.Sleep(time.Hour)
	synctest.Wait()
	for _, server := range servers {
		assert.NoError(t, inspect.AtRest(server.Server))
	}
}

func (s *stage) serve(network *nnrptest.Network, address string, d dice) *nnrptest.Server {
	options := []nnrp.ServerOption{
		nnrp.WithLogger(slog.New(slog.DiscardHandler)), nnrp.WithLimits(nnrp.Limits{BodyBudget: pick(d, 0, 4*mib), MaxPacketBytes: mib}),
	}
	if d.chance(0.9) {
		options = append(options, nnrp.WithCache(nnrp.CacheLimits{SessionBytes: pick(d, 0, 100*kib, 300*kib), ServerBytes: pick(d, 0, 0, 400*kib)}))
	}
	if d.chance(0.3) {
		options = append(options, nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, event nnrp.RuntimeEvent) { clear(event.Body) }))
	}
	server, delay, rate := nnrptest.NewServer(s.t, s, options...), pick(d, 0, 0, 20*time.Millisecond), pick(d, 0, 0, 5*mib)
	network.Add(address, func(link *nnrptest.Link) {
		link.ToServer.Delay(delay)
		link.ToServer.Rate(rate)
		server.Accept(link)
	})
	return server
}

func (s *stage) watch(_ bool, p nnrp.Packet) {
	switch t := p.Header.Type; {
	case t == gen.MessageObjectPatch:
		s.count("patched")
	case t == gen.MessageObjectRelease && p.Header.ViewID == gen.GoAsksForObject:
		s.count("asked for")
	case t == gen.MessageObjectRef && len(p.Body) > gen.ObjectPlaceSize:
		s.count("sent whole")
	}
}

// play is one caller. It may make a request well before it sends it.
func (s *stage) play(pool *nnrp.Pool, d dice) {
	for range 12 {
		for range d.IntN(3) {
			s.write(pick(d, s.objects...), d)
		}
		if d.chance(0.05) {
			pick(d, s.objects...).Release()
		}
		request := s.makeRequest(d)
		time.Sleep(pick(d, 0, 0, d.span(100*time.Millisecond)))
		patience := pick(d, day, day, day, d.span(60*time.Millisecond))
		ctx, cancel := context.WithTimeout(s.t.Context(), patience)
		_, err := nnrp.Call(ctx, pool, request)
		left := ctx.Err() != nil || errors.Is(err, nnrp.ErrExpired)
		cancel()
		switch {
		case err == nil:
			s.count("served")
		case left && patience != day:
			s.count("left")
		case s.cuts && errors.Is(err, nnrp.ErrLinkLost):
			s.count("cut")
		default:
			s.t.Errorf("a request failed: %v", err)
		}
	}
}

func (s *stage) write(o *modelled, d dice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := min(pick(d, 1, 100, 5000, 65_000, len(o.model)), len(o.model))
	offset := d.IntN(len(o.model) - size + 1)
	data := bytes.Repeat([]byte{byte(d.Uint32())}, size)
	copy(o.model[offset:], data)
	_, err := o.WriteAt(data, int64(offset))
	assert.NoError(s.t, err)
}

func (s *stage) makeRequest(d dice) nnrp.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	request := nnrp.RawRequest(make([]byte, pick(d, 0, 10, 10, 80_000)))
	body, want := bytes.Clone(request.Body), &sight{attached: map[uint64]uint32{}, takes: pick(d, 0, d.span(200*time.Millisecond))}
	for range 1 + d.IntN(3) {
		if o := pick(d, s.objects...); d.chance(0.5) {
			request.Attach(o.Object)
			want.attached[o.ID()] = crc32.ChecksumIEEE(o.model)
		} else {
			request.Embed(o.Object)
			request.BodyParts = append(request.BodyParts, []byte("|"))
			body = append(append(body, o.model...), '|')
		}
	}
	want.body = crc32.ChecksumIEEE(body)
	request.TraceID = uint64(len(s.wanted) + 1)
	s.wanted[request.TraceID] = want
	return request
}

// ServeNNRP looks at the objects both before and after its work, and spoils the body as a careless handler would.
func (s *stage) ServeNNRP(_ context.Context, op *nnrp.Operation) error {
	request := op.Request()
	s.mu.Lock()
	want := s.wanted[request.TraceID]
	want.runs++
	assert.Equal(s.t, 1, want.runs, "a handler ran twice for one request")
	s.mu.Unlock()
	assert.Equal(s.t, want.body, crc32.ChecksumIEEE(request.Body), "the body")
	clear(request.Body)
	assert.Len(s.t, request.Objects, len(want.attached))
	for _, pause := range []time.Duration{0, want.takes} {
		time.Sleep(pause)
		for id, sum := range want.attached {
			object, err := op.Object(id)
			assert.NoError(s.t, err)
			assert.Equal(s.t, sum, crc32.ChecksumIEEE(object), "an attached object")
		}
	}
	return nil
}
