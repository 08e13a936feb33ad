//go:build long

package interop

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

const roundTrip = 50 * time.Millisecond

// relay stands for a long link between one client and a server on loopback.
type relay struct {
	t    *testing.T
	rate int         // bytes a second, each way
	cut  atomic.Bool // nothing more gets through, and no socket is closed
}

// through returns the server as a client reaches it over the relay.
func (r *relay) through(server target) target {
	u, err := url.Parse(server.locator)
	require.NoError(r.t, err)
	if strings.HasPrefix(server.locator, "quic") {
		u.Host = r.udp(u.Host)
	} else {
		u.Host = r.tcp(u.Host)
	}
	return target{u.String(), server.cert}
}

func (r *relay) tcp(address string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	far, err := net.Dial("tcp", address)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { listener.Close(); far.Close() })
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer near.Close()
		go r.carry(near, far, false)
		go r.carry(far, near, false)
		<-r.t.Context().Done()
	}()
	return listener.Addr().String()
}

// lastSender is a UDP socket that answers whoever wrote to it last.
type lastSender struct {
	*net.UDPConn
	peer atomic.Pointer[net.UDPAddr]
}

func (s *lastSender) Read(b []byte) (int, error) {
	n, from, err := s.ReadFromUDP(b)
	s.peer.Store(from)
	return n, err
}

func (s *lastSender) Write(b []byte) (int, error) { return s.WriteToUDP(b, s.peer.Load()) }

func (r *relay) udp(address string) string {
	var ends [2]lastSender // unconnected, so that a closed port goes unreported, as on most networks
	for i := range ends {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		require.NoError(r.t, err)
		require.NoError(r.t, socket.SetReadBuffer(4<<20))
		r.t.Cleanup(func() { socket.Close() })
		ends[i].UDPConn = socket
	}
	server, err := net.ResolveUDPAddr("udp", address)
	require.NoError(r.t, err)
	ends[1].peer.Store(server)
	go r.carry(&ends[0], &ends[1], true)
	go r.carry(&ends[1], &ends[0], true)
	return ends[0].LocalAddr().String()
}

// carry moves one direction. With its queue full, it loses datagrams, or stops reading a stream.
func (r *relay) carry(from io.Reader, to io.Writer, datagrams bool) {
	type piece struct {
		data []byte
		due  time.Time
	}
	travelling := make(chan piece, 1<<15)
	defer close(travelling)
	go func() {
		for p := range travelling {
			if wait := time.Until(p.due); wait > 0 {
				time.Sleep(wait)
			}
			if !r.cut.Load() {
				_, _ = to.Write(p.data)
			}
		}
		if socket, ok := to.(*net.TCPConn); ok && !r.cut.Load() {
			_ = socket.CloseWrite()
		}
	}()
	timeFor := func(n int) time.Duration { return time.Duration(n) * time.Second / time.Duration(r.rate) }
	queue, buffer := max(roundTrip, timeFor(20_000)), make([]byte, min(max(r.rate/500, 1500), 64<<10))
	for busyUntil := time.Now(); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		wait := max(time.Until(busyUntil), 0)
		if wait > queue && datagrams {
			continue
		}
		busyUntil = time.Now().Add(wait + timeFor(n))
		travelling <- piece{bytes.Clone(buffer[:n]), busyUntil.Add(roundTrip / 2)}
		time.Sleep(wait - queue)
	}
}
