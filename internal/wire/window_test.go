package wire_test

import (
	"context"
	"io"
	"net"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/wire"
)

// Whatever is queued must be sent, even for a caller who has left.
func TestLargeBodiesQueueForAMillisecondOfTheLinkAtMost(t *testing.T) {
	const size = 100_000
	body := wire.Outgoing{Body: [][]byte{make([]byte, size)}}
	for name, c := range map[string]struct {
		bodies      int
		each, pause time.Duration
		queued      int
	}{
		"a new link":                       {0, 0, 0, 1},
		"100 Mbit/s":                       {10, 8 * time.Millisecond, 0, 1},
		"a burst into the system's buffer": {40, 0, time.Millisecond, 1},
		"8 Gbit/s":                         {200, 100 * time.Microsecond, 0, 9}, // the tenth's head does not fit
		"80 Gbit/s":                        {2000, 10 * time.Microsecond, 0, 20},
		"a link that was fast before":      {2000, 10 * time.Microsecond, 20 * time.Millisecond, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				defer near.Close()
				writer := wire.NewWriter(near, wire.WriterConfig{Failed: func(error) {}})
				send := func() bool {
					room, ok := writer.TryEnter(size)
					if ok {
						_, err := writer.Queue(body)
						require.NoError(t, err)
						room.Leave(true)
						writer.Flush(true)
					}
					return ok
				}
				for range c.bodies {
					require.True(t, send())
					_, err := io.CopyN(io.Discard, far, size)
					require.NoError(t, err)
					time.Sleep(c.each)
					synctest.Wait()
				}
				time.Sleep(c.pause)
				queued := 0
				for queued < 100 && send() {
					queued++
				}
				require.Equal(t, c.queued, queued)
			})
		})
	}
}

func TestSendersEnterInAFairOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const windowSize, large, small = 100_000, 1_000_000, 10_000
		var mu sync.Mutex
		window := wire.NewWindow(&mu, func(bytes int) bool { return bytes <= windowSize })
		busy, _ := window.TryEnter(small)

		ctx, leave := context.WithCancel(t.Context())
		go window.Enter(ctx, nil, large) //nolint:errcheck // it leaves
		synctest.Wait()
		leave()
		var rooms [2]chan wire.Room
		for i := range rooms {
			rooms[i] = make(chan wire.Room, 1)
			go func() {
				room, _ := window.Enter(t.Context(), nil, large)
				rooms[i] <- room
			}()
			synctest.Wait()
		}

		// Small senders overlap, so the queue is never empty unless one of them has to wait.
		passed := 0
		for next, entered := window.TryEnter(small); entered; next, entered = window.TryEnter(small) {
			busy.Leave(true)
			busy, passed = next, passed+small
			require.LessOrEqual(t, passed, 3*large)
		}
		require.Greater(t, passed, large)
		busy.Leave(true)
		first := <-rooms[0]
		synctest.Wait()
		require.Empty(t, rooms[1], "a body above the window enters an empty queue only")
		first.Leave(true)
		(<-rooms[1]).Leave(true)
		require.Zero(t, window.Held())
	})
}
