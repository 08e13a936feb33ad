// Package drift sends messages between a real client and server: of one revision in probe_test.go, and of two in
// pairs_test.go. It knows the schema only through the generated tables, so it compiles against any revision.
package drift

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/leanovate/gopter"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// methods holds the names of each message's methods, by its code and then by receiver.
var methods map[uint8]map[string]string

// message is all of a message that its sender chooses.
type message struct {
	Type     gen.MessageType
	Metadata string // encoded, since a NaN is not equal to itself
	Body     string
}

// chosen leaves out what is filled in on the way.
func chosen(t gen.MessageType, m gen.Metadata, body []byte, operationID uint64) message {
	m, _ = t.Readdress(encode(m), body, operationID)
	return message{t, string(encode(m)), string(body)}
}

// encode does not check m, whose lengths may be left zero.
func encode(m gen.Metadata) []byte {
	if m == nil {
		return nil
	}
	layout := gen.LayoutOf(reflect.TypeOf(m).Name())
	if layout == nil {
		return nil
	}
	data := make([]byte, layout.Size)
	for i, f := range layout.Fields {
		field, _ := binary.Append(nil, binary.LittleEndian, reflect.ValueOf(m).Field(i).Interface())
		copy(data[f.Offset:][:f.Width], field)
	}
	return data
}

// rig is a client and a server with one running operation.
type rig struct {
	*testing.T
	ctx     context.Context
	session *nnrp.Session
	op      *nnrp.Operation
	events  chan nnrp.RuntimeEvent // the server's
	answer  func(*nnrp.ServerSession, nnrp.RuntimeEvent)
	random  *gopter.GenParameters
}

func newRig(t *testing.T, request nnrp.Request, options ...nnrp.ClientOption) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, events: make(chan nnrp.RuntimeEvent, 8), random: gopter.DefaultGenParameters().CloneWithSeed(1)}
	started := make(chan *nnrp.Operation)
	server := nnrptest.NewServer(t, nnrp.HandlerFunc(func(_ context.Context, op *nnrp.Operation) error {
		started <- op
		<-ctx.Done()
		return ctx.Err()
	}), nnrp.WithLogger(slog.New(slog.DiscardHandler)), nnrp.WithEventHandler(func(_ context.Context, s *nnrp.ServerSession, e nnrp.RuntimeEvent) {
		r.events <- e
		if r.answer != nil && e.Header.Type.Info().IsQuestion {
			r.answer(s, e)
		}
	}))
	r.session, _ = server.Session(options...)
	_, err := r.session.SubmitNoWait(ctx, request)
	require.NoError(t, err)
	r.op = receive(r, started)
	return r
}

func receive[T any](r *rig, from <-chan T) (value T) {
	select {
	case value = <-from:
	case <-r.ctx.Done():
		require.FailNow(r, "nothing arrived", "the session's error is %v", r.session.Err())
	}
	return value
}

// send calls a generated method with random valid arguments, until it takes some. It returns the message and the
// method's results. change, unless nil, is given a pointer to the metadata first.
func (r *rig) send(receiver any, name string, t gen.MessageType, change func(reflect.Value)) (message, []reflect.Value) {
	for range 200 {
		p := gentest.Packets(t)(r.random).Result.(gentest.Packet)
		if sent, results := call(r.ctx, receiver, name, p, r.op.ID(), change); results != nil {
			return sent, results
		}
	}
	require.FailNow(r, "the method takes no valid message")
	return message{}, nil
}

// call gives a generated method the packet's metadata and body, for an operation. It returns no results if the method
// cannot send them.
func call(ctx context.Context, receiver any, name string, p gentest.Packet, id uint64, change func(reflect.Value)) (message, []reflect.Value) {
	t := p.Header.Type
	info, method := t.Info(), reflect.ValueOf(receiver).MethodByName(name)
	if _, forSession := receiver.(*nnrp.ServerSession); forSession {
		id = 0
	}
	drawn, _ := gen.DecodeMetadata(t, p.Meta)
	m, _ := t.Readdress(p.Meta, p.Body, id)
	// The runtime also fills in an epoch that is left zero.
	if flow, ok := gen.MsgFlowUpdate.From(t, m); ok && flow.CreditEpoch == 0 || info.Scope == gen.ScopeOperation && m.Operation() != id {
		return message{}, nil
	}
	// A server restates a time that has passed, or that is too far off to count down to.
	if timed, ok := m.(gen.SchedulingMetadata); ok && timed.DeadlineUnixMs != 0 {
		timed.DeadlineUnixMs = uint64(time.Now().Add(time.Hour).UnixMilli())
		m = timed
	}
	args := []reflect.Value{reflect.ValueOf(ctx)}
	if info.Metadata != nil {
		value := reflect.New(reflect.TypeOf(m))
		value.Elem().Set(reflect.ValueOf(m))
		if change != nil {
			change(value)
		}
		m, args = value.Elem().Interface().(gen.Metadata), append(args, value.Elem())
	}
	switch {
	case info.Capabilities:
		p.Body, _ = nnrp.EncodeCapabilities(gen.CapabilityTokens()[:2]...)
		fallthrough
	case info.Tail == gen.TailFree:
		args = append(args, reflect.ValueOf(p.Body))
	case info.Tail == gen.TailDeclared:
		args = append(args, reflect.ValueOf(drawn).MethodByName("SplitBody").Call([]reflect.Value{reflect.ValueOf(p.Body)})[:info.TailParts]...)
	}
	if len(args) < method.Type().NumIn() {
		args = append(args, reflect.ValueOf(id))
	}
	results := method.Call(args)
	err, _ := results[len(results)-1].Interface().(error)
	_, invalid := errors.AsType[*gen.ValidationError](err) // what is filled in may break a rule
	if invalid {
		return message{}, nil
	}
	return message{t, string(encode(m)), string(p.Body)}, results
}

func (r *rig) seen(e nnrp.RuntimeEvent) message {
	return chosen(e.Header.Type, e.Metadata(), e.Body, r.op.ID())
}

func (r *rig) toServer(t gen.MessageType, name string) {
	sent, results := r.send(r.session, name, t, nil)
	require.Nil(r, results[0].Interface())
	require.Equal(r, sent, r.seen(receive(r, r.events)))
}

func (r *rig) toClient(receiver any, t gen.MessageType, name string) {
	sent, results := r.send(receiver, name, t, nil)
	require.Nil(r, results[0].Interface())
	event, err := r.session.NextEvent(r.ctx)
	require.NoError(r, err)
	got, ok := event.Runtime()
	require.True(r, ok, "%v", event)
	require.Equal(r, sent, r.seen(got))

	result, ended := event.Result()
	state, terminal := t.Terminal()
	require.Equal(r, terminal, ended)
	if ended {
		require.Equal(r, state, result.State)
		require.Equal(r, state == gen.TerminalSuccess, result.Err() == nil)
		require.True(r, state != gen.TerminalSuccess || sent.Body == string(result.Body()), "the result lacks the body")
	}
}

func (r *rig) ask(t gen.MessageType, name string) {
	answerType, answered := t.Info().Answer, make(chan message, 1)
	answerWith := methods[uint8(answerType)]["server_session"]
	if answerWith != "" {
		r.answer = func(s *nnrp.ServerSession, e nnrp.RuntimeEvent) {
			answer, _ := r.send(s, answerWith, answerType, func(m reflect.Value) {
				if key := t.MatchKey(e.Metadata()); key != nil {
					m.MethodByName("Set" + reflect.TypeOf(key).Name()).Call([]reflect.Value{reflect.ValueOf(key)})
				}
			})
			answered <- answer
		}
	}
	sent, results := r.send(r.session, name, t, nil)
	err, _ := results[len(results)-1].Interface().(error)
	if answerWith == "" { // the runtime answers by itself
		require.NoError(r, err)
		return
	}
	require.Equal(r, sent, r.seen(receive(r, r.events)))
	var m gen.Metadata
	var body []byte
	for _, result := range results[:len(results)-1] {
		if m == nil {
			m, _ = result.Interface().(gen.Metadata)
		}
		body, _ = result.Interface().([]byte)
	}
	require.Equal(r, receive(r, answered), chosen(answerType, m, body, 0))
	_, refused := answerType.Refusal(m)
	require.Equal(r, refused, err != nil, "%v", err)
}

func TestEveryMethodsMessageArrivesWhole(t *testing.T) {
	require.NoError(t, json.Unmarshal([]byte(os.Getenv("METHODS")), &methods))
	require.NotEmpty(t, methods)
	for code, byReceiver := range methods {
		for receiver, name := range byReceiver {
			message := gen.MessageType(code)
			t.Run(message.String()+"/"+receiver, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					switch r := newRig(t, nnrp.RawRequest([]byte("x"))); {
					case receiver == "operation":
						r.toClient(r.op, message, name)
					case message.Info().IsAnswer && message.Info().Family == gen.FamilyConnection: // it may not come unasked
					case receiver == "server_session":
						r.toClient(r.op.Session(), message, name)
					case message.Info().IsQuestion:
						r.ask(message, name)
					default:
						r.toServer(message, name)
					}
				})
			})
		}
	}
}

// The messages without methods are those of the handshake, the submit and the close.
func TestTheRuntimesOwnMessagesArriveWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := gentest.ValidFrameSubmitMetadata()(gopter.DefaultGenParameters().CloneWithSeed(1)).Result.(gen.FrameSubmitMetadata)
		submit, _ := gen.MessageFrameSubmit.Readdress(encode(m), nil, 1)
		request := nnrp.Request{Metadata: submit.(gen.FrameSubmitMetadata), Body: []byte("input")}
		var ack gen.ServerHelloAckMetadata
		r := newRig(t, request, nnrp.WithObserver(nnrp.Observer{Frame: func(_ bool, p nnrp.Packet) {
			got, _ := gen.MsgServerHelloAck.Match(p.Header.Type, p.Meta)
			ack = cmp.Or(ack, got)
		}}))
		got := r.op.Request()
		require.Equal(t, chosen(gen.MessageFrameSubmit, request.Metadata, request.Body, 0), chosen(gen.MessageFrameSubmit, got.Metadata, got.Body, 0))
		require.Equal(t, slices.Max(gen.NamedValues[gen.PayloadKindBitmap]())<<1-1, ack.AcceptedPayloadKindBitmap, "every payload kind is offered")
		require.NoError(t, r.op.Reply(r.ctx, []byte("output")))
		result, err := r.session.NextResult(r.ctx)
		require.NoError(t, err)
		require.Equal(t, "output", string(result.Body()))
		require.NoError(t, r.session.Close())
	})
}
