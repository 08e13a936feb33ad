package websocket

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func packet(t testing.TB, bodyBytes int) []byte {
	data, err := nnrp.Packet{Header: gen.Header{Type: gen.MessageClose}, Body: bytes.Repeat([]byte("abcdefg"), bodyBytes)[:bodyBytes]}.AppendBinary(nil)
	require.NoError(t, err)
	return data
}

type countedConn struct {
	net.Conn
	writes atomic.Int32
}

func (c *countedConn) Write(b []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(b)
}

// pair returns both ends of a WebSocket in memory. The client's writes are counted.
func pair(t *testing.T) (client, server *conn, counted *countedConn) {
	return pairOn(t, nnrptest.NewLink())
}

func pairOn(t *testing.T, link *nnrptest.Link) (client, server *conn, counted *countedConn) {
	t.Cleanup(link.Cut)
	accepted := make(chan *conn)
	go func() {
		server, err := handshake(link.Server, nil)
		assert.NoError(t, err)
		accepted <- server
	}()
	counted = &countedConn{Conn: link.Client}
	client, err := Carrier{}.upgrade(counted, &url.URL{Scheme: "ws", Host: "server"})
	require.NoError(t, err)
	counted.writes.Store(0)
	return client, <-accepted, counted
}

// foreignPair returns our server's end, and a client whose frames another library reads and writes.
func foreignPair(t *testing.T) (client *websocket.Conn, server *conn) {
	link := nnrptest.NewLink()
	accepted := make(chan *conn)
	go func() {
		server, err := handshake(link.Server, nil)
		assert.NoError(t, err)
		accepted <- server
	}()
	transport := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return link.Client, nil }}
	client, _, err := websocket.Dial(t.Context(), "ws://server", &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}})
	require.NoError(t, err)
	client.SetReadLimit(-1)
	t.Cleanup(func() { link.Cut(); _ = client.CloseNow() })
	return client, <-accepted
}

func TestEachPacketIsOneMessageHoweverItIsWritten(t *testing.T) {
	packets := [][]byte{packet(t, 0), packet(t, 1), packet(t, 3*writeBytes), packet(t, 0), packet(t, writeBytes-gen.HeaderSize)}
	stream := slices.Concat(packets...)
	for _, step := range []int{13, gen.HeaderSize, 4096, len(stream)} {
		client, server := foreignPair(t)
		go func() {
			for piece := range slices.Chunk(stream, step) {
				_, err := server.Write(piece)
				assert.NoError(t, err)
			}
		}()
		for _, want := range packets {
			kind, got, err := client.Read(t.Context())
			require.NoError(t, err)
			require.Equal(t, websocket.MessageBinary, kind)
			require.True(t, bytes.Equal(want, got), "in steps of %d", step)
		}
	}
}

func TestABatchIsOneWrite(t *testing.T) {
	client, server, counted := pair(t)
	batch := bytes.Repeat(packet(t, 16), 1000)
	_, err := client.Write(batch)
	require.NoError(t, err)
	assert.EqualValues(t, 1, counted.writes.Load())
	got := make([]byte, len(batch))
	_, err = io.ReadFull(server, got)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(batch, got))
}

func TestBadMessages(t *testing.T) {
	one := packet(t, 10)
	for name, c := range map[string]struct {
		kind websocket.MessageType
		data []byte
		want string
	}{
		"text":          {websocket.MessageText, []byte("hello"), "text message"},
		"empty":         {websocket.MessageBinary, nil, "ends before its packet"},
		"half a header": {websocket.MessageBinary, one[:20], "ends before its packet"},
		"half a body":   {websocket.MessageBinary, one[:45], "ends before its packet"},
		"two packets":   {websocket.MessageBinary, slices.Concat(one, one), "goes on after its packet"},
		"a byte more":   {websocket.MessageBinary, slices.Concat(one, []byte{0}), "goes on after its packet"},
		"no packet":     {websocket.MessageBinary, make([]byte, 50), "does not speak NNRP"},
	} {
		for _, buffer := range []int{1, 4096} {
			client, server := foreignPair(t)
			require.NoError(t, client.Write(t.Context(), c.kind, c.data))
			var got bytes.Buffer
			_, err := io.CopyBuffer(struct{ io.Writer }{&got}, server, make([]byte, buffer))
			assert.ErrorIs(t, err, nnrp.ErrProtocol, name)
			assert.ErrorContains(t, err, c.want, name)
			assert.Less(t, got.Len(), len(one), "%s: no whole packet is handed on", name)
		}
	}
}

func TestHowTheStreamEnds(t *testing.T) {
	for want, end := range map[string]func(*websocket.Conn){
		"EOF":                                    func(c *websocket.Conn) { _ = c.Close(websocket.StatusNoStatusRcvd, "") },
		`WebSocket close 1008 "two\nlines": EOF`: func(c *websocket.Conn) { _ = c.Close(websocket.StatusPolicyViolation, "two\nlines") },
		"unexpected EOF": func(c *websocket.Conn) {
			message, _ := c.Writer(t.Context(), websocket.MessageBinary)
			_, _ = message.Write(packet(t, 20_000)[:10_000])
			_ = c.CloseNow()
		},
	} {
		client, server := foreignPair(t)
		go end(client)
		var err error
		for err == nil {
			_, err = server.Read(make([]byte, 100))
		}
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, nnrp.ErrProtocol)
		require.NoError(t, server.Close())
	}
}

func TestCloseLosesNothingWritten(t *testing.T) {
	client, server, _ := pair(t)
	sent := packet(t, 100_000)
	_, err := server.Write(sent)
	require.NoError(t, err)
	go server.Close()
	got, err := io.ReadAll(client)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, got))
}

func TestReadingGoesOnWhileAWriteIsBlockedAndCloseEndsBoth(t *testing.T) {
	t.Parallel()
	client, server, _ := pair(t)
	ended := make(chan error)
	go func() {
		_, err := server.Write(packet(t, 4<<20))
		ended <- err
	}()
	_, err := client.Read(make([]byte, 1)) // the write has begun, and the client reads no more
	require.NoError(t, err)

	const maskedPing = "\x89\x80\x00\x00\x00\x00"
	_, err = io.WriteString(client.Conn, maskedPing)
	require.NoError(t, err)
	_, err = client.Write(packet(t, 0))
	require.NoError(t, err)
	_, err = io.ReadFull(server, make([]byte, gen.HeaderSize))
	require.NoError(t, err)

	go func() {
		_, err := server.Read(make([]byte, 1))
		ended <- err
	}()
	server.Close()
	assert.ErrorIs(t, <-ended, net.ErrClosed)
	assert.ErrorIs(t, <-ended, net.ErrClosed)
}

func TestPingsAreAnswered(t *testing.T) {
	client, server := foreignPair(t)
	go server.Read(make([]byte, 1)) //nolint:errcheck // it ends with the link
	require.NoError(t, client.Ping(client.CloseRead(t.Context())))
}

func TestCloseIsAnOrderlyOneAndDoesNotLinger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := foreignPair(t)
		ended := make(chan error, 1)
		go func() {
			_, _, err := client.Read(t.Context())
			ended <- err
		}()
		start := time.Now()
		require.NoError(t, server.Close())
		assert.Zero(t, time.Since(start))
		assert.Equal(t, websocket.StatusNormalClosure, websocket.CloseStatus(<-ended))
	})
}

func TestUnreadPongsAreBounded(t *testing.T) {
	client, server, _ := pair(t)
	ping := append([]byte{0x89, 0x80 | 125, 0, 0, 0, 0}, make([]byte, 125)...)
	go client.Conn.Write(bytes.Repeat(ping, 4*maxUnwritten/len(ping))) //nolint:errcheck // it ends with the link
	_, err := server.Read(make([]byte, 1))
	assert.ErrorIs(t, err, errPingFlood)
	assert.Equal(t, ws.StatusPolicyViolation, closeCodeFor(err))
}
