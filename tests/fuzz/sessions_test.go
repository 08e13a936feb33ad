package fuzz

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/internal/fuzz"
	"github.com/nnrpgo/nnrp-go/internal/message"
	"github.com/nnrpgo/nnrp-go/internal/rawpacket"
	"github.com/nnrpgo/nnrp-go/internal/wire"
	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/nnrp/nnrptest"
)

// A script is steps of a code, a selector and a body's length. A message's code is followed by its
// metadata and body, and its selector picks the session and the operation. These codes do something else.
const (
	stepWait     = 0xf0 // for the selector's number of milliseconds, squared
	stepResume   = 0xf1 // the selected session, on a new connection
	stepCut      = 0xf2
	stepShutdown = 0xf3

	stepHead = 3
	maxSteps = 64
)

// FuzzSessions plays a client that sends any messages about two sessions and their operations, and
// that waits, resumes and vanishes. Session ids are random, so bare bytes would never reach a session.
func FuzzSessions(f *testing.F) {
	step := func(raw rawpacket.Packet, selector byte) []byte {
		return slices.Concat([]byte{byte(raw.Type()), selector, byte(len(raw.Body()))}, raw.Meta(), raw.Body())
	}
	valid := fuzz.Examples()
	submit := valid[slices.IndexFunc(valid, func(p rawpacket.Packet) bool { return p.Type() == gen.MessageFrameSubmit })]
	for i, p := range valid {
		operation, then := byte(i%4)<<1, []byte{stepWait + byte(i/4%4), 5, 0}
		f.Add(slices.Concat(step(submit, operation), step(p, operation), then, step(p, operation), step(submit, operation+9)))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		synctest.Test(t, func(t *testing.T) { play(t, script) })
	})
}

// work behaves in one of four ways, by the operation's id.
func work(ctx context.Context, op *nnrp.Operation) (err error) {
	switch op.ID() % 4 {
	case 0:
		<-ctx.Done()
	case 1:
		for i := 0; i < 5 && err == nil; i++ {
			time.Sleep(10 * time.Millisecond)
			err = op.Partial(ctx, []byte("token"))
		}
	case 2:
		for err == nil {
			_, err = op.NextControl(ctx)
		}
	default:
		_, _ = op.Tensor()
	}
	return op.Reply(ctx, op.Body())
}

// player is the client. Its readers check all that the server sends, under mu.
type player struct {
	t       *testing.T
	server  *nnrptest.Server
	link    *nnrptest.Link
	links   []*nnrptest.Link
	readers sync.WaitGroup

	mu       sync.Mutex
	sessions []uint32 // in the order of their acks
	tickets  map[uint32][]byte
	owed     map[[2]uint32]int // terminals, by session and frame
}

func play(t *testing.T, script []byte) {
	p := &player{t: t, tickets: map[uint32][]byte{}, owed: map[[2]uint32]int{}}
	p.server = nnrptest.NewServer(t, nnrp.HandlerFunc(work), nnrp.WithLogger(slog.New(slog.DiscardHandler)), nnrp.WithCache(nnrp.CacheLimits{}),
		nnrp.WithEventHandler(func(_ context.Context, _ *nnrp.ServerSession, e nnrp.RuntimeEvent) { e.Metadata() }))
	p.connect()
	p.open(0, nil)
	p.open(0, nil)
	require.Len(t, p.sessions, 2)

	shutdown := func() {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Hour)
		defer cancel()
		assert.NotErrorIs(t, p.server.Shutdown(ctx), context.DeadlineExceeded)
	}
	var shutdowns sync.WaitGroup
	defer shutdowns.Wait()
	serving := true
	for steps := 0; len(script) >= stepHead && steps < maxSteps; steps++ {
		code, selector, bodyBytes := script[0], script[1], int(script[2])
		script = script[stepHead:]
		session := p.session(selector)
		switch info := gen.MessageType(code).Info(); {
		case code == stepWait:
			time.Sleep(time.Duration(selector) * time.Duration(selector) * time.Millisecond)
		case code == stepResume:
			p.connect()
			p.open(session, p.ticket(session))
		case code == stepCut:
			p.link.Cut()
		case code == stepShutdown:
			serving = false
			shutdowns.Go(shutdown)
		case info != nil:
			parts, id := make([]byte, info.MetadataSize+bodyBytes), uint32(selector>>1&7)+1
			script = script[copy(parts, script):]
			packet := rawpacket.New(gen.Header{Type: info.Type}, parts[:info.MetadataSize], parts[info.MetadataSize:])
			if info.ForConnection || selector&0x40 != 0 {
				session = 0
			}
			p.send(fuzz.Bind(packet, session, id, uint64(id)))
		}
		if selector&0x80 == 0 {
			synctest.Wait()
		}
	}

	time.Sleep(time.Second)
	for _, link := range p.links {
		link.Cut()
	}
	p.readers.Wait()
	if serving {
		session, link := p.server.Session()
		result, err := session.Submit(t.Context(), nnrp.Request{OperationID: 3, Body: []byte("echo")})
		require.NoError(t, err)
		require.Equal(t, "echo", string(result.Body()))
		link.Cut()
	}
	shutdown()
	time.Sleep(time.Second) // the bubble then fails for any goroutine that is left
}

// session picks one of the two latest.
func (p *player) session(selector byte) uint32 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sessions[len(p.sessions)-1-int(selector&1)]
}

func (p *player) ticket(session uint32) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tickets[session]
}

func (p *player) connect() {
	link := nnrptest.NewLink()
	p.link, p.links = link, append(p.links, link)
	p.server.Accept(link)
	p.readers.Go(func() {
		closed := map[uint32]bool{}
		for packets := nnrp.NewPacketReader(link.Client); ; {
			packet, err := packets.Read()
			if err != nil {
				assert.NotErrorIs(p.t, err, nnrp.ErrProtocol)
				return
			}
			p.check((*wire.Packet)(&packet), closed)
		}
	})
	p.sendValid(gen.MsgClientHello.With(message.NewHello(nil)), nil)
}

func (p *player) open(session uint32, ticket []byte) {
	p.sendValid(gen.MsgSessionOpen.With(gen.SessionOpenMetadata{
		RequestedSessionID: session, ProfileID: gen.ProfileToken, SessionFlags: gen.SessionAllowResume,
		SchemaID: gen.TokenDeltaSchemaID, SchemaVersion: gen.TokenDeltaSchemaVersion,
	}), ticket)
	synctest.Wait()
}

func (p *player) sendValid(m gen.TypedMetadata, body []byte) {
	packet, err := nnrp.NewPacket(gen.Header{Type: m.Type}, m.Metadata, body)
	require.NoError(p.t, err)
	p.send(rawpacket.New(packet.Header, packet.Meta, packet.Body))
}

func (p *player) send(packet rawpacket.Packet) {
	if header := packet.Header(); header.Type == gen.MessageFrameSubmit {
		p.mu.Lock()
		p.owed[[2]uint32{header.SessionID, header.FrameID}]++
		p.mu.Unlock()
	}
	_, _ = p.link.Client.Write(packet) // the link may have ended
}

// check requires valid packets, no output but for a submit that is still owed its terminal, and nothing for a closed session.
func (p *player) check(packet *wire.Packet, closed map[uint32]bool) {
	header := packet.Header
	if _, err := message.CheckInbound(packet, gen.RoleServer); !assert.NoError(p.t, err) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if ack, ok := gen.MsgSessionOpenAck.Match(header.Type, packet.Meta); ok && ack.SessionID != 0 {
		p.sessions, p.tickets[ack.SessionID] = append(p.sessions, ack.SessionID), packet.Body[:ack.ResumeTokenBytes]
		delete(closed, ack.SessionID)
	}
	assert.False(p.t, closed[header.SessionID], "%v after the session's close", header.Type)
	if ack, ok := gen.MsgSessionCloseAck.Match(header.Type, packet.Meta); ok && ack.CloseStatus == gen.CloseStatusClosed {
		closed[header.SessionID] = true
	}
	frame := [2]uint32{header.SessionID, header.FrameID}
	_, isTerminal := header.Type.Terminal()
	if isTerminal || header.Type.Info().Output {
		assert.Positive(p.t, p.owed[frame], "%v for frame %d, which has ended or was never submitted", header.Type, header.FrameID)
	}
	if isTerminal {
		p.owed[frame]--
	}
}
