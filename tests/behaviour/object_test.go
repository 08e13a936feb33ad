package behaviour_test

import (
	"bytes"
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestEachRequestGetsTheVersionOfAnObjectThatItNamed(t *testing.T) {
	const id, size = 7, 32
	onRuntimes(t, func(r *rig) {
		r.serveGo(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			object, err := op.Object(id)
			if err != nil {
				return err
			}
			return op.Reply(ctx, object)
		}), nnrp.WithCache(nnrp.CacheLimits{}))
		session := r.open(nnrp.WithMaxInFlight(size))
		require.NoError(r, session.DeclareObject(r.ctx, gen.ObjectDescriptorMetadata{ObjectID: id, ByteSize: size}, nil))
		request, model, want := nnrp.RawRequest(nil), make([]byte, size), map[uint64][]byte{}
		for at := range uint64(size) {
			change := session.PatchObject
			if at%2 == 1 {
				change = session.SendObjectDelta
			}
			model[at] = 'x'
			m := gen.ObjectDeltaMetadata{ObjectID: id, DeltaSequence: at + 1, RegionOffset: at, RegionBytes: 1, Flags: gen.DeltaReplacesRegion}
			require.NoError(r, change(r.ctx, m, nil, []byte("x")))
			request.Objects = []nnrp.ObjectReference{{Metadata: gen.ObjectReferenceMetadata{ObjectID: id, ObjectVersion: at + 1}}}
			operation, err := session.SubmitNoWait(r.ctx, request)
			require.NoError(r, err)
			want[operation] = bytes.Clone(model)
		}
		for range size {
			result, err := session.NextResult(r.ctx)
			require.NoError(r, err)
			require.Equal(r, want[result.OperationID], result.Body(), result.Err())
		}

		require.NoError(r, session.ReleaseObject(r.ctx, gen.ObjectReleaseMetadata{ObjectID: id}, nil))
		_, err := nnrp.Call(r.ctx, session, request)
		require.ErrorContains(r, err, "object 7: it was never declared, or it has been released")
	})
}

func TestAnEmbeddedObjectReachesAnyServer(t *testing.T) {
	everywhere(t, func(r *rig) {
		session, object := r.open(), nnrp.NewObject([]byte("a cat"))
		for _, want := range []string{"a cat", "a hat"} {
			_, err := object.WriteAt([]byte(want), 0)
			require.NoError(r, err)
			request := nnrp.RawRequest(nil)
			request.Embed(object)
			result, err := nnrp.Call(r.ctx, session, request)
			require.NoError(r, err)
			require.Equal(r, want, string(result.Body()))
		}
	})
}
