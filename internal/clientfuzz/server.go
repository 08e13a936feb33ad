package clientfuzz

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

const (
	// splitPause gives a client the time to read each piece by itself.
	splitPause = time.Millisecond
	// maxConnections is how many one run of a command may have at once.
	maxConnections = 64
)

// server answers one run of the command. It is honest but for its case, which it plays each time that the
// client comes to its stage, so that trying again does not get a client past it.
type server struct {
	play fuzz.Case
	// firstPlayed is the number of the first request that a case may answer. It is the command's last, which a
	// case cannot rightly hold up by taking its credit away.
	firstPlayed int
	onConnect   func()

	mu   sync.Mutex
	seen sighting
}

// sighting is what a server saw of the client.
type sighting struct {
	connections, sessions, requests int

	hello  *gen.ClientHelloMetadata // the latest
	open   *gen.SessionOpenMetadata // the latest
	played bool
	fault  error // the first thing that the client sent and should not have
}

func (s *server) note(change func(*sighting)) sighting {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.seen)
	return s.seen
}

// serve returns when ctx has ended, and every connection with it.
func (s *server) serve(ctx context.Context, listener *net.TCPListener) {
	context.AfterFunc(ctx, func() { listener.Close() })
	var conversations sync.WaitGroup
	defer conversations.Wait()
	for slots := make(chan struct{}, maxConnections); ; {
		slots <- struct{}{}
		conn, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		if s.note(func(seen *sighting) { seen.connections++ }).connections == 1 {
			s.onConnect()
		}
		conversations.Go(func() {
			defer func() { <-slots }()
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { conn.Close() })()
			(&conversation{server: s, conn: conn, sessions: map[uint32]bool{}}).hold()
		})
	}
}

// conversation is one connection.
type conversation struct {
	*server
	conn     *net.TCPConn
	sessions map[uint32]bool // that were granted
	first    *ids            // the first request, until a case of AfterResult has followed it
	over     bool
}

func (c *conversation) hold() {
	reader := wire.NewReader(c.conn, wire.ReaderConfig{MaxPacket: gen.MaxPacketSize})
	for !c.over {
		packets, err := reader.Next()
		for i := 0; i < len(packets) && !c.over; i++ {
			c.blame(c.take(&packets[i]))
		}
		switch {
		case errors.Is(err, wire.ErrProtocol), errors.Is(err, wire.ErrTooLarge):
			c.blame(err)
		case err != nil:
			return
		}
	}
	// To close with bytes unread would reset the connection, and the client could lose what was sent.
	_ = c.conn.CloseWrite()
	_, _ = io.Copy(io.Discard, c.conn)
}

// blame ends the conversation on a fault of the client's.
func (c *conversation) blame(fault error) {
	if fault != nil {
		c.note(func(seen *sighting) { seen.fault = cmp.Or(seen.fault, fault) })
		c.over = true
	}
}

// take answers one packet of the client's. Controls need no answer.
func (c *conversation) take(p *wire.Packet) error {
	operation, err := message.CheckInbound(p, gen.RoleClient)
	if err != nil {
		return err
	}
	header := p.Header
	switch header.Type {
	case gen.MessageClientHello:
		hello := gen.MsgClientHello.Read(p.Meta)
		c.note(func(seen *sighting) { seen.hello = &hello })
		c.answer(fuzz.AfterHello, ids{session: own}, helloAck(hello))
	case gen.MessageSessionOpen:
		open := gen.MsgSessionOpen.Read(p.Meta)
		seen := c.note(func(seen *sighting) { seen.open, seen.sessions = &open, seen.sessions+1 })
		c.answer(fuzz.AfterOpen, ids{session: cmp.Or(open.RequestedSessionID, uint32(seen.sessions))}, openAck(open))
	case gen.MessageFrameSubmit:
		return c.takeRequest(ids{session: header.SessionID, frame: header.FrameID, operation: operation})
	case gen.MessageSessionClose:
		c.followFirst()
		c.answer(fuzz.AfterClose, ids{session: header.SessionID}, closeAck(gen.CloseStatusClosed))
	case gen.MessageTransportProbe:
		ack := gen.TransportProbeAckMetadata{ProbeID: gen.MsgTransportProbe.Read(p.Meta).ProbeID, ServerRecvTsUs: uint64(time.Now().UnixMicro())}
		c.write(packet(gen.Header{}, gen.MsgTransportProbeAck.With(ack), nil))
	case gen.MessagePing:
		header, pong := message.Pong(header)
		c.write(packet(header, pong, nil))
	case gen.MessageClose:
		c.over = true
	default:
	}
	return nil
}

func (c *conversation) takeRequest(request ids) error {
	if !c.sessions[request.session] {
		return fmt.Errorf("a %v on session %d, which was not granted", gen.MessageFrameSubmit, request.session)
	}
	request.number = c.note(func(seen *sighting) { seen.requests++ }).requests
	c.followFirst()
	if request.number == 1 {
		c.first = &request
	}
	if request.number < c.firstPlayed {
		c.write(request.fill(result(trueText)))
	} else {
		c.answer(fuzz.AfterSubmit, request, result(trueText))
	}
	return nil
}

func (c *conversation) followFirst() {
	if c.first != nil && c.play.After == fuzz.AfterResult {
		c.playCase(*c.first)
	}
	c.first = nil
}

func (c *conversation) answer(stage fuzz.Stage, ids ids, honest rawpacket.Packet) {
	if c.play.After == stage {
		c.playCase(ids)
	} else {
		c.write(c.granting(ids.fill(honest)))
	}
}

// granting notes the session that p names if it is an open's ack, however broken, and returns p.
func (c *conversation) granting(p rawpacket.Packet) rawpacket.Packet {
	session := rawpacket.Field(gen.MessageSessionOpenAck.Info().Metadata, "session_id")
	if p.Type() == gen.MessageSessionOpenAck && len(p.Meta()) >= session.Offset+session.Width {
		c.sessions[uint32(rawpacket.Get(p.Meta(), session))] = true
	}
	return p
}

func (c *conversation) playCase(ids ids) {
	c.note(func(seen *sighting) { seen.played = true })
	var data []byte
	for _, p := range c.play.Packets {
		data = append(data, c.granting(ids.fill(rawpacket.Packet(p)))...)
	}
	if c.play.End != "" {
		data = data[:min(c.play.SentBytes, len(data))]
	}
	sent := 0
	for _, split := range c.play.Splits {
		if split < len(data) && !c.over {
			c.write(data[sent:split])
			sent = split
			time.Sleep(splitPause)
		}
	}
	c.write(data[sent:])
	if c.play.End == byReset {
		_ = c.conn.SetLinger(0)
		c.conn.Close()
	}
	c.over = c.over || c.play.End != ""
}

func (c *conversation) write(data []byte) {
	_, err := c.conn.Write(data)
	c.over = c.over || err != nil
}
