package objects

import (
	"bytes"
	"context"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// These tests use only the contract's methods, as another SDK's client would.

const id = 7

type user struct {
	*nnrp.Session
	t *testing.T
}

func newUser(t *testing.T, server *nnrptest.Server, options ...nnrp.SessionOption) user {
	session, _ := server.Session(nnrp.WithSessionDefaults(options...))
	return user{session, t}
}

func (u user) declare(size uint64) {
	require.NoError(u.t, u.DeclareObject(u.t.Context(), gen.ObjectDescriptorMetadata{ObjectID: id, ByteSize: size}, nil))
}

func region(sequence, offset uint64, size int) gen.ObjectDeltaMetadata {
	return gen.ObjectDeltaMetadata{ObjectID: id, DeltaSequence: sequence, RegionOffset: offset, RegionBytes: uint32(size), Flags: gen.DeltaReplacesRegion}
}

func (u user) patch(sequence uint64, text string) {
	require.NoError(u.t, u.PatchObject(u.t.Context(), region(sequence, 0, len(text)), []byte("its own metadata"), []byte(text)))
}

func referring(m gen.ObjectReferenceMetadata) nnrp.Request {
	m.ObjectID = id
	request := nnrp.RawRequest(nil)
	request.Objects = []nnrp.ObjectReference{{Metadata: m}}
	return request
}

// read returns the object, or else the diagnostic of the drop.
func (u user) read(m gen.ObjectReferenceMetadata) string {
	result, err := nnrp.Call(u.t.Context(), u, referring(m))
	if err == nil {
		return string(result.Body())
	}
	var drop *nnrp.DropError
	require.ErrorAs(u.t, err, &drop)
	assert.Equal(u.t, gen.DropObjectInvalidated, drop.Reason)
	return drop.Diagnostic
}

var current gen.ObjectReferenceMetadata

func TestEachHandlerOfABurstSeesItsOwnVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size = 200
		var events atomic.Int32
		u := newUser(t, serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			time.Sleep(time.Second)
			return echoObject(ctx, op)
		}, withStore, nnrp.WithEventHandler(func(context.Context, *nnrp.ServerSession, nnrp.RuntimeEvent) { events.Add(1) })), nnrp.WithMaxInFlight(size))
		u.declare(size)
		want, model := map[uint64][]byte{}, make([]byte, size)
		for at := range uint64(size) {
			model[at] = 'x'
			require.NoError(t, u.SendObjectDelta(t.Context(), region(at+1, at, 1), nil, []byte("x")))
			operation, err := u.SubmitNoWait(t.Context(), referring(gen.ObjectReferenceMetadata{ObjectVersion: (at + 1) * (at % 2)}))
			require.NoError(t, err)
			want[operation] = bytes.Clone(model)
		}
		require.NoError(t, u.ReleaseObject(t.Context(), gen.ObjectReleaseMetadata{ObjectID: id}, nil))
		for range size {
			result, err := u.NextResult(t.Context())
			require.NoError(t, err)
			require.Equal(t, want[result.OperationID], result.Body())
		}
		assert.EqualValues(t, size+2, events.Load())
		assert.Contains(t, u.read(current), "released")
	})
}

func TestAReferenceNamesAVersionAndARegion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serve(t, echoObject, withStore)
		u := newUser(t, server)
		u.declare(4)
		assert.Equal(t, "\x00\x00\x00\x00", u.read(current))
		u.patch(5, "abcd")
		assert.Equal(t, "abcd", u.read(gen.ObjectReferenceMetadata{ObjectVersion: 5}))
		assert.Equal(t, "bc", u.read(gen.ObjectReferenceMetadata{Offset: 1, Length: 2, Flags: gen.ObjectRefRegionPresent}))
		assert.Equal(t, "cd", u.read(gen.ObjectReferenceMetadata{Offset: 2, Length: 2}))
		assert.Empty(t, u.read(gen.ObjectReferenceMetadata{Flags: gen.ObjectRefRegionPresent}))
		assert.Equal(t, "object 7: version 4 is wanted, and it is at 5", u.read(gen.ObjectReferenceMetadata{ObjectVersion: 4}))
		assert.Contains(t, u.read(gen.ObjectReferenceMetadata{Offset: 2, Length: 3}), "out of the bounds of 4")
		assert.Contains(t, u.read(gen.ObjectReferenceMetadata{Offset: 2, Length: math.MaxUint64}), "out of the bounds of 4")
		assert.Contains(t, newUser(t, server).read(current), "never declared", "another session")

		require.NoError(t, u.InvalidateCache(t.Context(), gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateWholeSession}))
		assert.Equal(t, "abcd", u.read(current), "it is no cache entry")
		assert.Contains(t, newUser(t, serve(t, echoObject)).read(current), "WithCache")
	})
}

func TestAChangeThatCannotBeAppliedLosesTheObject(t *testing.T) {
	own, compressed, short := region(2, 0, 1), region(2, 0, 1), region(2, 0, 2)
	own.Flags = 0
	compressed.Flags |= gen.DeltaCompressed
	for cause, change := range map[string]gen.ObjectDeltaMetadata{
		"application's own format": own, "is compressed": compressed, "1 bytes for a region of 2": short, "not above version 1": region(1, 0, 1),
		"offset 4, out of the bounds": region(2, 4, 1), "offset 18446744073709551615, out of the bounds": region(2, math.MaxUint64, 1),
	} {
		synctest.Test(t, func(t *testing.T) {
			u := newUser(t, serve(t, echoObject, withStore))
			u.declare(4)
			u.patch(1, "abcd")
			require.NoError(t, u.SendObjectDelta(t.Context(), change, nil, []byte("x")))
			u.patch(3, "A")
			assert.Contains(t, u.read(current), cause)
			u.declare(1)
			assert.Equal(t, "\x00", u.read(current), "until it is declared again")
		})
	}
}

func TestAPatchThatWasRefusedLosesTheObject(t *testing.T) {
	const size = 200 << 10
	synctest.Test(t, func(t *testing.T) {
		peer := serve(t, echoObject, withStore, nnrp.WithLimits(nnrp.Limits{BodyBudget: size / 2})).ScriptClient()
		peer.Send(gen.Header{Type: gen.MessageObjectDeclare}, gen.ObjectDescriptorMetadata{ObjectID: id, ByteSize: size})
		peer.Send(gen.Header{Type: gen.MessageObjectPatch}, region(1, 0, size), nil, make([]byte, size))
		peer.Expect(gen.MessageErrorRecoverable)
		peer.Send(gen.Header{Type: gen.MessageObjectPatch}, region(2, 0, 1), nil, []byte("x"))
		peer.Send(gen.Header{Type: gen.MessageObjectRef, FrameID: 1}, gen.ObjectReferenceMetadata{ObjectID: id, OperationID: 1, ObjectVersion: 2})
		peer.Submit(1, nil)
		assert.Contains(t, string(peer.Expect(gen.MessageResultDropReason).Body), "budget for large bodies")
	})
}

func TestWhatIsNotStoredSaysWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUser(t, serve(t, echoObject, withStore))
		u.patch(1, "x")
		assert.Contains(t, u.read(current), "never declared")
		u.declare(math.MaxUint64)
		assert.Contains(t, u.read(current), "the store takes")
		require.NoError(t, u.DeclareObject(t.Context(), gen.ObjectDescriptorMetadata{ObjectID: id, MemoryLocationHint: gen.LocationDeviceMemory}, nil))
		assert.Contains(t, u.read(current), "device_memory")
	})
}

func TestAReferenceMayFollowItsSubmitOrBeForTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUser(t, serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			data, err := op.Object(id)
			if err != nil {
				return err
			}
			return op.Reply(ctx, data)
		}, withStore))
		u.declare(1)
		u.patch(1, "a")
		operation, err := u.SubmitNoWait(t.Context(), nnrp.RawRequest(nil))
		require.NoError(t, err)
		time.Sleep(time.Second)
		require.NoError(t, u.ReferenceObject(t.Context(), gen.ObjectReferenceMetadata{ObjectID: id, OperationID: operation}, nil))
		u.patch(2, "b")
		result, err := u.NextResult(t.Context())
		require.NoError(t, err)
		assert.Equal(t, "a", string(result.Body()))

		require.NoError(t, u.ReferenceObject(t.Context(), gen.ObjectReferenceMetadata{ObjectID: id, ObjectVersion: 2}, nil))
		assert.Equal(t, "b", string(call(t, u, nnrp.RawRequest(nil))))
		_, err = nnrp.Call(t.Context(), u, nnrp.RawRequest(nil))
		assert.ErrorContains(t, err, "object 7: the request does not refer to it")
	})
}

func TestHeldVersionsCountAgainstTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		u := newUser(t, serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			time.Sleep(time.Second)
			return echoObject(ctx, op)
		}, nnrp.WithCache(nnrp.CacheLimits{SessionBytes: 25_000})))
		u.declare(10_000)
		firstByte := gen.ObjectReferenceMetadata{Length: 1}
		want := map[uint64]string{}
		for i, text := range []string{"a", "b"} {
			u.patch(uint64(i+1), text)
			operation, err := u.SubmitNoWait(t.Context(), referring(firstByte))
			require.NoError(t, err)
			want[operation] = text
		}
		u.patch(3, "c")
		assert.Contains(t, u.read(firstByte), "no room")

		for range len(want) {
			result, err := u.NextResult(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want[result.OperationID], string(result.Body()))
		}
		synctest.Wait() // a handler holds its version until it returns, which is after its reply
		assert.Equal(t, "c", u.read(firstByte), "once the others have returned")
	})
}

func TestALeaseRunsFromTheLastUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const lease = time.Minute
		u := newUser(t, serve(t, func(ctx context.Context, op *nnrp.Operation) error {
			if string(op.Body()) == "slowly" {
				time.Sleep(3 * lease)
			}
			return echoObject(ctx, op)
		}, withStore), nnrp.WithLeaseTTL(lease))
		u.declare(1)
		slow := referring(current)
		slow.Body = []byte("slowly")
		for _, use := range []func(){func() { u.patch(1, "a") }, func() { u.read(current) }, func() { call(t, u, slow) }} {
			time.Sleep(lease - time.Second)
			use()
		}
		time.Sleep(lease - time.Second)
		assert.Equal(t, "a", u.read(current))
		time.Sleep(lease)
		assert.Equal(t, "object 7: its lease has run out", u.read(current))
	})
}

func TestACacheEntryLivesByTheLeaseUnlessItHasTermsOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := serve(t, echoObject, withStore)
		u, forever := newUser(t, server, nnrp.WithLeaseTTL(time.Minute)), newUser(t, server, nnrp.WithLeaseTTL(0))
		put := func(u user, m gen.CachePutMetadata) func() bool {
			m.ObjectKind = gen.CacheCameraBlock
			_, err := u.PutCache(t.Context(), m, []byte("camera"))
			require.NoError(t, err)
			request, err := nnrp.TensorRequest(nnrp.Tensor{CameraRef: &gen.ObjectReferenceBlock{ObjectKind: m.ObjectKind, CacheKeyLo: m.CacheKeyLo}})
			require.NoError(t, err)
			return func() bool {
				_, err := nnrp.Call(t.Context(), u, request)
				return err == nil
			}
		}
		used, unused := put(u, gen.CachePutMetadata{CacheKeyLo: 1}), put(u, gen.CachePutMetadata{CacheKeyLo: 2})
		pinned := put(u, gen.CachePutMetadata{CacheKeyLo: 3, Flags: gen.CachePutPinned})
		timed := put(u, gen.CachePutMetadata{CacheKeyLo: 4, TTLMs: 200_000})
		unleased := put(forever, gen.CachePutMetadata{})
		for range 3 {
			time.Sleep(59 * time.Second)
			require.True(t, used())
		}
		assert.Equal(t, []bool{false, true, true, true}, []bool{unused(), pinned(), timed(), unleased()})
		time.Sleep(time.Minute)
		assert.Equal(t, []bool{false, true, false, true}, []bool{used(), pinned(), timed(), unleased()})
	})
}
