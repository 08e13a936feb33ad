package faults_test

import (
	"bytes"
	"encoding/binary"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestARetryTimeHoldsBackTheScopeThatItNames(t *testing.T) {
	const ms, wait = 1500, 1500 * time.Millisecond
	retryAfter := func(scope uint64) gen.TypedMetadata {
		return gen.MsgRetryAfter.With(gen.RetryAfterMetadata{ScopeID: scope, RetryAfterMs: ms, SourceRole: gen.RoleServer})
	}
	pressure := func(level gen.PressureLevel, flags gen.PressureFlags) gen.PressureMetadata {
		return gen.PressureMetadata{PressureLevel: level, CreditWindow: 2, RetryAfterMs: ms, Flags: flags}
	}
	recoverable := func(scope gen.ErrorScope) gen.TypedMetadata {
		return gen.MsgErrorRecoverable.With(gen.RecoverableErrorMetadata{
			ErrorCode: gen.ErrorLimitExceeded, ErrorScope: scope, RetryAfterMs: ms, SourceRole: gen.RoleServer,
		})
	}
	const id = 7 // of the session, and of an operation on it
	onSession, onOperation := gen.Header{SessionID: id}, gen.Header{SessionID: id, FrameID: 1}
	for name, c := range map[string]struct {
		header       gen.Header
		m            gen.TypedMetadata
		own, sibling time.Duration
	}{
		"the connection":                {onSession, retryAfter(0), wait, wait},
		"the session":                   {onSession, retryAfter(id), wait, 0},
		"the session, from outside it":  {gen.Header{}, retryAfter(id), wait, 0},
		"an operation with the same id": {onOperation, retryAfter(id), 0, 0},
		"soft pressure":                 {onSession, gen.MsgBackpressure.With(pressure(gen.PressureSoft, 0)), wait, 0},
		"hard pressure":                 {onSession, gen.MsgBackpressure.With(pressure(gen.PressureHard, 0)), wait, 0},
		"pressure on the connection":    {onSession, gen.MsgBackpressure.With(pressure(gen.PressureSoft, gen.PressureAppliesToConnection)), wait, wait},
		"pressure on an operation":      {onOperation, gen.MsgBackpressure.With(pressure(gen.PressureHard, gen.PressureAppliesToOperation)), 0, 0},
		"credit":                        {onSession, gen.MsgCreditUpdate.With(pressure(0, 0)), wait, 0},
		"an error of the connection":    {onSession, recoverable(gen.ErrorScopeConnection), wait, wait},
		"an error of the session":       {onSession, recoverable(gen.ErrorScopeSession), wait, 0},
		"an error of a frame":           {onOperation, recoverable(gen.ErrorScopeFrame), 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				client, link := scripted(t).Connect()
				own, sibling := open(t, client, nnrp.WithSessionID(id)), open(t, client)
				request := say("deaf 1h")
				request.OperationID = id
				start(t, own, request)
				synctest.Wait()
				c.header.Type = c.m.Type
				_, err := link.Server.Write(encoded(t, packet(t, c.header, c.m.Metadata)))
				require.NoError(t, err)
				time.Sleep(5 * time.Millisecond)

				waits := make(chan time.Duration)
				go func() { waits <- timed(func() { requireEcho(t, sibling, 1) }) }()
				assert.InDelta(t, c.own, timed(func() { requireEcho(t, own, 1) }), float64(5*time.Millisecond), "its own session")
				assert.InDelta(t, c.sibling, <-waits, float64(5*time.Millisecond), "a sibling")
			})
		})
	}
}

// echoingTags is the connection to a server that answers an open with the client's own tag.
type echoingTags struct{ net.Conn }

func (c echoingTags) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	limits := nnrp.DefaultLimits()
	servers := binary.LittleEndian.AppendUint64(nil, message.ServerTag(limits.BodyBudget))
	clients := binary.LittleEndian.AppendUint64(nil, message.ClientTag(limits.KeepAlive))
	copy(b, bytes.ReplaceAll(b[:n], servers, clients))
	return n, err
}

func TestAServerThatEchoesOurTagIsNotAGoOne(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var received []gen.MessageType
		server := scripted(t, nnrp.WithObserver(nnrp.Observer{Frame: func(sent bool, p nnrp.Packet) {
			if !sent && p.Header.Type.Info().Family != gen.FamilyConnection {
				received = append(received, p.Header.Type)
			}
		}}))
		session := open(t, dial(t, nnrptest.Endpoint, nnrp.WithProviders(nnrptest.Provider(func(link *nnrptest.Link) {
			link.Client = echoingTags{link.Client}
			server.Accept(link)
		}))))
		request := nnrp.RawRequest(append([]byte("deaf 1s "), filler(100_000)...))
		request.Priority = &gen.SchedulingMetadata{PriorityClass: 1}
		require.NoError(t, submit(t, session, request).Err())
		synctest.Wait()
		assert.Equal(t, []gen.MessageType{gen.MessageFrameSubmit, gen.MessagePriorityUpdate}, received, "no credit, and no control ahead")
	})
}
