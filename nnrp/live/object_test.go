package live_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/live"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/nnrp/tensor"
)

const rows, columns = 120, 4096

// paint offers a frame for each row of a canvas, with one more row painted.
func paint(stream *live.Stream) error {
	defer stream.Close()
	stroke := slices.Repeat([]uint8{1}, columns)
	canvas := tensor.NewObject(make([]uint8, rows*columns), rows, columns)
	for row := range rows {
		if err := tensor.Write(canvas, row*columns, stroke); err != nil {
			return err
		}
		request, err := tensor.Map{"canvas": canvas}.Request()
		if err != nil {
			return err
		}
		if _, err := stream.Offer(request); err != nil {
			return err
		}
		time.Sleep(time.Second / 30)
	}
	return nil
}

// countRows takes 50 ms to count the rows that are painted.
func countRows() nnrp.Handler {
	engine := engines(1, always(50*ms))
	return tensor.HandlerFunc(func(_ context.Context, in tensor.Map) (tensor.Map, error) {
		engine()
		painted := int32(0)
		for row := range slices.Chunk(in["canvas"].Data, columns) {
			painted += int32(row[0] & row[columns-1])
		}
		return tensor.Map{"rows": tensor.New([]int32{painted}, 1)}, nil
	})
}

func TestAStreamOfAnObjectSendsWhatChanged(t *testing.T) {
	for name, c := range map[string]struct {
		fault   func(*fleet)
		uploads int
	}{
		"no fault": {func(*fleet) {}, 1},
		"a cut":    {(*fleet).cut, 2},
		"a stall":  {(*fleet).stall, 2},
	} {
		inBubble(t, name, func(t *testing.T) {
			f := &fleet{Network: nnrptest.NewNetwork(t), addresses: []string{"nnrp://10.0.0.1:4433"}}
			f.Serve(f.addresses[0], countRows(), nnrp.WithCache(nnrp.CacheLimits{}))
			var sent atomic.Int64
			f.connect(t, nnrp.WithObserver(nnrp.Observer{Frame: func(out bool, packet nnrp.Packet) {
				if out {
					sent.Add(int64(len(packet.Body)))
				}
			}}))
			time.AfterFunc(2*time.Second, func() { c.fault(f) })

			stream := live.New(f.pool)
			go func() { assert.NoError(t, paint(stream)) }()
			answers, err := collect(t.Context(), stream)
			require.NoError(t, err)
			require.NoError(t, answers[len(answers)-1].Err)
			for _, answer := range answers {
				if answer.Err != nil {
					continue
				}
				outputs, err := tensor.Read(answer.Result)
				require.NoError(t, err)
				painted, err := tensor.Get[int32](outputs, "rows", 1)
				require.NoError(t, err)
				require.EqualValues(t, answer.Frame+1, painted[0], "the canvas is as it was when offered")
			}
			assert.Greater(t, int(stream.Stats().Skipped), rows/4)
			// All the strokes together are one more canvas, and the frames' own bodies a small part of another.
			canvases := float64(sent.Load()) / (rows * columns)
			t.Logf("%d answers for %.2f canvases", len(answers), canvases)
			assert.InDelta(t, c.uploads+1, canvases, 0.3)
		})
	}
}
