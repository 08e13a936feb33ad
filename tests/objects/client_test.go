package objects

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

const size = 300_000

// scene is an Object, what it should hold, and one of the two ways to put it in a request.
type scene struct {
	*nnrp.Object
	t     *testing.T
	model []byte
	add   func(*nnrp.Request, *nnrp.Object)
}

func bothWays(t *testing.T, test func(t *testing.T, newScene func(size int) *scene)) {
	for name, add := range map[string]func(*nnrp.Request, *nnrp.Object){"attached": (*nnrp.Request).Attach, "embedded": (*nnrp.Request).Embed} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func(size int) *scene {
					model := noise(size)
					return &scene{nnrp.NewObject(model), t, model, add}
				})
			})
		})
	}
}

func (s *scene) change(offset, size int) {
	for i := range size {
		s.model[offset+i]++
	}
	_, err := s.WriteAt(s.model[offset:offset+size], int64(offset))
	require.NoError(s.t, err)
}

func (s *scene) request() (request nnrp.Request, want []byte) {
	request = nnrp.RawRequest(nil)
	s.add(&request, s.Object)
	return request, bytes.Clone(s.model)
}

func (s *scene) check(caller nnrp.Caller) {
	s.t.Helper()
	request, want := s.request()
	require.True(s.t, bytes.Equal(want, call(s.t, caller, request)))
}

const overhead = 200 // of a request, beside the object's bytes

func TestASessionIsSentOnlyWhatItLacks(t *testing.T) {
	bothWays(t, func(t *testing.T, newScene func(int) *scene) {
		var sent meter
		server := serve(t, echoObject, withStore)
		first, _ := server.Session(sent.option())
		second, _ := server.Session(sent.option())
		s := newScene(size)
		costs := func(session *nnrp.Session, want int) {
			t.Helper()
			sent.take()
			s.check(session)
			assert.InDelta(t, want, sent.take(), overhead)
		}
		costs(first, size)
		costs(first, 0)
		s.change(1000, 10_000)
		s.change(200_000, 1)
		costs(first, 10_001)
		costs(second, size)
		s.change(100_000, 500)
		costs(first, 500)
		s.change(150_000, 700)
		costs(second, 1200)

		s.Release()
		costs(first, size)
		costs(second, size)
	})
}

func TestARequestKeepsTheBytesThatItWasMadeWith(t *testing.T) {
	bothWays(t, func(t *testing.T, newScene func(int) *scene) {
		session, _ := serve(t, echoObject, withStore).Session()
		s := newScene(size)
		old, was := s.request()
		s.change(5, 50_000)
		s.check(session)
		assert.True(t, bytes.Equal(was, call(t, session, old)))
		s.check(session)
	})
}

func TestALostCopyCostsTheCallerNothing(t *testing.T) {
	bothWays(t, func(t *testing.T, newScene func(int) *scene) {
		var sent meter
		var runs atomic.Int32
		session, _ := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			runs.Add(1)
			return echoObject(ctx, op)
		}, withStore).Session(sent.option())
		s := newScene(size)
		s.check(session)
		time.Sleep(time.Hour)

		sent.take()
		want := map[uint64][]byte{}
		for i := range 4 {
			s.change(i, 1)
			request, bytes := s.request()
			operation, err := session.SubmitNoWait(t.Context(), request)
			require.NoError(t, err)
			want[operation] = bytes
		}
		for range want {
			event, err := session.NextEvent(t.Context())
			require.NoError(t, err)
			result, _ := event.Result()
			require.NoError(t, result.Err())
			require.True(t, bytes.Equal(want[result.OperationID], result.Body()))
		}
		assert.EqualValues(t, 5, runs.Load())
		assert.InDelta(t, size, sent.take(), size/10, "one upload serves all who missed it")
	})
}

func TestWhatCannotBeStoredIsSentWhole(t *testing.T) {
	for name, options := range map[string][]nnrp.ServerOption{"no store": nil, "a small store": {nnrp.WithCache(nnrp.CacheLimits{SessionBytes: size / 2})}} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, newScene func(int) *scene) {
				var sent meter
				session, _ := serve(t, echoObject, options...).Session(sent.option())
				s := newScene(size)
				const calls = 40
				for range calls {
					s.change(7, 1)
					s.check(session)
				}
				assert.InDelta(t, calls*size, sent.take(), calls*size/10)
				newScene(0).check(session)
			})
		})
	}
}

func TestAnObjectThatIsRewrittenEachTimeIsNotStored(t *testing.T) {
	bothWays(t, func(t *testing.T, newScene func(int) *scene) {
		var patches atomic.Int32
		session, _ := serve(t, echoObject, withStore, nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, event nnrp.RuntimeEvent) {
			if event.Header.Type == gen.MessageObjectPatch {
				patches.Add(1)
			}
		})).Session()
		s := newScene(size)
		for range 5 {
			s.change(0, size)
			s.check(session)
		}
		assert.EqualValues(t, 1, patches.Load())
		s.check(session)
		assert.EqualValues(t, 2, patches.Load(), "until it settles")
	})
}

func TestMoreVersionsInFlightThanTheStoreOrTheBudgetHolds(t *testing.T) {
	bothWays(t, func(t *testing.T, newScene func(int) *scene) {
		session, _ := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			time.Sleep(time.Minute)
			return echoObject(ctx, op)
		}, nnrp.WithCache(nnrp.CacheLimits{SessionBytes: 5 * size / 2}), nnrp.WithLimits(nnrp.Limits{BodyBudget: 3 * size}),
		).Session(nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(16)))
		s := newScene(size)
		var calls sync.WaitGroup
		for i := range 16 {
			s.change(i, 1)
			request, want := s.request()
			calls.Go(func() {
				result, err := nnrp.Call(t.Context(), session, request)
				assert.NoError(t, err)
				assert.True(t, bytes.Equal(want, result.Body()))
			})
		}
		calls.Wait()
	})
}

func TestAPoolKeepsToOneServerAndSurvivesItsRestart(t *testing.T) {
	bothWays(t, func(t *testing.T, newScene func(int) *scene) {
		var sent meter
		network, addresses := nnrptest.NewNetwork(t), []string{"nnrp://10.0.0.1:1", "nnrp://10.0.0.2:1", "nnrp://10.0.0.3:1"}
		var servers []*nnrptest.Server
		for _, address := range addresses {
			servers = append(servers, network.Serve(address, nnrp.HandlerFunc(echoObject), withStore, quietly))
		}
		pool, err := nnrp.NewPool(addresses, nnrp.WithClientOptions(nnrp.WithProviders(network.Provider()), sent.option()))
		require.NoError(t, err)
		defer pool.Close()
		s := newScene(size)
		for range 2 {
			time.Sleep(10 * time.Second)
			sent.take()
			for i := range 30 {
				s.change(i*1000, 100)
				s.check(pool)
			}
			assert.InDelta(t, size, sent.take(), size/10)
			for i, address := range addresses {
				require.NoError(t, servers[i].Close())
				servers[i] = network.Serve(address, nnrp.HandlerFunc(echoObject), withStore, quietly)
			}
		}
	})
}

func TestAResumedSessionGetsTheObjectAgain(t *testing.T) {
	bothWays(t, func(t *testing.T, newScene func(int) *scene) {
		server := serve(t, echoObject, withStore)
		session, link := server.Session(nnrp.WithSessionDefaults(nnrp.WithResume(true)))
		s := newScene(size)
		s.check(session)
		link.Cut()
		ticket, _ := session.Ticket()
		client, _ := server.Connect()
		resumed, err := client.ResumeSession(t.Context(), ticket)
		require.NoError(t, err)
		s.change(1, 1)
		s.check(resumed)
	})
}

func TestAnObjectPassesThroughAProxy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upstream, _ := serve(t, echoObject, withStore).Session()
		proxy := func(ctx context.Context, op *nnrp.Operation) error {
			result, err := nnrp.Call(ctx, upstream, op.Request())
			if err != nil {
				return err
			}
			return op.Reply(ctx, result.Body())
		}
		storing, _ := serve(t, proxy, withStore).Session()
		plain, _ := serve(t, proxy).Session()
		model := noise(size)
		embedded, attached := &scene{nnrp.NewObject(model), t, model, (*nnrp.Request).Embed}, &scene{nnrp.NewObject(model), t, model, (*nnrp.Request).Attach}
		embedded.check(storing)
		embedded.check(plain)
		attached.check(plain)
		request, _ := attached.request()
		_, err := nnrp.Call(t.Context(), storing, request)
		assert.ErrorContains(t, err, "never declared", "it stays with the server that stores it")
	})
}

func TestAnotherSDKsServerGetsWholeBodies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, peer := nnrptest.ScriptServer(t)
		prefix := nnrp.NewObject([]byte("once upon "))
		_, err := session.SubmitNoWait(t.Context(), prefix.TokenRequest("a time"))
		require.NoError(t, err)
		assert.Equal(t, nnrp.TokenRequest("once upon a time").Body, peer.Expect(gen.MessageFrameSubmit).Body)

		request := nnrp.RawRequest(nil)
		request.Attach(prefix)
		_, err = session.Submit(t.Context(), request)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		assert.ErrorIs(t, err, nnrp.ErrNotSent)
	})
}

func TestAPromptStartsWithAnObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent meter
		session, _ := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			text, err := op.Request().Text()
			labels, _ := op.Request().Labels()
			clear(op.Body())
			return errors.Join(err, op.Reply(ctx, []byte(text+labels["end"])))
		}, withStore).Session(sent.option())
		start := strings.Repeat("Be brief. ", 10_000)
		prefix := nnrp.NewObject([]byte(start))
		for _, question := range []string{"Why?", "", "How?"} {
			sent.take()
			request := prefix.TokenRequest(question)
			require.NoError(t, request.SetLabel("end", "!"))
			require.Equal(t, start+question+"!", string(call(t, session, request)))
		}
		assert.Less(t, sent.take(), overhead)
	})
}

func TestSeveralObjectsAndLabelsInABareBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		session, _ := serve(t, echoObject, withStore).Session()
		a, b := nnrp.NewObject([]byte("aaaa")), nnrp.NewObject([]byte("bb"))
		request := nnrp.RawRequest([]byte("<"))
		request.Embed(a)
		other := request
		request.Embed(b)
		other.Embed(a)
		_, err := a.WriteAt([]byte("A"), 3)
		require.NoError(t, err)
		request.Embed(a)
		request.BodyParts = append(request.BodyParts, []byte(">"))
		require.NoError(t, request.SetLabel("key", "value"))
		assert.Equal(t, "<aaaabbaaaA>", string(call(t, session, request)))
		assert.Equal(t, "<aaaaaaaa", string(call(t, session, other)))
		request.BodyParts = [][]byte{[]byte("replaced")}
		assert.Equal(t, "<replaced", string(call(t, session, request)))

		for _, offset := range []int64{-1, 2, 1 << 62} {
			_, err = b.WriteAt([]byte("x"), offset)
			assert.ErrorContains(t, err, "out of the bounds")
		}
	})
}

func TestATensorHandlerCannotSpoilTheStoredCopy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent meter
		session, _ := serve(t, tensor.HandlerFunc(func(_ context.Context, inputs tensor.Map) (tensor.Map, error) {
			image, imageErr := tensor.Get[float32](inputs, "image", 100, 1000)
			gain, gainErr := tensor.Get[int8](inputs, "gain")
			for i := range image {
				image[i] *= float32(gain[0])
			}
			return inputs, errors.Join(imageErr, gainErr)
		}).ServeNNRP, withStore).Session(sent.option())
		image := tensor.NewObject(make([]float32, 100_000), 100, 1000)
		inputs := tensor.Map{"image": image, "gain": tensor.New([]int8{3}), "ids": tensor.NewObject([]int64{1, 2}, 2)}
		for i := range 3 {
			require.NoError(t, tensor.Write(image, 5000+i, []float32{1}))
			sent.take()
			outputs, err := tensor.Call(t.Context(), session, inputs, nil)
			require.NoError(t, err)
			got, err := tensor.Get[float32](outputs, "image")
			require.NoError(t, err)
			assert.Equal(t, []float32{3, 3, 3, 0, 0}[2-i:][:3], got[5000:5003])
			ids, err := tensor.Get[int64](outputs, "ids")
			require.NoError(t, err)
			assert.Equal(t, []int64{1, 2}, ids)
		}
		assert.Less(t, sent.take(), 3*overhead)

		file, err := tensor.Encode(inputs)
		require.NoError(t, err)
		decoded, err := tensor.Decode(file)
		require.NoError(t, err)
		assert.Len(t, decoded["image"].Data, 400_000)
		_, err = tensor.Get[float32](inputs, "image")
		require.ErrorIs(t, err, nnrp.ErrNotInBody)
		require.ErrorIs(t, tensor.Write(image, 0, []int32{1}), nnrp.ErrDTypeMismatch)
		require.ErrorIs(t, tensor.Write(image, 100_000, []float32{1}), nnrp.ErrShape)
		require.ErrorIs(t, tensor.Write(inputs["gain"], 0, []int8{1}), nnrp.ErrNotInBody)
	})
}

func TestACloneCopiesAllButItsObjects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent meter
		session, _ := serve(t, echoObject, withStore).Session(sent.option())
		model := noise(size)
		object := nnrp.NewObject(model)
		for range 2 {
			own := []byte("abc")
			request := nnrp.RawRequest(own[:1])
			request.BodyParts = [][]byte{own[1:2]}
			request.Embed(object)
			request.BodyParts = append(request.BodyParts, own[2:])
			clone := request.Clone()
			clear(own)
			sent.take()
			require.True(t, "ab"+string(model)+"c" == string(call(t, session, clone)))
		}
		assert.Less(t, sent.take(), overhead)
	})
}
