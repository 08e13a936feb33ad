package nnrptest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/leanovate/gopter"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/gen/gentest"
)

const (
	fuzzSeeds = 100 // of generated requests, and of scripts of controls
	// A handler is cancelled once it has run for fuzzRunTime, and has then hung if it takes fuzzStopTime to
	// return. Go's fuzzer gives up on an input after 10 s.
	fuzzRunTime  = 100 * time.Millisecond
	fuzzStopTime = 5 * time.Second
)

// FuzzHandler makes f a fuzz target for a handler. Each input is a request with valid metadata, so that it
// reaches the handler, and valid controls that come with it or while it runs. An input fails if the handler
// or the server's event handler panics, or if the handler does not return when it is cancelled.
// An error that the handler returns is no failure, so have it panic on what must never happen.
//
// The search starts from the examples, of which only the metadata and the body count, and from generated
// token, payload and tensor requests. Plain `go test` runs those, and `go test -fuzz` goes on from them.
// Each input gets a server of its own with the options, a token session, and real time.
func FuzzHandler(f *testing.F, handler nnrp.Handler, examples []nnrp.Request, options ...nnrp.ServerOption) {
	f.Helper()
	parameters := gopter.DefaultGenParameters().CloneWithSeed(1)
	requests := slices.Clone(examples)
	if len(examples) == 0 {
		examples = []nnrp.Request{nnrp.TokenRequest("hello")}
	}
	for range fuzzSeeds {
		drawn, _ := gentest.Bodies()(parameters).Retrieve()
		requests = append(requests, nnrp.Request{Metadata: drawn.(gentest.Body).Submit, Body: drawn.(gentest.Body).Data})
	}
	for _, r := range append(requests, nnrp.RawRequest(nil), nnrp.RawRequest([]byte("hello"))) {
		addRequest(f, r, nil)
	}
	for i, script := range fuzz.Scripts(parameters, fuzzSeeds) {
		addRequest(f, examples[i%len(examples)], script)
	}
	hung := false
	f.Fuzz(func(t *testing.T, onePayload bool, description, data, script []byte) {
		if hung {
			t.Skip("an earlier input hung, and each that does takes seconds")
		}
		defer func(start time.Time) { hung = t.Failed() && time.Since(start) >= fuzzStopTime }(time.Now())
		runInput(t, handler, options, requestOf(onePayload, description, data), script)
	})
}

// addRequest adds a request of one payload as that payload, whose length can then change with no harm to the body's structure.
func addRequest(f *testing.F, r nnrp.Request, script []byte) {
	r.Body, r.BodyParts = slices.Concat(append([][]byte{r.Body}, r.BodyParts...)...), nil
	r.Metadata.OperationID = 1
	meta, err := r.Metadata.MarshalBinary()
	must(f, err)
	f.Add(false, meta, r.Body, script)
	if payloads, _ := r.Payloads(); len(payloads) == 1 {
		p := payloads[0]
		descriptor, err := gen.TypedPayloadDescriptor{
			ProfileID: p.Profile, PayloadKind: p.Kind, DescriptorFlags: p.Flags, SchemaID: p.SchemaID, SchemaVersion: p.SchemaVersion, StreamSemantics: p.Semantics,
		}.MarshalBinary()
		must(f, err)
		f.Add(true, descriptor, p.Data, script)
	}
}

// requestOf makes a valid request of any input. A description that breaks a rule gives way to a plain one.
func requestOf(onePayload bool, description, data []byte) nnrp.Request {
	if !onePayload {
		r := nnrp.Request{Body: data}
		if r.Metadata.UnmarshalBinary(description) != nil {
			return nnrp.RawRequest(data)
		}
		return r
	}
	var d gen.TypedPayloadDescriptor
	invalid := d.UnmarshalBinary(description)
	r, err := nnrp.PayloadRequest(nnrp.Payload{
		Kind: d.PayloadKind, Profile: d.ProfileID, Flags: d.DescriptorFlags, SchemaID: d.SchemaID, SchemaVersion: d.SchemaVersion, Semantics: d.StreamSemantics, Data: data,
	})
	if cmp.Or(invalid, err) != nil {
		return nnrp.TokenRequest(string(data))
	}
	return r
}

func runInput(t *testing.T, handler nnrp.Handler, options []nnrp.ServerOption, r nnrp.Request, script []byte) {
	const id = 1
	started, returned, panics := make(chan struct{}), make(chan struct{}), make(panicLog, 1)
	server := NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		defer close(returned)
		defer func() {
			if value := recover(); value != nil {
				panics.add(fmt.Sprintf("the handler panicked: %v\n%s", value, debug.Stack()))
			}
		}()
		close(started)
		return handler.ServeNNRP(ctx, op)
	}), append(slices.Clone(options), nnrp.WithLogger(slog.New(panics)))...)

	peer := server.ScriptClient()
	r.Metadata.OperationID = id
	submit, err := nnrp.NewPacket(gen.Header{Type: gen.MessageFrameSubmit, SessionID: peer.SessionID, FrameID: id}, r.Metadata, r.Body)
	must(t, err)
	early, late := []byte(rawpacket.New(submit.Header, submit.Meta, submit.Body)), []byte(nil)
	input := fmt.Sprintf("the request: %+v with the body %q", r.Metadata, r.Body)
	for _, control := range fuzz.ReadScript(script, peer.SessionID, id) {
		when := "with it"
		if control.Late {
			when, late = "later", append(late, control.Packet...)
		} else {
			early = append(early, control.Packet...)
		}
		m, _ := gen.DecodeMetadata(control.Packet.Type(), control.Packet.Meta()) // it is valid
		input += fmt.Sprintf("\n%s: %v %+v %q", when, control.Packet.Type(), m, control.Packet.Body())
	}

	ended, ponged := drain(peer)
	_, _ = peer.Link.Client.Write(early) // a failure ends the reading too
	select {
	case <-started:
	case <-ended: // the server may refuse by itself, as for an object that is not cached
	case <-time.After(fuzzStopTime):
	}
	_, _ = peer.Link.Client.Write(late)
	if closesWithin(started, 0) && !closesWithin(returned, fuzzRunTime) {
		peer.Send(gen.Header{Type: gen.MessageFrameCancel, FrameID: id}, gen.NoMetadata{})
		if !closesWithin(returned, fuzzStopTime) {
			t.Fatalf("the handler has not returned %v after it was cancelled\n%s", fuzzStopTime, input)
		}
	}
	awaitEvents(t, server, peer, ponged)
	if len(panics) > 0 {
		t.Fatalf("%s\n%s", input, <-panics)
	}
}

// drain reads all that the server sends. Its channels close at the first terminal and at a PONG, or when the link ends.
func drain(peer *Peer) (ended, ponged <-chan struct{}) {
	pong, gotPong := context.WithCancel(context.Background())
	terminal, gotTerminal := context.WithCancel(pong)
	go func() {
		defer gotPong()
		defer gotTerminal()
		for p := range peer.inbox {
			if _, isTerminal := p.Header.Type.Terminal(); isTerminal {
				gotTerminal()
			} else if p.Header.Type == gen.MessagePong {
				gotPong()
			}
		}
	}()
	return terminal.Done(), pong.Done()
}

// awaitEvents lets the server take in all that was sent, and its event handler finish.
func awaitEvents(t *testing.T, server *Server, peer *Peer, ponged <-chan struct{}) {
	peer.Send(gen.Header{Type: gen.MessagePing}, gen.NoMetadata{})
	closesWithin(ponged, fuzzStopTime)
	peer.Link.Cut()
	ctx, cancel := context.WithTimeout(t.Context(), fuzzStopTime)
	defer cancel()
	if errors.Is(server.Shutdown(ctx), context.DeadlineExceeded) {
		t.Errorf("the event handler has not returned after %v", fuzzStopTime)
	}
}

func closesWithin(done <-chan struct{}, limit time.Duration) bool {
	select {
	case <-done:
		return true
	default:
	}
	select {
	case <-done:
		return true
	case <-time.After(limit):
		return false
	}
}

// panicLog is a server's log that keeps only the first panic.
type panicLog chan string

func (l panicLog) add(text string) {
	select {
	case l <- text:
	default:
	}
}

func (l panicLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }
func (l panicLog) WithAttrs([]slog.Attr) slog.Handler               { return l }
func (l panicLog) WithGroup(string) slog.Handler                    { return l }

func (l panicLog) Handle(_ context.Context, record slog.Record) error {
	values := map[string]slog.Value{}
	for attr := range record.Attrs {
		values[attr.Key] = attr.Value
	}
	if value, ok := values["panic"]; ok {
		l.add(fmt.Sprintf("%s: %v\n%v", record.Message, value, values["stack"]))
	}
	return nil
}
