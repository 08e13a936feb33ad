package behaviour_test

import (
	"bytes"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

// laterServer is a client's end of a connection, on which messages of an unknown type come ahead of the first
// result: one for the connection, one for the session and one for the operation.
type laterServer struct {
	net.Conn
	packets *nnrp.PacketReader
	unread  bytes.Buffer
}

func (l *laterServer) Read(b []byte) (int, error) {
	if l.unread.Len() == 0 {
		p, err := l.packets.Read()
		if err != nil {
			return 0, err
		}
		if p.Header.Type == gen.MessageResultPush && p.Header.FrameID == 1 {
			for _, header := range []gen.Header{{}, {SessionID: p.Header.SessionID}, p.Header} {
				header.Type = 0xee
				l.unread.Write(rawpacket.New(header, nil, nil))
			}
		}
		l.unread.Write(rawpacket.New(p.Header, p.Meta, p.Body))
	}
	return l.unread.Read(b)
}

func TestTheAuthorsServerTakesEveryRefusal(t *testing.T) {
	t.Parallel()
	r := &rig{T: t, ctx: t.Context()}
	r.serveRust()
	conn, err := net.Dial("tcp", r.address[strings.Index(r.address, "//")+2:])
	require.NoError(t, err)
	r.providers = []nnrp.Provider{nnrptest.Provider(func(link *nnrptest.Link) {
		link.Client = &laterServer{Conn: conn, packets: nnrp.NewPacketReader(conn)}
	})}
	session := r.open()
	_, err = session.Submit(r.ctx, nnrp.RawRequest([]byte(".")))
	require.ErrorIs(t, err, nnrp.ErrProtocol)
	_, err = nnrp.Call(r.ctx, session, nnrp.RawRequest([]byte(".")))
	require.NoError(t, err)
	r.received(5)
	refusals := 0
	for _, event := range r.rust.Events(rustpeer.Received) {
		if gen.MessageType(event.Code) == gen.MessageErrorRecoverable {
			refusals++
		}
	}
	require.Equal(t, 3, refusals)
}
