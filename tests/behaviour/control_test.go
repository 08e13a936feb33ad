package behaviour_test

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

const year2100 = 4_102_444_800_000

type methodCall struct {
	method  string
	message gen.MessageType
	m       gen.Metadata
	tails   []string
}

// methodCalls gives every field of every method's metadata a value of its own, where the rules allow.
func methodCalls(session uint32, op uint64) []methodCall {
	const entries = "\x11\x00control.supersede\x0c\x00object.delta"
	scheduling := func(n uint16) gen.Metadata {
		return gen.SchedulingMetadata{OperationID: op, ControlSequence: 100 + uint64(n), PriorityClass: n, PriorityDelta: -7, DeadlineUnixMs: year2100 + uint64(n), Flags: 3}
	}
	ending := gen.ControlRequestMetadata{OperationID: op, ControlSequence: 21, ReasonCode: 22, SourceRole: gen.RoleTool, Flags: 3, DiagnosticBytes: 4}
	capability := gen.CapabilityMetadata{ProfileID: 11, CapabilityCount: 2, CostModelID: 4, PreferenceRank: 5, LimitBytes: 1 << 40, LimitUnits: 1 << 41, BodyBytes: uint32(len(entries)), Flags: 3}
	hint := gen.RouteHintMetadata{OperationID: op, RouteID: 31, ExecutorClass: 7, AffinityClass: 5, DeadlineUnixMs: year2100, BodyBytes: 4, Flags: 2}
	delta := gen.ObjectDeltaMetadata{ObjectID: 41, DeltaSequence: 42, RegionOffset: 1 << 35, RegionBytes: 44, DeltaBytes: 5, Flags: 7, MetadataBytes: 4}
	tail := []string{"tail"}
	return []methodCall{
		{"UpdatePriority", gen.MessagePriorityUpdate, scheduling(11), nil},
		{"UpdateDeadline", gen.MessageDeadline, scheduling(12), nil},
		{"ExpireAt", gen.MessageExpireAt, scheduling(13), nil},
		{"UpdateBudget", gen.MessageBudgetUpdate, gen.BudgetMetadata{OperationID: op, ComputeBudgetUnits: 1 << 33, MemoryBudgetBytes: 1 << 34, BandwidthBudgetBytes: 1 << 35, TokenBudget: 51, Flags: 2}, nil},
		{"NegotiateCapabilities", gen.MessageCapabilityNegotiation, capability, []string{entries}},
		{"DegradeProfile", gen.MessageDegradeProfile, capability, []string{entries}},
		{"SendRouteHint", gen.MessageRouteHint, hint, tail},
		{"SendExecutionHint", gen.MessageExecutionHint, hint, tail},
		{"SendTraceContext", gen.MessageTraceContext, gen.TraceContextMetadata{TraceID: 1 << 60, SpanID: 1 << 61, ParentSpanID: 1 << 62, StageCode: 5, Flags: 3, BodyBytes: 4}, tail},
		{"SendControl", gen.MessageRetryAfter, gen.RetryAfterMetadata{ScopeID: 61, ControlSequence: 62, RetryAfterMs: 63, JitterMs: 64, ReasonCode: 65, SourceRole: gen.RoleScheduler, Flags: 2, DiagnosticBytes: 4}, tail},
		{"DeclareObject", gen.MessageObjectDeclare, gen.ObjectDescriptorMetadata{ObjectID: 41, ObjectKind: 9, ProducerRole: 7, ConsumerRole: 2, SessionID: session, ByteSize: 1 << 36, ComputeCostUnits: 71, MemoryLocationHint: 5, OwnershipHint: 6, LifetimeHintMs: 72, MetadataBytes: 4}, tail},
		{"ReferenceObject", gen.MessageObjectRef, gen.ObjectReferenceMetadata{ObjectID: 41, OperationID: op, ObjectVersion: 81, Offset: 82, Length: 83, Flags: 7, MetadataBytes: 4}, tail},
		{"PatchObject", gen.MessageObjectPatch, delta, []string{"tail", "delta"}},
		{"SendObjectDelta", gen.MessageObjectDelta, delta, []string{"tail", "delta"}},
		{"ReleaseObject", gen.MessageObjectRelease, gen.ObjectReleaseMetadata{ObjectID: 41, OperationID: op, ReleaseReason: 6, SourceRole: gen.RoleTool, Flags: 3, DiagnosticBytes: 4}, tail},
		{"ReferenceCache", gen.MessageCacheReference, gen.CacheReferenceMetadata{CacheNamespace: 91, ProfileID: 2, ReuseScope: 5, CacheKeyHi: 1 << 50, CacheKeyLo: 1 << 51, LeaseID: 92, ProducerTraceID: 93, ExpirationHintMs: 94, MetadataBytes: 4, Flags: 3}, tail},
		{"ReportCacheMiss", gen.MessageCacheMiss, gen.CacheMissMetadata{CacheNamespace: 91, ProfileID: 2, MissReason: 7, CacheKeyHi: 1 << 50, CacheKeyLo: 1 << 51, DiagnosticBytes: 4}, tail},
		{"InvalidateCache", gen.MessageCacheInvalidate, gen.CacheInvalidateMetadata{InvalidateScope: 3, CacheNamespace: 91, CacheKeyHi: 1 << 50, CacheKeyLo: 1 << 51, ReasonCode: 95}, nil},
		{"Cancel", gen.MessageCancel, ending, tail},
		{"Abort", gen.MessageAbort, ending, tail},
		{"Supersede", gen.MessageSupersede, gen.SupersedeMetadata{OldOperationID: op, NewOperationID: 9000, ControlSequence: 23, DropReasonCode: 2, Flags: 1, DiagnosticBytes: 4}, tail},
	}
}

func (c methodCall) invoke(r *rig, session *nnrp.Session, op uint64) {
	args := []reflect.Value{reflect.ValueOf(r.ctx)}
	if c.method == "SendControl" {
		args = append(args, reflect.ValueOf(c.message))
	}
	args = append(args, reflect.ValueOf(c.m))
	for _, tail := range c.tails {
		args = append(args, reflect.ValueOf([]byte(tail)))
	}
	if c.method == "SendTraceContext" {
		args = append(args, reflect.ValueOf(op))
	}
	require.Nil(r, reflect.ValueOf(session).MethodByName(c.method).Call(args)[0].Interface(), c.method)
}

// eachMethod calls the contract's 21 methods, each on a live operation, and has check look at what arrived.
func eachMethod(r *rig, check func(call methodCall, frame uint32)) {
	session := r.open()
	require.Len(r, methodCalls(0, 0), 21)
	var op uint64
	var frame uint32
	for i := range 21 {
		if op == 0 {
			frame++
			var err error
			op, err = session.SubmitNoWait(r.ctx, text("hold"))
			require.NoError(r, err)
		}
		call := methodCalls(session.ID(), op)[i]
		call.invoke(r, session, op)
		if call.message.Info().Scope == gen.ScopeSession {
			check(call, 0)
		} else {
			check(call, frame)
		}
		if call.message.Info().EndsOperation {
			op = 0
		}
	}
}

func TestTheRustServerDecodesEachMethodFieldForField(t *testing.T) {
	againstRust(t, func(r *rig) {
		eachMethod(r, func(call methodCall, frame uint32) {
			seen := r.rust.Await(r.T, rustpeer.Received, "")
			for seen.Message == "FrameSubmit" {
				seen = r.rust.Await(r.T, rustpeer.Received, "")
			}
			require.EqualValues(r, call.message, seen.Code, call.method)
			require.Equal(r, fieldsOf(call.m), seen.Fields, call.method)
			require.Equal(r, strings.Join(call.tails, ""), string(seen.Tail), call.method)
			require.EqualValues(r, frame, seen.Header["frame_id"], call.method)
		})
		require.Empty(r, r.rust.Events(rustpeer.PollFailed))
	})
}

func TestTheGoServerSeesEachMethodAsATypedEvent(t *testing.T) {
	onRuntimes(t, func(r *rig) {
		events := make(chan nnrp.RuntimeEvent, 32)
		r.serveGo(nnrp.HandlerFunc(func(ctx context.Context, _ *nnrp.Operation) error {
			<-ctx.Done()
			return ctx.Err()
		}), nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, e nnrp.RuntimeEvent) { events <- e }))
		eachMethod(r, func(call methodCall, frame uint32) {
			seen := <-events
			require.Equal(r, call.message, seen.Header.Type)
			require.Equal(r, call.m, seen.Metadata())
			require.Equal(r, strings.Join(call.tails, ""), string(seen.Body))
			require.Equal(r, frame, seen.Header.FrameID)
		})
	})
}

func TestEveryEventThatRustTakesIsDelivered(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open()
		_, err := session.SubmitNoWait(r.ctx, text("events"))
		require.NoError(r, err)
		count := 0
		for event := r.next(session); ; event = r.next(session) {
			if result, ended := event.Result(); ended {
				require.NoError(r, result.Err())
				break
			}
			count++
			got, _ := event.Runtime()
			sent := r.rust.Await(r.T, rustpeer.Sent, "")
			require.EqualValues(r, sent.Code, got.Header.Type)
			require.Equal(r, sent.Fields, fieldsOf(got.Metadata()), sent.Message)
			require.Equal(r, string(sent.Tail), string(got.Body), sent.Message)
		}
		require.Equal(r, 27, count)
	})
}

func TestZeroFieldsAreFilledAndGivenOnesChecked(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open()
		id := r.hold(session, "hold")
		entries, err := nnrp.EncodeCapabilities("object.delta", "cache.reference")
		require.NoError(r, err)
		for name, err := range map[string]error{
			"diagnostic_bytes":    session.Cancel(r.ctx, gen.ControlRequestMetadata{OperationID: id, DiagnosticBytes: 9}, []byte("why")),
			"deadline_set":        session.UpdateDeadline(r.ctx, gen.SchedulingMetadata{OperationID: id}),
			"capability_count":    session.NegotiateCapabilities(r.ctx, gen.CapabilityMetadata{CapabilityCount: 1}, entries),
			"not a registered":    session.DegradeProfile(r.ctx, gen.CapabilityMetadata{}, []byte("\x01\x00x")),
			"gen.BudgetMetadata":  session.SendControl(r.ctx, gen.MessageCancel, gen.BudgetMetadata{OperationID: id}, nil),
			"of type <nil>":       session.SendControl(r.ctx, gen.MessageCancel, nil, nil),
			"of type *gen.":       session.SendControl(r.ctx, gen.MessageDeadline, &gen.SchedulingMetadata{}, nil),
			"RESULT_PUSH is not":  session.SendControl(r.ctx, gen.MessageResultPush, gen.ResultPushMetadata{}, nil),
			"FRAME_SUBMIT is not": session.SendControl(r.ctx, gen.MessageFrameSubmit, gen.FrameSubmitMetadata{}, nil),
		} {
			require.ErrorContains(r, err, name)
			require.ErrorIs(r, err, nnrp.ErrNotSent)
		}
		require.NoError(r, session.NegotiateCapabilities(r.ctx, gen.CapabilityMetadata{}, entries))
		require.NoError(r, session.SendTraceContext(r.ctx, gen.TraceContextMetadata{TraceID: 1, SpanID: 2}, nil, 0))
		require.NoError(r, session.UpdatePriority(r.ctx, gen.SchedulingMetadata{OperationID: id}))
		require.NoError(r, session.Cancel(r.ctx, gen.ControlRequestMetadata{OperationID: id}, []byte("why")))

		require.Equal(r, []string{"FrameSubmit", "CapabilityNegotiation", "TraceContext", "PriorityUpdate", "Cancel"}, r.received(5))
		seen := r.rust.Events(rustpeer.Received)
		require.EqualValues(r, 2, seen[1].Fields["capability_count"])
		require.Zero(r, seen[2].Header["frame_id"])
		require.NotZero(r, seen[3].Fields["control_sequence"])
		require.Greater(r, seen[4].Fields["control_sequence"], seen[3].Fields["control_sequence"])
		require.EqualValues(r, 3, seen[4].Fields["diagnostic_bytes"])
		require.EqualValues(r, gen.RoleClient, seen[4].Fields["source_role"])
	})
}

func TestAnEarlyDeadlineIsHeldForItsSubmit(t *testing.T) {
	againstRust(t, func(r *rig) {
		session := r.open()
		timely, passed := text("timely"), text("passed")
		timely.OperationID, passed.OperationID = 2, 3
		require.NoError(r, session.UpdateDeadline(r.ctx, gen.SchedulingMetadata{OperationID: 2, DeadlineUnixMs: year2100}))
		require.NoError(r, session.UpdateDeadline(r.ctx, gen.SchedulingMetadata{OperationID: 3, DeadlineUnixMs: uint64(time.Now().UnixMilli())}))
		r.works(session)
		r.works(session) // the ids that it chooses go around the held ones

		_, err := session.Submit(r.ctx, passed)
		require.ErrorIs(r, err, nnrp.ErrExpired)
		require.ErrorIs(r, err, nnrp.ErrNotSent)
		result, err := session.Submit(r.ctx, timely)
		require.NoError(r, err)
		require.NoError(r, result.Err())
		require.Equal(r, []string{"FrameSubmit", "FrameSubmit", "Deadline", "FrameSubmit"}, r.received(4))
	})
}
