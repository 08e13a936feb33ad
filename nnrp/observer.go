package nnrp

import (
	"context"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Observer is a set of hooks for tracing and metrics, any of which may be nil. They are called
// concurrently and some under locks, so they must be quick and, [Session.Stats] aside, must not
// call the SDK.
type Observer struct {
	// OperationStart comes first. On a client it may change the request, as to set its Trace.
	// The context that it returns goes to the operation's other hooks and, on a server, to the handler.
	// On a server the hook may keep the request's body. On a client that is the caller's memory, so it may not.
	OperationStart func(ctx context.Context, request *Request) context.Context
	// SlotWait reports that a client's submit had to wait for the in-flight limit or a pause.
	SlotWait func(ctx context.Context, waited time.Duration)
	// FirstPartial reports the first partial result that was received or sent.
	FirstPartial func(ctx context.Context)
	// OperationEnd comes once for each OperationStart.
	OperationEnd func(ctx context.Context, summary OperationSummary)
	// LinkUp reports a connection whose handshake is complete.
	LinkUp func(LinkInfo)
	// LinkDown comes once for each LinkUp.
	LinkDown func(link LinkInfo, cause error)
	// Frame is shown each packet, which is valid only during the call. Resume tokens and credentials are left out.
	Frame func(sent bool, packet Packet)
}

// OperationSummary is how an observed operation went.
type OperationSummary struct {
	SessionID uint32
	// OperationID is 0 if the request was never sent.
	OperationID uint64
	State       gen.ResultTerminalState
	// Err is nil on success.
	Err      error
	Duration time.Duration
	// RequestBytes is the submit's body. ResponseBytes is the bodies of all that answered it.
	RequestBytes, ResponseBytes int
}

// LinkInfo identifies a connection.
type LinkInfo struct {
	Transport gen.TransportID
	// Peer is the server's locator on a client, and the client's address on a server.
	Peer string
}

func (o *Observer) linkUp(link LinkInfo) {
	if o != nil && o.LinkUp != nil {
		o.LinkUp(link)
	}
}

func (o *Observer) linkDown(link LinkInfo, cause error) {
	if o != nil && o.LinkDown != nil {
		o.LinkDown(link, cause)
	}
}

func (o *Observer) tap() wire.Tap {
	if o == nil || o.Frame == nil {
		return nil
	}
	return func(sent bool, p wire.Packet) {
		if p.Header.Validate() != nil {
			return // a hook may take it that every type has its Info
		}
		if holdsSecret(&p) {
			p.Body = nil
		}
		o.Frame(sent, Packet(p))
	}
}

// holdsSecret tells whether the packet's body may have credentials or a resume token.
func holdsSecret(p *wire.Packet) bool {
	if p.Header.Type == gen.MessageSessionOpenAck {
		ack, _ := message.Salvage(p).(gen.SessionOpenAckMetadata)
		return ack.ResumeTokenBytes != 0
	}
	return p.Header.Type == gen.MessageSessionOpen
}

// observation follows one operation. Its methods do nothing on nil, which is the unobserved case.
type observation struct {
	observer   *Observer
	ctx        context.Context
	start      time.Duration
	summary    OperationSummary
	sawPartial bool
}

// observe shows the hook a copy of the request, so that an unobserved one stays off the heap.
func (o *Observer) observe(ctx context.Context, sessionID uint32, request *Request) *observation {
	w := &observation{observer: o, ctx: ctx, start: wire.Now()}
	if o.OperationStart != nil {
		shown := *request
		if derived := o.OperationStart(ctx, &shown); derived != nil {
			w.ctx = derived
		}
		*request = shown
	}
	w.summary.SessionID, w.summary.RequestBytes = sessionID, request.size()
	return w
}

func (w *observation) waitedSince(start time.Time) {
	if w != nil && w.observer.SlotWait != nil {
		w.observer.SlotWait(w.ctx, time.Since(start))
	}
}

func (w *observation) response(t gen.MessageType, bodyBytes int) {
	if w == nil {
		return
	}
	w.summary.ResponseBytes += bodyBytes
	if t == gen.MessagePartialResult && !w.sawPartial && w.observer.FirstPartial != nil {
		w.sawPartial = true
		w.observer.FirstPartial(w.ctx)
	}
}

func (w *observation) end(operationID uint64, state gen.ResultTerminalState, err error) {
	if w != nil && w.observer.OperationEnd != nil {
		w.summary.OperationID, w.summary.State, w.summary.Err = operationID, state, err
		w.summary.Duration = wire.Now() - w.start
		w.observer.OperationEnd(w.ctx, w.summary)
	}
}
