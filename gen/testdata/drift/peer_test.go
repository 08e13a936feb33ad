package drift

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"os"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/leanovate/gopter"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

// patience bounds one trial. No trial that passes waits for a clock.
const patience = 20 * time.Second

// Meaning is what one revision takes a message to say, in terms that another can compare.
type Meaning struct {
	Type   string // empty if the revision refuses the message
	Fields map[string]string
	Body   string
}

func meaningOf(t gen.MessageType, m gen.Metadata, body []byte) Meaning {
	meaning := Meaning{Type: t.String(), Fields: map[string]string{}, Body: string(body)}
	if t.Info().Metadata == nil {
		return meaning
	}
	for i, f := range t.Info().Metadata.Fields {
		value := reflect.ValueOf(m).Field(i)
		if value.CanUint() { // and not an enum's name, which the other revision may lack
			value = reflect.ValueOf(value.Uint())
		}
		meaning.Fields[strings.TrimSuffix(f.Name, "_renamed")] = fmt.Sprint(value)
	}
	delete(meaning.Fields, "deadline_unix_ms") // a Go server restates it by its own clock
	return meaning
}

// agrees compares the fields that both revisions have.
func (m Meaning) agrees(other Meaning) bool {
	for name, value := range m.Fields {
		if theirs, known := other.Fields[name]; known && theirs != value {
			return false
		}
	}
	return m.Type == other.Type && m.Body == other.Body
}

func read(h gen.Header, meta, body []byte) Meaning {
	if _, err := gen.CheckMessage(&h, meta, body); err != nil {
		return Meaning{}
	}
	m, _ := gen.DecodeMetadata(h.Type, meta)
	return meaningOf(h.Type, m, body)
}

// Peer is the client and the server of one revision. A trial drives one end of each of two, through net/rpc.
type Peer struct {
	client, server *end
}

// end is a client or a server, for one trial. Its session has two operations running: the target, which the message
// is about if it is about any, and a bystander.
type end struct {
	ctx   context.Context
	close func()

	session    *nnrp.Session                     // a client's
	ids        map[string]uint64                 // a client's, by the request's body
	operations map[string]func() *nnrp.Operation // a server's, which wait until that has started

	told context.Context // ends once the other end has refused something, or the trial's time is up
	tell func()

	mu      sync.Mutex
	sending gen.MessageType
	outcome Outcome
}

// The bodies of a trial's requests.
const (
	target    = "target"
	bystander = "bystander"
	marker    = "marker"  // answered at once, so its result shows that all before it was handled
	release   = "release" // has the target and then the bystander answered
)

// Outcome is what one end saw of a trial.
type Outcome struct {
	Sent        *Meaning // as it left, with what the runtime filled in
	OnOperation bool     // it was sent on an operation's frame
	Withheld    bool     // it was not sent, since the other end lacks a capability
	Told        string   // why the other end refused something
	Received    []Meaning
	Succeeded   map[string]bool // a client's requests, by body
	Err         string          // why the session did not last
}

func newEnd() *end {
	e := &end{outcome: Outcome{Succeeded: map[string]bool{}}}
	e.ctx, e.close = context.WithTimeout(context.Background(), patience)
	e.told, e.tell = context.WithCancel(e.ctx)
	return e
}

func (e *end) record(change func(*Outcome)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.outcome)
}

func (e *end) receive(t gen.MessageType, m gen.Metadata, body []byte) {
	e.record(func(o *Outcome) { o.Received = append(o.Received, meaningOf(t, m, body)) })
}

func (e *end) observer() nnrp.Option {
	return nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, p nnrp.Packet) {
		e.record(func(o *Outcome) {
			isRefusal := p.Header.Type == gen.MessageErrorRecoverable || p.Header.Type == gen.MessageResultDropReason
			if sent && p.Header.Type == e.sending && o.Sent == nil {
				o.Sent, o.OnOperation = new(read(p.Header, p.Meta, p.Body)), p.Header.FrameID != 0
			} else if !sent && isRefusal {
				o.Told += string(p.Body)
				e.tell()
			}
		})
	}})
}

// Listen starts a server for one trial.
func (p *Peer) Listen(_ bool, address *string) error {
	e, started := newEnd(), map[string]chan *nnrp.Operation{}
	e.operations = map[string]func() *nnrp.Operation{}
	for _, name := range []string{target, bystander} {
		started[name] = make(chan *nnrp.Operation, 1)
		e.operations[name] = sync.OnceValue(func() *nnrp.Operation { return <-started[name] })
	}
	handle := func(ctx context.Context, op *nnrp.Operation) error {
		switch name := string(op.Body()); name {
		case target, bystander:
			started[name] <- op
			<-ctx.Done()
			return ctx.Err()
		case release:
			_ = e.operations[target]().Reply(ctx, nil) // the message may have ended it
			_ = e.operations[bystander]().Reply(ctx, nil)
		case marker:
		default:
			m := op.Request().Metadata
			m.OperationID = op.ID()
			e.receive(gen.MessageFrameSubmit, m, op.Body())
		}
		return op.Reply(ctx, nil)
	}
	server := nnrp.NewServer(nnrp.HandlerFunc(handle), e.observer(), nnrp.WithLogger(slog.New(slog.DiscardHandler)),
		nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, event nnrp.RuntimeEvent) {
			e.receive(event.Header.Type, event.Metadata(), event.Body)
		}))
	context.AfterFunc(e.ctx, func() { _ = server.Close() })
	p.server = e
	addresses, err := server.Listen("nnrp://127.0.0.1:0")
	*address = strings.Join(addresses, "")
	return err
}

// Connect starts a client for one trial, and its two operations.
func (p *Peer) Connect(address string, _ *bool) error {
	e := newEnd()
	p.client, e.ids = e, map[string]uint64{}
	client, err := nnrp.Dial(e.ctx, address, e.observer())
	if err != nil {
		return err
	}
	context.AfterFunc(e.ctx, func() { _ = client.Close() })
	e.session, err = client.OpenSession(e.ctx)
	if err != nil {
		return err
	}
	for _, name := range []string{target, bystander} {
		e.ids[name], err = e.session.SubmitNoWait(e.ctx, nnrp.RawRequest([]byte(name)))
		if err != nil {
			return err
		}
	}
	return e.ask(marker)
}

func (e *end) ask(body string) error {
	result, err := e.session.Submit(e.ctx, nnrp.RawRequest([]byte(body)))
	if err != nil {
		return err
	}
	return result.Err()
}

// Sample is a valid message of the revision that drew it.
type Sample struct {
	Data     []byte
	Meaning  Meaning
	Receiver string // what has the method that sends it
}

// Draw returns samples of a message for each of its methods, by the receiver of that.
func (*Peer) Draw(t gen.MessageType, samples *map[string][]Sample) error {
	const count = 200
	random, packets := gopter.DefaultGenParameters().CloneWithSeed(int64(t)), gentest.Packets(t)
	receivers := methods[uint8(t)]
	if t == gen.MessageFrameSubmit {
		receivers = map[string]string{"session": "SubmitNoWait"}
	}
	*samples = map[string][]Sample{}
	for range count {
		p := packets(random).Result.(gentest.Packet)
		if id, _ := gen.CheckMessage(&p.Header, p.Meta, p.Body); id == 0 && t.Info().Scope == gen.ScopeOperation {
			continue // it could not be addressed to the target
		}
		for receiver := range receivers {
			(*samples)[receiver] = append((*samples)[receiver], Sample{p.Data, read(p.Header, p.Meta, p.Body), receiver})
		}
	}
	return nil
}

func (s Sample) packet() (p gentest.Packet, err error) {
	err = p.Header.UnmarshalBinary(s.Data[:gen.HeaderSize])
	rest := s.Data[gen.HeaderSize:]
	p.Meta, p.Body = rest[:p.Header.MetaLen], rest[p.Header.MetaLen:]
	return p, err
}

func (s Sample) fromClient() bool { return s.Receiver == "session" }

// Read tells what this revision's codecs make of another's samples. That picks the few that are worth a trial.
func (*Peer) Read(samples []Sample, meanings *[]Meaning) error {
	*meanings = make([]Meaning, len(samples))
	for i, s := range samples {
		p, err := s.packet()
		if err != nil {
			continue
		}
		if info := p.Header.Type.Info(); s.fromClient() && info.FromClient || !s.fromClient() && info.FromServer {
			(*meanings)[i] = read(p.Header, p.Meta, p.Body)
		}
	}
	return nil
}

// Send sends a sample by its method. What came of that is in the two outcomes.
func (p *Peer) Send(s Sample, _ *bool) error {
	packet, err := s.packet()
	if err != nil {
		return err
	}
	e, t := p.endOf(s.fromClient()), packet.Header.Type
	e.record(func(*Outcome) { e.sending = t })
	var results []reflect.Value
	switch method := methods[uint8(t)][s.Receiver]; {
	case t == gen.MessageFrameSubmit:
		m := gen.MsgFrameSubmit.Read(packet.Meta)
		m.OperationID = 0
		_, err = e.session.Submit(e.ctx, nnrp.Request{Metadata: m})
	case s.fromClient():
		_, results = call(e.ctx, e.session, method, packet, e.ids[target], nil)
	case s.Receiver == "operation":
		op := e.operations[target]()
		_, results = call(e.ctx, op, method, packet, op.ID(), nil)
	default:
		_, results = call(e.ctx, e.operations[target]().Session(), method, packet, 0, nil)
	}
	if results != nil {
		err, _ = results[len(results)-1].Interface().(error)
	}
	e.record(func(o *Outcome) { o.Withheld = errors.Is(err, errors.ErrUnsupported) && o.Sent == nil })
	return nil
}

// Question is for a client or a server to put to the other end.
type Question struct {
	Client     bool
	Capability string
}

// Supports asks whether the other end has a capability.
func (p *Peer) Supports(q Question, has *bool) (err error) {
	if q.Client {
		*has, err = p.client.session.Supports(p.client.ctx, q.Capability)
	} else {
		*has, err = p.server.operations[target]().Session().Supports(p.server.ctx, q.Capability)
	}
	return err
}

func (p *Peer) endOf(client bool) *end {
	if client {
		return p.client
	}
	return p.server
}

// Settle has the client wait until the message and any refusal of it have been handled, and its operations have ended.
func (p *Peer) Settle(_ bool, _ *bool) error {
	if err := p.client.settle(); err != nil {
		p.client.record(func(o *Outcome) { o.Err = err.Error() })
	}
	return nil
}

func (e *end) settle() error {
	if err := errors.Join(e.ask(marker), e.ask(release)); err != nil {
		return err
	}
	for {
		event, err := e.session.NextEvent(e.ctx)
		if err != nil {
			return err
		}
		if got, ok := event.Runtime(); ok {
			e.receive(got.Header.Type, got.Metadata(), got.Body)
		}
		result, ended := event.Result()
		for name, id := range e.ids {
			if ended && result.OperationID == id {
				e.record(func(o *Outcome) { o.Succeeded[name] = result.Err() == nil })
			}
		}
		if ended && result.OperationID == e.ids[bystander] {
			return nil
		}
	}
}

// AwaitRefusal waits until the client or the server has been told of one, if it sent its message.
// A drop may leave after later results.
func (p *Peer) AwaitRefusal(client bool, _ *bool) error {
	e, sent := p.endOf(client), false
	e.record(func(o *Outcome) { sent = o.Sent != nil })
	if sent {
		<-e.told.Done()
	}
	return nil
}

// Finish stops the client or the server, and returns what it saw.
func (p *Peer) Finish(client bool, outcome *Outcome) error {
	e := p.endOf(client)
	e.record(func(o *Outcome) { *outcome, *o = *o, Outcome{} })
	e.close()
	return nil
}

// pipes joins a reader and a writer into a connection.
type pipes struct {
	io.Reader
	io.WriteCloser
}

// TestPeer is no test. It serves a Peer on the standard streams, for TestPairs.
func TestPeer(t *testing.T) {
	require.NoError(t, json.Unmarshal([]byte(os.Getenv("METHODS")), &methods))
	require.NoError(t, rpc.Register(&Peer{}))
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
}
