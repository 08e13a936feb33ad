package interop

import (
	"context"
	"encoding/json"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

const (
	suiteRequest = "wire-external-request"
	suiteResult  = "wire-external-result"
)

// runAgainst runs a scenario in which the suite is the client. It also returns the types of the
// messages that the target sent on the session, and of those that its application was shown.
func runAgainst(t *testing.T, scenario rustpeer.WireCase, carrier rustpeer.Carrier, handler nnrp.HandlerFunc,
	react func(context.Context, *nnrp.ServerSession, gen.Metadata),
) (report rustpeer.WireReport, sent, shown []gen.MessageType) {
	sentTypes, shownTypes := make(chan gen.MessageType, 16), make(chan gen.MessageType, 16)
	server, _ := startGo(t, carrier, handler,
		nnrp.WithObserver(nnrp.Observer{Frame: func(outbound bool, p nnrp.Packet) {
			if outbound && p.Header.Type.Info().Family != gen.FamilyConnection {
				sentTypes <- p.Header.Type
			}
		}}),
		nnrp.WithEventHandler(func(ctx context.Context, session *nnrp.ServerSession, event nnrp.RuntimeEvent) {
			shownTypes <- event.Header.Type
			if react != nil {
				react(ctx, session, event.Metadata())
			}
		}))
	report = rustpeer.StartWireCase(t, scenario, server.locator, server.cert)()
	return report, collect(sentTypes), collect(shownTypes)
}

func collect[T any](from chan T) (all []T) {
	for len(from) > 0 {
		all = append(all, <-from)
	}
	return all
}

func TestConformanceCancel(t *testing.T) {
	t.Parallel()
	for scenario, carrier := range map[rustpeer.WireCase]rustpeer.Carrier{rustpeer.CancelOverTCP: rustpeer.TCP, rustpeer.CancelOverIPC: rustpeer.IPC} {
		t.Run(string(scenario), func(t *testing.T) {
			// The cancel may come with the submit, and then no handler starts. So the event handler sends the trace
			// that the suite waits for, and the suite takes that and the drop in either order.
			report, sent, _ := runAgainst(t, scenario, carrier, func(ctx context.Context, _ *nnrp.Operation) error {
				<-ctx.Done()
				assert.ErrorIs(t, context.Cause(ctx), nnrp.ErrCancelled)
				return ctx.Err()
			}, func(ctx context.Context, session *nnrp.ServerSession, m gen.Metadata) {
				if _, isCancel := m.(gen.ControlRequestMetadata); isCancel {
					assert.NoError(t, session.SendTraceContext(ctx, gen.TraceContextMetadata{TraceID: 7, SpanID: 8}, nil))
				}
			})
			assert.Equal(t, "Cancelled", report.Terminal)
			assert.ElementsMatch(t, []string{"Request", "Cancel", "TraceContext", "ResultDropReason"}, report.Order())
			assert.ElementsMatch(t, []gen.MessageType{gen.MessageTraceContext, gen.MessageResultDropReason}, sent)
			assert.EqualValues(t, 3, report.DropReason["drop_reason_code"])
			assert.EqualValues(t, 101, report.DropReason["operation_id"])
			assert.EqualValues(t, 7, report.TraceContext["trace_id"])
		})
	}
}

func TestConformanceDeadlineBeforeSubmit(t *testing.T) {
	t.Parallel()
	report, sent, _ := runAgainst(t, rustpeer.DeadlineOverTCP, rustpeer.TCP, func(ctx context.Context, op *nnrp.Operation) error {
		assert.False(t, op.Request().Deadline.IsZero(), "the handler knows the deadline")
		return op.Reply(ctx, []byte(suiteResult))
	}, nil)
	assert.Equal(t, "Success", report.Terminal)
	assert.Equal(t, []string{"Deadline", "Request", "ResultPush"}, report.Order())
	assert.Equal(t, []gen.MessageType{gen.MessageResultPush}, sent)
	assert.Equal(t, json.RawMessage("151"), report.Frames[2].Detail["operation_id"])
}

func TestConformanceCapabilityRouteCache(t *testing.T) {
	t.Parallel()
	missed := make(chan struct{})
	handler := func(ctx context.Context, op *nnrp.Operation) error {
		select {
		case <-missed:
		case <-ctx.Done():
		}
		return op.Reply(ctx, []byte(suiteResult))
	}
	report, sent, shown := runAgainst(t, rustpeer.CapabilityOverQUIC, rustpeer.QUIC, handler, func(ctx context.Context, session *nnrp.ServerSession, m gen.Metadata) {
		switch m := m.(type) {
		case gen.CapabilityMetadata:
			entries, err := nnrp.EncodeCapabilities(gen.CapabilityControlCapabilityCosts)
			assert.NoError(t, err)
			assert.NoError(t, session.SendCapabilityNegotiation(ctx, gen.CapabilityMetadata{ProfileID: m.ProfileID}, entries))
		case gen.CacheReferenceMetadata:
			assert.NoError(t, session.SendCacheMiss(ctx, gen.CacheMissMetadata{
				CacheNamespace: m.CacheNamespace, CacheKeyHi: m.CacheKeyHi, CacheKeyLo: m.CacheKeyLo,
				ProfileID: m.ProfileID, MissReason: gen.MissNotFound,
			}, nil))
			close(missed)
		}
	})
	assert.Equal(t, "Success", report.Terminal)
	assert.Equal(t, []string{"Request", "CapabilityNegotiation", "CapabilityNegotiation", "RouteHint", "CacheReference", "CacheMiss", "ResultPush"}, report.Order())
	assert.Equal(t, []gen.MessageType{gen.MessageCapabilityNegotiation, gen.MessageRouteHint, gen.MessageCacheReference}, shown)
	assert.Equal(t, []gen.MessageType{gen.MessageCapabilityNegotiation, gen.MessageCacheMiss, gen.MessageResultPush}, sent)
	assert.EqualValues(t, gen.MissNotFound, report.CacheMiss["miss_reason"])
}

func TestConformancePriorityDeadlineProxy(t *testing.T) {
	t.Parallel()
	// The handler chooses no drop: the server gives the reason by itself.
	report, sent, _ := runAgainst(t, rustpeer.PriorityProxyOverQUIC, rustpeer.QUIC, func(ctx context.Context, _ *nnrp.Operation) error {
		<-ctx.Done()
		assert.ErrorIs(t, context.Cause(ctx), nnrp.ErrStale)
		return ctx.Err()
	}, nil)
	assert.Equal(t, "Dropped", report.Terminal)
	assert.Equal(t, []string{"Request", "PriorityUpdate", "ExpireAt", "ResultDropReason"}, report.Order())
	assert.Equal(t, []gen.MessageType{gen.MessageResultDropReason}, sent)
	assert.EqualValues(t, 2, report.DropReason["drop_reason_code"])
	assert.EqualValues(t, 201, report.DropReason["operation_id"])
}

// Not parallel: the suite binds its port only after it was let go here, when another test could take it.
func TestConformanceProgressBackpressure(t *testing.T) {
	for scenario, scheme := range map[rustpeer.WireCase]string{rustpeer.ProgressFromTCP: "tcp", rustpeer.ProgressFromWebSocket: "ws"} {
		t.Run(string(scenario), func(t *testing.T) {
			free, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			require.NoError(t, free.Close())
			locator := scheme + "://" + free.Addr().String()
			wait := rustpeer.StartWireCase(t, scenario, locator, nil)

			var client *nnrp.Client
			require.Eventually(t, func() bool {
				client, err = dial(t, locator)
				return err == nil
			}, patience, patience/10000)
			session := open(t, client)
			_, err = session.SubmitNoWait(bounded(t), nnrp.TokenRequest(suiteRequest))
			require.NoError(t, err)
			var got []string
			for range 4 {
				event, err := session.NextEvent(bounded(t))
				require.NoError(t, err)
				message, _ := event.Runtime()
				got = append(got, message.Header.Type.Info().Name+" "+string(message.Body))
			}
			assert.Equal(t, []string{"PROGRESS stage", "CREDIT_UPDATE ", "PARTIAL_RESULT partial", "RESULT_PUSH " + suiteResult}, got)
			require.NoError(t, session.Close())

			report := wait()
			assert.Equal(t, "Success", report.Terminal)
			assert.Equal(t, []string{"Request", "Progress", "CreditUpdate", "PartialResult"}, report.Order())
		})
	}
}
