package faults_test

import (
	"context"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
)

// badPeer is one way to take more than a share of a server.
type badPeer struct {
	name string
	// begin sets one peer up, and returns what it does once all are.
	begin  func(*siege) func()
	peers  func(wanted int) int        // how many there are, if not as many as wanted
	limits func(peers int) nnrp.Limits // of the server, if not the defaults
	local  bool                        // over a Unix socket, since unread TCP data would use up the machine's memory for sockets
	caches bool                        // the good client uses the cache too
}

const largestBody = gen.MaxPacketSize - gen.HeaderSize - gen.FrameSubmitMetadataSize

var badPeers = []badPeer{
	{name: "announce", begin: admitted(false, func(t *testing.T, session uint32) []byte { return announcement(t, session, largestBody) })},
	{name: "announce and begin", begin: admitted(false, func(t *testing.T, session uint32) []byte {
		return append(announcement(t, session, largestBody), filler(70<<10)...)
	})},
	{name: "never read", local: true, begin: admitted(false, submits("stream 1000000 1000"))},
	{name: "never read large", local: true, begin: admitted(false, submits("stream 1000000 8000"))},
	{name: "opens", begin: admitted(true, func(t *testing.T, _ uint32) []byte { return slices.Repeat(encoded(t, openPacket(t, 0)), 1000) })},
	{name: "cancels", begin: admitted(true, func(t *testing.T, session uint32) (stream []byte) {
		for id := range uint32(300) {
			cancel := packet(t, gen.Header{Type: gen.MessageFrameCancel, SessionID: session, FrameID: id + 1}, nil)
			stream = append(stream, encoded(t, submitPacket(t, session, id+1, []byte("deaf 5s")), cancel)...)
		}
		return stream
	})},

	{name: "bodies without a hello", begin: unadmitted(probeOnly, true)},
	{name: "bodies after a refusal", begin: unadmitted(refusedOpen, true)},
	{name: "connections without a word", begin: unadmitted(func(*testing.T) []byte { return nil }, false), limits: fewConnections},
	{name: "connections without a hello", begin: unadmitted(probeOnly, false), limits: fewConnections},
	{name: "connections after a refusal", begin: unadmitted(refusedOpen, false), limits: fewConnections},

	{name: "many hold operations", begin: admitted(true, submits("hold"))},
	{name: "two hold operations", begin: holdOperations, peers: func(int) int { return 2 }},
	{name: "four hold bodies", begin: holdBodies, peers: func(int) int { return 4 }},
	{name: "parked tickets", begin: parkTickets, limits: func(peers int) nnrp.Limits {
		return nnrp.Limits{MaxResumableSessions: min(peers*ticketsEach*2/3, nnrp.DefaultLimits().MaxResumableSessions)}
	}},
	{name: "cache pins", begin: pinCache, caches: true, peers: func(wanted int) int { return min(1+wanted/100, 8) }},
}

// fewConnections lets the peers take every connection, which the default would need many descriptors for.
func fewConnections(peers int) nnrp.Limits { return nnrp.Limits{MaxConnections: peers * 9 / 10} }

// siege is what the bad peers of one test share. They stop when it ends.
type siege struct {
	*testing.T
	address string
	network string
	peers   int
	running sync.WaitGroup
}

// besiege returns once each of the bad peers has begun.
func besiege(t *testing.T, address string, kind badPeer, peers int) {
	s := &siege{T: t, address: address, network: "tcp", peers: peers}
	if kind.local {
		s.network = "unix"
	}
	t.Cleanup(s.running.Wait)
	var acts []func()
	for range peers {
		acts = append(acts, kind.begin(s))
	}
	for _, act := range acts {
		act()
	}
}

func (s *siege) connect() net.Conn {
	conn, err := net.Dial(s.network, hostOf(s.address))
	require.NoError(s, err)
	s.Cleanup(func() { conn.Close() })
	return conn
}

// pause waits for d, and tells whether the siege goes on.
func (s *siege) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.Context().Done():
		return false
	}
}

// openAll says hello, sends the opens, and returns the session id in each answer.
func (s *siege) openAll(conn net.Conn, opens ...nnrp.Packet) (sessions []uint32) {
	_, err := conn.Write(encoded(s, append([]nnrp.Packet{helloPacket(s)}, opens...)...))
	require.NoError(s, err)
	for answers := nnrp.NewPacketReader(conn); len(sessions) < len(opens); {
		answer, err := answers.Read()
		require.NoError(s, err)
		if answer.Header.Type == gen.MessageSessionOpenAck {
			sessions = append(sessions, answer.Header.SessionID)
		}
	}
	return sessions
}

// admitted is a peer that opens a session, and then sends the given bytes.
func admitted(reads bool, bytes func(t *testing.T, session uint32) []byte) func(*siege) func() {
	return func(s *siege) func() {
		conn := s.connect()
		session := s.openAll(conn, openPacket(s, 0))[0]
		require.NotZero(s, session)
		data := bytes(s.T, session)
		if reads {
			s.running.Go(func() { _, _ = io.Copy(io.Discard, conn) })
		}
		return func() { _, _ = conn.Write(data) }
	}
}

// submits fills a session with as many of one command as it may have in flight.
func submits(command string) func(*testing.T, uint32) []byte {
	return func(t *testing.T, session uint32) (stream []byte) {
		for id := range uint32(nnrp.DefaultLimits().MaxInFlight) {
			stream = append(stream, encoded(t, submitPacket(t, session, id+1, []byte(command)))...)
		}
		return stream
	}
}

func probeOnly(t *testing.T) []byte {
	return encoded(t, packet(t, gen.Header{Type: gen.MessageTransportProbe}, gen.TransportProbeMetadata{}))
}

func refusedOpen(t *testing.T) []byte {
	return encoded(t, helloPacket(t), changedOpen(t, func(m *gen.SessionOpenMetadata) { m.ClientSessionTag = refusedTag }))
}

func changedOpen(t *testing.T, change func(*gen.SessionOpenMetadata)) nnrp.Packet {
	open := openPacket(t, 0)
	m := metadata[gen.SessionOpenMetadata](t, open)
	change(&m)
	return packet(t, open.Header, m)
}

// unadmitted is a peer that never gets a session. After its greeting it sends an endless large body, or else
// probes to look alive, unless it has no greeting. It comes back a second after each time that it is cut off.
func unadmitted(greet func(*testing.T) []byte, body bool) func(*siege) func() {
	return func(s *siege) func() {
		greeting, step, pace := greet(s.T), []byte(nil), time.Second
		if body {
			greeting = append(greeting, announcement(s, 1, largestBody)...)
			step, pace = filler(128<<10), max(180*time.Millisecond, time.Duration(s.peers)*time.Millisecond)
		} else if greeting != nil {
			step = probeOnly(s.T)
		}
		stay := func(conn net.Conn, begun func()) {
			defer conn.Close()
			defer context.AfterFunc(s.Context(), func() { conn.Close() })()
			s.running.Go(func() { _, _ = io.Copy(io.Discard, conn); conn.Close() })
			_, err := conn.Write(slices.Concat(greeting, step[:min(len(step), 70<<10)]))
			for begun(); err == nil && s.pause(pace); {
				_, err = conn.Write(step)
			}
		}
		return func() {
			conn, begun := s.connect(), make(chan struct{})
			s.running.Go(func() {
				for stay(conn, func() { close(begun) }); s.pause(time.Second); {
					if conn, err := net.Dial(s.network, hostOf(s.address)); err == nil {
						stay(conn, func() {})
					}
				}
			})
			<-begun
		}
	}
}

// holdOperations takes half of the operation budget, which is all that one connection may have.
func holdOperations(s *siege) func() {
	conn := s.connect()
	var data []byte
	for _, session := range s.openAll(conn, slices.Repeat([]nnrp.Packet{openPacket(s, 0)}, 32)...) {
		data = append(data, submits("hold")(s.T, session)...)
	}
	answers := nnrp.NewPacketReader(conn)
	return func() {
		s.running.Go(func() { _, _ = conn.Write(data) })
		for range 32 * 256 { // each is held or dropped
			_, err := answers.Read()
			require.NoError(s, err)
		}
		s.running.Go(func() { _, _ = io.Copy(io.Discard, conn) })
	}
}

// holdBodies keeps a quarter of the body budget in handlers that wait, and asks again for what it loses.
func holdBodies(s *siege) func() {
	session := open(s.T, dial(s.T, s.address), nnrp.WithMaxInFlight(4))
	request := nnrp.RawRequest(append([]byte(holdMark), filler(16<<20-1<<10)...))
	return func() {
		for range 4 {
			held := make(chan struct{})
			begun := sync.OnceFunc(func() { close(held) })
			s.running.Go(func() {
				for ok := true; ok; ok = s.pause(time.Second) {
					for range session.Stream(s.Context(), request) { //nolint:errcheck // it may be dropped, and then asks again
						begun()
					}
				}
			})
			<-held
		}
	}
}

// A hoarder spreads its tickets over connections, so that none looks greedy.
const (
	ticketsAtOnce = 7
	ticketsEach   = 15 * ticketsAtOnce
)

// parkTickets opens resumable sessions and leaves, so that no connection is there to take them from.
func parkTickets(s *siege) func() {
	resumable := changedOpen(s.T, func(m *gen.SessionOpenMetadata) { m.SessionFlags |= gen.SessionAllowResume })
	return func() {
		for range ticketsEach / ticketsAtOnce {
			conn := s.connect()
			s.openAll(conn, slices.Repeat([]nnrp.Packet{resumable}, ticketsAtOnce)...)
			conn.Close()
		}
	}
}

var cachedObject = gen.CachePutMetadata{ObjectKind: gen.CacheCameraBlock, CacheKeyLo: 1}

// pinCache replaces one large object again and again, and leaves an operation running on each version.
func pinCache(s *siege) func() {
	session := open(s.T, dial(s.T, s.address), nnrp.WithProfile(gen.ProfileTensor), nnrp.WithMaxInFlight(256))
	tensor, err := nnrp.DenseTensor([]uint8{1}, []int{1, 1}, gen.LayoutNHWC)
	require.NoError(s, err)
	tensor.CameraRef = &gen.ObjectReferenceBlock{ObjectKind: cachedObject.ObjectKind, CacheKeyLo: cachedObject.CacheKeyLo}
	request, err := nnrp.TensorRequest(tensor)
	require.NoError(s, err)
	return func() {
		object := filler(32 << 20)
		for range max(36/s.peers, 6) { // together more than the cap, and each more than its session's share
			// The server may refuse either, which is all to the good.
			_, _ = session.PutCache(s.Context(), cachedObject, object)
			_, _ = session.SubmitNoWait(s.Context(), request)
		}
	}
}
