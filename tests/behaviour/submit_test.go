package behaviour_test

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestSubmitEchoesEverySize(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		random := rand.NewChaCha8([32]byte{1})
		var kept, sent [][]byte
		// The sizes straddle each point at which a body is buffered, copied or lent.
		for _, size := range []int{0, 1, 3991, 3992, 3993, 4096, 32 << 10, 32<<10 + 1, 60 << 10, 60<<10 + 1, 64 << 10, 256<<10 + 1, 1<<20 + 7} {
			body := make([]byte, size)
			_, _ = random.Read(body)
			sent = append(sent, bytes.Clone(body))
			result, err := session.Submit(r.ctx, nnrp.RawRequest(body))
			require.NoError(r, err)
			require.Equal(r, gen.TerminalSuccess, result.State)
			clear(body)
			kept = append(kept, result.Body())
		}
		for i := range sent {
			require.True(r, bytes.Equal(sent[i], kept[i]), "the result of %d bytes changed", len(sent[i]))
		}
	})
}

func TestConcurrentSubmitsEachGetTheirOwnResult(t *testing.T) {
	everywhere(t, func(r *rig) {
		client := r.dial()
		sessions := []*nnrp.Session{r.openOn(client), r.openOn(client)}
		var callers sync.WaitGroup
		for caller := range 12 {
			callers.Go(func() {
				for i := range 10 {
					body := fmt.Sprint("caller", caller, "request", i)
					result, err := sessions[caller%2].Submit(r.ctx, text(body))
					assert.NoError(r, err)
					assert.Equal(r, body, string(result.Body()))
				}
			})
		}
		callers.Wait()
		require.Equal(r, nnrp.SessionStats{Limit: 4}, sessions[0].Stats())
	})
}

func TestStreamYieldsPartialsInOrderThenTheTerminal(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		request := text("stream 500 9")
		var started uint64
		request.Started = func(_ *nnrp.Session, id uint64) { started = id }
		var events []nnrp.Event
		for event, err := range session.Stream(r.ctx, request) {
			require.NoError(r, err)
			require.Equal(r, started, event.OperationID())
			events = append(events, event)
		}
		require.Len(r, events, 501)
		for i, event := range events[:500] {
			partial, _ := event.Partial()
			require.Equal(r, bytes.Repeat([]byte{byte(i + 1)}, 9), partial)
			require.Equal(r, len(partial), cap(partial), "an append would overwrite the next event")
			message, _ := event.Runtime()
			require.EqualValues(r, i+1, message.Metadata().(gen.PartialResultMetadata).ResultSequence)
		}
		result, ended := events[500].Result()
		require.True(r, ended)
		require.NoError(r, result.Err())
		r.drained(session)
	})
}

func TestSubmitLeavesItsPartialsToNextEvent(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		result, err := session.Submit(r.ctx, text("words one two"))
		require.NoError(r, err)
		for _, want := range []string{"one", "two"} {
			event := r.next(session)
			partial, _ := event.Partial()
			require.Equal(r, want, string(partial))
			require.Equal(r, result.OperationID, event.OperationID())
		}
		r.drained(session)
	})
}

func TestNextResultDiscardsWhatItSkips(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		id, err := session.SubmitNoWait(r.ctx, text("words a b c"))
		require.NoError(r, err)
		require.NotZero(r, id)
		result, err := session.NextResult(r.ctx)
		require.NoError(r, err)
		require.Equal(r, id, result.OperationID)
		require.Equal(r, gen.MessageResultPush, nnrp.Match(result.Event,
			func(e nnrp.RuntimeEvent) gen.MessageType { return e.Header.Type },
			func(nnrp.LifecycleEvent) gen.MessageType { return 0 }))
		r.drained(session)
	})
}

func TestDropsAreResults(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.open()
		for command, want := range map[string]*nnrp.DropError{
			"drop 6": {Reason: gen.DropBudgetExceeded, Diagnostic: "dropped"},
			"drop":   {},
		} {
			result, err := session.Submit(r.ctx, text(command))
			require.NoError(r, err)
			require.Equal(r, gen.TerminalDropped, result.State)
			require.Nil(r, result.Body())
			var drop *nnrp.DropError
			require.ErrorAs(r, result.Err(), &drop)
			require.Equal(r, want.Reason, drop.Reason)
			if want.Reason == gen.DropNone && r.rust == nil {
				want.Diagnostic = "dropped" // only a Go server can send one without a reason
			}
			require.Equal(r, want.Diagnostic, drop.Diagnostic)
		}
		r.works(session)
	})
}

func TestStatusCodeNeverChoosesTheTerminalState(t *testing.T) {
	onRuntimes(t, func(r *rig) {
		r.serveGo(nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			return op.SendResult(ctx, gen.ResultPushMetadata{StatusCode: 500}, nil)
		}))
		result, err := r.open().Submit(r.ctx, text("x"))
		require.NoError(r, err)
		require.Equal(r, gen.TerminalSuccess, result.State)
		require.EqualValues(r, 500, result.Metadata().StatusCode)
	})
}

func TestGivenIDsAreCheckedAndSent(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open()
		submit := func(id uint64, frame uint32) (uint64, error) {
			request := text("x")
			request.OperationID, request.FrameID = id, frame
			request.Flags, request.ViewID, request.RouteID, request.TraceID = gen.HeaderKeyframe, 3, 4, 5
			result, err := session.Submit(r.ctx, request)
			return result.OperationID, err
		}
		_, err := submit(70, 9)
		require.NoError(r, err)
		seen := r.rust.Await(r.T, rustpeer.Received, "FrameSubmit")
		require.EqualValues(r, 70, seen.Fields["operation_id"])
		require.Equal(r, rustpeer.Fields{
			"flags": uint64(gen.HeaderKeyframe), "session_id": uint64(session.ID()), "frame_id": 9, "view_id": 3, "route_id": 4, "trace_id": 5,
		}, seen.Header)

		for _, bad := range [][2]uint32{{70, 0}, {0, 9}, {0, 8}} {
			_, err = submit(uint64(bad[0]), bad[1])
			require.ErrorIs(r, err, nnrp.ErrInvalidID)
			require.ErrorIs(r, err, nnrp.ErrNotSent)
		}
		used := map[uint64]bool{70: true}
		for _, given := range []uint64{2, 0, math.MaxUint64, 0} {
			id, err := submit(given, 0)
			require.NoError(r, err)
			require.False(r, used[id] || id == 0, "operation id %d", id)
			used[id] = true
		}
		require.Empty(r, r.rust.Events(rustpeer.PollFailed))
	})
}

func TestBadRequestsFailLocallyAndFreeTheirSlot(t *testing.T) {
	everywhere(t, func(r *rig) {
		session := r.openOn(r.dial(nnrp.WithLimits(nnrp.Limits{MaxPacketBytes: 1 << 20})), nnrp.WithMaxInFlight(1))
		_, err := session.Submit(r.ctx, nnrp.RawRequest(make([]byte, 1<<20)))
		require.ErrorIs(r, err, nnrp.ErrTooLarge)
		require.ErrorIs(r, err, nnrp.ErrNotSent)

		invalid := text("x")
		invalid.Metadata.TileCount = 1
		result, err := session.Submit(r.ctx, invalid)
		var broken *gen.ValidationError
		require.ErrorAs(r, err, &broken)
		require.Equal(r, "tiles_need_tensor", broken.Rule)
		require.Error(r, result.Err())
		r.works(session)
	})
}
