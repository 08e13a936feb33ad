package wire_test

import (
	"io"
	"net"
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
		"8 Gbit/s":                         {200, 100 * time.Microsecond, 0, 10},
		"80 Gbit/s":                        {2000, 10 * time.Microsecond, 0, 20},
		"a link that was fast before":      {2000, 10 * time.Microsecond, 20 * time.Millisecond, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				defer near.Close()
				writer := wire.NewWriter(near, wire.WriterConfig{Failed: func(error) {}})
				send := func() bool {
					turn, ok := writer.TryRoom(size)
					if ok {
						_, err := writer.Queue(body)
						require.NoError(t, err)
						turn.End()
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
