package quic

import (
	"encoding/binary"
	"math"
	"net"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

// offloadReader has the system hand over a run of one peer's datagrams as one (UDP_GRO, in udp(7)), and
// cuts it up again for quic-go. A run then passes through the network stack once.
type offloadReader struct {
	socket  batchReader
	drained bool           // by its last read
	runs    []ipv4.Message // the buffers of one read
	unread  []ipv4.Message // the part of runs that is not yet handed on
	rest    []byte         // of the first of those
	size    int            // of each of its datagrams but the last
}

// newBatchReader reads datagrams one by one where the system has no offload.
func newBatchReader(udp *net.UDPConn) batchReader {
	const runs, controlBytes = 4, 128
	r := &offloadReader{socket: plainReader(udp)}
	raw, err := udp.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_GRO, 1) }) != nil || err != nil {
		return r.socket
	}
	for range runs {
		r.runs = append(r.runs, ipv4.Message{Buffers: [][]byte{make([]byte, math.MaxUint16)}, OOB: make([]byte, controlBytes)})
	}
	return r.read
}

func (r *offloadReader) read(messages []ipv4.Message, flags int) (n int, drained bool, err error) {
	if len(r.unread) == 0 {
		var runs int
		runs, r.drained, err = r.socket(r.runs, flags)
		r.begin(r.runs[:runs])
	}
	for ; n < len(messages) && len(r.unread) > 0; n++ {
		run, m, size := &r.unread[0], &messages[n], min(r.size, len(r.rest))
		m.Addr, m.N, m.NN = run.Addr, copy(m.Buffers[0], r.rest[:size]), copy(m.OOB, run.OOB[:run.NN])
		r.rest = r.rest[size:]
		if len(r.rest) == 0 {
			r.begin(r.unread[1:])
		}
	}
	return n, r.drained && len(r.unread) == 0, err
}

func (r *offloadReader) begin(runs []ipv4.Message) {
	r.unread = runs
	if len(runs) == 0 {
		return
	}
	r.rest, r.size = runs[0].Buffers[0][:runs[0].N], runs[0].N
	for controls := runs[0].OOB[:runs[0].NN]; len(controls) > 0; {
		header, data, rest, err := unix.ParseOneSocketControlMessage(controls)
		if err == nil && header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO {
			r.size = int(binary.NativeEndian.Uint32(data))
		}
		controls = rest
	}
}
