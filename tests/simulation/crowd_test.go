package simulation_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"net"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// crowdOutcomes are what a run must have met, for its checks to have been put to work.
var crowdOutcomes = []string{
	"served", "served after a long wait", "passed a body that waited", "left while it waited", "left while it ran",
	"busy", "too large", "operation budget spent", "stored", "not stored",
}

// TestCrowds runs one crowd for each five schedules.
func TestCrowds(t *testing.T) {
	tally := map[string]int{}
	eachSeed(t, (*schedules+4)/5, func(t *testing.T, seed uint64) { runCrowd(t, seed, tally) })
	for _, outcome := range slices.Sorted(maps.Keys(tally)) {
		fmt.Printf("%9d %s\n", tally[outcome], outcome)
	}
	for _, outcome := range crowdOutcomes {
		if tally[outcome] == 0 && *schedules >= 300 {
			t.Errorf("no crowd met the outcome %q", outcome)
		}
	}
}

// crowd is several clients that compete for one server's small budgets. Its links are sound and fast, and its handlers
// all finish, so that any long wait or failure is the doing of flow control.
type crowd struct {
	crowdPlan
	t       *testing.T
	server  *nnrp.Server
	members []*member
	idlers  []*member
	began   time.Time
	broken  map[string]bool // the rules that have been reported

	mu      sync.Mutex
	demands []*demand
}

type member struct {
	memberPlan
	crowd  *crowd
	number int
	client *nnrp.Client // nil if it is pooled
	lanes  []*lane

	// Under the crowd's lock:
	links   []*nnrptest.Link
	endedBy error // why the server ended a link
}

type lane struct {
	lanePlan
	member  *member
	session *nnrp.Session // nil for a pool
	caller  interface {
		nnrp.Caller
		Close() error
	}
}

// demand is a plan and what came of it, under the crowd's lock.
type demand struct {
	demandPlan
	lane   *lane
	number int

	sessionID                uint32 // once it is on its way
	started, stopped, exited time.Duration
	returned                 time.Duration
	err                      error
}

func runCrowd(t *testing.T, seed uint64, tally map[string]int) {
	d := newDice(seed)
	members := pick(d, 1, 1, 1, 2, 2, 3, 3, 5, 5, 12)
	c := &crowd{t: t, crowdPlan: d.crowdPlan(members, seed%100 == 0), broken: map[string]bool{}}
	t.Logf("%d members; budgets of %d for bodies and %d for operations; %d in flight; cache %+v; sockets %t, hooks %t, squatters %t",
		members, c.limits.BodyBudget, c.limits.OperationBudget, c.limits.MaxInFlight, c.cache, c.socket, c.hooks, c.squatters)
	c.serve()
	if c.squatters {
		c.fillWithIdleSessions()
	}
	for range members {
		c.populate(c.join(d.memberPlan()), d)
	}
	c.run()
	c.judge(tally)
	c.judgeAtRest()
}

func (c *crowd) serve() {
	options := []nnrp.ServerOption{nnrp.WithLimits(c.limits), nnrp.WithCache(c.cache), nnrp.WithLogger(slog.New(slog.DiscardHandler))}
	if c.hooks {
		options = append(options,
			nnrp.WithAccept(func(context.Context, *nnrp.ServerSession) error { return nil }),
			nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) {}))
	}
	c.server = nnrp.NewServer(c, options...)
	c.t.Cleanup(func() {
		c.server.Close()
		time.Sleep(time.Hour) // lets deaf handlers run out
	})
}

func (c *crowd) fillWithIdleSessions() {
	for range c.limits.MaxConnections {
		c.join(memberPlan{}).open(lanePlan{slots: 1})
	}
	c.idlers, c.members = c.members, nil
	time.Sleep(5 * time.Minute)
}

func (c *crowd) join(plan memberPlan) *member {
	m := &member{memberPlan: plan, crowd: c, number: len(c.members)}
	c.members = append(c.members, m)
	if !m.pooled {
		var err error
		m.client, err = nnrp.Connect(c.t.Context(), nnrptest.Endpoint, nnrp.WithProviders(nnrp.NewProvider(m)))
		require.NoError(c.t, err, "[admitted] a newcomer was kept out")
		c.t.Cleanup(func() { _ = m.client.Detach() })
	}
	return m
}

func (m *member) Transport() gen.TransportID { return gen.TransportTCP }

func (m *member) Dial(context.Context, *url.URL, *tls.Config) (net.Conn, error) {
	c, link := m.crowd, nnrptest.NewLink()
	for _, f := range []*nnrptest.Flow{link.ToServer, link.ToClient} {
		f.Delay(m.delay)
		f.Rate(m.rate)
		f.Buffer(256*kib + int(m.delay.Seconds()*200*mib)) // so that a long link is fast too
	}
	c.locked(func() { m.links = append(m.links, link) })
	go func() {
		err := c.server.ServeConn(asSocket(link.Server, c.socket))
		c.locked(func() { m.endedBy = fmt.Errorf("ServeConn returned %w", err) })
	}()
	return asSocket(link.Client, c.socket), nil
}

func (m *member) open(plan lanePlan) *lane {
	t, l := m.crowd.t, &lane{lanePlan: plan, member: m}
	m.lanes = append(m.lanes, l)
	if m.pooled {
		pool, err := nnrp.NewPool([]string{nnrptest.Endpoint}, nnrp.WithClientOptions(nnrp.WithProviders(nnrp.NewProvider(m)), nnrp.WithMaxInFlight(l.slots)))
		require.NoError(t, err)
		t.Cleanup(func() { pool.Close() })
		require.NoError(t, pool.Ready(t.Context()), "[admitted] a pool was kept out")
		l.caller, l.failFast = pool, false
		return l
	}
	options := []nnrp.SessionOption{nnrp.WithMaxInFlight(l.slots)}
	if l.failFast {
		options = append(options, nnrp.WithFailFast())
	}
	var err error
	l.session, err = m.client.OpenSession(t.Context(), options...)
	require.NoError(t, err, "[admitted] a session was refused")
	l.caller = l.session
	return l
}

// populate gives a member its lanes and their demands. The first lane has the probes, and is open to the end.
func (c *crowd) populate(m *member, d dice) {
	first := m.open(lanePlan{slots: 4, closes: never})
	c.add(first, d.probes()...)
	for range pick(d, 1, 1, 2, 3) {
		l := first
		if !m.pooled {
			l = m.open(d.lanePlan(c.crowdPlan))
		}
		for range pick(d, 1, 1, 2) {
			c.add(l, d.wave(c.crowdPlan, !m.pooled)...)
		}
	}
}

func (c *crowd) add(l *lane, plans ...demandPlan) []*demand {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := len(c.demands)
	for _, plan := range plans {
		c.demands = append(c.demands, &demand{demandPlan: plan, lane: l, number: len(c.demands), started: never, stopped: never, exited: never})
	}
	return c.demands[before:]
}

func (c *crowd) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *crowd) now() time.Duration { return time.Since(c.began) }

// run makes every demand, and returns once nothing moves.
func (c *crowd) run() {
	c.locked(func() { c.began = time.Now() })
	var actors sync.WaitGroup
	at := func(when time.Duration, act func()) {
		if when != never {
			actors.Go(func() { time.Sleep(when); act() })
		}
	}
	for _, m := range c.members {
		at(m.quits, m.quit)
		for _, l := range m.lanes {
			at(l.closes, func() { _ = l.caller.Close() })
		}
	}
	ctx, stopWatching := context.WithCancel(c.t.Context())
	actors.Go(func() { c.watchLinks(ctx) })
	c.make(c.demands)
	stopWatching()
	actors.Wait()
	time.Sleep(time.Minute) // longer than any handler
	synctest.Wait()
}

// quit is a crash of the client's process.
func (m *member) quit() {
	m.crowd.locked(func() { each(m.links, (*nnrptest.Link).Cut) })
	if m.pooled {
		_ = m.lanes[0].caller.Close()
	}
}

// make makes demands, each at its time. It calls off those that outlast the time that all would take one by one.
func (c *crowd) make(demands []*demand) {
	oneByOne := 10 * time.Minute
	for _, d := range demands {
		oneByOne += d.think + slack
	}
	ctx, callOff := context.WithCancel(context.Background())
	defer callOff()
	defer time.AfterFunc(min(oneByOne, day/2), callOff).Stop()
	var callers sync.WaitGroup
	for _, d := range demands {
		callers.Go(func() {
			time.Sleep(d.at - c.now())
			err := d.call(ctx, &callers)
			c.locked(func() { d.returned, d.err = c.now(), err })
		})
	}
	callers.Wait()
}

// noise is what all bodies are cut from.
var noise = func() []byte {
	b := make([]byte, 7*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // cannot fail
	return b
}()

// filling is what follows the demand's number in its body.
func (d *demand) filling() []byte { return noise[d.number%kib:][:d.size-4] }

func (d *demand) call(ctx context.Context, callers *sync.WaitGroup) error {
	c := d.lane.member.crowd
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	switch {
	case d.leaves != never && d.deadline:
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, c.began.Add(d.leaves))
		defer stop()
	case d.leaves != never:
		defer time.AfterFunc(d.leaves-c.now(), leave).Stop()
	}
	if d.put {
		_, err := d.lane.session.PutCache(ctx, gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock, CacheKeyLo: uint64(d.number)}, noise[:d.size])
		return err
	}

	stamp := binary.LittleEndian.AppendUint32(nil, uint32(d.number))
	request := nnrp.RawRequest(stamp)
	request.BodyParts = [][]byte{d.filling()}
	if d.priority {
		request.Priority = &gen.SchedulingMetadata{PriorityClass: 1}
	}
	if d.trace > 0 {
		request.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: 1, SpanID: 1}, Attributes: noise[:d.trace]}
	}
	request.Started = func(session *nnrp.Session, id uint64) {
		c.locked(func() { d.sessionID = session.ID() })
		if d.hint > 0 {
			// It may come too late, or find no memory. What counts is what that does to the rest.
			callers.Go(func() { _ = session.SendRouteHint(ctx, gen.RouteHintMetadata{OperationID: id}, noise[:d.hint]) })
		}
	}
	result, err := nnrp.Call(ctx, d.lane.caller, request)
	if err == nil && !bytes.Equal(result.Body(), stamp) {
		return fmt.Errorf("its result is %x", result.Body())
	}
	return err
}

// ServeNNRP does what the demand's plan says.
func (c *crowd) ServeNNRP(ctx context.Context, op *nnrp.Operation) error {
	stamp, filling := op.Body()[:4], op.Body()[4:]
	var d *demand
	c.locked(func() {
		d = c.demands[binary.LittleEndian.Uint32(stamp)]
		d.started, d.sessionID = c.now(), op.Session().ID()
	})
	defer c.locked(func() { d.exited = c.now() })
	request := op.Request()
	if !bytes.Equal(filling, d.filling()) || d.priority != (request.Priority != nil) || (d.trace > 0) != (request.Trace != nil) {
		c.t.Errorf("[intact] demand %d lost a control, or its body changed: %+v", d.number, d.demandPlan)
	}
	done := time.Now().Add(d.think)
	if sleep(ctx, d.think) != nil {
		c.locked(func() { d.stopped = c.now() })
		if !d.deaf {
			return ctx.Err()
		}
		time.Sleep(time.Until(done))
	}
	return op.Reply(ctx, stamp)
}
