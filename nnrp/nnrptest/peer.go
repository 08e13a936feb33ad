package nnrptest

import (
	"cmp"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// patience bounds the wait for a packet, so that a test fails and does not hang.
	patience = time.Minute
	// maxUnread is how many packets a peer reads ahead of its script.
	maxUnread = 4096
)

// Peer is one end of a link, played by the test. Its methods fail the test when they cannot do
// their job, so call them from the test's goroutine; only Next may be called from any.
type Peer struct {
	// Link is the peer's connection. Bytes written to its end go out as they are.
	Link *Link
	// SessionID is that of the session which the handshake opened.
	SessionID uint32

	t        testing.TB
	conn     net.Conn
	inbox    chan nnrp.Packet
	ended    error // why inbox was closed
	sessions uint32
}

// ScriptServer returns a real session, and its server for the test to play. The peer answers the
// hello, probes, and the opening and closing of the session by itself, and shows all else.
func ScriptServer(t testing.TB, options ...nnrp.ClientOption) (*nnrp.Session, *Peer) {
	t.Helper()
	var p *Peer
	client, _ := connect(t, func(link *Link) { p = newPeer(t, link, link.Server) }, options)
	session := open(t, client)
	p.SessionID = session.ID()
	return session, p
}

// ScriptClient returns a client of the server for the test to play, with a token session open.
func (s *Server) ScriptClient() *Peer {
	s.t.Helper()
	link := NewLink()
	s.Accept(link)
	p := newPeer(s.t, link, link.Client)
	p.Send(gen.Header{Type: gen.MessageClientHello}, gen.ClientHelloMetadata{
		MinVersionMajor:            gen.VersionMajor,
		MaxVersionMajor:            gen.VersionMajor,
		SupportedWireFormatBitmap:  1 << gen.WireFormat,
		SupportedProfileBitmap:     1 << (gen.ProfileToken - 1),
		SupportedPayloadKindBitmap: gen.PayloadTokenChunk | gen.PayloadOpaqueBytes,
		MaxLaneCount:               1,
	})
	p.Expect(gen.MessageServerHelloAck)
	p.Send(gen.Header{Type: gen.MessageSessionOpen}, gen.SessionOpenMetadata{
		ProfileID: gen.ProfileToken, SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion,
	})
	ack := p.Expect(gen.MessageSessionOpenAck)
	p.SessionID = ack.Header.SessionID
	if p.SessionID == 0 {
		s.t.Fatalf("nnrptest: the server refused the session: %q", ack.Body)
	}
	return p
}

func newPeer(t testing.TB, link *Link, conn net.Conn) *Peer {
	p := &Peer{Link: link, t: t, conn: conn, inbox: make(chan nnrp.Packet, maxUnread)}
	go func() {
		defer close(p.inbox)
		for reader := nnrp.NewPacketReader(conn); p.ended == nil; {
			p.ended = p.receive(reader)
		}
	}()
	t.Cleanup(func() {
		conn.Close()
		for range p.inbox { // until the reader has ended
		}
	})
	return p
}

func (p *Peer) receive(reader *nnrp.PacketReader) error {
	packet, err := reader.Read()
	if err != nil {
		return err
	}
	m, _ := packet.Metadata() // a bad packet is for the script to see
	header, answer := p.answer(packet.Header, m)
	if answer == nil {
		p.inbox <- packet
		return nil
	}
	return p.write(header, answer)
}

// answer is a server's reply to a handshake message, and nil for any other.
func (p *Peer) answer(header gen.Header, m gen.Metadata) (gen.Header, gen.Metadata) {
	switch m := m.(type) {
	case gen.ClientHelloMetadata:
		return gen.Header{Type: gen.MessageServerHelloAck}, gen.ServerHelloAckMetadata{
			SelectedVersionMajor: gen.VersionMajor, SelectedWireFormat: gen.WireFormat, MaxLaneCount: 1,
			AcceptedProfileBitmap: m.SupportedProfileBitmap, AcceptedPayloadKindBitmap: m.SupportedPayloadKindBitmap,
		}
	case gen.TransportProbeMetadata:
		return gen.Header{Type: gen.MessageTransportProbeAck}, gen.TransportProbeAckMetadata{ProbeID: m.ProbeID}
	case gen.SessionOpenMetadata:
		p.sessions++
		id := cmp.Or(m.RequestedSessionID, p.sessions)
		limit := cmp.Or(m.MaxInFlightOperations, uint16(nnrp.DefaultLimits().MaxInFlight))
		return gen.Header{Type: gen.MessageSessionOpenAck, SessionID: id}, gen.SessionOpenAckMetadata{
			SessionID: id, AcceptedProfileID: m.ProfileID, AcceptedPriorityClass: m.PriorityClass,
			SchemaID: m.SchemaID, SchemaVersion: m.SchemaVersion, GrantedOperationCredit: limit, MaxInFlightOperations: limit,
		}
	case gen.SessionCloseMetadata:
		return gen.Header{Type: gen.MessageSessionCloseAck, SessionID: header.SessionID}, gen.SessionCloseAckMetadata{CloseStatus: gen.CloseStatusClosed}
	}
	return gen.Header{}, nil
}

func (p *Peer) write(header gen.Header, m gen.Metadata, tails ...[]byte) error {
	packet, err := nnrp.NewPacket(header, m, tails...)
	if err == nil {
		_, err = packet.WriteTo(p.conn)
	}
	return err
}

// Next returns the next packet. The error is [io.EOF] once the other end has hung up, and says so
// if nothing comes for a minute.
func (p *Peer) Next() (nnrp.Packet, error) {
	select {
	case packet, ok := <-p.inbox:
		if !ok {
			return packet, p.ended
		}
		return packet, nil
	case <-time.After(patience):
		return nnrp.Packet{}, fmt.Errorf("no packet came for %v", patience)
	}
}

// Expect returns the next packet, which must be a valid one of the given type.
func (p *Peer) Expect(want gen.MessageType) nnrp.Packet {
	p.t.Helper()
	packet, err := p.Next()
	if err != nil {
		p.t.Fatalf("nnrptest: expected %v: %v", want, err)
	}
	if packet.Header.Type != want {
		p.t.Fatalf("nnrptest: expected %v, and %v came", want, packet.Header.Type)
	}
	must(p.t, packet.Validate())
	return packet
}

// Send sends a valid message, as [nnrp.NewPacket] builds it. A session id left zero is the peer's,
// unless the message is of [gen.FamilyConnection].
func (p *Peer) Send(header gen.Header, m gen.Metadata, tails ...[]byte) {
	p.t.Helper()
	if header.Type.Known() && header.Type.Info().Family != gen.FamilyConnection {
		header.SessionID = cmp.Or(header.SessionID, p.SessionID)
	}
	must(p.t, p.write(header, m, tails...))
}

// Submit sends body as a request, and returns its packet. The id is both the operation's and the frame's.
func (p *Peer) Submit(id uint32, body []byte) nnrp.Packet {
	p.t.Helper()
	m := nnrp.RawRequest(body).Metadata
	m.OperationID = uint64(id)
	packet, err := nnrp.NewPacket(gen.Header{Type: gen.MessageFrameSubmit, SessionID: p.SessionID, FrameID: id}, m, body)
	must(p.t, err)
	p.sendPacket(packet)
	return packet
}

func (p *Peer) sendPacket(packet nnrp.Packet) {
	p.t.Helper()
	_, err := packet.WriteTo(p.conn)
	must(p.t, err)
}

// Reply sends a message about the operation of submit, whose id it fills in where m leaves it zero.
// A message without metadata takes nil.
func (p *Peer) Reply(submit nnrp.Packet, t gen.MessageType, m gen.Metadata, tail []byte) {
	p.t.Helper()
	request, err := submit.Metadata()
	must(p.t, err)
	if !t.Accepts(m) {
		p.t.Fatalf("nnrptest: %v does not take metadata of type %T", t, m)
	}
	if m == nil {
		m = gen.NoMetadata{}
	}
	header := gen.Header{Type: t, SessionID: submit.Header.SessionID, FrameID: submit.Header.FrameID}
	head, err := m.AppendHead(nil, &gen.Fill{Header: header, OperationID: request.Operation(), Tail: [2]int{len(tail)}})
	must(p.t, err)
	p.sendPacket(nnrp.Packet{Header: header, Meta: head[gen.HeaderSize:], Body: tail})
}

// Partial sends body as a partial result of submit.
func (p *Peer) Partial(submit nnrp.Packet, body []byte) {
	p.t.Helper()
	p.Reply(submit, gen.MessagePartialResult, gen.PartialResultMetadata{}, body)
}

// Result sends body as the result of submit, marked as opaque bytes.
func (p *Peer) Result(submit nnrp.Packet, body []byte) {
	p.t.Helper()
	p.Reply(submit, gen.MessageResultPush, gen.ResultPushMetadata{PayloadKindBitmap: gen.PayloadOpaqueBytes}, body)
}
