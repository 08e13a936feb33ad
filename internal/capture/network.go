package capture

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/tcpassembly"
)

const (
	// gapPatience is how long, on the capture's clock, later bytes wait for missing ones to be sent again.
	gapPatience = time.Minute
	// maxWaitingPages bounds those later bytes to about 120 MiB, above any TCP window.
	maxWaitingPages = 1 << 16
)

// network puts the TCP streams of a capture back together.
type network struct {
	*reader
	assembler *tcpassembly.Assembler
	flows     map[[2]string]*flow // the latest for each source and destination
	all       []*flow
	flushed   time.Time
	snapped   bool // some frame was not saved whole
	quic      int  // datagrams of a QUIC handshake
	unread    int  // frames with no IP in them
}

// flow is one direction of one TCP connection.
type flow struct {
	stream
	network *network
	id      gopacket.Flow // its key in the assembler, which by itself confuses two connections from one port
	first   uint32        // the sequence number of its SYN
	started bool
	begun   bool // it has had bytes
	tls     bool
	socket  *webSocket
}

func newNetwork(r *reader) *network {
	n := &network{reader: r, flows: map[[2]string]*flow{}}
	n.assembler = tcpassembly.NewAssembler(tcpassembly.NewStreamPool(n))
	n.assembler.MaxBufferedPagesTotal = maxWaitingPages
	return n
}

// New implements tcpassembly.StreamFactory.
func (n *network) New(id, _ gopacket.Flow) tcpassembly.Stream {
	return n.all[binary.BigEndian.Uint32(id.Src().Raw())]
}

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
	if at.Sub(n.flushed) > gapPatience {
		n.assembler.FlushWithOptions(tcpassembly.FlushOptions{T: at.Add(-gapPatience)})
		n.flushed = at
	}
}

// isQUIC knows the long header of QUIC version 1 (RFC 9000, section 17.2).
func isQUIC(datagram []byte) bool {
	return len(datagram) > 5 && datagram[0]&0x80 != 0 && binary.BigEndian.Uint32(datagram[1:]) == 1
}

func (n *network) addSegment(hosts gopacket.Flow, tcp *layers.TCP, at time.Time) {
	from := net.JoinHostPort(hosts.Src().String(), fmt.Sprint(uint16(tcp.SrcPort)))
	to := net.JoinHostPort(hosts.Dst().String(), fmt.Sprint(uint16(tcp.DstPort)))
	f := n.flows[[2]string{from, to}]
	if f == nil || tcp.SYN && f.started && f.first != tcp.Seq {
		var back *flow
		f, back = n.newFlow(from, to), n.newFlow(to, from)
		f.reverse, back.reverse = &back.stream, &f.stream
	}
	if !f.started && tcp.SYN {
		f.started, f.first = true, tcp.Seq
		f.setClient(!tcp.ACK)
	} else if !f.started && len(tcp.Payload) > 0 {
		// The assembler would hold back a stream whose start it has not seen.
		start := *tcp
		start.SYN, start.FIN, start.RST, start.Seq, start.Payload = true, false, false, tcp.Seq-1, nil
		f.started, f.first = true, start.Seq
		n.assembler.AssembleWithTimestamp(f.id, &start, at)
	}
	n.assembler.AssembleWithTimestamp(f.id, tcp, at)
}

func (n *network) newFlow(from, to string) *flow {
	f := &flow{
		stream:  stream{reader: n.reader, place: Place{From: from, To: to}, captured: true, seeking: true},
		network: n,
		id:      gopacket.NewFlow(gopacket.EndpointInvalid, binary.BigEndian.AppendUint32(nil, uint32(len(n.all))), nil),
	}
	n.flows[[2]string{from, to}], n.all = f, append(n.all, f)
	return f
}

// Reassembled implements tcpassembly.Stream.
func (f *flow) Reassembled(pieces []tcpassembly.Reassembly) {
	for _, piece := range pieces {
		if f.stopped {
			return
		}
		if piece.Skip > 0 {
			f.socket = nil // its framing is lost, but the server's packets can still be found
			f.skip(piece.Skip, f.network.gap(piece.Skip))
		}
		if piece.Seen.After(f.place.Time) {
			f.place.Time = piece.Seen
		}
		if !f.begun && len(piece.Bytes) > 0 {
			f.begun, f.tls = true, isTLS(piece.Bytes)
			if isHTTP(piece.Bytes) {
				f.socket = &webSocket{}
			}
		}
		if f.socket == nil {
			f.write(piece.Bytes)
		} else if !f.socket.unframe(piece.Bytes, f.write) {
			f.ReassemblyComplete()
		}
	}
}

// ReassemblyComplete implements tcpassembly.Stream. What comes afterwards is a repeat.
func (f *flow) ReassemblyComplete() {
	f.end()
	f.stopped, f.pending, f.socket = true, bytes.Buffer{}, nil
}

func (n *network) gap(missing int) error {
	if n.snapped {
		return fmt.Errorf("the capture lacks %s here, as it saved only the start of each frame: capture with a snapshot length of 0", count(missing, "byte"))
	}
	return fmt.Errorf("the capture lacks %s here", count(missing, "byte"))
}

// end finishes every stream and accounts for the traffic that held no packet. If that is all there
// was and some of it is encrypted, it returns that as the cause.
func (n *network) end() error {
	n.assembler.FlushAll()
	var secured, other int
	for i := 0; i < len(n.all); i += 2 {
		switch f, back := n.all[i], n.all[i+1]; {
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
