package nnrp_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

// hookLog records what an observer is told.
type hookLog struct {
	mu         sync.Mutex
	operations []*observedOperation
	ups, downs []nnrp.LinkInfo
	downCause  error
	sent, got  []nnrp.Packet
}

type observedOperation struct {
	hooks   []string
	summary nnrp.OperationSummary
}

type observedKey struct{}

func (l *hookLog) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *hookLog) option() nnrp.Option {
	note := func(ctx context.Context, hook string, summary nnrp.OperationSummary) {
		op := ctx.Value(observedKey{}).(*observedOperation)
		l.locked(func() { op.hooks, op.summary = append(op.hooks, hook), summary })
	}
	return nnrp.WithObserver(nnrp.Observer{
		OperationStart: func(ctx context.Context, _ *nnrp.Request) context.Context {
			op := new(observedOperation)
			l.locked(func() { l.operations = append(l.operations, op) })
			return context.WithValue(ctx, observedKey{}, op)
		},
		SlotWait:     func(ctx context.Context, _ time.Duration) { note(ctx, "wait", nnrp.OperationSummary{}) },
		FirstPartial: func(ctx context.Context) { note(ctx, "partial", nnrp.OperationSummary{}) },
		OperationEnd: func(ctx context.Context, summary nnrp.OperationSummary) { note(ctx, "end", summary) },
		LinkUp:       func(link nnrp.LinkInfo) { l.locked(func() { l.ups = append(l.ups, link) }) },
		LinkDown: func(link nnrp.LinkInfo, cause error) {
			l.locked(func() { l.downs, l.downCause = append(l.downs, link), cause })
		},
		Frame: func(sent bool, p nnrp.Packet) {
			p.Meta, p.Body = bytes.Clone(p.Meta), bytes.Clone(p.Body)
			l.locked(func() {
				if sent {
					l.sent = append(l.sent, p)
				} else {
					l.got = append(l.got, p)
				}
			})
		},
	})
}

// settled waits until every link is down and every operation has ended, and checks that each did so once.
func (l *hookLog) settled(t *testing.T, operations int) {
	t.Helper()
	running := func(op *observedOperation) bool { return !slices.Contains(op.hooks, "end") }
	comesTrue(t, func() (done bool) {
		l.locked(func() {
			done = len(l.downs) >= len(l.ups) && len(l.operations) >= operations && !slices.ContainsFunc(l.operations, running)
		})
		return done
	})
	require.NotEmpty(t, l.ups)
	require.ElementsMatch(t, l.ups, l.downs)
	require.Len(t, l.operations, operations)
	for _, op := range l.operations {
		require.Equal(t, len(op.hooks)-1, slices.Index(op.hooks, "end"), op.hooks)
	}
}

// observedPair is a client and a server that both have an observer.
type observedPair struct {
	clientLog, serverLog hookLog
	server               *nnrp.Server
	client               *nnrp.Client
	session              *nnrp.Session
	address              string
}

func startObservedPair(t *testing.T, options ...nnrp.SessionOption) *observedPair {
	p := new(observedPair)
	p.server, p.address = loopbackServer(t, anyLoopbackPort, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		assert.NotNil(t, ctx.Value(observedKey{}), "the handler gets the observer's context")
		switch string(op.Body()) {
		case "fail":
			return errObservedHandler
		case "panic":
			panic("on purpose")
		}
		return script.Handler.ServeNNRP(ctx, op)
	}), p.serverLog.option())
	var err error
	p.client, err = nnrp.Dial(loopbackContext(t), p.address, p.clientLog.option())
	require.NoError(t, err)
	t.Cleanup(func() { p.client.Close() })
	p.session, err = p.client.OpenSession(loopbackContext(t), options...)
	require.NoError(t, err)
	return p
}

var errObservedHandler = errors.New("the model is gone")

func (p *observedPair) finish(t *testing.T, onClient, onServer int) {
	t.Helper()
	p.client.Close()
	p.clientLog.settled(t, onClient)
	p.serverLog.settled(t, onServer)
}

func TestObserverFollowsAStream(t *testing.T) {
	p := startObservedPair(t)
	request := rawText("stream 3 10")
	request.Trace = &nnrp.TraceContext{Metadata: gen.TraceContextMetadata{TraceID: 42, SpanID: 1}}
	for event, err := range p.session.Stream(loopbackContext(t), request) {
		require.NoError(t, err)
		reply, _ := event.Runtime()
		assert.EqualValues(t, 42, reply.Header.TraceID)
	}
	p.finish(t, 1, 1)

	for _, log := range []*hookLog{&p.clientLog, &p.serverLog} {
		op := log.operations[0]
		assert.Equal(t, []string{"partial", "end"}, op.hooks)
		assert.Positive(t, op.summary.Duration)
		assert.Equal(t, nnrp.OperationSummary{
			SessionID: p.session.ID(), OperationID: 1, State: gen.TerminalSuccess,
			Duration: op.summary.Duration, RequestBytes: 11, ResponseBytes: 3*10 + 11,
		}, op.summary)
		assert.Equal(t, gen.TransportTCP, log.ups[0].Transport)
		assert.Contains(t, log.ups[0].Peer, "127.0.0.1:")
	}
	assert.ErrorIs(t, p.clientLog.downCause, nnrp.ErrClosed)
	assert.Equal(t, []gen.MessageType{
		gen.MessageTransportProbe, gen.MessageClientHello, gen.MessageSessionOpen, gen.MessageDeadline, gen.MessageTraceContext,
		gen.MessageFrameSubmit, gen.MessageSessionClose, gen.MessageClose,
	}, observedTypes(p.clientLog.sent))
	assert.Equal(t, observedTypes(p.clientLog.sent), observedTypes(p.serverLog.got))
	assert.Equal(t, observedTypes(p.serverLog.sent), observedTypes(p.clientLog.got))
}

func observedTypes(packets []nnrp.Packet) (types []gen.MessageType) {
	for _, p := range packets {
		types = append(types, p.Header.Type)
	}
	return types
}

func TestObserverSeesEachFailureOnce(t *testing.T) {
	ctx := loopbackContext(t)
	named := gen.ControlRequestMetadata{OperationID: 1}
	for name, c := range map[string]struct {
		text           string
		interrupt      func(p *observedPair, cancel func())
		client, server string // in the summary's error
	}{
		"drop":          {"drop 6", nil, "dropped", "dropped"},
		"handler error": {"fail", nil, "gave no reason", errObservedHandler.Error()},
		"handler panic": {"panic", nil, "gave no reason", "panicked"},
		"server cancel": {"cancel", nil, "cancelled", "cancelled"},
		"context":       {"hold", func(_ *observedPair, cancel func()) { cancel() }, "context canceled", "cancelled"},
		"cancel":        {"hold", func(p *observedPair, _ func()) { _ = p.session.Cancel(ctx, named, nil) }, "cancelled", "cancelled"},
		"abort":         {"late", func(p *observedPair, _ func()) { _ = p.session.Abort(ctx, named, nil) }, "aborted", "aborted"},
		"session close": {"hold", func(p *observedPair, _ func()) { p.session.Close() }, "session closed", "closed"},
		"detach":        {"hold", func(p *observedPair, _ func()) { _ = p.client.Detach() }, "detached", nnrp.ErrLinkLost.Error()},
		"server close":  {"hold", func(p *observedPair, _ func()) { p.server.Close() }, nnrp.ErrLinkLost.Error(), "server closed"},
	} {
		t.Run(name, func(t *testing.T) {
			p := startObservedPair(t)
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			request := rawText(c.text)
			request.TraceID = 42
			for event, err := range p.session.Stream(ctx, request) {
				if err != nil {
					assert.ErrorContains(t, err, c.client)
				}
				if reply, ok := event.Runtime(); ok {
					assert.EqualValues(t, 42, reply.Header.TraceID)
				}
				if _, held := event.Partial(); held {
					c.interrupt(p, cancel)
				}
			}
			p.finish(t, 1, 1)
			for log, cause := range map[*hookLog]string{&p.clientLog: c.client, &p.serverLog: c.server} {
				assert.NotEqual(t, gen.TerminalSuccess, log.operations[0].summary.State)
				assert.ErrorContains(t, log.operations[0].summary.Err, cause)
			}
		})
	}
}

func TestObserverSeesWaitsAndUnsentRequests(t *testing.T) {
	p := startObservedPair(t, nnrp.WithMaxInFlight(1))
	ctx := loopbackContext(t)
	submitBehind := func(ctx context.Context, then func()) {
		var caller sync.WaitGroup
		caller.Go(func() { _, _ = p.session.Submit(ctx, rawText("waits")) })
		comesTrue(t, func() bool { return p.session.Stats() == nnrp.SessionStats{Limit: 1, InFlight: 1, Waiting: 1} })
		then()
		caller.Wait()
	}
	id, err := p.session.SubmitNoWait(ctx, rawText("hold"))
	require.NoError(t, err)
	submitBehind(context.WithCancel(ctx))
	submitBehind(ctx, func() { require.NoError(t, p.session.Cancel(ctx, gen.ControlRequestMetadata{OperationID: id}, nil)) })
	p.session.Close()
	_, _ = p.session.Submit(ctx, rawText("too late"))
	p.finish(t, 4, 2)

	gaveUp, served, late := p.clientLog.operations[1], p.clientLog.operations[2], p.clientLog.operations[3]
	assert.Equal(t, []string{"wait", "end"}, gaveUp.hooks)
	assert.Equal(t, []string{"wait", "end"}, served.hooks)
	assert.NoError(t, served.summary.Err)
	for _, unsent := range []*observedOperation{gaveUp, late} {
		assert.ErrorIs(t, unsent.summary.Err, nnrp.ErrNotSent)
		assert.Zero(t, unsent.summary.OperationID)
	}
}

func TestObserverOfAPool(t *testing.T) {
	var log hookLog
	_, address := loopbackServer(t, anyLoopbackPort, script.Handler)
	pool := startPool(t, []string{address}, nnrp.PoolLimits{}, log.option())
	for range 2 {
		require.NoError(t, <-poolSubmit(loopbackContext(t), pool, "stream 2 5"))
	}
	pool.Close()
	require.Error(t, <-poolSubmit(loopbackContext(t), pool, "too late"))
	log.settled(t, 3)
	assert.Equal(t, []string{"wait", "partial", "end"}, log.operations[0].hooks, "the first call waits for the dial")
	assert.Equal(t, []string{"partial", "end"}, log.operations[1].hooks)
	assert.Equal(t, 2*5+10, log.operations[1].summary.ResponseBytes)
	assert.ErrorIs(t, log.operations[2].summary.Err, nnrp.ErrNotSent)
	assert.Contains(t, observedTypes(log.got), gen.MessagePartialResult)
}

func TestObserverIsShownNoResumeToken(t *testing.T) {
	p := startObservedPair(t, nnrp.WithResume(true))
	ticket, ok := p.session.Ticket()
	require.True(t, ok)
	require.NoError(t, p.client.Detach())
	var err error
	p.client, err = nnrp.Dial(loopbackContext(t), p.address, p.clientLog.option())
	require.NoError(t, err)
	_, err = p.client.ResumeSession(loopbackContext(t), ticket)
	require.NoError(t, err)
	p.finish(t, 0, 0)

	opensAndAcks := 0
	for _, packet := range slices.Concat(p.clientLog.sent, p.clientLog.got, p.serverLog.sent, p.serverLog.got) {
		if packet.Header.Type == gen.MessageError { // the resume may come before the server has seen the old link end
			assert.Contains(t, string(packet.Body), "resumed on another connection")
			continue
		}
		assert.Empty(t, packet.Body, packet.Header.Type)
		if packet.Header.BodyLen > 0 {
			opensAndAcks++
		}
	}
	assert.Equal(t, 2*3, opensAndAcks, "each side saw two acks and one open that had a token")
}

// observerAllocations counts the objects that were allocated in or under observer.go.
func observerAllocations() (objects int64) {
	runtime.GC() // the profile lags by two collections
	runtime.GC()
	size, _ := runtime.MemProfile(nil, true)
	records := make([]runtime.MemProfileRecord, 2*size+100)
	size, _ = runtime.MemProfile(records, true)
	for _, record := range records[:size] {
		frames := runtime.CallersFrames(record.Stack())
		for more := true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if strings.HasSuffix(frame.File, "/observer.go") {
				objects += record.AllocObjects
				break
			}
		}
	}
	return objects
}

func TestUnusedObserverAllocatesNothing(t *testing.T) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	_, address := loopbackServer(t, anyLoopbackPort, script.Handler)
	allocations := func(options ...nnrp.ClientOption) int64 {
		before := observerAllocations()
		session := loopbackSession(t, address, options...)
		for range 200 {
			_, err := session.Submit(t.Context(), rawText("stream 1 1"))
			require.NoError(t, err)
		}
		return observerAllocations() - before
	}
	assert.Zero(t, allocations(), "on the client and the server")
	assert.Positive(t, allocations(nnrp.WithObserver(nnrp.Observer{})), "the count does see an observer")
}
