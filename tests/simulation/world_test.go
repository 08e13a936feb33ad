package simulation_test

import (
	"context"
	"encoding/binary"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/inspect"
	"github.com/nnrpgo/nnrp-go/nnrp"
)

var (
	schedules = flag.Int("schedules", 300, "how many schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
	failures  = flag.Int("failures", 1, "how many seeds of a test may fail before it stops")
)

const (
	// promptly allows for the few milliseconds in which the reading may change hands.
	promptly   = 20 * time.Millisecond
	day        = 24 * time.Hour
	tightQueue = 2 << 10
	pauseSpan  = 200 * time.Millisecond
)

// outcomes are what a run must have met, for its checks to have been put to work.
var outcomes = []string{
	"success", "dropped", "called off", "context ended", "link lost", "session closed", "not sent", "expired unsent",
	"paused", "expired", "shed", "late drop reason", "control too late", "resumed", "spent ticket", "waited out a pause",
}

func TestSchedules(t *testing.T) {
	tally := map[string]int{}
	eachSeed(t, *schedules, func(t *testing.T, seed uint64) { simulate(t, seed, tally) })
	for _, outcome := range slices.Sorted(maps.Keys(tally)) {
		fmt.Printf("%9d %s\n", tally[outcome], outcome)
	}
	if tally["drained"] == 0 && *schedules >= 20_000 { // it is too rare for a short run
		t.Error("no schedule had a request on its way when a shutdown ended")
	}
	for _, outcome := range outcomes {
		if tally[outcome] == 0 && *schedules >= 300 {
			t.Errorf("no schedule met the outcome %q", outcome)
		}
	}
}

// eachSeed runs test on a fake clock with one seed after another, until it has failed as often as -failures allows.
func eachSeed(t *testing.T, count int, test func(*testing.T, uint64)) {
	failed := 0
	for seed := *firstSeed; seed < *firstSeed+uint64(count); seed++ {
		// A goroutine that is left makes synctest panic, under the name of the seed.
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				hung := time.AfterFunc(day, func() { panic(fmt.Sprintf("%s: 8: a call is still blocked after a day", t.Name())) })
				defer hung.Stop()
				test(t, seed)
			})
		})
		if passed {
			continue
		}
		t.Errorf("replay: go test ./tests/simulation -run %s -seed=%d -schedules=1 -count=100", t.Name(), seed)
		failed++
		if failed >= *failures {
			t.FailNow()
		}
	}
}

// world is one schedule: a server, its users, and the books on them.
type world struct {
	t      *testing.T
	server *nnrp.Server
	limits nnrp.Limits
	socket bool    // connections look like sockets
	tight  bool    // limits are small
	narrow bool    // links have a low rate
	calm   float64 // the share of operations that are plain quick echoes

	mu           sync.Mutex
	operations   []*operation
	sessions     []*session
	links        []*link
	shuttingDown bool
	tally        map[string]int
}

func simulate(t *testing.T, seed uint64, tally map[string]int) {
	d := newDice(seed)
	w := &world{t: t, socket: seed%2 == 0, tight: d.chance(0.4), narrow: d.chance(0.2), calm: pick(d, 0.1, 0.5, 0.9), tally: tally}
	if w.tight {
		w.limits = nnrp.Limits{QueueBytes: tightQueue, SlowConsumerTimeout: 100 * time.Millisecond, MaxInFlight: pick(d, 1, 3), BodyBudget: 100 << 10}
	}
	options := []nnrp.ServerOption{nnrp.WithLimits(w.limits), nnrp.WithLogger(slog.New(slog.DiscardHandler))}
	if d.chance(0.2) {
		options = append(options,
			nnrp.WithAccept(func(context.Context, *nnrp.ServerSession) error { return nil }),
			nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) {}))
	}
	w.server = nnrp.NewServer(w, options...)

	var actors sync.WaitGroup
	for range pick(d, 1, 1, 2) {
		actors.Go((&user{world: w, dice: d.split()}).live)
	}
	if after := d.span(time.Second); d.chance(0.1) {
		actors.Go(func() { w.shutDown(after) })
	}
	actors.Wait()
	w.server.Close()
	time.Sleep(time.Minute)
	synctest.Wait()
	w.locked(w.closeBooks)
}

func (w *world) shutDown(after time.Duration) {
	time.Sleep(after)
	w.locked(func() { w.shuttingDown = true })
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	err := w.server.Shutdown(ctx)
	w.locked(func() {
		w.check(err == nil || slices.ContainsFunc(w.links, func(l *link) bool { return l.broken }), "Shutdown: %v", err)
		if err == nil { // the process exits, and what its sockets held is lost
			each(w.links, func(l *link) { l.exited = true; l.pipe.Cut() })
		}
	})
}

func (w *world) closeBooks() {
	for _, op := range w.operations {
		op.judge()
	}
	for _, s := range w.sessions {
		s.judge()
	}
	server := reflect.ValueOf(w.server)
	unsettled := inspect.AtRest(w.server)
	w.check(unsettled == nil, "the server did not get everything back: %v", unsettled)
	w.check(field(server, "conns", "all").Len() == 0, "the server kept a connection")
	w.check(field(server, "registry", "records").Len() == int(field(server, "registry", "byExpiry", "len").Int()), "the server kept a session")
}

// field looks at the server's accounts, which no API shows.
func field(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		v = reflect.Indirect(v).FieldByName(name)
	}
	return v
}

func (w *world) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// check fails the schedule unless ok. A number in front of the text is that of the guarantee.
func (w *world) check(ok bool, format string, args ...any) {
	if !ok {
		w.t.Errorf(format, args...)
	}
}

func (w *world) operationOf(body []byte) *operation {
	return w.operations[binary.LittleEndian.Uint32(body)]
}

type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func (d dice) split() dice           { return dice{rand.New(rand.NewPCG(d.Uint64(), d.Uint64()))} }
func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) span(longest time.Duration) time.Duration {
	return time.Duration(d.Int64N(int64(longest) + 1))
}

// moment is often the same instant as another goroutine's, so that they race.
func (d dice) moment() time.Duration {
	return pick(d, 0, time.Millisecond, 2*time.Millisecond, d.span(10*time.Millisecond), d.span(300*time.Millisecond))
}

func (d dice) offset() int { return 1 + d.IntN(pick(d, 600, 4000, 4000, 100_000)) }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }
