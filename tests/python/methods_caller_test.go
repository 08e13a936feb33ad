//go:build python

package python

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// plan says how callAll goes about it. The seed settles the calls and their arguments, but not their timing.
type plan struct {
	seed         uint64
	address      string // for Pool.SetAddresses
	without      []string
	withControls bool // requests may bring controls
}

// callAll calls the methods of a session or a pool, which it finds by reflection, in random order
// from several goroutines. It reports whether one of them was a close.
func callAll(t *testing.T, target nnrp.Caller, p plan, tally *tally) (closed bool) {
	const goroutines, extraRequests = 3, 6
	var names []string
	for method := range reflect.TypeOf(target).Methods() {
		ends := slices.Contains(ending, method.Name)
		if !slices.Contains(p.without, method.Name) && (!ends || p.seed%4 == 0) {
			names, closed = append(names, method.Name), closed || ends
		}
	}
	for _, name := range []string{"Submit", "Stream", "SubmitNoWait"} {
		if slices.Contains(names, name) {
			names = append(names, slices.Repeat([]string{name}, extraRequests)...)
		}
	}
	var lastID atomic.Uint64
	var lastSession atomic.Pointer[nnrp.Session]
	var callers sync.WaitGroup
	for i := range uint64(goroutines) {
		c := &caller{T: t, Rand: rand.New(rand.NewPCG(p.seed, i)), plan: p, target: target, lastID: &lastID, lastSession: &lastSession}
		order := slices.Clone(names)
		c.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		callers.Go(func() {
			for _, name := range order {
				tally.add(name, c.call(name))
			}
		})
	}
	callers.Wait()
	return closed
}

// tally is the methods that have been called, and whether each has ever done what it should.
type tally struct {
	mu     sync.Mutex
	worked map[string]bool
}

func newTally() *tally { return &tally{worked: map[string]bool{}} }

func (y *tally) add(method string, err error) {
	worked := err == nil
	if slices.Contains(refused, method) {
		worked = errors.Is(err, errors.ErrUnsupported) && errors.Is(err, nnrp.ErrNotSent)
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	y.worked[method] = y.worked[method] || worked
}

func (y *tally) requireComplete(t *testing.T, of reflect.Type) {
	if t.Failed() || *seeds == 1 {
		return
	}
	for method := range of.Methods() {
		assert.True(t, y.worked[method.Name], "%v.%s was left out, or never worked", of, method.Name)
	}
}

// caller is one goroutine of callAll.
type caller struct {
	*testing.T
	*rand.Rand
	plan
	target      nnrp.Caller
	lastID      *atomic.Uint64                // of the last operation that any of them started
	lastSession *atomic.Pointer[nnrp.Session] // which it ran on, or nil before the first
}

func (c *caller) call(name string) (err error) {
	ctx, cancel := c.context(name)
	defer cancel()
	method := reflect.ValueOf(c.target).MethodByName(name)
	id := c.operationID(name)
	var args []reflect.Value
	for _, arg := range c.arguments(ctx, name, method.Type(), id) {
		args = append(args, reflect.ValueOf(arg))
	}
	start := time.Now()
	for _, out := range method.Call(args) {
		switch out := out.Interface().(type) {
		case error:
			err = out
		case iter.Seq2[nnrp.Event, error]:
			for _, err = range out {
				continue
			}
		}
	}
	assert.Less(c, time.Since(start), onlyAHang, "%s hung", name)
	return err
}

// moment is anything from 10 µs to 50 ms: before a request leaves, while it travels, waits or runs, or after its end.
func (c *caller) moment() time.Duration {
	return time.Duration(10e3 * math.Pow(5000, c.Float64()))
}

func (c *caller) context(method string) (context.Context, context.CancelFunc) {
	mayWaitForGood := method == "NextEvent" || method == "NextResult"
	if mayWaitForGood || c.IntN(2) == 0 {
		return context.WithTimeout(c.Context(), c.moment())
	}
	ctx, cancel := context.WithCancel(c.Context())
	limit := onlyAHang
	if c.IntN(4) == 0 {
		limit = c.moment()
	}
	timer := time.AfterFunc(limit, cancel)
	return ctx, func() { timer.Stop(); cancel() }
}

// operationID is what a control will name: as a rule an operation just started, or else an earlier or a coming one.
func (c *caller) operationID(method string) uint64 {
	session, _ := c.target.(*nnrp.Session)
	switch {
	case !slices.Contains(racing, method):
		return 0
	case c.IntN(5) == 0:
		return session.NewOperationID()
	case c.IntN(4) > 0:
		ctx, cancel := context.WithTimeout(c.Context(), onlyAHang)
		defer cancel()
		id, _ := session.SubmitNoWait(ctx, c.request())
		return id
	}
	return c.lastID.Load()
}

func (c *caller) request() nnrp.Request {
	r := nnrp.RawRequest(make([]byte, []int{1, 1, 1, 2000, 40_000, 200_000}[c.IntN(6)]))
	r.Started = func(session *nnrp.Session, id uint64) {
		c.lastID.Store(id)
		c.lastSession.Store(session)
	}
	switch c.IntN(4) {
	case 0, 1:
		r.Deadline = time.Now().Add(c.moment())
	case 2:
		r.Deadline = time.Now().Add(time.Minute)
	}
	if c.withControls && c.IntN(4) == 0 {
		r.Trace, r.Priority = &nnrp.TraceContext{Metadata: traceContext}, &gen.SchedulingMetadata{PriorityClass: 1}
		r.Budget, r.AbandonWithCancel = &gen.BudgetMetadata{TokenBudget: 9}, c.IntN(2) == 0
	}
	session, isSession := c.target.(*nnrp.Session)
	if isSession && c.IntN(6) == 0 {
		r.OperationID, r.Deadline = session.NewOperationID(), time.Time{}
		_ = session.UpdateDeadline(c.Context(), c.scheduling(r.OperationID)) // the session may be closed
	}
	return r
}

func (c *caller) scheduling(id uint64) gen.SchedulingMetadata {
	return gen.SchedulingMetadata{OperationID: id, DeadlineUnixMs: uint64(time.Now().Add(c.moment()).UnixMilli()), Flags: gen.SchedulingFlags(c.IntN(4))}
}

var traceContext = gen.TraceContextMetadata{TraceID: 1, SpanID: 2}

// samples has valid metadata for each message that a session can send or forward.
func (c *caller) samples(id uint64) []gen.Metadata {
	return []gen.Metadata{
		c.scheduling(id), traceContext, gen.NoMetadata{}, gen.SessionPatchMetadata{}, gen.CapabilityMetadata{}, gen.CacheAckMetadata{},
		gen.ControlRequestMetadata{OperationID: id}, gen.BudgetMetadata{OperationID: id}, gen.RouteHintMetadata{OperationID: id},
		gen.SupersedeMetadata{OldOperationID: id, NewOperationID: id + 1<<20},
		gen.SessionMigrateMetadata{OldTransportID: gen.TransportTCP, NewTransportID: gen.TransportIPC},
		gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock}, gen.CacheInvalidateMetadata{}, gen.CacheReferenceMetadata{}, gen.CacheMissMetadata{},
		gen.ObjectDescriptorMetadata{ObjectID: 1}, gen.ObjectDeltaMetadata{ObjectID: 1},
		gen.ObjectReferenceMetadata{ObjectID: 1, OperationID: id}, gen.ObjectReleaseMetadata{ObjectID: 1, OperationID: id},
		gen.FlowUpdateMetadata{ScopeKind: gen.FlowScopeSession}, gen.PressureMetadata{PressureLevel: gen.PressurePaused},
		gen.ProgressMetadata{OperationID: id}, gen.PartialResultMetadata{OperationID: id, ObjectID: 1},
		gen.ResultDropReasonMetadata{OperationID: id, DropReasonCode: gen.DropPeerCancelled},
		gen.RecoverableErrorMetadata{ErrorCode: gen.ErrorInvalidState}, gen.RetryAfterMetadata{RetryAfterMs: 1},
	}
}

// anyMessage is for the methods that take a message of any type.
func (c *caller) anyMessage(id uint64) (gen.MessageType, gen.Metadata) {
	types, samples := gen.MessageTypes(), c.samples(id)
	for {
		t := types[c.IntN(len(types))]
		if i := slices.IndexFunc(samples, t.Accepts); i >= 0 {
			return t, samples[i]
		}
	}
}

// arguments chooses by type, so that a new method is either called or fails the test.
func (c *caller) arguments(ctx context.Context, name string, method reflect.Type, id uint64) (args []any) {
	t, m := c.anyMessage(id)
	for want := range method.Ins() {
		var arg any
		switch want {
		case reflect.TypeFor[context.Context]():
			arg = ctx
		case reflect.TypeFor[nnrp.Request]():
			arg = c.request()
		case reflect.TypeFor[*nnrp.Session]():
			arg = c.lastSession.Load()
		case reflect.TypeFor[uint64]():
			arg = id
		case reflect.TypeFor[string]():
			arg = gen.CapabilityObjectDelta
		case reflect.TypeFor[[]string]():
			arg = []string{c.address}
		case reflect.TypeFor[[]byte]():
			arg = []byte{}
		case reflect.TypeFor[gen.MessageType]():
			arg = t
		case reflect.TypeFor[gen.Metadata]():
			arg = m
		case reflect.TypeFor[nnrp.RuntimeEvent]():
			event, _ := nnrp.NewEvent(id, t, m) // the zero event, if the message needs more
			arg, _ = event.Runtime()
		default:
			samples := c.samples(id)
			i := slices.IndexFunc(samples, func(m gen.Metadata) bool { return reflect.TypeOf(m) == want })
			require.GreaterOrEqual(c, i, 0, "%s takes a %v, of which there is no sample", name, want)
			arg = samples[i]
		}
		args = append(args, arg)
	}
	return args
}
