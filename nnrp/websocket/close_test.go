package websocket

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

func TestTheCloseCodeSaysWhatWasRead(t *testing.T) {
	closing := func(code ws.StatusCode, reason string) []byte {
		return clientFrame(ws.OpClose, true, ws.NewCloseFrameBody(code, reason))
	}
	for name, c := range map[string]struct {
		sent   []byte
		err    error
		answer ws.StatusCode
	}{
		"no code":             {clientFrame(ws.OpClose, true, nil), io.EOF, 1000},
		"normal":              {closing(1000, "tschüss"), io.EOF, 1000},
		"going away":          {closing(1001, ""), io.EOF, 1001},
		"restart":             {closing(1012, ""), io.EOF, 1012},
		"private":             {closing(4999, ""), io.EOF, 4999},
		"half a code":         {clientFrame(ws.OpClose, true, []byte{3}), nnrp.ErrProtocol, 1002},
		"zero":                {closing(0, ""), nnrp.ErrProtocol, 1002},
		"never on the wire":   {closing(1005, ""), nnrp.ErrProtocol, 1002},
		"unassigned":          {closing(2000, ""), nnrp.ErrProtocol, 1002},
		"above all ranges":    {closing(5000, ""), nnrp.ErrProtocol, 1002},
		"reason is not UTF-8": {closing(1000, "\xff"), nnrp.ErrProtocol, 1007},
		"text":                {clientFrame(ws.OpText, true, []byte("hello")), nnrp.ErrProtocol, 1003},
		"unmasked":            {ws.MustCompileFrame(ws.NewBinaryFrame(packet(t, 0))), nnrp.ErrProtocol, 1002},
		"half a packet":       {clientFrame(ws.OpBinary, true, packet(t, 0)[:9]), nnrp.ErrProtocol, 1002},
	} {
		client, server, _ := pair(t)
		_, err := client.Conn.Write(c.sent)
		require.NoError(t, err)
		_, err = server.Read(make([]byte, 100))
		assert.ErrorIs(t, err, c.err, name)
		require.NoError(t, server.CloseWrite())
		want := ws.MustCompileFrame(ws.NewCloseFrame(ws.NewCloseFrameBody(c.answer, "")))
		answer := make([]byte, len(want))
		_, err = io.ReadFull(client.Conn, answer)
		require.NoError(t, err)
		assert.Equal(t, want, answer, name)
	}
}

func TestCloseWriteLosesNothingOnASlowLink(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link := nnrptest.NewLink()
		client, server, _ := pairOn(t, link)
		link.ToClient.Rate(8000)
		link.ToServer.Rate(8000)
		sent := packet(t, 2<<20)
		go func() {
			got, err := io.ReadAll(client)
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(sent, got))
			_, err = client.Write(sent) // the peer's close frame has not ended this half
			assert.NoError(t, err)
			assert.NoError(t, client.CloseWrite())
		}()
		_, err := server.Write(sent)
		require.NoError(t, err)
		require.NoError(t, server.CloseWrite())
		got, err := io.ReadAll(server)
		require.NoError(t, err)
		assert.True(t, bytes.Equal(sent, got))
	})
}

func TestCloseIsBriefWhenTLSCannotWrite(t *testing.T) {
	cert := rustpeer.NewCert(t)
	for _, unread := range []int{10, 8 << 20} {
		synctest.Test(t, func(t *testing.T) {
			link := nnrptest.NewLink()
			defer link.Cut()
			go tls.Server(link.Server, cert.ServerConfig()).Handshake() //nolint:errcheck // the client reports it
			secured := tls.Client(link.Client, &tls.Config{InsecureSkipVerify: true})
			require.NoError(t, secured.Handshake())
			client := newConn(secured, bufio.NewReader(secured), ws.StateClientSide)
			go client.Write(packet(t, unread)) //nolint:errcheck // it ends with the link
			synctest.Wait()
			start := time.Now()
			require.NoError(t, client.Close())
			assert.Equal(t, linger, time.Since(start))
		})
	}
}
