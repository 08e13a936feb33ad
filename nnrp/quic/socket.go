package quic

import (
	"net"
	"syscall"

	"golang.org/x/net/ipv4"

	"github.com/nnrpgo/nnrp-go/internal/syserr"
)

// socket is a UDP socket that only quic-go reads and writes.
type socket struct {
	*net.UDPConn
	read  batchReader
	reads coalescer
}

// batchReader fills messages with a datagram each. With drained set, the socket had no more.
type batchReader func(messages []ipv4.Message, flags int) (n int, drained bool, err error)

func plainReader(udp *net.UDPConn) batchReader {
	socket := ipv4.NewPacketConn(udp)
	return func(messages []ipv4.Message, flags int) (int, bool, error) {
		n, err := socket.ReadBatch(messages, flags)
		return max(n, 0), n < len(messages), err
	}
}

func newSocket(udp *net.UDPConn) *socket {
	return &socket{UDPConn: udp, read: newBatchReader(udp)}
}

// ReadBatch is how quic-go reads on Unix.
func (s *socket) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	s.reads.wait()
	n, drained, err := s.read(messages, flags)
	s.reads.count(n, drained)
	return n, err
}

// connectedSocket is a client's socket, which has one peer. The system tells such a socket when the peer's
// port is closed, so a wrong port or a dead server shows at the next packet, not after a timeout.
type connectedSocket struct{ *socket }

func (s connectedSocket) WriteTo(b []byte, _ net.Addr) (int, error) {
	n, err := s.Write(b)
	return n, unlessLoss(err)
}

func (s connectedSocket) WriteMsgUDP(b, oob []byte, _ *net.UDPAddr) (n, oobn int, err error) {
	n, oobn, err = s.UDPConn.WriteMsgUDP(b, oob, nil)
	return n, oobn, unlessLoss(err)
}

func (s connectedSocket) ReadBatch(messages []ipv4.Message, flags int) (int, error) {
	for {
		n, err := s.socket.ReadBatch(messages, flags)
		if !reportsLoss(err) {
			return n, err
		}
	}
}

// reportsLoss knows the report of a packet that was not delivered, or was too large for the path, as
// a probe of its MTU may be. QUIC recovers from those by itself.
func reportsLoss(err error) bool {
	if err == nil {
		return false
	}
	return syserr.Is(err, syscall.EHOSTUNREACH) || syserr.Is(err, syscall.ENETUNREACH) || syserr.Is(err, syscall.EMSGSIZE)
}

func unlessLoss(err error) error {
	if reportsLoss(err) {
		return nil
	}
	return err
}
