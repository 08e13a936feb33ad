package cachestore

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

func TestRandomUseKeepsTheBooks(t *testing.T) {
	dice, cache := rand.New(rand.NewPCG(3, 4)), New(4000, 9000)
	var stores []*Store
	for i := range 4 {
		stores = append(stores, cache.NewStore(i/2, 0, func(gen.CacheKey) {}))
	}
	var held []*Entry
	for range 20000 {
		s := stores[dice.IntN(len(stores))]
		put := gen.CachePutMetadata{CacheNamespace: dice.Uint32N(3), CacheKeyLo: dice.Uint64N(5), ObjectKind: gen.CacheObjectKind(1 + dice.IntN(2))}
		switch dice.IntN(8) {
		case 0:
			s.Invalidate(gen.CacheInvalidateMetadata{InvalidateScope: gen.InvalidateNamespace, CacheNamespace: put.CacheNamespace})
			for key := range s.entries {
				require.NotEqual(t, put.CacheNamespace, key.key.Namespace)
			}
		case 1, 2:
			if o, _ := s.Acquire(put.CacheKey(), false); o != nil {
				held = append(held, o)
			}
		case 3, 4:
			if len(held) > 0 {
				held[0].Release()
				held = held[1:]
			}
		default:
			s.Put(put, make([]byte, 500*dice.IntN(4)))
		}
		live := map[*Entry]bool{}
		for _, s := range stores {
			require.LessOrEqual(t, s.used, cache.storeLimit)
			for _, o := range s.entries {
				live[o] = true
			}
		}
		for _, o := range held {
			live[o] = true
		}
		total := 0
		for o := range live {
			total += o.cost
		}
		require.Equal(t, total, cache.used)
		require.LessOrEqual(t, total, cache.limit)
	}
	for _, s := range stores {
		s.Close()
	}
	for _, o := range held {
		o.Release()
	}
	assert.Zero(t, cache.used)
}
