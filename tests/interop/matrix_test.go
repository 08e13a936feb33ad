package interop

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/websocket"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
	"github.com/nnrpgo/nnrp-go/tests/script"
)

const large = "32MiB"

var goClientCases = map[string]func(*testing.T, target){
	"stream":   func(t *testing.T, s target) { checkStream(t, open(t, s.connect(t)), 300, 16) },
	"cancel":   cancelCase,
	large:      func(t *testing.T, s target) { echo(t, open(t, s.connect(t)), len(noise())) },
	"sessions": sessionsCase,
	"resume":   resumeCase,
}

func runGoClient(t *testing.T, server target) {
	for name, test := range goClientCases {
		t.Run(name, func(t *testing.T) { test(t, server) })
	}
}

func TestGoToRust(t *testing.T) {
	eachCarrier(t, func(t *testing.T, carrier rustpeer.Carrier) {
		server, _ := startRust(t, carrier)
		runGoClient(t, server)
	})
}

func TestGoToGo(t *testing.T) {
	eachCarrier(t, func(t *testing.T, carrier rustpeer.Carrier) {
		server, _ := startGo(t, carrier, script.Handler)
		runGoClient(t, server)
	})
}

func TestRustToGo(t *testing.T) {
	eachCarrier(t, func(t *testing.T, carrier rustpeer.Carrier) {
		server, _ := startGo(t, carrier, script.Handler)
		for _, name := range []string{"stream", "cancel", "late", "controls", "sessions", "resume"} {
			t.Run(name, func(t *testing.T) { rustpeer.RunClient(t, server.locator, server.cert, name) })
		}
		t.Run(large, func(t *testing.T) {
			if carrier == rustpeer.TLS {
				// A Rust server has the same fault, but there our client's keepalive probe frees the bytes.
				t.Skip("the Rust client does not flush its TLS writes, so the end of a large body may never leave")
			}
			rustpeer.RunClient(t, server.locator, server.cert, "echo", strconv.Itoa(len(noise())))
		})
	})
}

func TestRustToHTTPHandler(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(websocket.Handler(newServer(t, script.Handler, nil)))
	defer site.Close()
	rustpeer.RunClient(t, "ws://"+site.Listener.Addr().String()+"/nnrp", nil, "sessions")
}

// checkStream may be called from any goroutine.
func checkStream(t *testing.T, session *nnrp.Session, count, size int) {
	text := fmt.Sprint("stream ", count, " ", size)
	var want, got []string
	for i := 1; i <= count; i++ {
		want = append(want, string(bytes.Repeat([]byte{byte(i)}, size)))
	}
	for event, err := range session.Stream(bounded(t), command(text)) {
		assert.NoError(t, err)
		message, _ := event.Runtime()
		got = append(got, string(message.Body))
	}
	assert.Equal(t, append(want, text), got)
}

func cancelCase(t *testing.T, server target) {
	session := open(t, server.connect(t))
	for event, err := range session.Stream(bounded(t), command("late")) {
		require.NoError(t, err)
		require.NoError(t, session.Cancel(bounded(t), gen.ControlRequestMetadata{OperationID: event.OperationID()}, nil))
		break
	}
	// Only a server that saw the cancel sends this.
	event, err := session.NextEvent(bounded(t))
	require.NoError(t, err)
	drop, _ := event.Runtime()
	require.Equal(t, gen.MessageResultDropReason, drop.Header.Type)
	assert.Equal(t, gen.DropPeerCancelled, drop.Metadata().(gen.ResultDropReasonMetadata).DropReasonCode)

	// More streams are left than the session has slots.
	for range 2 * session.Stats().Limit {
		for _, err := range session.Stream(bounded(t), command("hold")) {
			require.NoError(t, err)
			break
		}
	}
	echo(t, session, 64)
}

func sessionsCase(t *testing.T, server target) {
	client := server.connect(t)
	sessions := []*nnrp.Session{open(t, client), open(t, client), open(t, client)}
	var streams sync.WaitGroup
	for i, session := range sessions {
		streams.Go(func() { checkStream(t, session, 100, i+1) })
	}
	streams.Wait()
	for _, session := range sessions {
		echo(t, session, 64)
		require.NoError(t, session.Close())
	}
}

func resumeCase(t *testing.T, server target) {
	client := server.connect(t)
	session := open(t, client, nnrp.WithResume(true))
	echo(t, session, 64)
	ticket, ok := session.Ticket()
	require.True(t, ok)
	require.NoError(t, client.Detach())

	resumed, err := server.connect(t).ResumeSession(bounded(t), ticket)
	require.NoError(t, err)
	assert.Equal(t, session.ID(), resumed.ID())
	renewed, _ := resumed.Ticket()
	assert.NotEqual(t, ticket.ResumeToken(), renewed.ResumeToken())
	echo(t, resumed, 64)
}
