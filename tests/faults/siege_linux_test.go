package faults_test

import (
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/nnrpgo/nnrp-go/nnrp"
	"github.com/nnrpgo/nnrp-go/nnrp/gen"
	"github.com/nnrpgo/nnrp-go/tests/rustpeer"
)

var (
	siegeConnections = flag.Int("siege.connections", 0, "how many bad peers there are; 0 for a short run with a few")
	siegeTime        = flag.Duration("siege.time", 12*time.Second, "how long each siege lasts")
)

const memoryCap = 1 << 30

// memoryOf reads a figure such as VmRSS from a process's status.
func memoryOf(t *testing.T, pid int, name string) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(name + `:\s+(\d+) kB`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kib << 10
}

// attack is what a bad peer sends once it has the given session.
type attack struct {
	bytes func(t *testing.T, session uint32) []byte
	reads bool
	local bool // over a Unix socket, since unread TCP data would use up the machine's memory for sockets
}

func repeat(t *testing.T, count int, packets func(id uint32) []nnrp.Packet) (stream []byte) {
	for id := range uint32(count) {
		stream = append(stream, encoded(t, packets(id+1)...)...)
	}
	return stream
}

const largestBody = gen.MaxPacketSize - gen.HeaderSize - gen.FrameSubmitMetadataSize

var attacks = map[string]attack{
	"announce": {bytes: func(t *testing.T, session uint32) []byte { return announcement(t, session, largestBody) }},
	"announce and begin": {bytes: func(t *testing.T, session uint32) []byte {
		return append(announcement(t, session, largestBody), filler(70<<10)...)
	}},
	"never read": {local: true, bytes: func(t *testing.T, session uint32) []byte {
		return repeat(t, 256, func(id uint32) []nnrp.Packet {
			return []nnrp.Packet{submitPacket(t, session, id, []byte("stream 1000000 1000"))}
		})
	}},
	"never read large": {local: true, bytes: func(t *testing.T, session uint32) []byte {
		return repeat(t, 256, func(id uint32) []nnrp.Packet {
			return []nnrp.Packet{submitPacket(t, session, id, []byte("stream 1000000 8000"))}
		})
	}},
	"opens": {reads: true, bytes: func(t *testing.T, _ uint32) []byte {
		open := []nnrp.Packet{openPacket(t, 0)}
		return repeat(t, 1000, func(uint32) []nnrp.Packet { return open })
	}},
	"cancels": {reads: true, bytes: func(t *testing.T, session uint32) []byte {
		return repeat(t, 300, func(id uint32) []nnrp.Packet {
			cancel := packet(t, gen.Header{Type: gen.MessageFrameCancel, SessionID: session, FrameID: id}, gen.NoMetadata{})
			return []nnrp.Packet{submitPacket(t, session, id, []byte("deaf 5s")), cancel}
		})
	}},
}

func TestAServerUnderSiegeStaysSmallAndServes(t *testing.T) {
	connections, length := *siegeConnections, *siegeTime
	if connections == 0 {
		connections, length = 24, 0 // together they announce more than the cap
	}
	for name, attack := range attacks {
		t.Run(name, func(t *testing.T) {
			address := anyPort
			if attack.local {
				address = rustpeer.IPC.ListenLocator(t)
			}
			server := startChild(t, address)
			besiege(t, server, attack, connections)
			var slowest [3]time.Duration
			rounds := 0
			for end := time.Now().Add(length); rounds == 0 || time.Now().Before(end); rounds++ {
				var client *nnrp.Client
				var session *nnrp.Session
				for i, step := range []func(){
					func() { client = dial(t, server.address); session = open(t, client, nnrp.WithResume(true)) },
					func() { requireEcho(t, session, 64); requireEcho(t, session, 50<<10) },
					func() { requireEcho(t, session, 4<<20) },
				} {
					slowest[i] = max(slowest[i], timed(step).Round(time.Millisecond))
				}
				require.NoError(t, client.Close())
				require.Less(t, memoryOf(t, server.Process.Pid, "VmHWM"), memoryCap)
				time.Sleep(length / 50)
			}
			t.Logf("%d bad peers: peak RSS %d MiB; slowest of %d rounds: connect and open %v, two small echoes %v, 4 MiB echo %v",
				connections, memoryOf(t, server.Process.Pid, "VmHWM")>>20, rounds, slowest[0], slowest[1], slowest[2])
		})
	}
}

// besiege returns once each of the bad peers has a session and has begun.
func besiege(t *testing.T, server *child, attack attack, connections int) {
	var peers sync.WaitGroup
	t.Cleanup(peers.Wait)
	network := "tcp"
	if attack.local {
		network = "unix"
	}
	var begin []func()
	for i := range uint32(connections) {
		session := 1<<30 + i
		conn, err := net.Dial(network, hostOf(server.address))
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		_, err = conn.Write(encoded(t, helloPacket(t), openPacket(t, session)))
		require.NoError(t, err)
		answers := nnrp.NewPacketReader(conn)
		for _, want := range []gen.MessageType{gen.MessageServerHelloAck, gen.MessageSessionOpenAck} {
			answer, err := answers.Read()
			require.NoError(t, err)
			require.Equal(t, want, answer.Header.Type)
		}
		data := attack.bytes(t, session)
		begin = append(begin, func() { _, _ = conn.Write(data) })
		if attack.reads {
			peers.Go(func() { _, _ = io.Copy(io.Discard, conn) })
		}
	}
	for _, write := range begin {
		write()
	}
}
