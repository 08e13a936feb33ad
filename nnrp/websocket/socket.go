package websocket

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// writeBytes is how much is gathered for one write to the socket, and the most that a frame holds.
	writeBytes = 128 << 10
	// maxUnwritten is reached only by pongs, for a peer that pings and does not read.
	maxUnwritten = 1 << 20
	// linger bounds each wait for a peer to take the last bytes of a connection.
	linger = time.Second
)

var (
	writeBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	errPingFlood = errors.New("the peer sends pings and reads no pongs")
)

// socket is what the WebSocket library reads and writes. The library flushes every message, and
// holds its reader up when a pong must wait. So writes only gather here, and never block.
type socket struct {
	net.Conn
	source io.Reader
	ended  atomic.Bool // a read has failed
	ahead  atomic.Bool // the library has not read since the connection's last Read began

	flushing sync.Mutex
	err      error // of the first write that failed

	mu        sync.Mutex
	unwritten *bytes.Buffer
	corked    bool // someone is going to flush
}

// newSocket takes conn over from the handshake, whose reader may have read ahead.
func newSocket(conn net.Conn, handshake *bufio.Reader) *socket {
	ahead, _ := handshake.Peek(handshake.Buffered())
	return &socket{Conn: conn, source: io.MultiReader(bytes.NewReader(bytes.Clone(ahead)), conn)}
}

func (s *socket) Read(b []byte) (int, error) {
	s.ahead.Store(false)
	n, err := s.source.Read(b)
	if n > 0 {
		return n, nil
	}
	s.ended.Store(err != nil)
	return 0, err
}

func (s *socket) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unwritten != nil && s.unwritten.Len() > maxUnwritten {
		return 0, errPingFlood
	}
	if s.unwritten == nil {
		s.unwritten = writeBuffers.Get().(*bytes.Buffer)
		if !s.corked {
			go s.flush() // the next flush reports its failure
		}
	}
	return s.unwritten.Write(b)
}

// cork makes the caller answer for all that is written, until it uncorks and flushes.
func (s *socket) cork(corked bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = corked
}

func (s *socket) flush() error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	s.mu.Lock()
	buffer := s.unwritten
	s.unwritten = nil
	s.mu.Unlock()
	if buffer == nil {
		return s.err
	}
	if s.err == nil {
		_, s.err = buffer.WriteTo(s.Conn)
	}
	buffer.Reset()
	writeBuffers.Put(buffer)
	return s.err
}

func (s *socket) Close() error {
	defer limitClose(s.Conn)()
	_ = s.flush()
	return s.Conn.Close()
}

// limitClose breaks conn unless the returned function is called within the linger time.
func limitClose(conn net.Conn) (done func() bool) {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn() // its own Close would wait to say goodbye
	}
	return time.AfterFunc(linger, func() { conn.Close() }).Stop
}
