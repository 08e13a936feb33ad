package capture

import (
	"encoding/binary"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// linuxVXLANPort is Linux's default, which Flannel and Cilium keep. gopacket knows only the standard port.
const linuxVXLANPort = 8472

func init() { layers.RegisterUDPPortLayerType(linuxVXLANPort, layers.LayerTypeVXLAN) }

func parse(data []byte, first gopacket.Decoder) gopacket.Packet {
	return gopacket.NewPacket(data, first, gopacket.DecodeOptions{Lazy: true, NoCopy: true})
}

func parseFrame(data []byte, link layers.LinkType) gopacket.Packet {
	if link == layers.LinkTypeIPv4 || link == layers.LinkTypeIPv6 {
		link = layers.LinkTypeRaw // gopacket has no decoder for these two
	}
	return parse(data, link)
}

// guessFrame parses a frame from a dump, which does not say what link it is from. It returns nil
// unless the frame carries TCP, UDP or a fragment.
func guessFrame(data []byte) gopacket.Packet {
	for _, link := range []layers.LinkType{layers.LinkTypeEthernet, layers.LinkTypeLinuxSLL, layers.LinkTypeLinuxSLL2, layers.LinkTypeNull, layers.LinkTypeRaw} {
		if frame := parseFrame(data, link); frame.TransportLayer() != nil || frame.Layer(gopacket.LayerTypeFragment) != nil {
			return frame
		}
	}
	return nil
}

// add finds the TCP segment in a frame, within any tunnels, or else counts the frame as passed over.
// The segment's hosts are those of the innermost IP header.
func (n *network) add(frame gopacket.Packet, at time.Time) {
	var hosts gopacket.Flow
	for frame != nil {
		for _, layer := range frame.Layers() {
			if ip, ok := layer.(gopacket.NetworkLayer); ok {
				hosts = ip.NetworkFlow()
			}
			if tcp, ok := layer.(*layers.TCP); ok && hasWholeHeader(tcp) {
				n.snapped = n.snapped || frame.Metadata().Truncated
				n.addSegment(hosts, tcp, at)
				return
			}
		}
		piece, ok := fragmentOf(frame)
		if !ok {
			n.passOver(frame)
			return
		}
		frame = n.fragments.join(hosts, piece, at)
	}
}

func hasWholeHeader(tcp *layers.TCP) bool {
	return len(tcp.Contents) > 0 && len(tcp.Contents) == 4*int(tcp.DataOffset)
}

// passOver counts a frame with no TCP segment, under the name of its innermost protocol.
func (n *network) passOver(frame gopacket.Packet) {
	name := "IP"
	for _, layer := range frame.Layers() {
		if udp, ok := layer.(*layers.UDP); ok && isQUIC(udp.Payload) {
			n.quic++
			return
		}
		if kind := layer.LayerType(); kind != gopacket.LayerTypePayload && kind != gopacket.LayerTypeDecodeFailure {
			name = kind.String()
		}
	}
	if frame.ErrorLayer() != nil {
		name += " with cut or unknown contents"
	}
	n.passedFrames[name]++
}

// isQUIC knows the long header of QUIC version 1 (RFC 9000, section 17.2).
func isQUIC(datagram []byte) bool {
	return len(datagram) > 5 && datagram[0]&0x80 != 0 && binary.BigEndian.Uint32(datagram[1:]) == 1
}
