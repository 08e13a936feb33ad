package drift

import (
	"context"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// This file joins the package in testdata/drift, on an SDK in which a variable makes each of these messages invalid.

func TestAnOwnMessageThatBreaksARuleIsNamedAtOnce(t *testing.T) {
	for name, view := range map[string]*uint16{
		"ClientHello": &gen.BadViewOfClientHello, "ServerHelloAck": &gen.BadViewOfServerHelloAck,
		"TransportProbe": &gen.BadViewOfTransportProbe, "TransportProbeAck": &gen.BadViewOfTransportProbeAck,
		"SessionOpen": &gen.BadViewOfSessionOpen, "SessionOpenAck": &gen.BadViewOfSessionOpenAck,
		"ResultDrop": &gen.BadViewOfResultDrop, "FrameCancel": &gen.BadViewOfFrameCancel,
		"SessionClose": &gen.BadViewOfSessionClose, "SessionCloseAck": &gen.BadViewOfSessionCloseAck,
	} {
		t.Run(name, func(t *testing.T) {
			defer func(was uint16) { *view = was }(*view)
			*view = 0
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				start := time.Now()
				require.ErrorContains(t, converse(ctx, t), "rule good_view")
				require.Less(t, time.Since(start), 2*time.Second)
			})
		})
	}
}

// converse has the runtime send each message once, and returns the first error that is not an operation's own.
func converse(ctx context.Context, t *testing.T) error {
	server := nnrptest.NewServer(t, nnrp.HandlerFunc(func(ctx context.Context, op *nnrp.Operation) error {
		if len(op.Request().Body) > 0 {
			<-ctx.Done()
		}
		return &nnrp.DropError{}
	}), nnrp.WithLogger(slog.New(slog.DiscardHandler)))
	client, err := nnrp.Connect(ctx, nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(server.Accept)))
	if err != nil {
		return err
	}
	defer client.Close()
	session, err := client.OpenSession(ctx)
	if err != nil {
		return err
	}
	if _, err := session.Submit(ctx, nnrp.RawRequest(nil)); err != nil {
		return err
	}
	givenUp, giveUp := context.WithCancel(ctx)
	time.AfterFunc(time.Millisecond, giveUp)
	_, _ = session.Submit(givenUp, nnrp.RawRequest([]byte("wait")))
	synctest.Wait()
	if err := session.Err(); err != nil {
		return err
	}
	return session.Close()
}
