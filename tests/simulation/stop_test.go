package simulation_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// signaller is a scripted peer that sends FLOW_UPDATE, with an epoch for each scope.
type signaller struct {
	*nnrptest.Peer
	trial  *trial
	end    func([]byte) (int, error)
	epochs [3]uint32
}

// update sends m at scope, with the next epoch or else an older one. The operation is number 1.
func (s *signaller) update(scope gen.FlowScopeKind, m gen.FlowUpdateMetadata, credit uint16, stale bool) {
	m.ScopeKind, m.CreditEpoch = scope, s.epochs[scope]-1
	if !stale {
		s.epochs[scope] += 2 + s.trial.Uint32N(3)
		m.CreditEpoch = s.epochs[scope]
	}
	header := gen.Header{Type: gen.MessageFlowUpdate, SessionID: s.SessionID}
	switch scope {
	case gen.FlowScopeConnection:
		header.SessionID, m.ConnectionCredit = 0, credit
	case gen.FlowScopeSession:
		m.SessionCredit = credit
	default:
		m.OperationID, m.OperationCredit = 1, credit
	}
	s.trial.Logf("%+v", m)
	packet, err := nnrp.NewPacket(header, m)
	require.NoError(s.trial, err)
	data, err := packet.AppendBinary(nil)
	require.NoError(s.trial, err)
	_, err = s.end(data)
	require.NoError(s.trial, err)
	time.Sleep(promptly)
}

const ample = 1000

var (
	hardStops = []gen.FlowUpdateMetadata{
		{UpdateReason: gen.FlowReasonPause, BackpressureLevel: gen.BackpressureHard},
		{UpdateReason: gen.FlowReasonCongestion, BackpressureLevel: gen.BackpressureHard},
		{UpdateReason: gen.FlowReasonPause, BackpressureLevel: gen.BackpressureHard, FlowFlags: gen.FlowCreditValid},
	}
	reduce = gen.FlowUpdateMetadata{UpdateReason: gen.FlowReasonReduce, FlowFlags: gen.FlowCreditValid}
	grant  = gen.FlowUpdateMetadata{UpdateReason: gen.FlowReasonGrant, FlowFlags: gen.FlowCreditValid}
	resume = gen.FlowUpdateMetadata{UpdateReason: gen.FlowReasonResume, FlowFlags: gen.FlowCreditValid}
)

// stop makes the client keep to the returned number in flight, until lift is called.
func (s *signaller) stop() (allowed int, lift func()) {
	d := s.trial.dice
	scope := pick(d, gen.FlowScopeConnection, gen.FlowScopeSession)
	switch d.IntN(6) {
	case 0:
		s.trial.Log("BACKPRESSURE")
		s.Send(gen.Header{Type: gen.MessageBackpressure}, gen.PressureMetadata{PressureLevel: pick(d, gen.PressureHard, gen.PressurePaused)})
		return 0, func() { s.Send(gen.Header{Type: gen.MessageCreditUpdate}, gen.PressureMetadata{CreditWindow: ample}) }
	case 5:
		s.trial.Log("a hard BACKPRESSURE with a window, which a lower level ends")
		allowed = 1 + d.IntN(3)
		s.Send(gen.Header{Type: gen.MessageBackpressure}, gen.PressureMetadata{PressureLevel: gen.PressureHard, CreditWindow: uint64(allowed)})
		return allowed, func() {
			s.Send(gen.Header{Type: gen.MessageBackpressure}, gen.PressureMetadata{PressureLevel: gen.PressureSoft})
		}
	case 1:
		s.trial.Log("RETRY_AFTER")
		s.Send(gen.Header{Type: gen.MessageRetryAfter}, gen.RetryAfterMetadata{RetryAfterMs: 60_000, JitterMs: d.Uint32N(1000), SourceRole: gen.RoleServer})
		return 0, func() { time.Sleep(61 * time.Second) }
	case 2:
		allowed = d.IntN(4)
		s.update(scope, reduce, uint16(allowed), false)
	default:
		s.update(scope, pick(d, hardStops...), 0, false)
	}
	if d.chance(0.5) { // neither an older grant nor one for the other scope lifts it
		s.update(scope, grant, ample, true)
		s.update(gen.FlowScopeSession-scope, grant, ample, false)
	}
	return allowed, func() { s.update(scope, pick(d, grant, resume), ample, false) }
}

func TestAClientObeysEveryStopSignal(t *testing.T) {
	trials(t, func(t *trial) {
		session, peer := nnrptest.ScriptServer(t, nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(16)))
		s := &signaller{Peer: peer, trial: t, end: peer.Link.Server.Write}
		submits := make(chan nnrp.Packet, 16)
		go func() {
			for p, err := peer.Next(); t.Context().Err() == nil; p, err = peer.Next() {
				if err == nil && p.Header.Type == gen.MessageFrameSubmit {
					submits <- p
				}
			}
		}()
		for range 5 {
			allowed, lift := s.stop()
			time.Sleep(promptly)
			const calls = 6
			for range calls {
				go session.Submit(t.Context(), nnrp.RawRequest(nil)) //nolint:errcheck // the wire shows what it did
			}
			time.Sleep(promptly + t.span(50*time.Second))
			require.Len(t, submits, allowed, "submits during the stop")
			if allowed > 0 {
				peer.Result(<-submits, nil)
				time.Sleep(promptly)
				require.Len(t, submits, allowed, "submits after one has ended")
			}
			lift()
			time.Sleep(promptly)
			require.Len(t, submits, calls-min(allowed, 1), "submits after the stop")
			for len(submits) > 0 {
				peer.Result(<-submits, nil)
			}
			synctest.Wait()
		}
	})
}

func TestBodiesThatWaitForTheLinkObeyAStop(t *testing.T) {
	trials(t, func(t *trial) {
		session, peer := nnrptest.ScriptServer(t, nnrp.WithSessionDefaults(nnrp.WithMaxInFlight(16)))
		s := &signaller{Peer: peer, trial: t, end: peer.Link.Server.Write}
		peer.Link.ToServer.Rate(250_000)
		peer.Link.ToServer.Buffer(16 << 10)
		const calls = 12
		for range calls {
			go session.Submit(t.Context(), nnrp.RawRequest(make([]byte, 500<<10))) //nolint:errcheck // the wire shows what it did
		}
		time.Sleep(t.span(time.Second))
		scope := pick(t.dice, gen.FlowScopeConnection, gen.FlowScopeSession)
		s.update(scope, pick(t.dice, hardStops...), 0, false)
		sent := 0
		for _, err := peer.Next(); err == nil; _, err = peer.Next() { // until a minute of silence
			sent++
		}
		require.LessOrEqual(t, sent, 1, "only the body that had begun may be finished")
		s.update(scope, resume, ample, false)
		for range calls - sent {
			peer.Expect(gen.MessageFrameSubmit)
		}
	})
}

func TestAServerObeysAClientsPause(t *testing.T) {
	trials(t, func(t *trial) {
		var sent [3]atomic.Int64
		peer := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
			return jobOf(op).run(ctx, op, func() { sent[op.ID()].Add(1) })
		})).ScriptClient()
		s := &signaller{Peer: peer, trial: t, end: peer.Link.Client.Write}
		for id := range uint32(2) {
			peer.Submit(id+1, job{Partials: 1 << 40, PartialSize: 16, Pace: 100 * time.Millisecond}.request().Body)
		}
		moving := func() [2]bool {
			first, second := sent[1].Load(), sent[2].Load()
			time.Sleep(200*time.Millisecond + t.span(2*time.Second))
			return [2]bool{sent[1].Load() > first, sent[2].Load() > second}
		}
		for range 4 {
			require.Equal(t, [2]bool{true, true}, moving())
			scope := pick(t.dice, gen.FlowScopeConnection, gen.FlowScopeSession, gen.FlowScopeOperation)
			s.update(scope, pick(t.dice, hardStops...), 0, false)
			if t.chance(0.5) {
				s.update(scope, resume, ample, true)
				s.update((scope+1)%3, resume, ample, false)
			}
			require.Equal(t, [2]bool{false, scope == gen.FlowScopeOperation}, moving())
			s.update(scope, pick(t.dice, grant, resume), ample, false)
		}
	})
}
