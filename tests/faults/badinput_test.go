package faults_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

type blast int

const (
	hitsOperation blast = iota
	hitsSession
	hitsConnection
)

type badInput struct {
	data []byte
	hits blast
	says string
}

// badInputs are wrong from either side, when session 1 has operation 1 in flight on frame 1.
func badInputs(t *testing.T) map[string]badInput {
	cancel := func(id uint64) nnrp.Packet {
		return packet(t, gen.Header{Type: gen.MessageCancel, SessionID: 1, FrameID: 1}, cancelOf(id))
	}
	cutShort := func(p nnrp.Packet) []byte {
		p.Meta = p.Meta[:8]
		return encoded(t, p)
	}
	unknownType := encoded(t, cancel(1))
	unknownType[6] = 0xee
	otherLength := encoded(t, cancel(1))
	otherLength[7]++
	return map[string]badInput{
		"short metadata on a frame": {cutShort(cancel(1)), hitsOperation, "ControlRequestMetadata"},
		"another operation's id":    {encoded(t, cancel(7)), hitsOperation, "names operation 7"},
		"a close with metadata":     {encoded(t, nnrp.Packet{Header: gen.Header{Type: gen.MessageClose, SessionID: 1}, Meta: []byte{1}}), hitsSession, "takes no metadata"},
		"unknown type":              {unknownType, hitsOperation, "0xee"},
		"another header length":     {otherLength, hitsConnection, "header_len"},
		"not a packet":              {[]byte("\x1b[2J and more"), hitsConnection, `"\x1b[2J"`},
		"too large":                 {announcement(t, 1, gen.MaxPacketSize), hitsConnection, "the limit is 67108864"},
	}
}

func TestBadInputFailsTheSmallestThingOnAServerAndBothSidesHearWhy(t *testing.T) {
	inputs := badInputs(t)
	inputs["a frame in use"] = badInput{encoded(t, submitPacket(t, 1, 1, nil)), hitsSession, "frame id 1 is in use"}
	inputs["a server's message"] = badInput{encoded(t, packet(t, gen.Header{Type: gen.MessageResultDrop, SessionID: 1, FrameID: 1}, gen.NoMetadata{})), hitsOperation, "may not send"}
	inputs["a second hello"] = badInput{encoded(t, helloPacket(t)), hitsConnection, "unexpected"}
	inputs["half a packet"] = badInput{announcement(t, 1, 10), hitsConnection, "stopped arriving"}
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				var log record
				server := scripted(t, log.option())
				client, link := server.Connect(nnrp.WithLimits(nnrp.Limits{KeepAlive: 1 << 40}))
				session, sibling := open(t, client, nnrp.WithSessionID(1)), open(t, client)
				bystander, _ := server.Session()
				var err error
				for event, streamErr := range session.Stream(t.Context(), say("hold")) {
					if result, ended := event.Result(); ended {
						err = result.Err()
						require.Equal(t, input.hits == hitsOperation, streamErr == nil)
					} else {
						_, _ = link.Client.Write(input.data)
					}
				}
				assert.ErrorContains(t, err, strings.Trim(input.says, `"\`))
				synctest.Wait()
				assert.Contains(t, log.String(), strings.Trim(input.says, `"\`))
				requireSurvivors(t, input.hits, session, sibling)
				requireEcho(t, bystander, 1)
			})
		})
	}
}

func requireSurvivors(t *testing.T, hits blast, session, sibling *nnrp.Session) {
	t.Helper()
	require.Equal(t, hits >= hitsSession, session.Err() != nil, "%v", session.Err())
	require.Equal(t, hits == hitsConnection, sibling.Err() != nil, "%v", sibling.Err())
	for _, s := range []*nnrp.Session{session, sibling} {
		if s.Err() == nil {
			requireEcho(t, s, 1)
		}
	}
}

func TestBadInputFailsTheSmallestThingOnAClientAndTheServerHearsOfIt(t *testing.T) {
	inputs := badInputs(t)
	inputs["a frame that no submit had"] = badInput{encoded(t, packet(t, gen.Header{Type: gen.MessageResultDrop, SessionID: 1, FrameID: 9}, gen.NoMetadata{})), hitsSession, "names frame 9"}
	inputs["a client's message"] = badInput{encoded(t, submitPacket(t, 1, 1, nil)), hitsOperation, "may not send"}
	for name, input := range inputs {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T) {
				var log record
				var link *nnrptest.Link
				causes := make(chan error, 1)
				client, link := serve(t, func(ctx context.Context, op *nnrp.Operation) error {
					if len(op.Body()) > 0 {
						return op.Reply(ctx, op.Body())
					}
					_, _ = link.Server.Write(input.data)
					<-ctx.Done()
					causes <- context.Cause(ctx)
					return nil
				}, log.option()).Connect()
				session, sibling := open(t, client, nnrp.WithSessionID(1)), open(t, client)
				_, err := session.Submit(t.Context(), say(""))
				assert.ErrorContains(t, err, input.says)
				cause := <-causes
				synctest.Wait()
				switch input.hits {
				case hitsOperation:
					assert.ErrorIs(t, cause, nnrp.ErrCancelled)
				case hitsSession:
					assert.Contains(t, log.String(), "could not take what session 1 sent")
				case hitsConnection:
					assert.Contains(t, log.String(), strings.Trim(input.says, `"\`))
				}
				requireSurvivors(t, input.hits, session, sibling)
			})
		})
	}
}

func TestAMalformedSubmitOrOpenIsAnsweredInItsTurn(t *testing.T) {
	bubble(t, func(t *testing.T) {
		peer := scripted(t).ScriptClient()
		bad := []nnrp.Packet{submitPacket(t, peer.SessionID, 1, nil), openPacket(t, 0)}
		for i := range bad {
			bad[i].Meta = bad[i].Meta[:9]
		}
		inject(t, peer, encoded(t, append(bad, openPacket(t, 5))...))
		assert.Contains(t, string(peer.Expect(gen.MessageErrorRecoverable).Body), "FrameSubmitMetadata")
		assert.EqualValues(t, 1, peer.Expect(gen.MessageResultDrop).Header.FrameID)
		assert.Contains(t, string(peer.Expect(gen.MessageSessionOpenAck).Body), "SessionOpenMetadata")
		assert.EqualValues(t, 5, peer.Expect(gen.MessageSessionOpenAck).Header.SessionID)
		requirePeerEcho(t, peer, 2)
	})
}

func hostOf(address string) string { return address[strings.Index(address, "//")+2:] }

func TestMixUpsOfHTTPAndTLSAreNamedToBothSides(t *testing.T) {
	cert := rustpeer.NewCert(t)
	var plainLog, secureLog record
	plain := hostOf(listen(t, script.Handler, anyPort, plainLog.option()))
	secure := hostOf(listen(t, script.Handler, anyTLSPort, secureLog.option(), nnrp.WithTLS(cert.ServerConfig())))
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()

	for _, c := range []struct{ address, says string }{
		{"nnrps://" + plain, "NNRP without TLS"},
		{"nnrp://" + secure, "this port takes TLS"},
		{"nnrp://" + hostOf(web.URL), "speaks HTTP"},
		{"nnrps://" + hostOf(web.URL), "speaks HTTP"},
	} {
		_, err := nnrp.Connect(t.Context(), c.address, nnrp.WithLimits(nnrp.Limits{HandshakeTimeout: 5e9}))
		assert.ErrorContains(t, err, c.says, c.address)
	}
	for _, host := range []string{plain, secure} {
		conn, err := net.Dial("tcp", host)
		require.NoError(t, err)
		_, err = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
		require.NoError(t, err)
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		require.NoError(t, err)
		body, _ := io.ReadAll(response.Body)
		conn.Close()
		assert.Equal(t, http.StatusBadRequest, response.StatusCode)
		assert.Contains(t, string(body), "speaks NNRP, not HTTP")
	}
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		assert.Contains(t, plainLog.String(), "speaks TLS and this end does not")
		assert.Contains(t, plainLog.String(), "speaks HTTP")
		assert.Contains(t, secureLog.String(), "NNRP without TLS")
		assert.Contains(t, secureLog.String(), "speaks HTTP")
	}, 30e9, 1e6)
}

func TestPeerTextIsQuotedAndCut(t *testing.T) {
	text := []byte("\x1b[2J\nlevel=INFO forged" + strings.Repeat("x", 50_000))
	requireTame := func(t *testing.T, shown string) {
		t.Helper()
		assert.Contains(t, shown, "forged")
		assert.NotContains(t, strings.TrimSuffix(shown, "\n"), "\n")
		assert.NotContains(t, shown, "\x1b")
		assert.Less(t, len(shown), 600)
	}
	bubble(t, func(t *testing.T) {
		session, server := nnrptest.ScriptServer(t)
		start(t, session, say(""))
		server.Reply(server.Expect(gen.MessageFrameSubmit), gen.MessageResultDropReason, gen.ResultDropReasonMetadata{DropReasonCode: 999}, text)
		result, err := session.NextResult(t.Context())
		require.NoError(t, err)
		requireTame(t, result.Err().Error())
		fatal := gen.ErrorMetadata{ErrorCode: gen.ErrorInvalidState, IsFatal: true}
		server.Send(gen.Header{Type: gen.MessageError}, fatal, text)
		<-session.Done()
		requireTame(t, session.Err().Error())

		client, _ := scripted(t, nnrp.WithAccept(func(context.Context, *nnrp.ServerSession) error {
			return &nnrp.RefusedError{Diagnostic: string(text)}
		})).Connect()
		_, err = client.OpenSession(t.Context())
		requireTame(t, err.Error())

		var log record
		scripted(t, log.option()).ScriptClient().Send(gen.Header{Type: gen.MessageError}, fatal, text)
		synctest.Wait()
		requireTame(t, log.String())
	})
}

func TestOneConnectionCannotFloodTheLog(t *testing.T) {
	bubble(t, func(t *testing.T) {
		var log record
		peer := scripted(t, log.option()).ScriptClient()
		bad := openPacket(t, 0)
		bad.Meta = nil
		for range 100 {
			inject(t, peer, encoded(t, bad))
			peer.Expect(gen.MessageSessionOpenAck)
		}
		assert.Equal(t, 10, strings.Count(log.String(), "\n"))
	})
}
