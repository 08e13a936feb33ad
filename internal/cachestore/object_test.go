package cachestore

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func patch(s *Store, id, sequence uint64, offset int, data []byte) {
	m := gen.ObjectDeltaMetadata{ObjectID: id, DeltaSequence: sequence, RegionOffset: uint64(offset), RegionBytes: uint32(len(data)), Flags: gen.DeltaReplacesRegion}
	s.Change(m, data, false)
}

func TestAnObjectIsCopiedOnlyWhileTwoVersionsAreWanted(t *testing.T) {
	const size = 10_000
	cache := New(1<<20, 1<<20)
	s := cache.NewStore(0, 0, nil)
	s.Declare(gen.ObjectDescriptorMetadata{ObjectID: 1, ByteSize: size})
	patch(s, 1, 1, size-1, []byte{1})
	assert.Less(t, cache.Held(), 2*Overhead, "a declared size costs nothing")
	refer := func() (*Entry, []byte) {
		e, data, err := s.Refer(gen.ObjectReferenceMetadata{ObjectID: 1})
		require.NoError(t, err)
		return e, data
	}

	held, first := refer()
	patch(s, 1, 2, 0, []byte{2})
	held.Release()
	held, second := refer()
	assert.Same(t, &first[0], &second[0], "the old version was let go before the new one was wanted")
	assert.Equal(t, Overhead+size, cache.Held())

	patch(s, 1, 3, 0, []byte{3})
	newer, third := refer()
	assert.Equal(t, []byte{2, 3, 1}, []byte{second[0], third[0], third[size-1]})
	assert.Equal(t, 2*(Overhead+size), cache.Held()-changeOverhead-1, "both versions count")
	held.Release()
	newer.Release()
	assert.Equal(t, Overhead+size, cache.Held())
}

func TestRandomUseOfObjectsNeverShowsWrongBytes(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	dice, cache := rand.New(source), New(6000, 9000)
	stores := []*Store{cache.NewStore(0, 0, nil), cache.NewStore(1, 0, nil)}
	type view struct {
		entry      *Entry
		data, want []byte
	}
	var views []view
	models, found := map[[2]int][]byte{}, 0
	for sequence := range uint64(30_000) {
		which, id := dice.IntN(2), dice.IntN(3)
		s, model := stores[which], models[[2]int{which, id}]
		switch action := dice.IntN(20); {
		case action == 0:
			model = make([]byte, 1+dice.IntN(2500))
			models[[2]int{which, id}] = model
			s.Declare(gen.ObjectDescriptorMetadata{ObjectID: uint64(id), ByteSize: uint64(len(model))})
		case action < 8 && model != nil:
			offset := dice.IntN(2) * dice.IntN(len(model))
			region := model[offset:min(len(model), offset+1<<dice.IntN(13))]
			_, _ = source.Read(region) // it never fails
			patch(s, uint64(id), sequence+1, offset, region)
		case action < 13:
			if e, data, err := s.Refer(gen.ObjectReferenceMetadata{ObjectID: uint64(id)}); err == nil {
				views = append(views, view{e, data, bytes.Clone(model)})
				found++
			}
		case len(views) > 0:
			require.Equal(t, views[0].want, views[0].data)
			views[0].entry.Release()
			views = views[1:]
		}
		require.LessOrEqual(t, s.used, cache.storeLimit)
		require.LessOrEqual(t, cache.used, cache.limit)
	}
	assert.Greater(t, found, 3000)
	for _, s := range stores {
		s.Close()
	}
	for _, v := range views {
		v.entry.Release()
	}
	assert.Zero(t, cache.used)
}
