package nnrp

import (
	"context"
	"fmt"

	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// Message is what a handler sends, before its ids and lengths are filled in.
type Message struct {
	Type     gen.MessageType
	Metadata gen.Metadata
	// Body has the parts of the body, in order. They are the sender's memory: replace one, and do not change or keep it.
	Body [][]byte
}

// SendFunc sends one message of an operation.
type SendFunc func(ctx context.Context, m Message) error

// Intercept has every later send of the operation go through intercept, which may pass it to send as it
// is, changed, several times or not at all. It is for middleware, before it calls the next handler:
// the interceptor added last sees a message first. What the server sends once the handler has
// returned does not pass through, since middleware sees and chooses that as the handler's error.
func (op *Operation) Intercept(intercept func(ctx context.Context, m Message, send SendFunc) error) {
	x, next := op.extras(), SendFunc(op.sendMessage)
	if outer := x.send.Load(); outer != nil {
		next = *outer
	}
	x.send.Store(new(SendFunc(func(ctx context.Context, m Message) error { return intercept(ctx, m, next) })))
}

func (op *Operation) sendMessage(ctx context.Context, m Message) error {
	if err := checkMetadataType(m.Type, m.Metadata); err != nil {
		return notSent(err)
	}
	if info := m.Type.Info(); !info.FromServer || info.Family == gen.FamilyConnection {
		return notSent(fmt.Errorf("%v is not a message that an operation sends", m.Type))
	}
	if m.Metadata == nil {
		m.Metadata = gen.NoMetadata{}
	}
	return sendNow(ctx, op, m.Type, &m.Metadata, m.Body)
}
