package capture

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strings"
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
	fragments    fragments
	snapped      bool           // some frame was not saved whole
	quic         int            // datagrams of a QUIC handshake
	passedFrames map[string]int // the other frames with no TCP, by what they hold
}

func newNetwork(r *reader) *network {
	return &network{
		reader:       r,
		flows:        map[[2]string]*flow{},
		fragments:    fragments{waiting: map[packetID]*partialPacket{}},
		passedFrames: map[string]int{},
	}
}

func (n *network) addSegment(hosts gopacket.Flow, tcp *layers.TCP, at time.Time) {
	from := net.JoinHostPort(hosts.Src().String(), fmt.Sprint(uint16(tcp.SrcPort)))
	to := net.JoinHostPort(hosts.Dst().String(), fmt.Sprint(uint16(tcp.DstPort)))
	seq := tcp.Seq
	if tcp.SYN {
		seq++
	}
	f := n.flows[[2]string{from, to}]
	portsReused := f != nil && tcp.SYN && f.started && f.first != seq
	if f == nil || portsReused {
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
	addsToStream := tcp.FIN || len(tcp.Payload) > 0
	if f.started && addsToStream && !tcp.RST {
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
			f.notePassedBytes()
			back.notePassedBytes()
		case f.tls || back.tls:
			secured++
		default:
			other++
		}
	}
	if n.snapped {
		n.sink.Note("the capture saved only the start of some frames")
	}
	if other > 0 {
		n.sink.Note(fmt.Sprintf("passed over %s with no NNRP packet", count(other, "TCP connection")))
	}
	n.notePassedFrames()
	var hidden []string
	if secured > 0 {
		hidden = append(hidden, count(secured, "TCP connection")+" with TLS")
	}
	if n.quic > 0 {
		hidden = append(hidden, "QUIC, which always has TLS")
	}
	if len(hidden) == 0 {
		return n.err
	}
	cause := fmt.Errorf("passed over %s. %w", strings.Join(hidden, ", and "), errTLS)
	if n.packets > 0 {
		n.sink.Note(cause.Error())
		return n.err
	}
	return cmp.Or(n.err, cause)
}

func (n *network) notePassedFrames() {
	if incomplete := n.fragments.incomplete(); incomplete > 0 {
		n.sink.Note(fmt.Sprintf("passed over %s whose fragments are not all in the capture", count(incomplete, "IP packet")))
	}
	for _, name := range slices.Sorted(maps.Keys(n.passedFrames)) {
		n.sink.Note(fmt.Sprintf("passed over %s of %s", count(n.passedFrames[name], "frame"), name))
	}
}
