package behaviour_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

var quiet = nnrp.WithLogger(slog.New(slog.DiscardHandler))

// onFakeClock runs test as a subtest, in a bubble.
func onFakeClock(t *testing.T, name string, test func(t *testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// speech is a request with count numbered pieces of input, which all use the same memory. sent counts them.
func speech(count, size int, sent *atomic.Int64) nnrp.Request {
	request := text("listen")
	request.Input = func(_ context.Context, send func([]byte) error) error {
		piece := make([]byte, size)
		for i := range count {
			binary.LittleEndian.PutUint32(piece, uint32(i))
			if err := send(piece); err != nil {
				return err
			}
			sent.Add(1)
		}
		return nil
	}
	return request
}

// listener waits before it reads a speech. It answers with the number of pieces, if they came in order and stayed as they were.
func listener(warmUp time.Duration) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		if string(op.Body()) == "listen" {
			time.Sleep(warmUp)
		}
		var pieces [][]byte
		for piece, err := range op.Input(ctx) {
			if err != nil {
				return err
			}
			pieces = append(pieces, piece)
		}
		for i, piece := range pieces {
			if number := binary.LittleEndian.Uint32(piece); number != uint32(i) {
				return &nnrp.DropError{Diagnostic: fmt.Sprintf("piece %d is in place %d", number, i)}
			}
		}
		return op.Reply(ctx, fmt.Append(nil, len(pieces)))
	}
}

func proxyTo(upstream nnrp.Caller) nnrp.HandlerFunc {
	return func(ctx context.Context, op *nnrp.Operation) error {
		for event, err := range upstream.Stream(ctx, op.Request()) {
			if err != nil {
				event = nnrp.NewLifecycleEvent(nnrp.LifecycleEvent{State: gen.OperationFailed, Cause: err})
			}
			if err := op.Forward(ctx, event); err != nil {
				return err
			}
		}
		return nil
	}
}

// poolOf serves each handler on an address of its own.
func poolOf(t *testing.T, handlers ...nnrp.Handler) (*nnrp.Pool, *nnrptest.Network) {
	network := nnrptest.NewNetwork(t)
	var addresses []string
	for i, handler := range handlers {
		addresses = append(addresses, fmt.Sprintf("nnrp://10.0.0.%d:4433", i+1))
		network.Serve(addresses[i], handler, quiet)
	}
	pool, err := nnrp.NewPool(addresses, nnrp.WithClientOptions(nnrp.WithProviders(network.Provider())))
	require.NoError(t, err)
	t.Cleanup(func() { pool.Close() })
	return pool, network
}

// ways lead to a handler. cut breaks the caller's own link.
var ways = map[string]func(*testing.T, nnrp.Handler) (caller nnrp.Caller, cut func()){
	"session": func(t *testing.T, handler nnrp.Handler) (nnrp.Caller, func()) {
		session, link := nnrptest.NewServer(t, handler, quiet).Session()
		return session, link.Cut
	},
	"pool": func(t *testing.T, handler nnrp.Handler) (nnrp.Caller, func()) {
		pool, network := poolOf(t, handler)
		return pool, func() { network.Cut("10.0.0.1:4433") }
	},
	"proxy": func(t *testing.T, handler nnrp.Handler) (nnrp.Caller, func()) {
		pool, _ := poolOf(t, handler)
		session, link := nnrptest.NewServer(t, proxyTo(pool), quiet).Session()
		return session, link.Cut
	},
}

func answer(t *testing.T, caller nnrp.Caller, request nnrp.Request) string {
	t.Helper()
	result, err := nnrp.Call(t.Context(), caller, request)
	assert.NoError(t, err)
	return string(result.Body())
}

func TestASlowHandlerHoldsBackOnlyItsSenderAndLosesNothing(t *testing.T) {
	for name, way := range ways {
		for size, count := range map[int]int{4: 20_000, 640: 4000, 60 << 10: 50, 1 << 20: 8} {
			onFakeClock(t, fmt.Sprint(name, " ", size), func(t *testing.T) {
				caller, _ := way(t, listener(time.Hour))
				var sent atomic.Int64
				heard := make(chan string)
				go func() { heard <- answer(t, caller, speech(count, size, &sent)) }()
				time.Sleep(time.Minute)
				const window, hops = 512 << 10, 2
				assert.Positive(t, sent.Load())
				assert.LessOrEqual(t, int(sent.Load()), hops*(window/(size+gen.GoInputOverhead)+2))

				start := time.Now()
				other := speech(count, size, new(atomic.Int64))
				other.Body = []byte("at once")
				assert.Equal(t, fmt.Sprint(count), answer(t, caller, other))
				assert.Equal(t, "0", answer(t, caller, text("no input")))
				assert.Less(t, time.Since(start), time.Second)
				assert.Equal(t, fmt.Sprint(count), <-heard)
			})
		}
	}
}

func TestOutputComesWhileInputStillGoes(t *testing.T) {
	for name, way := range ways {
		onFakeClock(t, name, func(t *testing.T) {
			caller, _ := way(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
				for more := true; more; { // one piece for each loop
					more = false
					for piece, err := range op.Input(ctx) {
						more = err == nil && op.Partial(ctx, bytes.ToUpper(piece)) == nil
						break
					}
				}
				return nil
			}))
			echoes, request := make(chan string), text("echo")
			request.Input = func(_ context.Context, send func([]byte) error) error {
				for _, word := range []string{"to", "be"} {
					assert.NoError(t, errors.Join(send(nil), send([]byte(word))))
					assert.Equal(t, string(bytes.ToUpper([]byte(word))), <-echoes)
				}
				return nil
			}
			events := 0
			for event, err := range caller.Stream(t.Context(), request) {
				require.NoError(t, err)
				events++
				if echo, ok := event.Partial(); ok {
					echoes <- string(echo)
				}
			}
			assert.Equal(t, 3, events, "credit is no event")
		})
	}
}

func TestOnlyTheEndOfInputIsTakenForItsEnd(t *testing.T) {
	unplugged := fmt.Errorf("the microphone is gone, and another call was %w", nnrp.ErrNotSent)
	type tools struct {
		ctx         context.Context
		send        func([]byte) error
		cancel, cut func()
	}
	for breakName, c := range map[string]struct {
		then func(tools) error
		want error
	}{
		"its source fails":     {func(tools) error { return unplugged }, unplugged},
		"its context ends":     {func(with tools) error { with.cancel(); return nil }, context.Canceled},
		"its deadline passes":  {func(with tools) error { <-with.ctx.Done(); return nil }, nnrp.ErrExpired},
		"its link is cut":      {func(with tools) error { with.cut(); return nil }, nnrp.ErrLinkLost},
		"a piece is too large": {func(with tools) error { _ = with.send(make([]byte, gen.MaxPacketSize)); return nil }, nnrp.ErrTooLarge},
	} {
		for name, way := range ways {
			onFakeClock(t, breakName+" on a "+name, func(t *testing.T) {
				ended := make(chan error, 2)
				caller, cut := way(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) (err error) {
					for _, err = range op.Input(ctx) { //nolint:revive // only the last counts
					}
					ended <- err
					return err
				}))
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				request := text("listen")
				request.Input = func(ctx context.Context, send func([]byte) error) error {
					assert.NoError(t, send([]byte("half a sen")))
					time.Sleep(time.Second)
					return c.then(tools{ctx, send, cancel, cut})
				}
				_, err := nnrp.Call(ctx, caller, request)
				assert.ErrorIs(t, err, c.want)
				assert.NotErrorIs(t, err, nnrp.ErrNotSent)
				assert.Error(t, <-ended)
				synctest.Wait()
				assert.Empty(t, ended, "it ran twice")
			})
		}
	}
}

func TestAnEarlyAnswerStopsTheInputAndFreesItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := nnrp.WithLimits(nnrp.Limits{OperationBudget: 1 << 20, BodyBudget: 1 << 20})
		session, _ := nnrptest.NewServer(t, nnrp.HandlerFunc(func(context.Context, *nnrp.Operation) error {
			time.Sleep(time.Second)
			return nil
		}), limits).Session()
		for range 30 {
			stopped, request := make(chan error), text("listen")
			request.Input = func(ctx context.Context, send func([]byte) error) error {
				err := send(make([]byte, 600<<10))
				assert.NoError(t, err, "the last one's piece still has its memory")
				for err == nil {
					err = send([]byte("more"))
				}
				assert.Error(t, ctx.Err())
				stopped <- err
				return err
			}
			answer(t, session, request)
			require.ErrorIs(t, <-stopped, nnrp.ErrOperationEnded)
		}
	})
}

func TestAFullServerRefusesInputBeforeAnyIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, count, size, budget = 40, 100, 10 << 10, 1 << 20
		server := nnrptest.NewServer(t, listener(time.Hour), quiet, nnrp.WithLimits(nnrp.Limits{OperationBudget: budget}))
		greedy, _ := server.Session(nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(calls)))
		var sent [calls]atomic.Int64
		for i := range calls {
			_, err := greedy.SubmitNoWait(t.Context(), speech(count, size, &sent[i]))
			require.NoError(t, err)
		}
		time.Sleep(time.Minute)
		unread := 0
		for i := range calls {
			unread += int(sent[i].Load()) * size
		}
		assert.Less(t, unread, budget)

		served := 0
		for range calls {
			result, err := greedy.NextResult(t.Context())
			require.NoError(t, err)
			if drop, dropped := errors.AsType[*nnrp.DropError](result.Err()); dropped {
				assert.True(t, drop.Retryable)
				assert.Zero(t, sent[result.OperationID-1].Load())
			} else {
				assert.Equal(t, fmt.Sprint(count), string(result.Body()))
				served++
			}
		}
		assert.Greater(t, served, 3)
		assert.Less(t, served, calls)
	})
}

func TestUnreadInputGivesWayToAnotherClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			if op.Request().Input != nil {
				<-ctx.Done()
			}
			return nil
		}), nnrp.WithLimits(nnrp.Limits{BodyBudget: 1 << 20}))
		greedy, _ := server.Session()
		_, err := greedy.SubmitNoWait(t.Context(), speech(2, 1<<20, new(atomic.Int64)))
		require.NoError(t, err)
		time.Sleep(time.Second)

		modest, _ := server.Session()
		answer(t, modest, nnrp.RawRequest(make([]byte, 200<<10)))
		result, err := greedy.NextResult(t.Context())
		require.NoError(t, err)
		assert.ErrorContains(t, result.Err(), "this client held the most")
	})
}

func TestAPoolSendsARequestAgainOnlyWithAllOfItsInput(t *testing.T) {
	for after, wantsRetry := range map[time.Duration]bool{0: true, time.Second: false} {
		onFakeClock(t, fmt.Sprint("a drop after ", after), func(t *testing.T) {
			var tries atomic.Int32
			handler := nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
				if tries.Add(1) > 1 {
					return listener(0)(ctx, op)
				}
				time.Sleep(after)
				return &nnrp.DropError{Reason: gen.DropBackpressure, Retryable: true}
			})
			pool, _ := poolOf(t, handler, handler)
			var sent atomic.Int64
			_, err := nnrp.Call(t.Context(), pool, speech(5, 4, &sent))
			assert.Equal(t, wantsRetry, err == nil, "%v", err)
			assert.EqualValues(t, 5, sent.Load())
		})
	}
}

func TestMiddlewareChangesTheInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session := nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			request := op.Request()
			request.Input = speech(7, 4, new(atomic.Int64)).Input
			op.SetRequest(request)
			return listener(0)(ctx, op)
		}))
		assert.Equal(t, "7", answer(t, session, speech(2, 4, new(atomic.Int64))))
	})
}

func TestInputThatBreaksTheRulesCostsItsOperationAlone(t *testing.T) {
	// restage gives every PROGRESS at one stage another.
	restage := func(from, to gen.Stage) func(*nnrp.Packet) {
		return func(p *nnrp.Packet) {
			if m, ok := gen.MsgProgress.Match(p.Header.Type, p.Meta); ok && m.StageCode == from {
				m.StageCode = to
				p.Meta, _ = m.MarshalBinary()
			}
		}
	}
	for complaint, change := range map[string]func(*nnrp.Packet){
		"input has no stage": restage(gen.StageInputReceived, gen.StageFinalizing),
		"input came without credit": func(p *nnrp.Packet) {
			if m, ok := gen.MsgCreditUpdate.Match(p.Header.Type, p.Meta); ok {
				m.CreditWindow *= 100
				p.Meta, _ = m.MarshalBinary()
			}
		},
		"a piece of input is empty": func(p *nnrp.Packet) {
			if m, ok := gen.MsgPartialResult.Match(p.Header.Type, p.Meta); ok {
				*p, _ = nnrp.NewPacket(p.Header, gen.PartialResultMetadata{OperationID: m.OperationID, ObjectID: 1})
			}
		},
		"input came after its end": func(p *nnrp.Packet) {
			if m, ok := gen.MsgPartialResult.Match(p.Header.Type, p.Meta); ok {
				p.Header.Type = gen.MessageProgress
				*p, _ = nnrp.NewPacket(p.Header, gen.ProgressMetadata{OperationID: m.OperationID, StageCode: gen.StageInputReceived})
			}
		},
	} {
		onFakeClock(t, complaint, func(t *testing.T) {
			server := nnrptest.NewServer(t, listener(time.Minute), quiet)
			client, err := nnrp.Dial(t.Context(), nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
				link.Client = &altered{Conn: link.Client, packets: nnrp.NewPacketReader(link.Client), change: change}
				link.Server = &altered{Conn: link.Server, packets: nnrp.NewPacketReader(link.Server), change: change}
				server.Accept(link)
			})))
			require.NoError(t, err)
			defer client.Close()
			session, err := client.OpenSession(t.Context())
			require.NoError(t, err)
			_, err = nnrp.Call(t.Context(), session, speech(100, 10<<10, new(atomic.Int64)))
			assert.ErrorContains(t, err, complaint)
			assert.Equal(t, "0", answer(t, session, text("no input")))
		})
	}
}

// altered is one end of a link, whose incoming packets pass through change.
type altered struct {
	net.Conn
	packets *nnrp.PacketReader
	change  func(*nnrp.Packet)
	unread  bytes.Buffer
}

func (c *altered) Read(b []byte) (int, error) {
	if c.unread.Len() == 0 {
		p, err := c.packets.Read()
		if err != nil {
			return 0, err
		}
		c.change(&p)
		if _, err := p.WriteTo(&c.unread); err != nil {
			return 0, err
		}
	}
	return c.unread.Read(b)
}

func TestInputGoesBetweenGoPeersAndHarmsNoOther(t *testing.T) {
	check := func(r *rig, answersPing string) {
		session := r.open()
		var sent atomic.Int64
		result, err := nnrp.Call(r.ctx, session, speech(300, 10<<10, &sent))
		if r.betweenGoPeers() {
			require.NoError(r, err)
			require.Equal(r, "300", string(result.Body()))
			return
		}
		require.ErrorIs(r, err, errors.ErrUnsupported)
		require.ErrorIs(r, err, nnrp.ErrNotSent)
		require.Zero(r, sent.Load())
		require.Equal(r, answersPing, answer(r.T, session, text("ping")))
	}
	t.Run("go server", func(t *testing.T) {
		onRuntimes(t, func(r *rig) {
			r.serveGo(listener(0))
			check(r, "0")
		})
	})
	t.Run("rust server", func(t *testing.T) {
		againstRust(t, func(r *rig) {
			check(r, "ping")
			require.Equal(r, []string{"FrameSubmit"}, r.received(1))
			require.Empty(r, r.rust.Events(rustpeer.PollFailed))
		})
	})
}

func TestAProxySaysThatItsServerTakesNoInput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		foreign, _ := nnrptest.ScriptServer(t)
		_, err := nnrp.Call(t.Context(), nnrptest.NewSession(t, proxyTo(foreign)), speech(1, 4, new(atomic.Int64)))
		drop, dropped := errors.AsType[*nnrp.DropError](err)
		require.True(t, dropped, "%v", err)
		assert.Contains(t, drop.Diagnostic, "takes no input")
		assert.False(t, drop.Retryable)
	})
}

func TestAProxyThatTriesAgainCannotPassTheRestOffAsTheWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := nnrptest.NewSession(t, nnrp.HandlerFunc(func(context.Context, *nnrp.Operation) error {
			time.Sleep(time.Second)
			return &nnrp.DropError{Reason: gen.DropBudgetExceeded}
		}))
		sound, _ := nnrptest.NewServer(t, listener(0), quiet).Session()
		answer(t, nnrptest.NewSession(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			_, err := nnrp.Call(ctx, failing, op.Request())
			assert.Error(t, err)
			_, err = nnrp.Call(ctx, sound, op.Request())
			assert.ErrorContains(t, err, "only once")
			assert.ErrorContains(t, listener(0)(ctx, op), "only once")
			return nil
		})), speech(5, 4, new(atomic.Int64)))
	})
}
