package wire_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// The same memory goes round, at one length, until its marks have run out many times over.
func TestRecyclingABodyAgainNeverTakesItFromItsNextOwner(t *testing.T) {
	const size = wire.MaxSmallBody + 1
	var stale [][]byte
	reuses := 0
	for range 200 {
		body := wire.NewBody(size)
		if len(stale) > 0 && &stale[len(stale)-1][0] == &body[0] {
			reuses++
		}
		for _, old := range stale {
			wire.Recycle(old)
		}
		require.NotSame(t, &body[0], &wire.NewBody(size)[0], "the same memory has two owners")
		wire.Recycle(body)
		stale = append(stale, body)
	}
	require.Greater(t, reuses, 50, "memory is hardly reused") // a sync.Pool may drop some of what it is given
}

func TestRecyclingABodyFromTwoGoroutinesFreesItOnce(t *testing.T) {
	const size = 20 << 10
	for range 200 {
		body := wire.NewBody(size)
		var taken [2][]byte
		var both sync.WaitGroup
		for i := range taken {
			both.Go(func() {
				wire.Recycle(body)
				taken[i] = wire.NewBody(size)
			})
		}
		both.Wait()
		require.NotSame(t, &taken[0][0], &taken[1][0], "the same memory has two owners")
	}
}
