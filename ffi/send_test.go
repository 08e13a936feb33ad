package ffi

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/ffi/internal/abi"
	"github.com/nnrpgo/nnrp-go/internal/driver"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestOverlappingLargeRequestsDoNotDeadlock(t *testing.T) {
	r := rigOn(t, rustpeer.StartServer(t, rustpeer.TCP))
	sessions := []*nnrp.Session{r.Session, r.Session, openSession(t, r.client)}
	var submits sync.WaitGroup
	for i, session := range sessions {
		submits.Go(func() {
			body := bytes.Repeat([]byte{byte(i)}, 16<<20)
			result, err := session.Submit(bounded(t), nnrp.RawRequest(body))
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(body, result.Body()))
		})
	}
	submits.Wait()
}

func TestAnUnansweredLargeRequestHoldsTheNextOnlyForAWhile(t *testing.T) {
	gate := bulkGate{unanswered: map[frameKey]bulkRequest{}}
	first, second := keyOf(1, 1), keyOf(1, 2)
	synctest.Test(t, func(t *testing.T) {
		require.True(t, gate.admit(first, 10*bulkBudget), "alone, any size passes")
		time.Sleep(2 * bulkTimeout)
		require.False(t, gate.admit(second, bulkBytes), "the first is still being written")
		gate.written(first)
		require.False(t, gate.admit(second, bulkBytes))
		time.Sleep(bulkTimeout + 1)
		require.True(t, gate.admit(second, bulkBytes))
	})
}

func TestALargeRequestThatNeverLeftHoldsNoOther(t *testing.T) {
	l := newLink(provider{transport: gen.TransportTCP}, abi.Handle{}, driver.Config{})
	c := newChannel(l, abi.Handle{}, 1)
	passed, err := gen.SchedulingMetadata{OperationID: 1, ControlSequence: 1, DeadlineUnixMs: 1}.MarshalBinary()
	require.NoError(t, err)
	sent := wire.NewReceipt()
	c.queue = []batch{{size: bulkBudget, sent: sent, messages: []message{
		{Packet: wire.Packet{Header: gen.Header{Type: gen.MessageDeadline, FrameID: 1}, Meta: passed}},
		{Packet: wire.Packet{Header: gen.Header{Type: gen.MessageFrameSubmit, FrameID: 1}}},
	}}}
	c.sendPending()
	require.ErrorIs(t, sent.Wait(t.Context(), nil), nnrp.ErrExpired)
	assert.True(t, l.bulk.admit(keyOf(1, 2), bulkBudget))
}

func TestALargeRequestCancelledAtTheGateIsNeverSent(t *testing.T) {
	lib, rust := audit(t)
	arrived := make(chan struct{}, 2)
	session := openSession(t, dial(t, serveGo(t, "tcp://127.0.0.1:0", func(ctx context.Context, op *nnrp.Operation) error {
		if len(op.Body()) < bulkBytes {
			return op.Reply(ctx, op.Body())
		}
		arrived <- struct{}{}
		<-ctx.Done()
		return nil
	}), rust))
	large := nnrp.RawRequest(make([]byte, bulkBudget))
	_, err := session.SubmitNoWait(bounded(t), large)
	require.NoError(t, err)
	<-arrived
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(50*time.Millisecond, cancel)
	_, err = session.Submit(ctx, large)
	require.ErrorIs(t, err, context.Canceled)
	requireEcho(t, session)
	assert.Equal(t, 2, lib.count("submit"))
}

func TestDeadlinesAreSentByTheServersClock(t *testing.T) {
	for _, ahead := range []time.Duration{time.Hour, -time.Hour} {
		lib, rust := audit(t)
		lib.onProbeAck = func(meta []byte) {
			ack := gen.MsgTransportProbeAck.Read(meta)
			ack.ServerRecvTsUs = uint64(time.Now().Add(ahead).UnixMicro())
			_, _ = ack.AppendBinary(meta[:0])
		}
		sent := make(chan time.Time, 1)
		session := openSession(t, dial(t, serveGo(t, "tcp://127.0.0.1:0", echo), rust, nnrp.WithObserver(nnrp.Observer{Frame: func(_ bool, p nnrp.Packet) {
			if p.Header.Type == gen.MessageDeadline {
				sent <- time.UnixMilli(int64(gen.MsgDeadline.Read(p.Meta).DeadlineUnixMs))
			}
		}})))
		request := script("wait")
		request.Deadline = time.Now().Add(time.Minute)
		_, err := session.SubmitNoWait(bounded(t), request)
		require.NoError(t, err)
		require.Len(t, sent, 1)
		assert.WithinDuration(t, request.Deadline.Add(ahead), <-sent, patience)
		requireEcho(t, session) // Rust has not taken it for one that has passed
	}
}
