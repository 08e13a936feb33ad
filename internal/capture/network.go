package capture

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// maxWaitingBytes bounds what waits for missing bytes to be sent again. It is above any TCP window in use.
const maxWaitingBytes = 128 << 20

// network sorts the frames of a capture into flows.
type network struct {
	*reader
	flows        map[[2]string]*flow // the latest for each source and destination
	connections  []*flow             // one direction of each
	waitingBytes int
	snapped      bool // some frame was not saved whole
	quic         int  // datagrams of a QUIC handshake
	unread       int  // frames with no IP in them
}

func newNetwork(r *reader) *network { return &network{reader: r, flows: map[[2]string]*flow{}} }

func (n *network) add(frame gopacket.Packet, at time.Time) {
	if frame == nil || frame.NetworkLayer() == nil {
		n.unread++
		return
	}
	switch transport := frame.TransportLayer().(type) {
	case *layers.TCP:
		if len(transport.Contents) > 0 { // or else its header is cut short
			n.addSegment(frame.NetworkLayer().NetworkFlow(), transport, at)
		}
	case *layers.UDP:
		if isQUIC(transport.Payload) {
			n.quic++
		}
	}
}

// isQUIC knows the long header of QUIC version 1 (RFC 9000, section 17.2).
func isQUIC(datagram []byte) bool {
	return len(datagram) > 5 && datagram[0]&0x80 != 0 && binary.BigEndian.Uint32(datagram[1:]) == 1
}

func (n *network) addSegment(hosts gopacket.Flow, tcp *layers.TCP, at time.Time) {
	from := net.JoinHostPort(hosts.Src().String(), fmt.Sprint(uint16(tcp.SrcPort)))
	to := net.JoinHostPort(hosts.Dst().String(), fmt.Sprint(uint16(tcp.DstPort)))
	seq := tcp.Seq
	if tcp.SYN {
		seq++
	}
	f := n.flows[[2]string{from, to}]
	if f == nil || tcp.SYN && f.started && f.first != seq {
		f = n.newFlow(from, to)
		f.back = n.newFlow(to, from)
		f.back.back, f.reverse, f.back.reverse = f, &f.back.stream, &f.stream
		n.connections = append(n.connections, f)
	}
	if tcp.SYN {
		f.setClient(!tcp.ACK)
	}
	if !f.started && (tcp.SYN || len(tcp.Payload) > 0) {
		f.started, f.first = true, seq
	}
	if tcp.ACK && f.back.started { // what the other end has had, it will not be sent again
		f.back.passOn(f.back.position(tcp.Ack))
	}
	if f.started && (tcp.FIN || len(tcp.Payload) > 0) && !tcp.RST {
		f.add(piece{f.position(seq), tcp.Payload, at, tcp.FIN})
	}
}

func (n *network) newFlow(from, to string) *flow {
	f := &flow{stream: stream{reader: n.reader, place: Place{From: from, To: to}, captured: true, seeking: true}, network: n}
	n.flows[[2]string{from, to}] = f
	return f
}

// end finishes every stream and accounts for the traffic that held no packet. If that is all there
// was and some of it is encrypted, it returns that as the cause.
func (n *network) end() error {
	var secured, other int
	for _, f := range n.connections {
		for _, direction := range []*flow{f, f.back} {
			direction.passOn(math.MaxInt64)
			direction.close()
		}
		switch back := f.back; {
		case f.found || back.found:
		case f.tls || back.tls:
			secured++
		case f.begun || back.begun:
			other++
		}
	}
	if n.snapped {
		n.sink.Note("the capture saved only the start of some frames")
	}
	if other > 0 {
		n.sink.Note(fmt.Sprintf("passed over %s with no NNRP packet", count(other, "TCP connection")))
	}
	if n.unread > 0 && n.packets == 0 {
		n.sink.Note(fmt.Sprintf("passed over %s with no IP", count(n.unread, "frame")))
	}
	var hidden error
	if secured > 0 {
		hidden = fmt.Errorf("passed over %s with TLS. %w", count(secured, "TCP connection"), errTLS)
	} else if n.quic > 0 {
		hidden = fmt.Errorf("passed over QUIC, which always has TLS. %w", errTLS)
	}
	if hidden != nil && n.packets > 0 {
		n.sink.Note(hidden.Error())
		return n.err
	}
	return cmp.Or(n.err, hidden)
}
